import assert from "node:assert/strict";
import { readFleetConfig } from "../../../src/config/fleet-config.ts";

const WORKERS = { image: "a", flavor: "f", size: 2, rollout: { soak: "1m", approval: true }, taints: [] };
const read = (clusters, rest = {}) => {
  const config = { pools: { workers: WORKERS }, clusters, ...rest };
  const entries = Object.entries(config).filter(([, value]) => value !== undefined);
  return readFleetConfig(
    Object.fromEntries(entries.map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)])),
    "",
  );
};
const after = (context, ...promoteFrom) => ({ context, pools: { workers: { promoteFrom } } });

describe("a config with clusters", () => {
  it("gives each cluster the shared keys and pools, with its own on top", () => {
    const own = { workers: { size: 9, rollout: { soak: "1h" } }, gpu: { image: "g", flavor: "f", size: 1 } };
    const { clusters, errors } = read(
      { a: { context: "a" }, b: { cluster: "ns/b", context: "b", cloud: "y", pools: own } },
      { cloud: "x" },
    );
    assert.deepEqual(errors, []);
    assert.deepEqual(
      clusters.map(({ values: { cluster, cloud }, pools }) => [cluster, cloud, pools.map(({ name }) => name)]),
      [
        ["a", "x", ["workers"]],
        ["ns/b", "y", ["workers", "gpu"]],
      ],
    );
    assert.deepEqual(clusters[1].pools[0].settings, { ...WORKERS, size: 9, rollout: { soak: "1h", approval: true } });
  });

  it("puts the waves in order, and has each follow all that come before it", () => {
    const { clusters, errors } = read(
      {
        third: after("c", { cluster: "second", after: "2d" }),
        second: after("b", { cluster: "first", after: "1d" }),
        first: { context: "a" },
      },
      { kubeconfig: "all.yaml" },
    );
    assert.deepEqual([errors, clusters.map(({ name }) => name)], [[], ["first", "second", "third"]]);
    assert.deepEqual(clusters[2].pools[0].settings.promoteFrom, [
      { cluster: "second", after: "2d", kubeconfig: "all.yaml", context: "b" },
      { cluster: "first", pool: "workers", after: "0s", kubeconfig: "all.yaml", context: "a" },
    ]);
  });

  it("has a pool wait for the pool of its own cluster that it is promoted from", () => {
    const pools = { workers: { promoteFrom: [{ cluster: "a", pool: "canary", after: "1h" }] }, canary: WORKERS };
    const { clusters, errors } = read({ a: { pools } });
    assert.deepEqual(
      [errors, clusters[0].pools.map(({ name, dependsOn }) => [name, dependsOn])],
      [
        [],
        [
          ["canary", []],
          ["workers", ["canary"]],
        ],
      ],
    );
  });

  const [a, b] = [{ context: "a" }, { context: "b" }];
  const followingA = { workers: { ...WORKERS, promoteFrom: [{ cluster: "a", after: "1h" }] } };
  for (const [what, clusters, rest, pattern] of [
    ["a list of clusters", ["a"], {}, /^clusters: is not a map/],
    ["pools with no cluster", {}, {}, /^clusters: is empty/],
    [
      "a cluster to follow that has no context",
      { a: {}, b: after("b", { cluster: "a", after: "1h" }) },
      {},
      /Give clusters\.a one/,
    ],
    ["an empty entry", { a: null }, {}, /^clusters\.a: must be a map/],
    ["a slash in a name", { "ns/a": {} }, {}, /^clusters\.ns\/a: a name has/],
    ["a misspelt key", { a: { contxt: "a" } }, {}, /^clusters\.a\.contxt: .*Did you mean "context"/],
    ["no pools at all", { a }, { pools: undefined }, /^clusters\.a\.pools: is missing/],
    ["a pool that is left empty", { a: { pools: { workers: null } } }, {}, /^clusters\.a\.pools\.workers: /],
    ["one context for two clusters", { a, b: a }, {}, /^clusters\.b: has the same kubeconfig and context as cluster a/],
    [
      "an error in a shared pool, once",
      { a, b },
      { pools: { workers: { ...WORKERS, size: -1 } } },
      /^pools\.workers\.size: /,
    ],
    [
      "an error in one cluster",
      { a, b: { ...b, pools: { workers: { size: -1 } } } },
      {},
      /^clusters\.b\.pools\.workers\.size: /,
    ],
    ["a former cluster that is not listed", { a }, { cluster: "prod" }, /^cluster: must be the cluster of exactly one/],
    [
      "an unknown cluster to follow",
      { a, b: after("b", { cluster: "z", after: "1h" }) },
      {},
      /promoteFrom\[0\]\.cluster: names "z".*a, b/,
    ],
    [
      "an unknown pool to follow",
      { a, b: after("b", { cluster: "a", pool: "z", after: "1h" }) },
      {},
      /promoteFrom\[0\]\.pool: cluster a has no pool z/,
    ],
    ["no time to follow by", { a, b: after("b", { cluster: "a" }) }, {}, /promoteFrom\[0\]\.after: is missing/],
    ["a first wave that follows itself", { a, b }, { pools: followingA }, /forms a cycle: a -> a\..*promoteFrom: \[\]/],
  ]) {
    it(`reports ${what}`, () => {
      const { errors } = read(clusters, rest);
      assert.equal(errors.length, 1, errors.join("\n"));
      assert.match(errors[0], pattern);
    });
  }
});
