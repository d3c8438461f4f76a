import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Stack } from "../../sandbox/pulumi/stack.ts";
import { createProject, INSTALLED } from "./package-project.ts";

// A cluster that the preview does not know yet spares the pools a cloud. Components stand in for the OpenStack
// provider's resources, under their type tokens, as a policy sees no more of them than that.
const PROGRAM = `
import * as pulumi from "@pulumi/pulumi";
import { NodePool } from "pulumi-node-rollout";

const later = new pulumi.CustomResource("pulumi-nodejs:dynamic:Resource", "later", {
  __provider: "exports.handler = () => ({ create: async () => ({ id: 'later' }) });",
});
const pool = { cluster: later.id, image: "ubuntu", flavor: "m1.large", size: 1 };
new NodePool("sound", pool);
new pulumi.ComponentResource("openstack:containerinfra/cluster:Cluster", "quiet", {}, { ignoreChanges: ["nodeCount"] });
if (process.env.UNSAFE) {
  const drainRules = [{ namespace: "a", action: later.id }, { namespace: "b", action: "skip" }];
  new NodePool("forced", { ...pool, onDelete: pulumi.secret("force"), rollout: { onDrainTimeout: "force", drainRules } });
  new pulumi.ComponentResource("openstack:containerinfra/nodeGroup:NodeGroup", "bare");
  new pulumi.ComponentResource("openstack:containerinfra/cluster:Cluster", "fighting");
}
`;

describe("the policy pack under pulumi", () => {
  let programDir;
  let stack;
  const preview = (env, ...flags) =>
    stack.run(["preview", "--policy-pack", `${INSTALLED}/policies`, ...flags], { env });

  before(async () => {
    programDir = createProject(PROGRAM);
    stack = await Stack.create({ programDir, name: "teardown" });
  });
  after(async () => {
    await stack?.dispose();
    rmSync(programDir, { recursive: true, force: true });
  });

  it("passes a safe program", async () => {
    const { code, output } = await preview({});
    assert.equal(code, 0, output);
    assert.match(output, /node-rollout@v/);
    assert.doesNotMatch(output, /\[(mandatory|advisory)\]/);
  });

  it("refuses each way around the drain", async () => {
    const { code, output } = await preview({ UNSAFE: "true" });
    assert.notEqual(code, 0, output);
    for (const pattern of [
      /\[mandatory\]\s+drain-before-delete/,
      /Pool forced has onDelete: force/,
      /Pool forced has rollout.onDrainTimeout: force/,
      /Pool forced has rollout.drainRules\[1\].action: skip/,
      /NodeGroup bare is managed directly/,
      /Cluster fighting has ignoreChanges/,
    ]) {
      assert.match(output, pattern);
    }
    assert.doesNotMatch(output, /Pool sound has|Cluster quiet has/);
  });

  it("passes the same program in a stack that is exempt", async () => {
    const file = join(stack.folder, "policy.json");
    writeFileSync(file, JSON.stringify({ "drain-before-delete": { exemptStacks: ["teardown"] } }));
    const { code, output } = await preview({ UNSAFE: "true" }, "--policy-pack-config", file);
    assert.equal(code, 0, output);
  });
});
