import assert from "node:assert/strict";
import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import { story } from "../support/independence.ts";
import { APPLY, fromCheckout, SOURCE, startTofu } from "../support/tofu.ts";
import { useRealRig } from "./rig.ts";
import { FLAVOR, NETWORK } from "./stack/cloud/index.ts";
import { INGRESS_NODE } from "./stack/cluster.ts";
import { MAX_PODS, SHOP_NODES } from "./stack/shop.ts";

describe("the OpenTofu example, with the real OpenStack provider", () => {
  const rig = useRealRig();
  let cwd;
  let env;

  async function tofu(args, image, options = {}) {
    const variables = {
      cluster: "prod",
      network: NETWORK,
      image: image.name,
      flavor: FLAVOR,
      size: SHOP_NODES,
      soak: "3s",
      kubeadm: {
        ignore_preflight_errors: ["SystemVerification", "Swap"],
        kubelet_extra_args: { "max-pods": MAX_PODS },
      },
    };
    writeFileSync(join(cwd, "terraform.tfvars.json"), JSON.stringify(variables));
    await rig.site.referee.start(({ name }) => name !== INGRESS_NODE);
    return rig.judge(startTofu(cwd, args, env), options);
  }

  const test = story("creates a pool, rolls it to another image, and destroys it");
  let image;

  test.step("creates the pool in a security group of the same apply", async () => {
    await rig.begin();
    cwd = join(rig.stack.folder, "opentofu");
    mkdirSync(cwd);
    cpSync(join(CHECKOUT, "examples/opentofu"), cwd, { recursive: true });
    env = { ...rig.site.env, ...fromCheckout(cwd, [SOURCE, "terraform-provider-openstack/openstack"]) };
    image = await rig.newImage();
    assert.match((await tofu(APPLY, image)).output, /3 added/);
    await rig.assertSettled(image);
  });

  test.step("rolls it, and then plans no change", async () => {
    image = await rig.newImage();
    const limits = { maxServers: SHOP_NODES + 1, minReadyNodes: SHOP_NODES, proveFirst: true };
    assert.match((await tofu(APPLY, image, { limits })).output, /Forecast for pool workers.*0 added, 1 changed/);
    await rig.assertSettled(image);
    await tofu(["plan", "-detailed-exitcode"], image);
  });

  test.step("deletes the servers before their security group", async () => {
    assert.match((await tofu(["destroy", "-auto-approve"], image)).output, /3 destroyed/);
    assert.deepEqual([rig.workers(), await rig.journals()], [[], []]);
  });
});
