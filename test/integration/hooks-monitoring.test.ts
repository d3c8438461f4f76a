import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createHookRunner } from "../../src/hooks/index.ts";
import { ok, serve } from "../sandbox/cloud/http.ts";
import { startAlertmanager, startPrometheus } from "../sandbox/routers/monitoring.ts";
import { expireSilences } from "../support/silences.ts";
import { CONTEXT } from "../unit/hooks/fixtures.ts";
import { hooksSchema } from "../../src/config/schema/hooks-section.ts";

describe("hooks on the real Prometheus and Alertmanager", () => {
  let dir;
  let prometheus;
  let alertmanager;
  let front;
  before(async () => {
    dir = mkdtempSync(join(tmpdir(), "monitoring-"));
    [prometheus, alertmanager] = await Promise.all([startPrometheus(dir, () => ""), startAlertmanager(dir)]);
    const data = { resultType: "vector", result: [{ metric: {}, value: [1, "0"] }] };
    front = await serve({
      partial: () => ok({ status: "success", warnings: ["a store is down"], data }),
      login: () => ok("<html>Sign in</html>"),
      strict: ({ headers }) => ({ status: 401, body: `refused ${headers.authorization}` }),
    });
  });
  after(async () => {
    await Promise.all([prometheus, alertmanager, front].map((part) => part?.stop()));
    rmSync(dir, { recursive: true });
  });

  async function fire(event, hooks, context = {}) {
    const runner = createHookRunner({ env: {}, cwd: dir, signal: new AbortController().signal, firstRetryMs: 1 });
    const about = { ...CONTEXT, event, serverId: "server-1", addresses: ["10.0.0.7"], ...context };
    for (const hook of hooksSchema.parse(hooks)[event]) {
      const { message, output } = await runner.run(hook, about);
      if (message) return output ? `${message}\n${output}` : message;
    }
    return "passed";
  }

  describe("a query", () => {
    const ask = (settings, context) =>
      fire("preDrain", { preDrain: [{ prometheus: { url: prometheus.url, ...settings } }] }, context);
    const labelled = (value, number) => `label_replace(vector(${number}), "node", "${value}", "", "")`;

    for (const [behaviour, settings, expected] of [
      ["passes on its bounds", { query: "vector(1)", min: 1, max: 1 }, /^passed$/],
      ["takes a scalar", { query: "2", max: 1 }, /needs at most 1, which 1 of 1 series missed/],
      [
        "judges every series",
        { query: `${labelled("a", 5)} or ${labelled("b", 0)}`, min: 1 },
        /1 of 2.*\{node="b"} 0$/s,
      ],
      ["fails on no series", { query: "nothing", max: 1 }, /found no series/],
      ["passes on no series only if told to", { query: "nothing", max: 1, ifEmpty: "pass" }, /^passed$/],
      ["fails on NaN", { query: "vector(0) / 0", max: 1, ifEmpty: "pass" }, /NaN$/],
      ["compares infinity", { query: "vector(1) / 0", min: 1 }, /^passed$/],
      ["fails on a range", { query: "nothing[1m]", max: 1, ifEmpty: "pass" }, /gives a range/],
      ["fails on an error", { query: "rate(", max: 1, ifEmpty: "pass" }, /400.*parse error/s],
      ["fails on a value that is missing", { query: 'up{v="{{version}}"}', max: 1, ifEmpty: "pass" }, /has no value/],
    ]) {
      it(behaviour, async () => assert.match(await ask(settings), expected));
    }

    it("keeps a value inside its quotes", async () => {
      const node = 'a\\") or vector(1) #';
      const message = await ask({ query: labelled("{{node}}", 0), min: 1 }, { node });
      assert.ok(message.endsWith(`{node=${JSON.stringify(node)}} 0`), message);
    });

    it("fails on a partial answer, a login page and a refusal, and quotes no token", async () => {
      const at = (name) =>
        ask({ url: `${front.url}/${name}/`, headers: { Authorization: "Bearer hunter22" }, query: "up", max: 1 });
      assert.match(await at("partial"), /warnings.*a store is down/s);
      assert.match(await at("login"), /not from that API/);
      assert.match(await at("strict"), /401.*refused \[secret]$/s);
    });

    it("is tried out before a replacement, but not before a resize", async () => {
      const hooks = { canary: [{ prometheus: { url: `${front.url}/login`, query: "up", max: 1 } }] };
      assert.match(await fire("preRollout", hooks, { generation: "b", previousGeneration: "a" }), /not from that API/);
      assert.equal(await fire("preRollout", hooks, { generation: "a", previousGeneration: "a" }), "passed");
    });
  });

  describe("a silence", () => {
    const get = async (path) => (await fetch(`${alertmanager.url}/api/v2/${path}`)).json();
    const silenced = async () =>
      (await get("alerts")).filter(({ status }) => status.silencedBy.length > 0).map(({ labels }) => labels.instance);
    afterEach(() => expireSilences(alertmanager.url));

    for (const event of ["nodeRestored", "nodeInService", "postDelete"]) {
      it(`covers the node alone, is made once, and ends on ${event}`, async () => {
        const hooks = { silences: [{ url: alertmanager.url, matchers: ['instance=~"{{address}}:\\d+"'] }] };
        const alerts = ["10.0.0.7:9100", "10.0.0.71:9100", "10a0a0a7:9100"].map((instance) => ({
          labels: { instance },
        }));
        const headers = { "content-type": "application/json" };
        await fetch(`${alertmanager.url}/api/v2/alerts`, { method: "POST", headers, body: JSON.stringify(alerts) });
        const before = (await get("silences")).length;
        for (const repeat of ["preDrain", "preDrain"]) assert.equal(await fire(repeat, hooks), "passed");
        assert.equal((await get("silences")).length, before + 1);
        assert.equal(await fire(event, hooks, { serverId: "another" }), "passed");
        assert.deepEqual(await silenced(), ["10.0.0.7:9100"]);
        for (const repeat of [event, event])
          assert.equal(await fire(repeat, hooks, { addresses: undefined }), "passed");
        assert.deepEqual(await silenced(), []);
      });
    }

    it("quotes no password", async () => {
      const url = `${front.url.replace("//", "//me:hunter22@")}/strict`;
      assert.match(
        await fire("preDrain", { silences: [{ url }] }),
        /on Alertmanager http:\/\/127.*refused \[secret]$/s,
      );
    });
  });
});
