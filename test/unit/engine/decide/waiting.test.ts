import assert from "node:assert/strict";
import { adopted, deployment, job, NEW_IMAGE, OLD_IMAGE, roll } from "../../../support/model/index.ts";
import { assertKind, isOld, logCalls, MINUTE, nodes, quick, startWithControl } from "../support.ts";

const HOUR = 60 * MINUTE;
const RANGE = { min: 2, max: 6 };
/** The model's clock starts on the first of January. */
const IN_THREE_DAYS = [{ start: "0 0 4 1 *", duration: "4h", timeZone: "UTC" }];
const OPENING = Date.UTC(2026, 0, 4);

const ranged = (sim, rollout, rest = {}) =>
  sim.goal("workers", quick(rollout, { size: undefined, minSize: 2, maxSize: 6, ...rest }));
const ranges = (sim) => [...sim.world.cloud.groups.values()].map(({ range }) => range);
const isParked = (sim) => sim.world.autoscalers.holders.size > 0;
const advanceTo = (sim, time) => sim.clock.advance(time - sim.clock.now());

/** It fails the test if a pod or a server is moved while the autoscaler could act. */
async function autoscaled(workloads = [], rest = {}) {
  const sim = await adopted({ pools: { workers: 3 }, workloads: [deployment("web", 4), ...workloads], ...rest });
  sim.world.autoscalers.installed = true;
  assertKind(await roll(sim, ranged(sim, {}, { image: OLD_IMAGE })), "done");
  sim.world.calls.intercept(({ kind, phase }) => {
    if (phase === "after" || !/driver.(create|grow|remove|empty)|evict/.test(kind)) return;
    assert.deepEqual([kind, isParked(sim), ranges(sim).filter(Boolean)], [kind, true, []]);
  });
  return sim;
}

async function assertFinishes(sim, outcome, size = 3) {
  assertKind(await sim.clock.run(outcome, 5 * 24 * HOUR), "done");
  assert.deepEqual(
    [sim.images(), isParked(sim), ranges(sim).at(-1), sim.checker.leftovers()],
    [{ [NEW_IMAGE]: size }, false, RANGE, []],
  );
}

describe("a rollout that only waits, on the model", () => {
  it("boots nothing and parks nothing until shortly before its window, and keeps the new nodes closed", async () => {
    const sim = await autoscaled();
    const parks = logCalls(sim, "controllers.park");
    const { outcome, latest } = startWithControl(sim, ranged(sim, { windows: IN_THREE_DAYS }));
    await advanceTo(sim, OPENING - HOUR);
    assert.deepEqual([sim.images(), parks, ranges(sim), latest().phase], [{ [OLD_IMAGE]: 3 }, [], [RANGE], "waiting"]);
    await advanceTo(sim, OPENING - 2 * MINUTE);
    sim.deploy(deployment("meanwhile", 6));
    await advanceTo(sim, OPENING - 1000);
    assert.deepEqual(
      [sim.images()[NEW_IMAGE], isParked(sim), sim.pods().every(({ nodeName }) => isOld(nodeName))],
      [3, false, true],
    );
    await assertFinishes(sim, outcome);
  });

  for (const size of [2, 5]) {
    it(`goes on from the ${size} nodes that the autoscaler has left it`, async () => {
      const sim = await autoscaled();
      const { outcome } = startWithControl(sim, ranged(sim, { windows: IN_THREE_DAYS }));
      await sim.clock.advance(HOUR);
      const { cloud } = sim.world;
      const group = cloud.observe(nodes(sim)).groups.get("workers-blue");
      if (size > 3) cloud.grow(group.name, size);
      else cloud.remove(group, group.members.slice(size));
      await sim.clock.advance(HOUR);
      assert.deepEqual([sim.images(), isParked(sim)], [{ [OLD_IMAGE]: size }, false]);
      await assertFinishes(sim, outcome, Math.max(3, size));
    });
  }

  it("boots no further wave once its window has closed", async () => {
    const sim = await autoscaled([], { timing: { bootMs: 5 * MINUTE } });
    const windows = [{ start: "0 0 * * *", duration: "8m", timeZone: "UTC" }];
    const { outcome } = startWithControl(sim, ranged(sim, { windows, maxSurge: 1 }));
    await sim.clock.advance(12 * HOUR);
    const open = nodes(sim).filter(({ cordoned }) => !cordoned);
    assert.deepEqual([open.length, sim.images()[OLD_IMAGE] > 0, isParked(sim)], [3, true, false]);
    await assertFinishes(sim, outcome);
  });

  it("lets the autoscaler run at the approval gate", async () => {
    const sim = await autoscaled();
    const { outcome, sendCommand } = startWithControl(sim, ranged(sim, { approval: true }));
    await sim.clock.advance(HOUR);
    assert.deepEqual([isParked(sim), ranges(sim)], [false, [RANGE, undefined]]);
    sendCommand("resume");
    await assertFinishes(sim, outcome);
  });

  it("lets it run during a pause, and opens no node that is proven meanwhile", async () => {
    const sim = await autoscaled();
    const { outcome, sendCommand } = startWithControl(sim, ranged(sim, {}));
    await sim.clock.until(() => sim.images()[NEW_IMAGE]);
    sendCommand("pause");
    await sim.clock.advance(HOUR);
    assert.deepEqual(
      [isParked(sim), nodes(sim).every(({ name, cordoned }) => cordoned !== isOld(name))],
      [false, true],
    );
    sendCommand("resume");
    await assertFinishes(sim, outcome);
  });

  it("hands it the new group while only a Job is left", async () => {
    const sim = await autoscaled([job("batch", 1, { runMs: 5 * HOUR })]);
    const { outcome } = startWithControl(sim, ranged(sim, {}));
    await sim.clock.advance(HOUR);
    const { successions } = sim.world.autoscalers;
    assert.deepEqual(
      [isParked(sim), ranges(sim), successions.at(-1).from],
      [false, [undefined, RANGE], ["workers-blue"]],
    );
    sim.world.cloud.grow(successions.at(-1).to.group, 4);
    await assertFinishes(sim, outcome, 4);
  });

  it("restores what a killed run left parked", async () => {
    const sim = await autoscaled();
    sim.world.autoscalers.holders.add("workers");
    startWithControl(sim, ranged(sim, { windows: IN_THREE_DAYS }));
    await sim.clock.advance(MINUTE);
    assert.equal(isParked(sim), false);
  });
});
