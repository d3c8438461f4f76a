import assert from "node:assert/strict";
import { Informer } from "../../../../src/clients/kubernetes/watch/informer.ts";
import { until } from "../../../sandbox/until.ts";
import { answer, refuse, useFakes } from "./fake-server.ts";

describe("an informer of one resource", () => {
  const { fake } = useFakes();
  const thing = (name, uid, value = "", resourceVersion = "1") => ({ metadata: { name, uid, resourceVersion }, value });
  const line = (type, object) => `${JSON.stringify({ type, object })}\n`;

  /** `refusals` are the codes with which the next watches are answered. */
  async function start(items, { idleTimeoutMs = 60_000, openMs = 60_000, refusals = [] } = {}) {
    const world = { items, refusals, lists: 0, watches: [], changes: [], health: [] };
    const { api } = await fake(({ url }, response) => {
      if (!url.searchParams.has("watch")) {
        return answer(response, { items: world.items, metadata: { resourceVersion: `list-${++world.lists}` } });
      }
      if (refusals.length > 0) return refuse(response, refusals.shift());
      world.watches.push({ response, from: url.searchParams.get("resourceVersion") });
      return world.hangs || response.flushHeaders();
    });
    await new Informer(api, {
      resource: "pods",
      transform: ({ metadata, value }) => (value === "hidden" ? undefined : `${metadata.uid}${value}`),
      onChange: (item, removed) => world.changes.push(`${removed ? "-" : "+"}${item}`),
      onHealth: (error) => world.health.push(error),
      timing: { idleTimeoutMs, openMs, firstRetryMs: 1, maxRetryMs: 5 },
    }).start(api.signal);
    return world;
  }

  it("reports only changes that survive trimming, however the stream is cut up", async () => {
    const { watches, changes } = await start([thing("a", "1")]);
    const { response } = watches[0];
    response.write(line("MODIFIED", thing("a", "1", "", "2")));
    const bytes = Buffer.from(line("ADDED", thing("b", "2")) + line("MODIFIED", thing("a", "1", "é")));
    const middle = bytes.indexOf("é") + 1;
    response.write(bytes.subarray(0, middle));
    await until("the first part", () => changes.length === 2);
    response.write(bytes.subarray(middle));
    response.write(line("DELETED", thing("a", "1", "later")) + line("MODIFIED", thing("b", "2", "hidden")));
    await until("the rest", () => changes.length === 5);
    assert.deepEqual(changes, ["+1", "+2", "+1é", "-1é", "-2"]);
  });

  it("resumes from the last bookmark, with no new list", async () => {
    const world = await start([]);
    world.watches[0].response.end(line("BOOKMARK", { metadata: { resourceVersion: "42" } }));
    await until("a second watch", () => world.watches.length === 2);
    assert.deepEqual([world.watches.map(({ from }) => from), world.lists], [["list-1", "42"], 1]);
  });

  const tooNew = { code: 504, details: { causes: [{ reason: "ResourceVersionTooLarge" }] } };
  const expiries = [
    ["an event with code 410", ({ watches }) => watches[0].response.write(line("ERROR", { code: 410 }))],
    ["a reply with code 410", ({ watches, refusals }) => refusals.push(410) && watches[0].response.end()],
    ["a server that has gone back in time", ({ watches }) => watches[0].response.write(line("ERROR", tooNew))],
  ];
  for (const [what, expire] of expiries) {
    it(`lists again after ${what}, and reports a reused name as a removal and an addition`, async () => {
      const world = await start([thing("same", "1"), thing("gone", "2"), thing("reused", "3")]);
      world.items = [thing("same", "1"), thing("reused", "4")];
      expire(world);
      await until("recovery", () => world.watches.length === 2 && world.health.at(-1) === undefined);
      assert.deepEqual(world.changes.slice(3), ["-2", "-3", "+4"]);
      assert.equal(world.watches[1].from, "list-2");
    });
  }

  it("opens a silent watch again, which is no error", async () => {
    const { watches, health } = await start([], { idleTimeoutMs: 50 });
    await until("a second watch", () => watches.length >= 2);
    assert.deepEqual(health.filter(Boolean), []);
  });

  it("reports a stall when the next watch does not open either", async () => {
    const world = await start([], { idleTimeoutMs: 50, openMs: 10 });
    world.hangs = true;
    assert.match(await until("a watch error", () => world.health.at(-1)), /watch of pods is waiting/);
  });

  it("fails at the start without the right to watch, but outlasts losing it later", async () => {
    await assert.rejects(start([], { refusals: [403] }), { code: 403 });
    const { watches, refusals, health } = await start([]);
    refusals.push(403, 500, 403);
    watches[0].response.destroy();
    await until("recovery", () => watches.length === 2 && health.at(-1) === undefined);
    assert.ok(health.some((error) => error?.includes("403")));
  });
});
