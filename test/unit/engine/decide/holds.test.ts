import assert from "node:assert/strict";
import { Runner } from "../../../../src/engine/runner.ts";
import { adopted, launch, NEW_IMAGE, OLD_IMAGE, planAhead, recorder, roll } from "../../../support/model/index.ts";
import { assertKind, journalOf, logCalls, MINUTE, nodes, quick, shop } from "../support.ts";

const HOUR = 60 * MINUTE;
async function pool(rest = {}) {
  const sim = await adopted({ pools: { workers: 4 }, workloads: shop(), ...rest });
  sim.world.autoscalers.installed = true;
  return sim;
}

const returning = (sim, rollout, config = {}, rest = {}) =>
  sim.goal("workers", quick({ whenHeld: "return", ...rollout }, config), rest);

/** One run, which finds this command stored. It fails the test if it takes as long as a wait would. */
async function run(sim, goal, kind?) {
  const { ports, signal } = sim.runner();
  const commands = new Map(
    kind ? [["workers", { kind, id: kind, operation: journalOf(sim).operation.id, by: "ops" }]] : [],
  );
  const control = { watch: async (onChange) => onChange(commands) };
  return sim.clock.run(new Runner({ ...ports, control }, { cluster: "model", signal }).join(goal, recorder()), HOUR);
}

function windowIn(sim, hours, duration = "1h") {
  const opening = new Date((Math.floor(sim.clock.now() / HOUR) + hours) * HOUR);
  return { opening, windows: [{ start: `0 ${opening.getUTCHours()} * * *`, duration, timeZone: "UTC" }] };
}

function assertSafeToLeave(sim) {
  const hard = nodes(sim).filter(
    ({ cordoned, taints }) => !cordoned && taints.some(({ effect }) => effect === "NoSchedule"),
  );
  const unsettled = sim.pods().filter(({ ready, releasedFor }) => !ready || releasedFor !== undefined);
  assert.deepEqual([hard, unsettled, [...sim.world.autoscalers.holders]], [[], [], []]);
}

describe("whenHeld: return, on the model", () => {
  it("returns after the canary, again while nobody approves, and finishes once somebody has", async () => {
    const sim = await pool();
    const goal = returning(sim, { approval: true }, { hooks: { notify: [{ run: ["true"] }] } });
    assertKind(await run(sim, goal), "held", /^Pool workers is held, and waits for approval/);
    assertSafeToLeave(sim);
    const calls = logCalls(sim);
    await sim.clock.advance(24 * HOUR);
    assert.equal((await run(sim, goal)).reason, "AwaitingApproval");
    assert.deepEqual(
      calls.filter(({ kind }) => /^(driver|cluster|hooks)\./.test(kind)),
      [],
    );
    assert.equal(sim.checker.record().moves, 1);
    assertKind(await run(sim, goal, "resume"), "done");
    assert.deepEqual(
      [sim.images(), journalOf(sim).held, sim.checker.violations(goal)],
      [{ [NEW_IMAGE]: 4 }, undefined, []],
    );
    assert.equal(sim.world.hooks.runs.filter(({ topic }) => topic === "approvalNeeded").length, 1);
  });

  it("rolls back in the next run after an abort", async () => {
    const sim = await pool();
    const goal = returning(sim, { approval: true });
    assertKind(await run(sim, goal), "held");
    assertKind(await run(sim, goal, "abort"), "rolledBack", /aborted by ops/);
    assert.deepEqual([sim.images(), journalOf(sim).held], [{ [OLD_IMAGE]: 4 }, undefined]);
  });

  it("stays held through a pause", async () => {
    const sim = await pool();
    const goal = returning(sim, { approval: true });
    await run(sim, goal);
    assertKind(await run(sim, goal, "pause"), "held", /as ops has paused/);
  });

  it("begins nothing outside a window, and says when that opens", async () => {
    const sim = await pool();
    const { opening, windows } = windowIn(sim, 5);
    const goal = returning(sim, { windows }, { hooks: { preRollout: [{ run: ["true"] }] } });
    assert.partialDeepStrictEqual(await planAhead(sim, goal), { verdict: "ready", podsToMove: 13, mayFail: [] });
    const calls = logCalls(sim);
    assert.partialDeepStrictEqual(await run(sim, goal), { kind: "held", until: opening.toISOString() });
    assert.deepEqual(
      [calls.filter(({ kind }) => !/^(lock|journal)\./.test(kind)), journalOf(sim).operation],
      [[], undefined],
    );
    await sim.clock.advance(opening.getTime() - sim.clock.now());
    assertKind(await run(sim, goal), "done");
  });

  it("returns whole when the window closes midway, and goes on in the next", async () => {
    const sim = await pool({ timing: { bootMs: 4 * MINUTE } });
    const { opening, windows } = windowIn(sim, 1, "10m");
    const goal = returning(sim, { windows, maxSurge: 1 });
    await sim.clock.advance(opening.getTime() - sim.clock.now());
    assertKind(await run(sim, goal), "held", /maintenance window/);
    assertSafeToLeave(sim);
    assert.ok(sim.images()[OLD_IMAGE] < 4 && nodes(sim).filter(({ cordoned }) => !cordoned).length >= 4);
    await sim.clock.advance(opening.getTime() + 24 * HOUR - sim.clock.now());
    assertKind(await run(sim, goal), "done");
    assert.deepEqual(sim.checker.violations(goal), []);
  });

  it("forgets the hold once the old config is back", async () => {
    const sim = await pool();
    const { windows } = windowIn(sim, 5);
    await run(sim, returning(sim, { windows }));
    assertKind(await run(sim, returning(sim, { windows }, { image: OLD_IMAGE })), "done");
    assert.equal(journalOf(sim).held, undefined);
  });

  it("holds a pool that depends on a held one, until that is done", async () => {
    const sim = await pool({ pools: { workers: 4, batch: 2 } });
    const [first, second] = [
      returning(sim, { approval: true }, {}, { dependents: ["batch"] }),
      sim.goal("batch", quick()),
    ];
    await run(sim, first);
    assertKind(await roll(sim, second), "held", /pool workers, which is held/);
    await run(sim, first, "resume");
    assertKind(await roll(sim, second), "done");
  });

  it("lets such a pool grow meanwhile", async () => {
    const sim = await pool({ pools: { workers: 4, batch: 2 } });
    await run(sim, returning(sim, { approval: true }, {}, { dependents: ["batch"] }));
    assertKind(await roll(sim, sim.adoption("batch", { size: 3 })), "done");
  });

  it("holds a pool that needs the quota which a held one has", async () => {
    const sim = await pool({ pools: { workers: 2, batch: 2 }, quota: { instances: 2 } });
    const goals = [returning(sim, { approval: true }), sim.goal("batch", quick())];
    const outcomes = await sim.clock.run(launch(sim, goals).outcomes, HOUR);
    assert.deepEqual(
      outcomes.map(({ kind, reason }) => [kind, reason]),
      [
        ["held", "AwaitingApproval"],
        ["held", "WaitingForDependency"],
      ],
    );
    await run(sim, goals[0], "resume");
    assertKind(await roll(sim, goals[1]), "done");
  });

  it("waits for a window that is about to open", async () => {
    const sim = await pool();
    const { opening, windows } = windowIn(sim, 2);
    await sim.clock.advance(opening.getTime() - 15 * MINUTE - sim.clock.now());
    assertKind(await run(sim, returning(sim, { windows })), "done");
  });

  it("waits in a delete, which no later run would go on with", async () => {
    const sim = await pool({ pools: { workers: 2, batch: 4 } });
    const { opening, windows } = windowIn(sim, 5);
    assertKind(await roll(sim, returning(sim, { windows }, {}, { kind: "delete" })), "done");
    assert.ok(sim.clock.now() > opening.getTime());
  });
});
