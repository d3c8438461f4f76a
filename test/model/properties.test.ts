import assert from "node:assert/strict";
import * as fc from "fast-check";
import { adopted, launch, NEW_IMAGE, OLD_IMAGE, randomMix, randomRollout, roll } from "../support/model/index.ts";
import { propertyOptions } from "../support/model/property-options.ts";
import { assertKind, quick, shop } from "../unit/engine/support.ts";

const mixSeed = fc.noBias(fc.integer({ min: 1, max: 1_000_000 }));
const THIRD_IMAGE = "image-third";
const HOOKS = Object.fromEntries(
  ["nodeReady", "preDrain", "postDrain", "nodeInService", "postDelete", "nodeRestored"].map((event) => [
    event,
    [{ run: ["true"] }],
  ]),
);

async function assertEndsOn(sim, image, goals) {
  await sim.clock.advance(120_000);
  assert.deepEqual([sim.checker.violations(...goals), sim.checker.record().short], [[], []]);
  assert.deepEqual(sim.images(), { [image]: goals[0].spec.size });
}

/** True if the runner was killed before it could finish. */
async function runUntilKilled(sim, goal, killAt, phase) {
  const { outcomes, signal } = launch(sim, [goal], { killAt, phase });
  await sim.clock.run(outcomes).catch((error) => assert.ok(signal.aborted, error));
  return signal.aborted;
}

describe("the engine on random clusters", function () {
  this.timeout(Math.max(600_000, propertyOptions.numRuns * 5000));

  it("rolls any mix with every promise kept", () =>
    fc.assert(
      fc.asyncProperty(mixSeed, async (seed) => {
        const sim = await adopted(randomMix(seed));
        const goal = sim.goal("workers", { rollout: randomRollout(seed) });
        assertKind(await roll(sim, goal), "done");
        await assertEndsOn(sim, NEW_IMAGE, [goal]);
      }),
      propertyOptions,
    ));

  it("goes from a kill at any write to the same image, the old one or a third", () =>
    fc.assert(
      fc.asyncProperty(
        mixSeed,
        fc.noBias(fc.integer({ min: 1, max: 120 })),
        fc.constantFrom(NEW_IMAGE, OLD_IMAGE, THIRD_IMAGE),
        fc.boolean(),
        async (seed, killAt, image, hasHooks) => {
          const sim = await adopted(randomMix(seed));
          const config = { rollout: randomRollout(seed), hooks: hasHooks ? HOOKS : {} };
          await runUntilKilled(sim, sim.goal("workers", config), killAt, seed % 2 ? "before" : "after");
          const goal = sim.goal("workers", { ...config, image });
          assertKind(await roll(sim, goal), "done");
          await assertEndsOn(sim, image, [goal]);
        },
      ),
      propertyOptions,
    ));

  it("ends on the old image or the new, whichever workload the new one breaks", () =>
    fc.assert(
      fc.asyncProperty(mixSeed, fc.nat(3), async (seed, victim) => {
        const sim = await adopted({ ...randomMix(seed), images: { [NEW_IMAGE]: { crashes: [`app${victim}`] } } });
        const goal = sim.goal("workers", { rollout: randomRollout(seed) });
        const outcome = await roll(sim, goal);
        assert.match(outcome.kind, /done|rolledBack/, outcome.message);
        await assertEndsOn(sim, outcome.kind === "done" ? NEW_IMAGE : OLD_IMAGE, [goal]);
      }),
      propertyOptions,
    ));
});

describe("a kill before and after every write", function () {
  this.timeout(600_000);
  const cases = [
    ["a rollout, and then the same config", {}, NEW_IMAGE, NEW_IMAGE],
    ["a rollout, and then the old config", {}, OLD_IMAGE, OLD_IMAGE],
    ["a rollout, and then a third image", {}, THIRD_IMAGE, THIRD_IMAGE],
    ["a rollback, and then the same config", { crashes: ["db"] }, NEW_IMAGE, OLD_IMAGE],
  ];
  for (const [title, traits, next, end] of cases) {
    it(`of ${title}`, async () => {
      for (let step = 2, wasKilled = true; wasKilled; step++) {
        const sim = await adopted({ pools: { workers: 3 }, workloads: shop(), images: { [NEW_IMAGE]: traits } });
        const config = quick({ maxSurge: 2, readyTimeout: "1m" });
        wasKilled = await runUntilKilled(
          sim,
          sim.goal("workers", config),
          Math.floor(step / 2),
          step % 2 ? "after" : "before",
        );
        const goal = sim.goal("workers", { ...config, image: next });
        assertKind(await roll(sim, goal), next === end ? "done" : "rolledBack");
        await assertEndsOn(sim, end, [goal]);
      }
    });
  }
});
