/** Rebuilds a Magnum sample in the sandbox. Its cluster, servers and Nodes get new ids and names there. */
import { nodeNameOf } from "../sandbox/cluster/index.ts";
import type { Sandbox } from "../sandbox/index.ts";
import { until } from "../sandbox/until.ts";
import { named } from "./samples.ts";
import { SHOP } from "./workloads.ts";

const isOurs = (key: string): boolean => /^(node-rollout|cluster-autoscaler)/.test(key);
const ours = (entries = {}) => Object.fromEntries(Object.entries(entries).filter(([key]) => isOurs(key)));

/** Resolves with a function that puts the sandbox's ids and names into any value of the sample. */
async function rebuildCloud(sandbox: Sandbox, { clusterId, nodeGroups, servers }) {
  const { cloud, cluster } = sandbox;
  await sandbox.reset();
  Object.assign(sandbox.servers.timing, { bootMs: 0, removeMs: 50 });
  for (const id of new Set(servers.map(({ imageId }) => imageId))) cloud.addImage({ id, name: `image-${id}` });
  const groups = nodeGroups.map(({ count, ...group }) => ({ ...group, size: count }));
  const { uuid } = await cloud.createCluster({ name: "prod", driver: "heat", imageId: servers[0].imageId, groups });
  await until("the Nodes", () => cluster.nodes.list().length === servers.length);

  const pairs = [[clusterId, uuid]];
  for (const { name, serverIds } of await cloud.groups(uuid)) {
    for (const [index, id] of nodeGroups.find((group) => group.name === name).serverIds.entries()) {
      const { node } = servers.find((server) => server.id === id);
      pairs.push([id, serverIds[index]], [node, nodeNameOf(sandbox.servers.get(serverIds[index]))]);
    }
  }
  return (value) => JSON.parse(pairs.reduce((text, [from, to]) => text.replaceAll(from, to), JSON.stringify(value)));
}

/** Starts the referee before it patches any node, so that a change which stays is a violation. */
export async function restore(sandbox: Sandbox, sample) {
  const { api } = sandbox.cluster;
  const mapped = await rebuildCloud(sandbox, sample);
  const { nodes, pods, deployments, configMaps } = mapped(sample);
  const drained = nodes.filter(
    ({ metadata, spec }) => spec.unschedulable && !pods.some(({ node }) => node === metadata.name),
  );
  for (const { metadata } of drained) await api.patch("Node", metadata, { spec: { unschedulable: true } });
  await sandbox.deploy(SHOP);
  await sandbox.referee.start();
  for (const { metadata, spec } of nodes) {
    const nodeMetadata = { labels: ours(metadata.labels), annotations: ours(metadata.annotations) };
    const { taints, unschedulable } = spec;
    await api.patch("Node", metadata, { metadata: nodeMetadata, spec: { taints, unschedulable } });
  }
  for (const { metadata, spec } of deployments) {
    await api.patch("Deployment", metadata, { metadata: { annotations: ours(metadata.annotations) }, spec });
  }
  await api.create({ kind: "ConfigMap", ...named(configMaps, "node-rollout-workers") });
  return mapped;
}
