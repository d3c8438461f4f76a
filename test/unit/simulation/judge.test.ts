import assert from "node:assert/strict";
import { deployment, NEW_IMAGE, randomMix, standardMix, statefulSet } from "../../support/model/index.ts";
import { operate, rollByHand } from "./operator.ts";

const FIRST = "workers-blue-0";
const promisesIn = (violations) => [...new Set(violations.map((text) => text.split(":")[0]))];

describe("the model's judge", () => {
  it("finds no fault in a careful rollout of the standard mix", async () => {
    const operator = operate(standardMix());
    const record = await rollByHand(operator);
    assert.deepEqual(operator.sim.judge.violations(operator.sim.goal("workers")), []);
    assert.deepEqual([record.moves, record.movesPerPod, record.peakServers], [126, 1, 24]);
    assert.deepEqual([record.lowestReady["Deployment default/web"], record.lowestReadyNodes], [23, { workers: 12 }]);
    assert.ok(record.seconds > 20 + 24 * 5 && record.seconds < 200, `took ${record.seconds}s`);
  });

  it("sees every random mix rolled, with its pods Ready before and after", async () => {
    for (let seed = 0; seed < 25; seed++) {
      const operator = operate(randomMix(seed));
      const { sim } = operator;
      assert.ok(
        sim.pods().every(({ ready }) => ready),
        `seed ${seed}`,
      );
      const { short } = await rollByHand(operator);
      const outcome = [short, sim.judge.violations(sim.goal("workers")), Object.keys(sim.images())];
      assert.deepEqual(outcome, [[], [], [NEW_IMAGE]], `seed ${seed}`);
    }
  });

  it("catches a delete with no drain", async () => {
    const { sim, clock, ports, run, group } = operate(standardMix());
    await run(ports.driver.empty(await group("workers-blue")));
    await clock.settle();
    const { undrained, lowestReady, seconds } = sim.judge.record();
    assert.deepEqual([undrained.length, lowestReady["Deployment default/web"], seconds], [12, 0, undefined]);
    const broken = promisesIn(sim.judge.violations(sim.goal("workers")));
    assert.deepEqual(broken, ["Drain before delete", "No outage", "Bounded", "Leave no trace"]);
  });

  it("catches a delete before the volumes have detached", async () => {
    const workloads = [statefulSet("db", 1, { volumes: 1, detachMs: 60_000 })];
    const { sim, clock, ports, run, group, evict, patch } = operate({ pools: { workers: 1 }, workloads });
    await patch(FIRST, { cordoned: true });
    await evict(sim.pods("db")[0]);
    await clock.advance(10_000);
    await run(ports.driver.empty(await group("workers-blue")));
    assert.match(sim.judge.harm().join("\n"), /^Drain before delete: .* with volumes pv-default-data-0-db-0 [^\n]*$/);
  });

  it("catches haste: no proof, no pacing, and too many servers", async () => {
    const { sim, evict, boot } = operate({ pools: { workers: 4 }, workloads: [deployment("web", 4)] });
    const goal = sim.goal("workers", { rollout: { maxSurge: 1 } });
    await boot(2);
    const [first, second] = sim.pods("web");
    await evict(first);
    assert.deepEqual(promisesIn(sim.judge.violations(goal)), ["Prove, then move", "Bounded"]);
    await evict(second);
    assert.match(sim.judge.record().pacedTooFast[0], /Deployment default\/web has no budget, and had 2 of 4 pods down/);
  });

  it("catches marks that were left, and a cordon that was someone else's", async () => {
    const { sim, world, patch } = operate({ pools: { workers: 2 } });
    world.store.updateNode("workers-blue-1", { cordoned: true });
    await patch("workers-blue-1", { cordoned: false });
    const annotations = { "node-rollout/state": "draining" };
    await patch(FIRST, { cordoned: true, labels: { "node-rollout/pool": "workers" }, annotations });
    const marks = [`node ${FIRST} has a cordon`, `node ${FIRST} has annotation node-rollout/state`];
    assert.deepEqual(sim.judge.leftovers(), marks);
    assert.match(sim.judge.harm()[0], /someone else's cordon/);
  });
});
