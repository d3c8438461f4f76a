import assert from "node:assert/strict";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { command } from "../support/command.ts";
import { assertUntouched, pool, POOL_LABEL, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

describe("the plan and the run", () => {
  const rig = useRig();
  let image;

  const pools = (imageId, rest = {}) => ({
    front: pool(imageId, 1, { adopt: "default-worker" }),
    back: pool(imageId, 2, { adopt: "extra", ...rest }),
  });
  const run = (name, code) =>
    command(rig, [name, "--stack", "sandbox"], { code, env: rig.stack.variables, cwd: rig.stack.folder });
  const STRICT = { namespace: "default", name: "strict" };

  before(async () => {
    await rig.begin({
      groups: [
        { name: "default-worker", size: 1 },
        { name: "extra", size: 2 },
      ],
      workloads: [],
    });
    await rig.up(pools(rig.scenario.imageId));
    image = rig.sandbox.cloud.addImage({ name: "new" });
  });

  const test = story("agree on what blocks a rollout and on what only earns a warning");

  test.step("refuse every pool, before any changes, if one is blocked", async () => {
    const { api } = rig.sandbox.cluster;
    const nodeSelector = { [POOL_LABEL]: "back" };
    await rig.sandbox.deploy([
      deployment("strict", { replicas: 2, budget: { minAvailable: 2 }, spec: { nodeSelector } }),
    ]);
    await until(
      "the budget's status",
      async () => (await api.get("PodDisruptionBudget", STRICT)).status?.currentHealthy === 2,
    );
    for (const rest of [{}, { dependsOn: ["front"] }]) {
      await rig.configure(pools(image, rest));
      assert.match((await run("plan", 2)).output, /Pool back is BLOCKED/);
      for (const { output, record } of [await run("apply", 2), await rig.run(UP, { fails: true })]) {
        assert.match(output, /No pool was changed, as the plan is blocked:\s+node-rollout:pools.back.*default\/strict/);
        assertUntouched(record);
      }
    }
    await api.patch("PodDisruptionBudget", STRICT, { spec: { minAvailable: 1 } });
    await until(
      "its new status",
      async () => (await api.get("PodDisruptionBudget", STRICT)).status.disruptionsAllowed === 1,
    );
  });

  test.step("both warn of what only the model runs into", async () => {
    const topologySpreadConstraints = [
      {
        maxSkew: 1,
        topologyKey: "kubernetes.io/hostname",
        whenUnsatisfiable: "DoNotSchedule",
        labelSelector: { matchLabels: { app: "spread" } },
      },
    ];
    // The rollout binds no pod that has a constraint which it cannot check.
    const term = { labelSelector: {}, namespaceSelector: { matchLabels: { team: "none" } }, topologyKey: "rack" };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
    const spec = { nodeSelector: { [POOL_LABEL]: "back" }, topologySpreadConstraints, affinity };
    await rig.sandbox.deploy([deployment("spread", { replicas: 6, spec })]);
    await rig.configure(pools(image, { rollout: { drainTimeout: "10s" } }));
    const WARNING = /A dry run on a model of the cluster stopped midway, and the rollout may too.*spread/;
    assert.match((await run("plan", 0)).output, WARNING);
    const { output } = await rig.start(UP).done;
    assert.match(output, WARNING);
    assert.ok(
      rig.workers().some(({ imageId }) => imageId === image),
      output,
    );
    assert.doesNotMatch(JSON.stringify(await rig.stack.exportState()), /"__peers":\{/);
  });
});
