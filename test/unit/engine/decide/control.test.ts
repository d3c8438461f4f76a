import assert from "node:assert/strict";
import { parsePool } from "../../../../src/config/schema/pool.ts";
import { nextWindowOpening } from "../../../../src/config/schema/maintenance-window.ts";
import { adopted, deployment, NEW_IMAGE, OLD_IMAGE, roll } from "../../../support/model/index.ts";
import {
  assertKind,
  journalOf,
  logCalls,
  nodes,
  quick,
  rollCleanly,
  serverIds,
  shop,
  startWithControl,
} from "../support.ts";

const HOUR = 3600_000;
const pool = (rest = {}) => adopted({ pools: { workers: 4 }, workloads: shop(), ...rest });
const moves = (sim) => sim.checker.record().moves;

describe("control commands, on the model", () => {
  it("moves nothing and runs no clock during a pause", async () => {
    const sim = await pool();
    const goal = sim.goal("workers", quick({ maxSurge: 1 }));
    const { outcome, sendCommand, latest } = startWithControl(sim, goal);
    await sim.clock.until(() => moves(sim) > 0);
    sendCommand("pause");
    await sim.clock.advance(1000);
    const before = [moves(sim), serverIds(sim)];
    await sim.clock.advance(5 * HOUR);
    assert.deepEqual([moves(sim), serverIds(sim), latest().phase], [...before, "paused"]);
    sendCommand("resume");
    assertKind(await sim.clock.run(outcome), "done");
    assert.deepEqual([sim.checker.violations(goal), sim.checker.record().movesPerPod], [[], 1]);
  });

  it("rolls back on abort, even from a pause, and ignores a command for another operation", async () => {
    const sim = await pool();
    const { outcome, sendCommand } = startWithControl(sim, sim.goal("workers", { rollout: { onFailure: "pause" } }));
    await sim.clock.until(() => moves(sim) > 0);
    sendCommand("abort", "an-earlier-one");
    await sim.clock.until(() => moves(sim) > 3);
    sendCommand("pause");
    await sim.clock.advance(60_000);
    sendCommand("abort");
    assertKind(await sim.clock.run(outcome), "rolledBack", /aborted by ops/);
    assert.deepEqual(
      [sim.images(), sim.checker.violations(), journalOf(sim).failures],
      [{ [OLD_IMAGE]: 4 }, [], undefined],
    );
  });

  it("holds after the canary until a resume that comes after it", async () => {
    const sim = await pool();
    const goal = sim.goal("workers", quick({ approval: true }));
    const { outcome, sendCommand, latest } = startWithControl(sim, goal);
    await sim.clock.advance(5000);
    sendCommand("resume");
    await sim.clock.advance(5 * HOUR);
    assert.deepEqual([moves(sim), sim.images()], [1, { [OLD_IMAGE]: 4, [NEW_IMAGE]: 4 }]);
    assert.equal(nodes(sim).filter(({ cordoned }) => cordoned).length, 1);
    assert.match(latest().waitingFor[0], /^approval/);
    sendCommand("resume");
    assertKind(await sim.clock.run(outcome), "done");
    assert.deepEqual([sim.checker.violations(goal), sim.checker.record().movesPerPod], [[], 1]);
  });

  it("asks for approval even where there is no pod to move", async () => {
    const sim = await pool({ workloads: [] });
    const { outcome, sendCommand } = startWithControl(sim, sim.goal("workers", quick({ approval: true })));
    await sim.clock.advance(HOUR);
    assert.equal(sim.images()[OLD_IMAGE], 4);
    sendCommand("resume");
    assertKind(await sim.clock.run(outcome), "done");
  });

  it("starts drains only inside a window, and finishes those it has started", async () => {
    const sim = await pool({
      workloads: [deployment("slow", 4, { onePerNode: true, maxUnavailable: 1, startMs: 480_000 })],
    });
    const hours = new Set();
    sim.world.calls.intercept(
      ({ kind }) => kind === "cluster.evict" && hours.add(new Date(sim.clock.now()).getUTCHours()),
    );
    const windows = [{ start: "0 3,9 * * *", duration: "10m", timeZone: "Europe/Berlin" }];
    await rollCleanly(sim, sim.goal("workers", quick({ maxSurge: 1, windows })));
    assert.deepEqual([...hours], [2, 8]);
  });

  it("tells people once of each thing that happens, and goes on if it cannot", async () => {
    const sim = await pool({ images: { [NEW_IMAGE]: { crashes: true, failsBy: "probe", crashAfterMs: 1000 } } });
    sim.world.hooks.script = () => ({ failure: "the chat is down" });
    const topics = () => sim.world.hooks.runs.splice(0).map(({ topic }) => topic);
    const hooks = { notify: [{ run: ["tell"] }] };
    assertKind(
      await roll(sim, sim.goal("workers", quick({ canarySoak: "1m" }, { hooks }))),
      "rolledBack",
      /did not recover/,
    );
    assert.deepEqual(topics(), ["started", "blocked", "rollingBack", "failed"]);
    assert.deepEqual(
      journalOf(sim).failures.map(({ imageId }) => imageId),
      [NEW_IMAGE],
    );
    assertKind(await roll(sim, sim.goal("workers", quick({}, { hooks, image: "image-third" }))), "done");
    assert.deepEqual(topics(), ["started", "finished"]);
  });

  it("records how long servers and pods took", async () => {
    const sim = await pool({
      timing: { bootMs: 90_000, removeMs: 10_000 },
      workloads: [deployment("web", 4, { startMs: 30_000, stopMs: 8000 })],
    });
    const { timings } = (await rollCleanly(sim, sim.goal("workers", quick()))).journal;
    const { startMs, stopMs } = timings.workloads["Deployment default/web"];
    assert.deepEqual(
      [timings.bootMs, timings.removeMs, startMs, stopMs].map((ms) => Math.floor(ms / 2000) * 2),
      [90, 10, 30, 8],
    );
  });

  it("drains servers for somebody else to delete, and leaves them cordoned", async () => {
    const sim = await pool({ pools: { workers: 3, other: 3 } });
    const writes = logCalls(sim);
    assertKind(await roll(sim, sim.goal("workers", {}, { kind: "drain" })), "done");
    assert.deepEqual(
      writes.filter(({ kind }) => kind.startsWith("driver.")),
      [],
    );
    assert.ok(sim.pods().every(({ nodeName, owner }) => owner.kind === "DaemonSet" || nodeName.startsWith("other")));
    assert.deepEqual([nodes(sim).filter(({ cordoned }) => cordoned).length, sim.checker.safetyViolations()], [3, []]);
  });
});

describe("maintenance windows", () => {
  const windowsOf = (...windows) =>
    parsePool("a", { image: "i", flavor: "f", size: 1, rollout: { windows } }).rollout.windows;
  const nightly = { start: "0 22 * * *", duration: "4h", timeZone: "Europe/Berlin" };
  const cases = [
    ["is open from its first instant", "2026-01-10T21:00:00Z", "2026-01-10T21:00:00Z"],
    ["stays open past midnight", "2026-01-11T00:59:00Z", "2026-01-11T00:59:00Z"],
    ["is shut at its last instant", "2026-01-11T01:00:00Z", "2026-01-11T21:00:00Z"],
    ["follows the clocks forward", "2026-03-29T12:00:00Z", "2026-03-29T20:00:00Z"],
    ["follows the clocks back", "2026-10-25T12:00:00Z", "2026-10-25T21:00:00Z"],
  ];
  for (const [behaviour, now, opening] of cases) {
    it(behaviour, () => assert.equal(nextWindowOpening(windowsOf(nightly), Date.parse(now)), Date.parse(opening)));
  }

  it("names a bad schedule and a bad zone together", () => {
    for (const start of ["nightly", "0 22 * *", "0 0 31 2 *"]) {
      assert.throws(
        () => windowsOf({ start, duration: "1h", timeZone: "Berlin" }),
        /windows\[0\]\.start: must be a cron[^]*timeZone: is not a known/,
      );
    }
  });
});
