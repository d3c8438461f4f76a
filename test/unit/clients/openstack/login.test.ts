import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:https";
import { inspect } from "node:util";
import { loadCredentials } from "../../../../src/clients/openstack/auth/credentials.ts";
import { Session } from "../../../../src/clients/openstack/http/session.ts";
import { Transport } from "../../../../src/clients/openstack/http/transport.ts";
import { Nova } from "../../../../src/clients/openstack/nova.ts";
import { ok, serve } from "../../../sandbox/cloud/http.ts";
import { selfSigned } from "../../../sandbox/cluster/certificate.ts";
import { isFieldError } from "./support.ts";

const [OIDC, OAUTH2] = ["v3oidcpassword", "v3oauth2clientcredential"];
const FEDERATED = "/OS-FEDERATION/identity_providers/corp/protocols/openid/auth";
/** These requests of each login carry a secret. */
const STEPS = [
  [OIDC, "/token"],
  [OIDC, FEDERATED],
  [OIDC, "/auth/tokens"],
  [OAUTH2, "/auth/tokens"],
  [OAUTH2, "/OS-OAUTH2/token"],
];
const MINUTE_MS = 60_000;

describe("a login by OpenID Connect or OAuth 2.0", () => {
  const { now } = Date;
  const identity = selfSigned("localhost");
  let cloud, transport, overrides, requests, logins;

  function usualReply({ path }) {
    if (path === "/discovery") return ok({ token_endpoint: `${cloud.url}/v3/token` });
    if (path === "/token") return ok({ access_token: "s3cret-access" });
    if (path === "/OS-OAUTH2/token") return ok({ access_token: `s3cret-bearer-${logins}`, expires_in: 600 });
    if (path === FEDERATED)
      return { status: 201, headers: { "X-Subject-Token": "s3cret-unscoped" }, body: { token: {} } };
    if (path !== "/auth/tokens") return ok({ servers: [] });
    const catalog = [{ type: "compute", endpoints: [{ interface: "public", url: `${cloud.url}/v3` }] }];
    const token = {
      issued_at: "2026-01-01T00:00:00Z",
      expires_at: "2026-01-01T01:00:00Z",
      project: { id: "p" },
      roles: [{ name: "Admin" }],
      catalog,
    };
    return { status: 201, headers: { "X-Subject-Token": `s3cret-token-${++logins}` }, body: { token } };
  }

  beforeEach(async () => {
    [overrides, requests, logins] = [{}, [], 0];
    const answer = (request) => (requests.push(request), (overrides[request.path] ?? usualReply)(request));
    cloud = await serve({ v3: answer });
    const tls = { rejectUnauthorized: true, ca: identity.cert };
    transport = new Transport({ tls, env: {}, signal: new AbortController().signal, firstRetryMs: 1 });
  });

  afterEach(() => {
    Date.now = now;
    return Promise.all([transport.close(), cloud.stop()]);
  });

  function sessionBy(type, more = {}) {
    const env = {
      ...{
        OS_AUTH_TYPE: type,
        OS_AUTH_URL: cloud.url,
        OS_PROJECT_ID: "p",
        OS_USERNAME: "ann",
        OS_PASSWORD: "s3cret-pw",
      },
      ...{ OS_IDENTITY_PROVIDER: "corp", OS_PROTOCOL: "openid", OS_DISCOVERY_ENDPOINT: `${cloud.url}/v3/discovery` },
      ...{
        OS_CLIENT_ID: "cli",
        OS_CLIENT_SECRET: "s3cret-client",
        OS_OAUTH2_ENDPOINT: `${cloud.url}/v3/OS-OAUTH2/token`,
      },
      ...{ OS_OAUTH2_CLIENT_ID: "c", OS_OAUTH2_CLIENT_SECRET: "s3cret-oauth2", ...more },
    };
    return new Session(loadCredentials({ env, cwd: "/" }), transport);
  }

  const sentToNova = (header) =>
    requests.filter(({ path }) => path === "/servers").map(({ headers }) => headers[header]);
  const atMinute = (minute) => (Date.now = () => now() + minute * MINUTE_MS);
  const hasNoSecret = (error) => !/s3cret|Basic \w/.test(inspect(error, { depth: null }));

  for (const [type, path] of STEPS) {
    it(`follows no redirect from ${path} with ${type}, even on the same host`, async () => {
      for (const status of [302, 303, 307, 308]) {
        overrides[path] = () => ({ status, headers: { location: "/v3/moved" } });
        await assert.rejects(sessionBy(type).open(), isFieldError("cloud", /do not follow this redirect/));
      }
      assert.ok(!requests.some((request) => request.path === "/moved"));
    });

    it(`quotes nothing of an error from ${path} with ${type}`, async () => {
      for (const status of [400, 401, 500]) {
        overrides[path] = ({ headers, body }) => {
          const echo = JSON.stringify([headers, body]);
          return { status, body: { error: echo, error_description: echo, message: echo } };
        };
        await assert.rejects(
          sessionBy(type).open(),
          (error) => error.transient === (status === 500) && hasNoSecret(error),
        );
      }
    });

    it(`takes a maintenance page from ${path} with ${type} for an outage`, async () => {
      overrides[path] = () => ok("<h1>Back soon</h1>");
      await assert.rejects(sessionBy(type).open(), { transient: true });
    });
  }

  it("refuses a token endpoint without TLS that it discovered over TLS", async () => {
    const document = JSON.stringify(usualReply({ path: "/discovery" }).body);
    const https = createServer(identity, (_, response) => response.end(document)).listen(0, "127.0.0.1");
    await once(https, "listening");
    try {
      const session = sessionBy(OIDC, { OS_DISCOVERY_ENDPOINT: `https://127.0.0.1:${https.address().port}` });
      await assert.rejects(session.open(), isFieldError("cloud", /without TLS. Set access_token_endpoint/));
      assert.deepEqual(requests, []);
    } finally {
      https.close().closeAllConnections();
    }
  });

  it("knows the user's roles, whatever their case", async () => {
    for (const session of [sessionBy(OIDC), sessionBy(OAUTH2)])
      assert.deepEqual([await new Nova(session).isAdministrator(), await session.hasRole("reader")], [true, false]);
  });

  it("starts again at the identity provider when a service rejects the token", async () => {
    overrides["/servers"] = (request) => (logins === 1 ? { status: 401 } : usualReply(request));
    await new Nova(sessionBy(OIDC)).serverSummaries();
    assert.equal(requests.filter(({ path }) => path === "/token").length, 2);
    assert.deepEqual(sentToNova("x-auth-token"), ["s3cret-token-1", "s3cret-token-2"]);
    assert.deepEqual(sentToNova("authorization"), [undefined, undefined]);
  });

  it("keeps its token while the identity provider is down, until the token runs out", async () => {
    const nova = new Nova(sessionBy(OIDC));
    await nova.serverSummaries();
    overrides["/token"] = () => ({ status: 503 });
    atMinute(50);
    await nova.serverSummaries();
    atMinute(61);
    await assert.rejects(nova.serverSummaries(), { transient: true, message: /identity provider .* answered 503/ });
    delete overrides["/token"];
    await nova.serverSummaries();
    assert.deepEqual(sentToNova("x-auth-token"), ["s3cret-token-1", "s3cret-token-1", "s3cret-token-2"]);
  });

  it("renews the bearer token of an OAuth 2.0 client in time, and masks it in a service's error", async () => {
    const nova = new Nova(sessionBy(OAUTH2));
    await nova.serverSummaries();
    atMinute(9);
    overrides["/servers"] = ({ headers }) => ({ status: 400, body: { message: JSON.stringify(headers) } });
    await assert.rejects(
      nova.serverSummaries(),
      (error) => error.message.includes("Bearer [token]") && hasNoSecret(error),
    );
    assert.deepEqual(sentToNova("authorization"), ["Bearer s3cret-bearer-1", "Bearer s3cret-bearer-2"]);
  });
});
