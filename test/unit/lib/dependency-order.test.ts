import assert from "node:assert/strict";
import { dependentsOf, runInDependencyOrder } from "../../../src/lib/dependency-order.ts";

const pools = Object.entries({ a: [], b: ["a"], c: ["b"], d: [] }).map(([name, dependsOn]) => ({ name, dependsOn }));

async function run(failing?: string) {
  const log = [];
  await runInDependencyOrder(pools, {
    waitsFor: ({ dependsOn }) => pools.filter(({ name }) => dependsOn.includes(name)),
    run: async ({ name }) => log.push(name) && name !== failing,
    skip: (pool, failed) => log.push(`no ${pool.name} after ${failed.name}`),
  });
  return log;
}

describe("the order of pools", () => {
  it("finds followers of followers", () => assert.deepEqual(dependentsOf("a", pools), pools.slice(1, 3)));
  it("starts independent pools together", async () => assert.deepEqual(await run(), ["a", "d", "b", "c"]));
  it("skips all that wait for a failed pool", async () => {
    assert.deepEqual(await run("a"), ["a", "d", "no b after a", "no c after b"]);
  });
});
