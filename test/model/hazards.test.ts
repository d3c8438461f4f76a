import assert from "node:assert/strict";
import * as fc from "fast-check";
import { canarySoakOf } from "../../src/config/schema/base-pool.ts";
import { adoptedHardCluster, hardCluster, lateFailure } from "../support/model/hard-clusters.ts";
import { deployment, launch, NEW_IMAGE, OLD_IMAGE, planAhead, roll } from "../support/model/index.ts";
import { seededRandom } from "../support/model/workload-mixes.ts";
import { propertyOptions } from "../support/model/property-options.ts";
import { assertKind } from "../unit/engine/support.ts";

/** Longer than the back-off of a pod that has lacked its dependency. */
const CALM_MS = 6 * 60_000;
/** The watch has to show a failure before the canary's time is up. */
const MARGIN_MS = 2000;

const HOURLY = [{ start: "7 * * * *", duration: "10m", timeZone: "UTC" }];

/** One in five is a rebuild, and one in five has maintenance windows. */
function configOf(seed, rollout) {
  const ways = [{ rollout, inPlace: { method: "rebuild" } }, { rollout: { ...rollout, windows: HOURLY } }];
  return ways[seededRandom(seed + 7).between(0, 4)] ?? { rollout };
}

async function assertEndsOn(sim, image, goal) {
  await sim.clock.advance(CALM_MS);
  assert.deepEqual([sim.checker.violations(goal), sim.checker.record().short], [[], []]);
  assert.deepEqual(sim.images(), { [image]: goal.spec.size });
}

const PROPERTIES = {
  "rolls a good image as its plan says": async (seed) => {
    const mix = hardCluster(seed);
    const sim = await adoptedHardCluster(mix);
    const goal = sim.goal("workers", configOf(seed, mix.rollout));
    await planAhead(sim, goal);
    assertKind(await roll(sim, goal), "done");
    await assertEndsOn(sim, NEW_IMAGE, goal);
  },

  "refuses local data that the config does not name, as its plan says": async (seed) => {
    const mix = hardCluster(seed);
    fc.pre(mix.hasLocalData);
    const sim = await adoptedHardCluster(mix);
    const rollout = {
      ...mix.rollout,
      discardLocalData: seededRandom(seed).pick([], ["other/*"], ["default/data-*-app*"]),
    };
    const goal = sim.goal("workers", configOf(seed, rollout));
    assert.equal((await planAhead(sim, goal)).verdict, "blocked");
    assertKind(await roll(sim, goal), "refused", /discardLocalData.*default\/(cache|data-\d-store)/);
    await assertEndsOn(sim, OLD_IMAGE, goal);
  },

  "goes from a kill at any write to the same image or the old one": async (seed) => {
    const { between, pick } = seededRandom(seed + 11);
    const mix = hardCluster(seed);
    const sim = await adoptedHardCluster(mix);
    const config = configOf(seed, mix.rollout);
    const killing = { killAt: between(1, 150), phase: pick("before", "after") };
    const { outcomes, signal } = launch(sim, [sim.goal("workers", config)], killing);
    await sim.clock.run(outcomes).catch((error) => assert.ok(signal.aborted, error));
    const image = pick(NEW_IMAGE, OLD_IMAGE);
    const goal = sim.goal("workers", { ...config, image });
    assertKind(await roll(sim, goal), "done");
    await assertEndsOn(sim, image, goal);
  },

  "rolls back an image that breaks a workload within canarySoak, and breaks no promise for a later one": async (
    seed,
  ) => {
    const { between, pick, chance } = seededRandom(seed + 13);
    const mix = hardCluster(seed);
    fc.pre(mix.healthy.length > 0);
    const traits = lateFailure(seed, chance(0.2) || [pick(...mix.healthy)]);
    const sim = await adoptedHardCluster(mix, { images: { [NEW_IMAGE]: traits } });
    const goal = sim.goal("workers", configOf(seed, mix.rollout));
    const first = launch(sim, [goal], chance(0.3) ? { killAt: between(1, 100) } : {});
    const [outcome] = await sim.clock.run(first.outcomes).catch(async (error) => {
      assert.ok(first.signal.aborted, error);
      return [await roll(sim, goal)];
    });
    const isTooLate = traits.crashAfterMs + MARGIN_MS > canarySoakOf(goal.spec.rollout);
    if (isTooLate && outcome.kind === "done") return assert.deepEqual(sim.checker.violations(goal), []);
    assertKind(outcome, "rolledBack");
    await assertEndsOn(sim, OLD_IMAGE, goal);
  },

  "does not blame the image for a workload that fails in the same way on the old one": async (seed) => {
    const mix = hardCluster(seed);
    const workloads = [...mix.plan.workloads, deployment("flaky", seededRandom(seed).between(1, 4), { cpu: 20 })];
    const traits = lateFailure(seed, ["flaky"]);
    const sim = await adoptedHardCluster(mix, { workloads, images: { [OLD_IMAGE]: traits, [NEW_IMAGE]: traits } });
    await sim.clock.until(() => sim.pods("flaky").every(({ ready }) => !ready));
    sim.resetChecker();
    const goal = sim.goal("workers", { rollout: mix.rollout });
    const outcome = await roll(sim, goal);
    if (outcome.kind !== "done") assertKind(outcome, "stopped", /default\/flaky/);
    assert.deepEqual(sim.checker.safetyViolations(goal), []);
  },
};

describe("the engine on random clusters with local data, single replicas, ill pods and load balancers", function () {
  this.timeout(Math.max(600_000, propertyOptions.numRuns * 5000));
  const seeds = fc.noBias(fc.integer({ min: 1, max: 1_000_000 }));
  const properties = Object.entries(PROPERTIES);
  // These clusters take longer to roll, so the properties share the cases among them.
  const numRuns = Math.ceil(propertyOptions.numRuns / properties.length);
  it("does not blame the image for a workload that was down before the run, and is up when it moves", () =>
    PROPERTIES["does not blame the image for a workload that fails in the same way on the old one"](199_699));
  for (const [title, holds] of properties) {
    it(title, () => fc.assert(fc.asyncProperty(seeds, holds), { ...propertyOptions, numRuns }));
  }
});
