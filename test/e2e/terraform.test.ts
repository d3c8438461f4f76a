import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { CHECKOUT, inheritedVariables } from "../sandbox/pulumi/environment.ts";
import { deployment } from "../sandbox/workloads.ts";
import { pool, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const YES = ["-auto-approve", "-input=false"];

describe("the Terraform module, under OpenTofu", () => {
  const rig = useRig();
  let cwd;
  let images;

  function start(args: string[]) {
    const env = { ...inheritedVariables(), ...rig.sandbox.env, TF_CLI_CONFIG_FILE: join(cwd, "empty.tfrc") };
    const done = new Promise((resolve) =>
      execFile(join(CHECKOUT, ".tools/bin/tofu"), [...args, "-no-color"], { cwd, env }, (error, out, err) =>
        resolve({ code: error ? (error.code ?? error.signal) : 0, output: out + err }),
      ),
    );
    return { done };
  }

  async function tofu(args: string[], options = {}) {
    await rig.sandbox.referee.start();
    return rig.judge(start(args), options);
  }

  function configure(pools: object, more = {}) {
    const module = {
      source: relative(cwd, join(CHECKOUT, "terraform")),
      for_each: pools,
      name: "${each.key}",
      pool: "${each.value}",
      cluster: "prod",
      command: [process.execPath, join(CHECKOUT, "dist/cli/main.js")],
      ...more,
    };
    writeFileSync(join(cwd, "main.tf.json"), JSON.stringify({ module: { pool: module } }));
  }

  const workers = (image: string) => pool(image, 2, { adopt: "default-worker", rollout: { bootTimeout: "2m" } });
  const batch = () => pool(images.old, 1, { adopt: "batch" });

  before(async () => {
    const { cloud, dir } = rig.sandbox;
    rig.scenario = await rig.sandbox.scenario({
      groups: [
        { name: "default-worker", size: 2 },
        { name: "batch", size: 1 },
        { name: "unmanaged", size: 1 },
      ],
      workloads: [deployment("web", { replicas: 4, budget: { maxUnavailable: 2 } })],
    });
    images = { old: rig.scenario.imageId, new: cloud.addImage({ name: "new" }) };
    cwd = join(dir, "terraform");
    mkdirSync(cwd);
    writeFileSync(join(cwd, "empty.tfrc"), "");
  });

  const test = story("adopts, rolls and destroys pools");

  test.step("needs no provider, and adopts two pools in turn", async () => {
    configure({ workers: workers(images.old), batch: batch() });
    await tofu(["init"]);
    assert.deepEqual(readdirSync(join(cwd, ".terraform")), ["modules"]);
    assert.equal((await tofu(["apply", ...YES])).record.serversRequested, 0);
    await rig.assertSettled("workers", images.old, 2);
    await rig.assertSettled("batch", images.old, 1);
  });

  test.step("rolls a changed pool without destroying it, and then plans no change", async () => {
    configure({ workers: workers(images.new), batch: batch() });
    const { output } = await tofu(["apply", ...YES], { limits: { minReadyNodes: 4, maxServers: 6, proveFirst: true } });
    assert.match(output, /Report of pool workers/);
    await rig.assertSettled("workers", images.new, 2);
    await tofu(["plan", "-detailed-exitcode"]);
  });

  test.step("fails with the command's reason, and runs it again once the config is put back", async () => {
    configure({ workers: workers("no-such-image"), batch: batch() });
    assert.match((await tofu(["apply", ...YES], { fails: true })).output, /pools\.workers\.image.*no-such-image/);
    configure({ workers: workers(images.new), batch: batch() });
    const { output, record } = await tofu(["apply", ...YES]);
    assert.match(output, /up to date/);
    assert.deepEqual(record.removals, []);
  });

  test.step("refuses a kubeconfig's text", async () => {
    configure({ workers: workers(images.new), batch: batch() }, { kubeconfig: "apiVersion: v1\nkind: Config\n" });
    assert.match((await tofu(["plan"], { fails: true })).output, /Give the path of a kubeconfig/);
  });

  test.step("drains and deletes a pool that leaves for_each, and no other", async () => {
    configure({ workers: workers(images.new) });
    assert.equal((await tofu(["apply", ...YES])).record.removals.length, 1);
    assert.deepEqual(await rig.journals(), ["node-rollout-workers"]);
  });

  test.step("drains and deletes the rest on destroy", async () => {
    const { record } = await tofu(["destroy", ...YES]);
    assert.deepEqual([record.removals.length, rig.workers().length, await rig.journals()], [2, 1, []]);
  });
});
