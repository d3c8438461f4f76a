import assert from "node:assert/strict";
import { parseSpec } from "../../../src/config/spec-file.ts";
import { renderAdoptions } from "../../../src/cli/view/adoptions.ts";
import { readStackConfig } from "../../../src/config/stack-config.ts";
import { importProposalsOf } from "../../../src/drivers/magnum/import.ts";

const found = (name, group = {}, rest = {}) => ({
  group: { name, size: 1, members: [{}], status: "stable", flavorName: "1.10", settings: { taints: [] }, ...group },
  image: { id: "id", name: "ubuntu\npools: {}\u001b[2J" },
  fieldErrors: [],
  ...rest,
});
const journals = new Map([["gpu", { pool: "gpu", owner: { scope: "prod" }, generations: [{ group: "gpu-1" }] }]]);
const render = (...findings) =>
  renderAdoptions({ cluster: "yes", kubeconfig: "hunter2" }, importProposalsOf(findings, journals));

describe("import", () => {
  it("prints a valid config, with a free name for every group", () => {
    const long = "a-very-long-name-of-a-group";
    const text = render(
      ...["default-worker", "GPU", "9_lives", "日本", `${long}-1`, `${long}-2`].map((name) => found(name)),
    );
    const { pools, errors } = readStackConfig(parseSpec(text, "f").values);
    assert.deepEqual(errors, []);
    assert.deepEqual(
      pools.map(({ name }) => name),
      ["workers", "gpu-2", "pool-9-lives", "pool", "a-very-long-name-of", "a-very-long-name-o-2"],
    );
    assert.deepEqual(pools[0].settings, { adopt: "default-worker", image: "id", flavor: "1.10", size: 1 });
    assert.match(text, /cluster: "yes"/);
    assert.ok(!text.includes("hunter2") && !text.includes("\u001b"));
  });

  it("prints the taints that all of a group's nodes have, and that nothing else would set", () => {
    const [own, recorded, transient] = ["dedicated", "recorded", "ToBeDeletedByClusterAutoscaler"].map((key) => ({
      key,
      value: "gpu",
      effect: "NoSchedule",
    }));
    const nodes = [
      { serverId: "a", taints: [own, recorded, transient, { key: "odd", effect: "NoSchedule" }] },
      { serverId: "b", taints: [own, recorded, transient] },
      { serverId: "stranger", taints: [] },
    ];
    const finding = found("a", { size: 2, members: [{ id: "a" }, { id: "b" }], settings: { taints: [recorded] } });
    const text = renderAdoptions({ cluster: "prod" }, importProposalsOf([finding], journals, nodes));
    const { pools, errors } = readStackConfig(parseSpec(text, "f").values);
    assert.deepEqual([errors, pools[0].settings.taints], [[], [own]]);
  });

  for (const [what, finding, pattern] of [
    ["that is owned", found("gpu-1"), /already belongs to pool gpu of prod/],
    ["with a missing server", found("a", { size: 2 }), /has 1 servers for a size of 2/],
    ["that is changing", found("a", { status: "changing" }), /being changed/],
    [
      "that is empty and whose flavor is gone",
      found("a", { size: 0, members: [] }, { fieldErrors: [{ path: "flavor", message: "is gone." }] }),
      /flavor: is gone/,
    ],
  ]) {
    it(`leaves out a group ${what}, and says so`, () => {
      assert.match(render(finding), pattern);
      assert.equal(parseSpec(render(finding), "f").values.pools, undefined);
    });
  }
});
