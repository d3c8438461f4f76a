import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:https";
import { createServer as createTcpServer } from "node:net";
import { Glance } from "../../../../src/clients/openstack/glance.ts";
import { endpointOf } from "../../../../src/clients/openstack/http/endpoints.ts";
import { Session } from "../../../../src/clients/openstack/http/session.ts";
import { Transport } from "../../../../src/clients/openstack/http/transport.ts";
import { Nova } from "../../../../src/clients/openstack/nova.ts";
import { glance } from "../../../sandbox/cloud/glance.ts";
import { serve } from "../../../sandbox/cloud/http.ts";
import { Inventory } from "../../../sandbox/cloud/inventory.ts";
import { selfSigned } from "../../../sandbox/cluster/certificate.ts";
import { isFieldError, serverIdsIn } from "./support.ts";

const ok = (body) => ({ status: 200, body });
const transportWith = (tls, signal = new AbortController().signal, env = {}) =>
  new Transport({ tls: { rejectUnauthorized: true, ...tls }, env, signal, firstRetryMs: 1 });

describe("the OpenStack client", () => {
  let cloud, stranger, transport, session, nova, inventory, answer, requests, strayed, logins, expiresAt, abort;

  function logIn() {
    const catalog = ["compute", "image"].map((type) => ({
      type,
      endpoints: [{ interface: "public", region: "one", url: `${cloud.url}/${type}` }],
    }));
    const token = { issued_at: "2026-01-01T00:00:00Z", expires_at: expiresAt, project: { id: "p" }, catalog };
    return { status: 201, headers: { "X-Subject-Token": `token-${++logins}` }, body: { token } };
  }

  beforeEach(async () => {
    [requests, strayed, logins, expiresAt] = [[], [], 0, "2026-01-01T01:00:00Z"];
    inventory = new Inventory();
    const compute = (request) => answer(request, requests.push(request));
    cloud = await serve({ v3: logIn, compute, image: glance(inventory) });
    stranger = await serve({ compute: (request) => ok(strayed.push(request)) });
    abort = new AbortController();
    transport = transportWith({}, abort.signal);
    const preference = { source: "a test", interface: "public", serviceSetting: () => undefined };
    session = new Session({ ...preference, authUrl: `${cloud.url}/v3`, method: "password", auth: {} }, transport);
    nova = new Nova(session);
  });

  afterEach(() => Promise.all([transport.close(), cloud.stop(), stranger.stop()]));

  const tokens = () => requests.map(({ headers }) => headers["x-auth-token"]);
  const NO_SERVERS = ok({ servers: [] });

  it("logs in once more for many calls that meet a 401", async () => {
    answer = ({ headers }) => (headers["x-auth-token"] === "token-1" ? { status: 401 } : NO_SERVERS);
    await Promise.all([nova.servers(), nova.servers(), nova.servers()]);
    assert.equal(logins, 2);
  });

  it("logs in again when the token that replaced a rejected one is rejected too", async () => {
    answer = (_, count) => (count <= 2 ? { status: 401 } : NO_SERVERS);
    await nova.servers();
    assert.deepEqual(tokens(), ["token-1", "token-2", "token-3"]);
  });

  it("gives up when a service has rejected three tokens for one request", async () => {
    answer = () => ({ status: 401 });
    await assert.rejects(nova.servers(), { reason: "CloudAuthFailed" });
    assert.equal(requests.length, 3);
  });

  it("never sends a token that has run out", async () => {
    answer = () => NO_SERVERS;
    expiresAt = "2026-01-01T00:00:00Z";
    await session.open();
    await nova.servers();
    assert.deepEqual(tokens(), ["token-2"]);
  });

  it("follows a redirect on the same host, and none to another", async () => {
    const redirect = (location) => ({ status: 307, headers: { location } });
    answer = (_, count) => (count === 1 ? redirect("/compute/moved") : NO_SERVERS);
    assert.deepEqual(await nova.servers(), []);
    answer = () => redirect(`${stranger.url}/compute`);
    await assert.rejects(nova.servers(), { transient: false, message: /credentials never follow a redirect/ });
    assert.deepEqual(strayed, []);
  });

  it("takes only the query from a link to the next page", async () => {
    const links = [{ rel: "next", href: `${stranger.url}/compute/servers?marker=A` }];
    answer = ({ query }) =>
      ok(query.has("marker") ? { servers: [{ id: "B" }] } : { servers: [{ id: "A" }], servers_links: links });
    assert.deepEqual([await serverIdsIn(nova), strayed], [["a", "b"], []]);
    answer = () => ok({ servers: [{ id: "A" }], servers_links: links });
    await assert.rejects(serverIdsIn(nova), /never ends/);
  });

  it("keeps a token that an error quotes out of the message", async () => {
    answer = ({ headers }) => ({ status: 400, body: { error: { message: `Bad ${headers["x-auth-token"]}` } } });
    await assert.rejects(nova.servers(), { message: /Nova answered 400 .*: Bad \[token\]\.$/ });
  });

  it("repeats a read after a 503, but no write that may have been carried out", async () => {
    answer = (_, count) => (count < 3 ? { status: 503 } : NO_SERVERS);
    assert.deepEqual(await nova.servers(), []);
    requests = [];
    const write = { service: "Nova", method: "POST", url: new URL(`${cloud.url}/compute`), repeatable: false };
    await assert.rejects(session.send(write), { transient: true, mayHaveActed: true });
    assert.equal(requests.length, 1);
  });

  it("believes that a server is gone only when Nova says so", async () => {
    answer = () => ({ status: 404, body: { itemNotFound: { message: "Instance a could not be found." } } });
    assert.equal(await nova.server("a"), undefined);
    answer = () => ({ status: 404, body: "<h1>Not Found</h1>" });
    await assert.rejects(nova.server("a"), /answered 404/);
    answer = () => ok("<h1>Maintenance</h1>");
    await assert.rejects(nova.server("a"), { transient: true, message: /is not JSON/ });
  });

  it("ends a call that is under way when the signal aborts", async () => {
    answer = () => new Promise(() => abort.abort(new Error("stopped")));
    await assert.rejects(nova.servers(), /^Error: stopped$/);
  });

  it("trusts a private CA only when given it", async () => {
    const identity = selfSigned("localhost");
    const https = createServer(identity, (_, response) => response.end("{}")).listen(0, "127.0.0.1");
    await once(https, "listening");
    const call = { service: "Nova", method: "GET", url: new URL(`https://127.0.0.1:${https.address().port}`) };
    const trusting = transportWith({ ca: identity.cert });
    try {
      await assert.rejects(transport.send(call), { transient: false, message: /OS_CACERT/ });
      assert.equal((await trusting.send(call)).status, 200);
    } finally {
      await trusting.close();
      https.close();
    }
  });

  it("goes through http_proxy, except to the hosts in no_proxy", async () => {
    let asked = 0;
    const proxy = createTcpServer((socket) => {
      asked++;
      socket.once("data", () => socket.end("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n"));
    }).listen(0, "127.0.0.1");
    await once(proxy, "listening");
    const http_proxy = `127.0.0.1:${proxy.address().port}`;
    const { signal } = abort;
    const [proxied, direct] = ["", "127.0.0.1"].map((no_proxy) => transportWith({}, signal, { http_proxy, no_proxy }));
    const call = { service: "Nova", method: "POST", url: new URL(`${cloud.url}/compute`) };
    answer = () => NO_SERVERS;
    try {
      await assert.rejects(proxied.send(call), /403/);
      await direct.send(call);
      assert.deepEqual([asked, requests.length], [1, 1]);
    } finally {
      await Promise.all([proxied.close(), direct.close()]);
      proxy.close();
    }
  });

  it("finds an image by id or name, listed or not", async () => {
    const plain = inventory.addImage({ name: "plain" });
    const hidden = inventory.addImage({ name: "hidden", hidden: true });
    const community = inventory.addImage({ name: "a b&c", visibility: "community" });
    const idOf = async (reference) => (await new Glance(session).image(reference)).id;
    const found = await Promise.all(["plain", plain.toUpperCase(), "hidden", "a b&c"].map(idOf));
    assert.deepEqual(found, [plain, plain, hidden, community]);
  });

  it("refuses an image that is missing, inactive or ambiguous", async () => {
    const images = new Glance(session);
    inventory.addImage({ name: "off", status: "deactivated" });
    for (let count = 0; count < 26; count++) inventory.addImage({ name: "twin" });
    await assert.rejects(images.image("nope"), isFieldError("image", /no image "nope"/));
    await assert.rejects(images.image(crypto.randomUUID()), isFieldError("image", /no image/));
    await assert.rejects(images.image("off"), isFieldError("image", /is deactivated/));
    await assert.rejects(images.image("twin"), isFieldError("image", /26 images are named "twin"/));
  });

  it("finds a flavor by id or name, and offers the others for an unknown one", async () => {
    answer = () => ok({ flavors: [{ id: "4", name: "m1.large", vcpus: 4, ram: 8192 }] });
    const large = { id: "4", name: "m1.large", vcpus: 4, ramMiB: 8192 };
    assert.deepEqual([await nova.flavor("4"), await nova.flavor("m1.large")], [large, large]);
    await assert.rejects(nova.flavor("m1.lage"), isFieldError("flavor", /no flavor "m1.lage". Choose one of m1.large/));
  });
});

describe("endpointOf", () => {
  const kind = { name: "Cinder", types: ["block-storage", "volumev3"], versionPath: "/v3/%(project_id)s" };
  const preference = { source: "a test", interface: "public", serviceSetting: () => undefined };
  const project = (...urls) => ({
    id: "p",
    catalog: [{ type: "volumev3", endpoints: urls.map((url, at) => ({ interface: "public", region: `r${at}`, url })) }],
  });

  for (const url of [
    "https://c.test/volume/",
    "https://c.test/volume/v3/p",
    "https://c.test/volume/v3/$(tenant_id)s",
  ]) {
    it(`finds the versioned root of ${url}`, () => {
      assert.equal(endpointOf(kind, project(url), preference), "https://c.test/volume/v3/p");
    });
  }

  it("does not guess among regions or interfaces", () => {
    const two = project("https://a.test/v3", "https://b.test/v3");
    assert.equal(endpointOf(kind, two, { ...preference, region: "r1" }), "https://b.test/v3");
    assert.throws(() => endpointOf(kind, two, preference), isFieldError("region", /Choose one of r0, r1/));
    assert.throws(
      () => endpointOf(kind, two, { ...preference, interface: "admin" }),
      isFieldError("cloud", /no admin endpoint/),
    );
  });
});
