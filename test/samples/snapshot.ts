/** Reads all that a run has stored in the sandbox, and takes this machine out of it. */
import assert from "node:assert/strict";
import { homedir, hostname, tmpdir, userInfo } from "node:os";
import { encodeSlot, decodeSlot } from "../../src/clients/mailbox/encoding.ts";
import { ACCOUNTS } from "../sandbox/cloud/accounts.ts";
import { isDaemon, isServing, nodeNameOf } from "../sandbox/cluster/index.ts";
import type { Sandbox } from "../sandbox/index.ts";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";

const isOurs = ({ metadata }) => metadata.name.startsWith("node-rollout");

const essentials = ({ metadata: { name, namespace, labels, annotations } }) => ({
  metadata: { name, namespace, labels, annotations },
});

/** Throws if anything of this machine, or a credential, would be left. */
export function anonymous<T>(value: T): T {
  const text = JSON.stringify(value)
    .replaceAll(`${userInfo().username}@${hostname()}`, "operator@workstation")
    .replace(new RegExp(`\\b${hostname().replaceAll(".", "\\.")}\\b`, "g"), "workstation");
  for (const trace of [CHECKOUT, `${tmpdir()}/`, `${homedir()}/`, ACCOUNTS.member.password, "gAAAAA"]) {
    assert.ok(!text.includes(trace), `A sample would hold ${trace}: ${text}`);
  }
  return JSON.parse(text);
}

/** The agent's messages are compressed, so they are opened, and packed again if they name the machine. */
function anonymousMetadata(metadata: Readonly<Record<string, string>>) {
  const slots = Object.keys(metadata).flatMap((key) => /^(node-rollout:.*):0$/.exec(key)?.[1] ?? []);
  return Object.assign(
    { ...metadata },
    ...slots.map((slot) => encodeSlot(slot, anonymous(decodeSlot(slot, metadata)))),
  );
}

export async function snapshot({ cluster: { api }, cloud, servers }: Sandbox, clusterId?: string) {
  const [configMaps, leases, nodes, deployments, pods] = await Promise.all(
    (["ConfigMap", "Lease", "Node", "Deployment", "Pod"] as const).map((kind) => api.list(kind)),
  );
  return {
    clusterId,
    nodeGroups: (clusterId ? await cloud.groups(clusterId) : []).map(
      ({ name, role, count, imageId, flavor, labels, serverIds }) => ({
        ...{ name, role, count, imageId, flavor, labels, serverIds },
      }),
    ),
    servers: servers.list().map((server) => {
      const { id, name, status, imageId, flavor } = server;
      const metadata = anonymousMetadata(cloud.compute.placement(server).metadata);
      return { id, name, node: nodeNameOf(server), status, imageId, flavor, metadata };
    }),
    configMaps: configMaps.filter(isOurs).map((map) => ({ ...essentials(map), data: map.data })),
    leases: leases.filter(isOurs).map((lease) => ({ ...essentials(lease), spec: lease.spec })),
    nodes: nodes.map((node) => ({ ...essentials(node), spec: node.spec, bootId: node.status.nodeInfo.bootID })),
    deployments: deployments.map((each) => ({ ...essentials(each), spec: { replicas: each.spec.replicas } })),
    pods: pods
      .filter((pod) => !isDaemon(pod) && !pod.metadata.deletionTimestamp)
      .map((pod) => ({ app: pod.metadata.labels.app, node: pod.spec.nodeName, ready: isServing(pod) })),
  };
}
