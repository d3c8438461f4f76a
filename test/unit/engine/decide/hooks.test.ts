import assert from "node:assert/strict";
import { adopted, deployment, launch, NEW_IMAGE, roll } from "../../../support/model/index.ts";
import { assertKind, groupSizes, nodes, quick, rollCleanly, shop } from "../support.ts";

const EVENTS = [
  "preRollout",
  "nodeReady",
  "preDrain",
  "postDrain",
  "nodeInService",
  "postDelete",
  "nodeRestored",
  "postRollout",
  "rolloutFailed",
];
const hooks = (own = {}) => ({
  hooks: { ...Object.fromEntries(EVENTS.map((event) => [event, [{ run: ["true"] }]])), ...own },
});
const pool = (rest = {}) => adopted({ pools: { workers: 3 }, workloads: shop(), ...rest });
const runsOf = (sim, event) => sim.world.hooks.runs.filter((run) => run.event === event);
const failing = (sim, event) =>
  (sim.world.hooks.script = (run) => (run.event === event ? { failure: "exit 1" } : undefined));

describe("hooks, on the model", () => {
  it("runs each once, and takes one node out of service at a time", async () => {
    const sim = await pool();
    await rollCleanly(sim, sim.goal("workers", quick({}, hooks())));
    const { runs } = sim.world.hooks;
    const turn = ["preDrain", "postDrain", "nodeInService"];
    assert.deepEqual(
      runs.map(({ event }) => event).filter((event) => event !== "postDelete"),
      ["preRollout", "nodeReady", "nodeReady", "nodeReady", ...turn, ...turn, ...turn, "postRollout"],
    );
    assert.deepEqual(
      runsOf(sim, "postDelete")
        .map(({ node }) => node)
        .sort(),
      ["workers-blue-0", "workers-blue-1", "workers-blue-2"],
    );
    assert.equal(new Set(runs.map(({ idempotencyKey }) => idempotencyKey)).size, runs.length);
    assert.partialDeepStrictEqual(runs[0], {
      pool: "workers",
      imageId: NEW_IMAGE,
      previousGeneration: "workers-blue",
      rollingBack: false,
    });
  });

  it("runs none when no server changes", async () => {
    const sim = await pool();
    await rollCleanly(sim, sim.adoption("workers", { nodeLabels: { a: "b" }, ...hooks() }));
    assert.deepEqual(sim.world.hooks.runs, []);
  });

  it("takes as many at once as maxDraining allows", async () => {
    const sim = await pool({ pools: { workers: 6 } });
    await rollCleanly(sim, sim.goal("workers", quick({ maxDraining: 2 }, hooks())));
    const steps = [
      ...runsOf(sim, "preDrain").map(({ startedAt }) => [startedAt, 1]),
      ...runsOf(sim, "nodeInService").map(({ endedAt }) => [endedAt, -1]),
    ].sort(([a], [b]) => a - b);
    let out = 0;
    assert.equal(Math.max(...steps.map(([, step]) => (out += step))), 2);
  });

  for (const [onFailure, kind] of [
    ["rollback", "rolledBack"],
    ["pause", "stopped"],
  ]) {
    it(`leaves a node serving when its preDrain fails, under ${onFailure}`, async () => {
      const sim = await pool();
      failing(sim, "preDrain");
      assertKind(
        await roll(sim, sim.goal("workers", quick({ onFailure }, hooks()))),
        kind,
        /preDrain hook failed: exit 1/,
      );
      assert.deepEqual([sim.checker.record().moves, nodes(sim).filter(({ cordoned }) => cordoned)], [0, []]);
      assert.deepEqual(
        runsOf(sim, "nodeRestored").map(({ node }) => node),
        runsOf(sim, "preDrain").map(({ node }) => node),
      );
      assert.deepEqual(
        runsOf(sim, "rolloutFailed").map(
          ({ reason, reasonCode }) => /exit 1/.test(reason) && reasonCode === "HookFailed",
        ),
        [true],
      );
    });
  }

  it("evicts nothing when nodeReady fails, and boots nothing when preRollout does", async () => {
    for (const [event, peakServers] of [
      ["nodeReady", 6],
      ["preRollout", 3],
    ]) {
      const sim = await pool();
      failing(sim, event);
      assertKind(await roll(sim, sim.goal("workers", quick({}, hooks()))), "rolledBack", new RegExp(event));
      assert.partialDeepStrictEqual(sim.checker.record(), { moves: 0, peakServers, leftovers: [] });
      assert.deepEqual(groupSizes(sim), { "workers-blue": 3 });
    }
  });

  it("goes on past a hook that may fail", async () => {
    const sim = await pool();
    failing(sim, "postDrain");
    const goal = sim.goal("workers", quick({}, hooks({ postDrain: [{ run: ["x"], onFailure: "continue" }] })));
    assert.match((await rollCleanly(sim, goal)).notices.join("\n"), /warning: Going on.*postDrain hook failed/);
  });

  for (const event of ["postDelete", "postRollout"]) {
    it(`stops at a failed ${event}, and runs it again on the next run`, async () => {
      const sim = await pool();
      const goal = sim.goal("workers", quick({}, hooks()));
      failing(sim, event);
      assertKind(await roll(sim, goal), "stopped", new RegExp(event));
      sim.world.hooks.script = () => undefined;
      await rollCleanly(sim, goal);
      assert.equal(runsOf(sim, event).filter(({ ok }) => ok).length, event === "postDelete" ? 3 : 1);
    });
  }

  it("restores each node that it had taken out when it rolls back", async () => {
    const sim = await pool({ images: { [NEW_IMAGE]: { crashes: ["db"] } } });
    assertKind(await roll(sim, sim.goal("workers", quick({}, hooks()))), "rolledBack");
    const old = (event) =>
      runsOf(sim, event)
        .map(({ node }) => node)
        .filter((node) => node.startsWith("workers-blue"))
        .sort();
    assert.deepEqual(old("nodeRestored"), old("preDrain"));
    assert.ok(old("preDrain").length > 0);
  });

  it("repeats an interrupted hook with the same key", async () => {
    const sim = await pool();
    const goal = sim.goal("workers", quick({}, hooks()));
    const { kill } = launch(sim, [goal]);
    await sim.clock.until(() => runsOf(sim, "preDrain").length > 0);
    kill();
    await rollCleanly(sim, goal);
    const [first, second] = runsOf(sim, "preDrain");
    assert.deepEqual([second.node, second.idempotencyKey], [first.node, first.idempotencyKey]);
  });

  it("puts a node in service only once the named pod is Ready on it", async () => {
    const sim = await pool({
      pools: { workers: 2 },
      workloads: [deployment("router", 2, { onePerNode: true, minAvailable: 1 })],
    });
    const served = [];
    sim.world.hooks.script = ({ event, node }) => {
      if (event === "nodeInService") served.push(sim.world.store.podsOn(node).some(({ ready }) => ready));
    };
    const nodeInService = [{ run: ["x"], waitForPods: { labels: { app: "router" } } }];
    await rollCleanly(sim, sim.goal("workers", quick({}, hooks({ nodeInService }))));
    assert.deepEqual(served, [true, true]);
  });
});
