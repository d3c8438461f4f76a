import assert from "node:assert/strict";
import { ROLLOUT_TYPE } from "../../../components/contract.ts";
import { drainBeforeDelete } from "../../../policies/drain-before-delete.ts";

const NODE_GROUP = "openstack:containerinfra/nodeGroup:NodeGroup";
const CLUSTER = "openstack:containerinfra/cluster:Cluster";

function violations({ type = ROLLOUT_TYPE, pool, ignoreChanges = [], exemptStacks }, found = []) {
  const urn = `urn:pulumi:prod::project::${type}::it`;
  const args = { type, urn, name: "it", props: { pool }, opts: { ignoreChanges }, getConfig: () => ({ exemptStacks }) };
  for (const validate of drainBeforeDelete.validateResource) validate(args, (message) => found.push(message));
  return found.join("\n");
}

const rules = (...drainRules) => ({ pool: { rollout: { drainRules } } });

describe("drain-before-delete", () => {
  for (const [what, resource, pattern] of [
    ["a forced delete", { pool: { onDelete: " force" } }, /onDelete: force/],
    ["a forced drain", { pool: { rollout: { onDrainTimeout: "force" } } }, /onDrainTimeout: force/],
    ["skipped pods", rules({ action: "wait" }, { action: "skip" }), /drainRules\[1\].action: skip/],
    ["a bare NodeGroup", { type: NODE_GROUP }, /declare a NodePool with adopt/],
    ["a Cluster that owns its node count", { type: CLUSTER }, /Add "nodeCount" to ignoreChanges/],
  ]) {
    it(`refuses ${what}, unless this stack is exempt`, () => {
      assert.match(violations({ ...resource, exemptStacks: ["prod-2"] }), pattern);
      assert.equal(violations({ ...resource, exemptStacks: ["prod"] }), "");
    });
  }

  for (const [what, resource] of [
    ["a pool with the defaults", { pool: {} }],
    ["a pool that is retained", { pool: { onDelete: "retain" } }],
    ["a Cluster that leaves its node count alone", { type: CLUSTER, ignoreChanges: ["nodeCount"] }],
    ["other resources", { type: "other:index:Thing", pool: { onDelete: "force" } }],
  ]) {
    it(`passes ${what}`, () => assert.equal(violations(resource), ""));
  }

  it("reads on past a rule that the preview does not know", () => {
    const unknown = Object.defineProperty({}, "action", { get: () => assert.fail("unknown") });
    const found = [];
    assert.throws(() => violations(rules(unknown, { action: "skip" }), found), /unknown/);
    assert.match(found.join(), /drainRules\[1\]/);
  });
});
