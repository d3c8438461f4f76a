/** Follows "Moving off Magnum's helm driver" in docs/guides/nova.md. */
import assert from "node:assert/strict";
import { parse } from "yaml";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { command } from "../support/command.ts";
import { assertUntouched, assertWhole, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { assertNoTokenLeft } from "../support/join-tokens.ts";
import { accountTo } from "../support/rights.ts";

const SIZE = 2;
const LABEL = { tier: "shop" };
const LIMITS = { maxServers: 2 * SIZE, minReadyNodes: SIZE, singletonsStayUp: true, keptKeys: Object.keys(LABEL) };

describe("a cluster of Magnum's helm driver", () => {
  const rig = useRig();
  const test = story("moves to the Nova pool that import prints with no workload down, and then takes a new image");
  const securityGroupsOf = ({ id }) =>
    rig.sandbox.cloud.compute.networking.ports.find(({ serverId }) => serverId === id).securityGroupIds;
  let pools, workerGroupId;

  test.step("has a successor printed for its workers, with their security groups, labels and kubelet flags", async () => {
    await rig.begin({ driver: "helm", groups: [{ name: "default-worker", size: SIZE }] });
    const { networking } = rig.sandbox.cloud.compute;
    workerGroupId = networking.addSecurityGroup("k8s-cluster-prod-secgroup-worker");
    const serviceGroupId = networking.addSecurityGroup("lb-sg-1234-default-web");
    for (const { id, node } of rig.workers()) {
      networking.ports.find(({ serverId }) => serverId === id).securityGroupIds = [workerGroupId, serviceGroupId];
      await rig.site.api.patch("Node", { name: node }, { metadata: { labels: LABEL } });
    }
    await rig.sandbox.deploy([
      deployment("web", { replicas: 4, budget: { maxUnavailable: 1 }, spec: { nodeSelector: LABEL } }),
      deployment("checkout"),
      daemonSet("network"),
    ]);

    const env = await accountTo(rig.sandbox, "plan");
    const { output, record } = await command(rig, ["import", "--cluster", "prod"], { env });
    assertUntouched(record);
    assert.match(output, /^# Pool nova-workers .* node group default-worker.*docs\/guides\/nova.md/m);
    const printed = parse(output).config["node-rollout:pools"];
    assert.deepEqual(Object.keys(printed), ["workers", "nova-workers"]);
    const { nodeLabels, nova } = printed["nova-workers"];
    assert.deepEqual(
      [nodeLabels, nova.networks, nova.join, nova.kubeadm],
      [LABEL, ["private"], "kubeadm", { kubeletExtraArgs: { "cloud-provider": "external" } }],
    );
    const withNoSoak = ([name, pool]) => [name, { ...pool, rollout: { soak: "0s" } }];
    pools = Object.fromEntries(Object.entries(printed).map(withNoSoak));
  });

  test.step("gains the new nodes, moves no pod, and is offered no second successor", async () => {
    const { record } = await rig.up(pools, { limits: LIMITS });
    assert.deepEqual([record.serversRequested, record.evictions], [SIZE, []]);
    const { output } = await command(rig, ["import", "--cluster", "prod"]);
    assert.match(output, /default-worker gets no successor, as there is a pool nova-workers already/);
    assert.equal(parse(output).config["node-rollout:pools"], undefined);
  });

  test.step("has Magnum's group drained and emptied when its pool leaves the config", async () => {
    const { record } = await rig.up({ "nova-workers": pools["nova-workers"] }, { limits: LIMITS });
    assertWhole(record);
    assert.deepEqual(await rig.sizes(), { "default-worker": 0 });
    assert.deepEqual(rig.workers().map(securityGroupsOf), Array(SIZE).fill([workerGroupId]));
    await rig.assertSettled("nova-workers", rig.scenario.imageId, SIZE);
  });

  test.step("rolls to a new image", async () => {
    const image = rig.sandbox.cloud.addImage({ name: "new" });
    const limits = { ...LIMITS, maxMovesPerPod: 1, proveFirst: true };
    const { record } = await rig.up({ "nova-workers": { ...pools["nova-workers"], image } }, { limits });
    assertWhole(record);
    await rig.assertSettled("nova-workers", image, SIZE);
    for (const { spec } of await rig.nodesOf("nova-workers")) assert.match(spec.providerID, /^openstack:/);
    await assertNoTokenLeft(rig.site.api);
  });
});
