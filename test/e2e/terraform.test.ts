import assert from "node:assert/strict";
import { copyFileSync, existsSync, mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fromPack, run } from "../integration/package-project.ts";
import { CHECKOUT, inheritedVariables } from "../sandbox/pulumi/environment.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { assertUntouched, TIMING, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { APPLY, BIN, fromCheckout, SOURCE, startTofu } from "../support/tofu.ts";

const SECRET = "token-for-a-hook";
const NO_CHANGE = ["plan", "-detailed-exitcode"];

describe("the Terraform provider, under OpenTofu", () => {
  const rig = useRig();
  let cwd;
  let env;
  let images;

  async function begin(groups) {
    const { cloud, dir } = rig.sandbox;
    const workloads = [deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })];
    rig.scenario = await rig.sandbox.scenario({ groups, workloads, timing: TIMING });
    cwd = mkdtempSync(join(dir, "terraform-"));
    images = { old: rig.scenario.imageId, new: cloud.addImage({ name: `new-${cwd.slice(-6)}` }) };
    env = { ...rig.sandbox.env, PATH: [BIN, process.env.PATH].join(delimiter) };
  }

  async function tofu(args, options = {}) {
    await rig.sandbox.referee.start();
    return rig.judge(startTofu(cwd, args, env), options);
  }

  const refusal = async (args) => (await tofu(args, { fails: true })).output;
  const state = () => JSON.parse(readFileSync(join(cwd, "terraform.tfstate"), "utf8")).resources;
  const instanceOf = (name) => state().find((resource) => resource.name === name)?.instances[0];

  describe("installed from the tarball, as the guide says", () => {
    const guide = readFileSync(join(CHECKOUT, "docs/guides/terraform.md"), "utf8");
    const [install, config] = ["sh", "hcl"].map((kind) => new RegExp(`\`\`\`${kind}\n([^]*?)\`\`\``).exec(guide)[1]);
    const configure = (image) =>
      writeFileSync(
        join(cwd, "main.tf"),
        config.replace("ubuntu-k8s-1.33", image).replace("max_surge", 'soak = "0s", max_surge'),
      );
    const setBudget = (maxUnavailable) =>
      rig.site.api.patch("PodDisruptionBudget", { namespace: "default", name: "web" }, { spec: { maxUnavailable } });

    const test = story("adopts a pool, shows a blocker, rolls and destroys");

    test.step("adopts", async () => {
      await begin([
        { name: "default-worker", size: 2 },
        { name: "unmanaged", size: 1 },
      ]);
      await fromPack(cwd);
      await run("sh", ["-ec", `PATH="${BIN}:$PATH"\n${install}`], cwd);
      configure(images.old);
      await tofu(["init"]);
      assertUntouched((await tofu(APPLY)).record);
      await rig.assertSettled("workers", images.old, 2);
    });

    test.step("shows a blocker in a saved plan, which still applies once the blocker is gone", async () => {
      await setBudget(0);
      configure(images.new);
      const { output } = await tofu(["plan", "-out=saved"]);
      assert.match(output, /will be updated in-place.*0 to add, 1 to change, 0 to destroy/);
      assert.match(output, /Pool workers is blocked.*BLOCKER.*default\/web.*\[BlockedByPDB\]/);
      await setBudget(1);
      await tofu(["apply", "saved"], { limits: { minReadyNodes: 3, maxServers: 4, proveFirst: true } });
      await rig.assertSettled("workers", images.new, 2);
      const { image_id, nodes, status, last_rollout } = instanceOf("workers").attributes;
      assert.deepEqual([image_id, nodes, status], [images.new, await rig.nodeNamesOf("workers"), "settled"]);
      assert.equal(last_rollout.value.nodes_removed, 2);
      await tofu(NO_CHANGE);
    });

    test.step("drains and deletes the pool on destroy", async () => {
      const { record, output } = await tofu(["destroy", "-auto-approve"]);
      assert.match(output, /Forecast for pool workers/);
      assert.deepEqual([record.removals.length, rig.workers().length, await rig.journals()], [2, 1, []]);
    });
  });

  describe("from the checkout", () => {
    const pool = (name, image, more = {}) => ({
      cluster: "prod",
      name,
      image,
      flavor: "m1.large",
      size: 1,
      ...more,
      rollout: { soak: "0s", ...more.rollout },
    });
    const hooks = { pre_rollout: [{ shell: `test "$my_TOKEN" = ${SECRET}`, env: { my_TOKEN: SECRET } }] };
    const workers = (image, more = {}) => pool("workers", image, { adopt: "default-worker", hooks, ...more });

    function configure(pools, more = {}) {
      const terraform = { required_providers: { noderollout: { source: SOURCE } } };
      const resource = { noderollout_pool: pools, ...more.resource };
      writeFileSync(join(cwd, "main.tf.json"), JSON.stringify({ terraform, ...more, resource }));
    }

    const test = story("takes over from the module, and loses no server to a replacement, a failure or a kill");

    test.step("takes a state of the released module through the upgrade, and moves no node", async () => {
      await begin([
        { name: "default-worker", size: 1 },
        { name: "unmanaged", size: 1 },
      ]);
      env = { ...env, ...fromCheckout(cwd) };
      copyFileSync(join(CHECKOUT, "test/samples/0.1.0/terraform.json"), join(cwd, "terraform.tfstate"));
      writeFileSync(join(cwd, "record.sh"), "touch provisioner-ran");
      // This is the command that the module's provisioner ran.
      const settings = { image: images.old, flavor: "m1.large", size: 1, adopt: "default-worker" };
      writeFileSync(join(cwd, "spec.json"), JSON.stringify({ cluster: "prod", pools: { workers: settings } }));
      const args = ["apply", "--spec", "spec.json", `--owner=terraform-${instanceOf("pool").attributes.id}`];
      await run(env.NODE_ROLLOUT_COMMAND, args, cwd, { ...inheritedVariables(), ...env });

      configure({ workers: workers(images.old) });
      assert.match(await refusal(["plan"]), /import the pool with the id "prod\/workers".*\[OwnershipConflict\]/);
      const upgrade = {
        removed: { from: "module.pool", lifecycle: { destroy: false } },
        import: { to: "noderollout_pool.workers", id: "prod/workers" },
      };
      configure({ workers: workers(images.old) }, upgrade);
      const { record, output } = await tofu(APPLY);
      assertUntouched(record);
      assert.ok(!output.includes(SECRET) && !existsSync(join(cwd, "provisioner-ran")), output);
      assert.deepEqual(
        state().map(({ type }) => type),
        ["noderollout_pool"],
      );
    });

    test.step("points at a misspelt key and a misspelt image", async () => {
      configure({ workers: workers(images.old, { rollout: { max_surg: 1 } }) });
      assert.match(await refusal(["validate"]), /with noderollout_pool\.workers.*rollout: .*Did you mean "max_surge"/);
      configure({ workers: workers("no-such-image") });
      assert.match(await refusal(["plan"]), /with noderollout_pool\.workers.*image: .*no-such-image/);
    });

    test.step("keeps the servers through both orders of a replacement, and refuses a new address", async () => {
      for (const create_before_destroy of [false, true]) {
        const { id } = instanceOf("workers").attributes;
        configure({ workers: workers(images.old, { lifecycle: { create_before_destroy } }) });
        const { record, output } = await tofu([...APPLY, "-replace=noderollout_pool.workers"]);
        assert.match(output, /will be replaced.*1 added, 0 changed, 1 destroyed/);
        assertUntouched(record);
        assert.equal(instanceOf("workers").attributes.id !== id, create_before_destroy);
      }
      configure({ other: workers(images.old) });
      assert.match(await refusal(APPLY), /Add a "moved" block/);
      await rig.assertSettled("workers", images.old, 1);
    });

    test.step("goes on with a create after a kill, and again after Ctrl-C has tainted it", async () => {
      const size = "${terraform_data.size.output}";
      const more = { resource: { terraform_data: { size: { input: 1 } } } };
      configure({ workers: workers(images.old), batch: pool("batch", images.old, { size }) }, more);
      await rig.sandbox.referee.start();
      const release = rig.sandbox.servers.pause();
      const apply = startTofu(cwd, APPLY, env);
      await until("a new server", () => rig.workers().length === 3);
      apply.kill("SIGKILL");
      assert.match((await apply.done).output, /size = \(known after apply\)/);
      await until("the runner to give up its lock", async () => !(await rig.lease()));
      assert.equal(instanceOf("batch"), undefined);

      const second = startTofu(cwd, APPLY, { ...env, TF_LOG_PROVIDER: "info", TF_LOG_PATH: join(cwd, "log") });
      const log = () => (existsSync(join(cwd, "log")) ? readFileSync(join(cwd, "log"), "utf8") : "");
      await until("progress in the log", () => /batch: booting/.test(log()));
      second.pressCtrlC();
      assert.match((await second.done).output, /\[Interrupted\]/);
      assert.deepEqual([instanceOf("batch").status, await rig.lease()], ["tainted", undefined]);

      release();
      const { record, output } = await rig.judge(startTofu(cwd, APPLY, env));
      assert.match(output, /is tainted, so it must be replaced/);
      assert.deepEqual([record.serversRequested, record.removals], [1, []]);
      await rig.assertSettled("batch", images.old, 1);
    });

    test.step("stops at a timeout, and rolls back under the old arguments", async () => {
      const batch = pool("batch", images.old);
      configure({ workers: workers(images.new, { timeouts: { update: "10s" } }), batch });
      const nodes = await rig.nodeNamesOf("workers");
      await rig.sandbox.referee.start();
      const release = rig.sandbox.servers.pause();
      assert.match((await startTofu(cwd, APPLY, env).done).output, /has used its timeouts\.update of 10s/);
      release();
      configure({ workers: workers(images.old), batch });
      assert.match((await rig.judge(startTofu(cwd, APPLY, env))).output, /0 added, 1 changed, 0 destroyed/);
      assert.deepEqual([await rig.nodeNamesOf("workers"), rig.workers().length], [nodes, 3]);
    });

    test.step("succeeds with one pool held and one rolled, and goes on after the approval", async () => {
      const rollout = { approval: true, when_held: "return" };
      configure({ workers: workers(images.new, { rollout }), batch: pool("batch", images.new) });
      // A held pool keeps its marks on the nodes, so the referee judges the two runs as one.
      await rig.sandbox.referee.start();
      const { code, output } = await startTofu(cwd, APPLY, env).done;
      assert.equal(code, 0, output);
      assert.match(output, /Pool workers is held/);
      assert.doesNotMatch(output, /LockHeld/);
      assert.equal(instanceOf("workers").attributes.held.reason, "AwaitingApproval");
      writeFileSync(join(cwd, "spec.json"), instanceOf("workers").attributes.spec);
      await run(env.NODE_ROLLOUT_COMMAND, ["resume", "--spec", "spec.json"], cwd, { ...inheritedVariables(), ...env });
      assert.match((await rig.judge(startTofu(cwd, APPLY, env))).output, /0 added, 1 changed, 0 destroyed/);
      for (const name of ["workers", "batch"]) await rig.assertSettled(name, images.new, 1);
    });

    test.step("repairs drift, and drains and deletes a pool whose block is removed", async () => {
      const labelled = { workers: workers(images.new, { node_labels: { myTier: "a" } }) };
      configure(labelled);
      assert.equal((await tofu(APPLY, { limits: { keptKeys: ["myTier"] } })).record.removals.length, 1);
      assert.deepEqual(await rig.journals(), ["node-rollout-workers"]);
      const [name] = await rig.nodeNamesOf("workers");
      await rig.site.api.patch("Node", { name }, { metadata: { labels: { myTier: null } } });
      const { output } = await tofu(APPLY, { limits: { keptKeys: ["myTier"] } });
      assert.match(output, /Pool workers has drifted.*0 added, 1 changed/);
      assert.equal((await rig.nodesOf("workers"))[0].metadata.labels.myTier, "a");
    });
  });
});
