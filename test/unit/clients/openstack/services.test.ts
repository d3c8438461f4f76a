import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { retryAfterMsOf } from "../../../../src/clients/openstack/http/reply.ts";
import { ServiceClient } from "../../../../src/clients/openstack/http/service-client.ts";
import { ServicePauses } from "../../../../src/clients/openstack/http/service-pauses.ts";
import { Session } from "../../../../src/clients/openstack/http/session.ts";
import { Transport } from "../../../../src/clients/openstack/http/transport.ts";
import { microversion, Nova } from "../../../../src/clients/openstack/nova.ts";
import { Octavia } from "../../../../src/clients/openstack/octavia.ts";
import { NOVA } from "../../../../src/clients/openstack/service-types.ts";
import { ok, serve } from "../../../sandbox/cloud/http.ts";

describe("Retry-After from OpenStack", () => {
  const busy = (wait, status = 429) => ({
    service: "Nova",
    status,
    headers: { "retry-after": wait, date: "Thu, 01 Jan 2026 00:00:00 GMT" },
  });
  const cases = [
    ["seconds", busy("7"), 7000],
    ["a date, by the service's clock", busy("Thu, 01 Jan 2026 00:00:30 GMT", 503), 30_000],
    ["an old rate limiter's 413", busy("2", 413), 2000],
    ["a date that has passed", busy("Wed, 31 Dec 2025 00:00:00 GMT"), 0],
    ["no header", busy(undefined), 0],
    ["other text", busy("soon"), 0],
    ["a refusal that is not about load", busy("7", 403), 0],
  ];
  for (const [what, reply, waitMs] of cases)
    it(`is read from ${what}`, () => assert.equal(retryAfterMsOf(reply), waitMs));

  function pausesOnVirtualClock() {
    let time = 0;
    const after = (delayMs, callback) => (
      void setImmediate().then(() => ((time += delayMs), callback())),
      () => undefined
    );
    const clock = { now: () => time, after };
    return { clock, pauses: new ServicePauses(clock) };
  }
  const { signal } = new AbortController();

  it("holds back that service alone, for the longest wait that it has asked for", async () => {
    const { clock, pauses } = pausesOnVirtualClock();
    pauses.record(busy("20"));
    pauses.record(busy("5"));
    await pauses.waitFor("Magnum", signal);
    assert.equal(clock.now(), 0);
    await pauses.waitFor("Nova", signal);
    assert.equal(clock.now(), 20_000);
  });

  it("ends the wait when the run is stopped", async () => {
    const { pauses } = pausesOnVirtualClock();
    pauses.record(busy("20"));
    await assert.rejects(pauses.waitFor("Nova", AbortSignal.abort(new Error("stopped"))), /stopped/);
  });

  it("pauses for ten minutes at most", async () => {
    const { pauses } = pausesOnVirtualClock();
    pauses.record(busy("86400"));
    await assert.rejects(pauses.waitFor("Nova", signal), { transient: true, message: /in the next 10m\./ });
  });
});

describe("an OpenStack service", () => {
  let cloud, transport, answer, requests;

  function sessionWith(computePath) {
    const serviceSetting = ([type], key) =>
      key === "endpoint_override" ? `${cloud.url}/api${type === "compute" ? computePath : ""}` : undefined;
    return new Session(
      { source: "a test", authUrl: `${cloud.url}/v3`, method: "password", auth: {}, serviceSetting },
      transport,
    );
  }

  beforeEach(async () => {
    requests = [];
    const token = { issued_at: "2026-01-01T00:00:00Z", expires_at: "2026-01-01T01:00:00Z", project: { id: "p" } };
    cloud = await serve({
      v3: () => ({ status: 201, headers: { "X-Subject-Token": "token-1" }, body: { token } }),
      api: (request) => (requests.push(`${request.method} ${request.path}`), answer(request)),
    });
    transport = new Transport({ tls: {}, env: {}, signal: new AbortController().signal, firstRetryMs: 1 });
  });

  afterEach(() => Promise.all([transport.close(), cloud.stop()]));

  it("gets a write again only after the wait that it asked for", async () => {
    const times = [];
    answer = () => (times.push(performance.now()) > 1 ? ok({}) : { status: 429, headers: { "retry-after": "1" } });
    await new ServiceClient(sessionWith("/v2.1"), NOVA).send("POST", "servers");
    assert.ok(times[1] - times[0] >= 1000);
  });

  it("gets no request during a long wait, which the run is told of", async () => {
    answer = () => ({ status: 413, headers: { "retry-after": "300" } });
    const nova = new Nova(sessionWith("/v2.1"));
    for (const read of [() => nova.serverSummaries(), () => nova.server("a")])
      await assert.rejects(read(), { transient: true, message: /Nova is busy/ });
    assert.equal(requests.length, 1);
  });

  it("names Octavia's own roles when Octavia forbids a call", async () => {
    answer = () => ({ status: 403, body: { faultstring: "Policy does not allow this request to be performed." } });
    const session = sessionWith("/v2.1");
    await assert.rejects(new Octavia(session).findPools("a"), {
      reason: "CloudForbidden",
      message: /load-balancer_member/,
    });
    await assert.rejects(new Nova(session).serverSummaries(), {
      message: /credential the member role in this project\.$/,
    });
  });

  it("takes a member for removed when Octavia says that its pool is gone", async () => {
    answer = () => ({ status: 404, body: { code: 404, title: "Not Found", description: "Pool p1 not found." } });
    await new Octavia(sessionWith("/v2.1")).remove({ id: "p1" }, "m1");
    assert.deepEqual(requests, ["DELETE /v2/lbaas/pools/p1/members/m1"]);
  });

  for (const message of [
    "Maximum number of ports exceeded",
    "The number of defined ports: 5 is over the limit: 4",
    "Project p is over a limit for [Resource servers is over limit of 2 due to current usage 2 and delta 1]",
  ]) {
    it(`blames the quota, and no role, for "${message}"`, async () => {
      answer = () => ({ status: 403, body: { forbidden: { message: `${message}<br /><br />\n` } } });
      await assert.rejects(
        new Nova(sessionWith("/v2.1")).serverSummaries(),
        (error) => error.reason === "QuotaExceeded" && error.message.endsWith(`${message}.`),
      );
    });
  }

  describe("at Nova's legacy address", () => {
    const create = (client, version) => client.send("POST", "servers", { headers: microversion(version) });

    for (const project of ["", "/p"]) {
      it(`has requests with a microversion sent from /v2${project} to /v2.1${project}`, async () => {
        answer = () => ok({});
        const client = new ServiceClient(sessionWith(`/v2${project}`), NOVA);
        await create(client, "2.67");
        await create(client, "2.67");
        await client.send("GET", "servers");
        const [current, legacy] = [`/v2.1${project}`, `/v2${project}`];
        assert.deepEqual(requests, [
          `GET ${current}/limits`,
          `POST ${current}/servers`,
          `POST ${current}/servers`,
          `GET ${legacy}/servers`,
        ]);
      });
    }

    for (const [who, body, root] of [
      ["Nova", { forbidden: { message: "Policy doesn't allow os_compute_api:limits to be performed." } }, "/v2.1/p"],
      ["a proxy", "Forbidden", "/v2/p"],
    ]) {
      it(`still lists servers if ${who} forbids the request that looks for the other address`, async () => {
        answer = ({ path }) => (path.endsWith("/limits") ? { status: 403, body } : ok({ servers: [] }));
        assert.deepEqual(await new Nova(sessionWith("/v2/p")).servers(), []);
        assert.equal(requests.at(-1), `GET ${root}/servers/detail`);
      });
    }

    it("counts as having no microversions if there is no other address", async () => {
      answer = ({ path }) => (path.startsWith("/v2/") ? ok({}) : { status: 404, body: "Not Found" });
      const nova = new Nova(sessionWith("/v2/p"));
      assert.deepEqual(await nova.rebuildSupport(), { replaceUserData: false, reimageVolumes: false });
      await assert.rejects(create(nova.service, "2.67"), { status: 406, message: /set compute_endpoint_override/ });
      await create(nova.service, "2.1");
      assert.deepEqual(requests, ["GET /v2.1/p/limits", "POST /v2/p/servers"]);
    });
  });
});
