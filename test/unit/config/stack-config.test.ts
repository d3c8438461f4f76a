import assert from "node:assert/strict";
import { readStackConfig } from "../../../src/config/stack-config.ts";

const pool = (rest = {}) => ({ image: "ubuntu", flavor: "m1.large", size: 2, ...rest });
const read = (pools, rest = {}) => readStackConfig({ cluster: "prod", pools: JSON.stringify(pools), ...rest });

describe("readStackConfig", () => {
  it("puts each pool after those that it depends on", () => {
    const { pools, errors } = read({ c: pool({ dependsOn: ["b"] }), b: pool({ dependsOn: ["a"] }), a: pool() });
    assert.deepEqual([pools.map(({ name }) => name), errors], [["a", "b", "c"], []]);
    assert.deepEqual(pools[2].settings, pool());
  });

  it("takes an empty map for no pools", () => {
    assert.deepEqual(read({}), { pools: [], errors: [] });
  });

  for (const [what, config, pattern] of [
    ["missing pools, which would delete them all", () => readStackConfig({ cluster: "prod" }), /:pools: is missing/],
    ["a list of pools", () => read([pool()]), /:pools: is not a map/],
    ["an empty cluster", () => read({}, { cluster: " " }), /:cluster: is empty/],
    ["a misspelt top key", () => read({}, { kubeconfg: "x" }), /:kubeconfg: .*Did you mean "kubeconfig"/],
    ["a misspelt dependsOn", () => read({ a: pool({ dependson: [] }) }), /pools.a.dependson: .*"dependsOn"/],
    ["a stack's key in a pool", () => read({ a: pool({ cluster: "x" }) }), /Move it to node-rollout:cluster/],
    ["a pool with no body", () => read({ a: null }), /pools.a: must be a map/],
    ["a bad name", () => read({ Workers: pool() }), /pools.Workers: the pool's name/],
    ["dependsOn as text", () => read({ a: pool({ dependsOn: "b" }) }), /must be a list/],
    ["an unknown leader", () => read({ a: pool({ dependsOn: ["c"] }), b: pool() }), /"c".*other pools are b/],
    ["a cycle", () => read({ a: pool({ dependsOn: ["b"] }), b: pool({ dependsOn: ["a"] }) }), /a -> b -> a/],
    ["two claims", () => read({ a: pool({ adopt: "g" }), b: pool({ adopt: "g" }) }), /same group as pool b/],
    ["a rename from a live pool", () => read({ a: pool(), b: pool({ renamedFrom: "a" }) }), /still declared/],
  ]) {
    it(`refuses ${what}`, () => assert.match(config().errors.join("\n"), pattern));
  }
});
