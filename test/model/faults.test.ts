import assert from "node:assert/strict";
import * as fc from "fast-check";
import { FAULTS } from "../support/model/faults.ts";
import { BAD_IMAGES, KINDS, MAX_FAULTS, PACES, runWithFaults } from "../support/model/fault-run.ts";
import { deployment } from "../support/model/workloads.ts";
import { propertyOptions } from "../support/model/property-options.ts";

const oneOf = (names) => fc.noBias(fc.constantFrom(...names));
const fault = fc.record({
  name: oneOf(Object.keys(FAULTS)),
  write: fc.noBias(fc.oneof(...[15, 40, 100].map((max) => fc.integer({ min: 1, max })))),
  phase: oneOf(["before", "after"]),
});
const ordeals = fc.record({
  seed: fc.noBias(fc.integer({ min: 1, max: 1_000_000 })),
  kind: oneOf(KINDS),
  hasHazards: fc.boolean(),
  hasHooks: fc.boolean(),
  pace: oneOf(["asDrawn", ...Object.keys(PACES)]),
  badImage: fc.option(oneOf(Object.keys(BAD_IMAGES)), { freq: 2, nil: undefined }),
  faults: fc.array(fault, { minLength: 1, maxLength: MAX_FAULTS }),
});

describe("the engine under faults", function () {
  this.timeout(Math.max(600_000, propertyOptions.numRuns * 5000));

  it("keeps every promise, and ends done, rolled back or stopped for a named cause", async () => {
    const tally = {};
    const failures = [];
    // A long run goes on after a failure, so that it shows every kind at once.
    for (const ordeal of await fc.sample(ordeals, propertyOptions)) {
      const { end, broken } = await runWithFaults(ordeal).catch((error) => ({
        end: { kind: "threw" },
        broken: [String(error)],
      }));
      tally[end.kind] = (tally[end.kind] ?? 0) + 1;
      if (broken.length > 0) failures.push(`${JSON.stringify(ordeal)}: ${broken[0]}`);
    }
    if (process.env.MODEL_RUNS) console.log(tally, `\n${failures.join("\n")}`);
    assert.deepEqual(failures, []);
  });
});

describe("a kill before and after every write", function () {
  this.timeout(600_000);
  const mix = { pools: { workers: 3 }, workloads: [deployment("web", 3, { maxUnavailable: 1 })] };
  const cases = [...["range", "rebuild", "controlPlane"].flatMap((kind) => [[kind], [kind, "crashes"]]), ["replace"]];
  for (const [kind, badImage] of cases) {
    it(`of ${kind}${badImage ? ", and of its rollback" : ""}`, async () => {
      for (let step = 2, wasKilled = true; wasKilled; step++) {
        const faults = [{ name: "kill", write: Math.floor(step / 2), phase: step % 2 ? "after" : "before" }];
        const { ends, end, broken } = await runWithFaults({ seed: 1, mix, kind, badImage, hasHooks: false, faults });
        assert.deepEqual([end.kind, broken], [badImage ? "rolledBack" : "done", []], JSON.stringify(faults));
        wasKilled = ends.length > 1;
        assert.ok(wasKilled || step > 20);
      }
    });
  }
});
