import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { RELEASE } from "../../src/terraform/schema.ts";
import { fromCheckout, SOURCE, startTofu } from "../support/tofu.ts";

const CONFIG = `
terraform {
  required_providers { noderollout = { source = "${SOURCE}" } }
}
resource "terraform_data" "later" {}
resource "noderollout_pool" "workers" {
  cluster       = "prod"
  name          = "workers"
  image         = terraform_data.later.id
  flavor        = "m1.large"
  size          = 2
  kubeconfig    = "hidden-1"
  node_labels   = { tier = sensitive("hidden-2") }
  magnum_labels = { kube_tag = null }
  taints        = toset([{ key = "a", value = null, effect = "NoSchedule" }])
  rollout       = { max_surge = 1, soak = null, by_zone = true, discard_local_data = [terraform_data.later.id] }
  hooks         = { notify = [{ shell = "hidden-3" }, { job = { image = "a", pod_spec = { hostPID = true } } }] }
  control_plane = null
}
`;

describe("the Terraform provider, with no cluster", function () {
  this.timeout(120_000);
  let cwd;
  let env;

  beforeEach(() => {
    cwd = mkdtempSync(join(tmpdir(), "node-rollout-terraform-"));
    env = fromCheckout(cwd);
    writeFileSync(join(cwd, "main.tf"), CONFIG);
  });
  afterEach(() => rmSync(cwd, { recursive: true, force: true }));

  it("plans unknown, null and mixed values, and hides the secrets", async () => {
    const { code, output } = await startTofu(cwd, ["plan"], env).done;
    assert.equal(code, 0, output);
    assert.match(output, /max_surge = 1.*Pool workers has no forecast/);
    assert.doesNotMatch(output, /hidden-/);
  });

  const cases = [
    ["is missing", undefined, /There is no node-rollout command/],
    ["is too old to know the provider", "echo unknown command >&2; exit 3", /exit status 3.*unknown command/],
    ["prints something else first", "echo Welcome; cat", /something other than its messages .*'W'/],
    ["has another version", `echo '{"version":"9.9.9"}'; cat`, /has version 9\.9\.9/],
    ["is of another build", `echo '${JSON.stringify({ ...RELEASE, digest: "0" })}'; cat`, /another build/],
  ];
  for (const [problem, script, message] of cases) {
    it(`says what to install if the package ${problem}`, async () => {
      if (script) writeFileSync(env.NODE_ROLLOUT_COMMAND, `#!/bin/sh\n${script}\n`);
      const variables = script ? env : { ...env, NODE_ROLLOUT_COMMAND: "", PATH: join(cwd, "empty") };
      const { code, output } = await startTofu(cwd, ["validate"], variables).done;
      assert.equal(code, 1);
      assert.match(output, message);
      assert.ok(output.includes(`version ${RELEASE.version} of the package pulumi-node-rollout`), output);
    });
  }

  it("fails a call whose process dies", async () => {
    writeFileSync(env.NODE_ROLLOUT_COMMAND, `#!/bin/sh\necho '${JSON.stringify(RELEASE)}'; read line; exit 9\n`);
    assert.match((await startTofu(cwd, ["validate"], env).done).output, /has ended \(exit status 9\)/);
  });
});
