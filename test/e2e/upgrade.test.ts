import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { AUTOSCALER, autoscaler } from "../sandbox/controllers/manifests.ts";
import { QUICK_START } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { untilWhole } from "../sandbox/workloads.ts";
import { PROVIDERS } from "../samples/providers.ts";
import { restore } from "../samples/sandbox.ts";
import { journalText, named, releases, releasesWith, sampleOf } from "../samples/samples.ts";
import { startCommand, writeSpec } from "../support/command.ts";
import { assertUntouched, assertWhole, pool, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { accountTo } from "../support/rights.ts";

for (const release of releases()) {
  describe(`a stack that was killed in mid-rollout under release ${release}, with the least rights`, () => {
    const rig = useRig();
    const sample = sampleOf(release, "magnum");
    const { group: green } = JSON.parse(journalText(sample, "workers")).operation.target;
    const deployed = (ref) => rig.sandbox.cluster.api.get("Deployment", ref);
    const run = (args, env, pools = sample.pools) =>
      startCommand(rig, [...args, ...writeSpec(rig, pools)], { env }).done;
    let planner, applier;

    before(async () => {
      const mapped = await restore(rig.sandbox, sample);
      planner = await accountTo(rig.sandbox, "plan");
      applier = await accountTo(rig.sandbox, "apply");
      rig.stack = await Stack.create({ env: { ...QUICK_START, ...applier } });
      const file = join(rig.stack.folder, "imported.json");
      writeFileSync(file, JSON.stringify(mapped(sampleOf(release, "magnum-state"))));
      const { code, output } = await rig.stack.run(["stack", "import", "--file", file]);
      assert.equal(code, 0, output);
      await rig.configure(sample.pools);
    });

    const test = story("is read and finished by this release");

    test.step("can be looked at by a reader", async () => {
      const { folder: cwd, variables } = rig.stack;
      const env = { ...variables, ...planner };
      const plan = await startCommand(rig, ["plan", "--format", "json", "--stack", "sandbox"], { env, cwd }).done;
      const { gaps, pools } = JSON.parse(plan.output);
      assert.deepEqual([plan.code, gaps, pools[0].to.group], [0, [], green]);
      const status = await run(["status"], planner);
      assert.match(status.output, /2\/2 new nodes proven; 1\/2 old drained/);
      assert.doesNotMatch(status.output, /cannot be read/);
      const found = await startCommand(rig, ["import", "--cluster", "prod"], { env: planner }).done;
      assert.deepEqual([status.code, found.code], [0, 0], found.output);
    });

    test.step("is finished by pulumi up, which undoes any surge and brings the autoscaler back", async () => {
      const cart = { namespace: "default", name: "cart" };
      const replicas = async () =>
        (await Promise.all([cart, AUTOSCALER].map(deployed))).map(({ spec }) => spec.replicas);
      assert.deepEqual(await replicas(), [named(sample.deployments, "cart").spec.replicas, 0]);
      const { api, kubelets } = rig.sandbox.cluster;
      const slowStart = kubelets.holdReady(({ metadata }) => metadata.labels.app === AUTOSCALER.name);
      const { output, record } = await rig.judge(rig.start(UP), { limits: { maxServers: 4, minReadyNodes: 2 } });
      slowStart.release();
      await untilWhole(api, autoscaler());
      assert.match(output, /Going on with the rollout that an earlier run began/);
      assert.doesNotMatch(output, /\b(created|replaced|deleted)\b/);
      assert.deepEqual([record.serversRequested, record.removals.length], [0, 2]);
      await rig.assertSettled("workers", sample.pools.workers.image, 2);
      assert.equal((await rig.outputs()).workers.generation, green);
      assert.deepEqual(await replicas(), [1, 1]);
      assertWhole({ workloads: { web: record.workloads["default/web"] } });
    });

    test.step("then has nothing to change", async () => {
      assertUntouched((await rig.run([...UP, "--expect-no-changes"])).record);
    });

    test.step("lets Magnum make a group for a member, and not for a reader", async () => {
      const pools = { extra: pool(sample.pools.workers.image, 1) };
      const refused = await run(["apply"], { ...planner, KUBECONFIG: applier.KUBECONFIG }, pools);
      assert.match(refused.output, /403|policy/i);
      assert.equal(rig.workers().length, 2);
      const { code, output } = await run(["apply"], applier, pools);
      assert.deepEqual([code, rig.workers().length], [0, 3], output);
    });
  });
}

describe("a settled pool in a provider's state", () => {
  const rig = useRig();

  for (const [name, open] of Object.entries(PROVIDERS)) {
    for (const release of releasesWith(name)) {
      it(`has nothing to change, in sample ${name} of release ${release}`, async () => {
        const sample = sampleOf(release, name);
        const mapped = await restore(rig.sandbox, sample);
        const provider = await open(rig.sandbox, sample.pools.workers);
        try {
          await provider.writeState(mapped(sample.state));
          await provider.expectNoChanges();
        } finally {
          await provider.close();
        }
      });
    }
  }
});
