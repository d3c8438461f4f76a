import { readFileSync } from "node:fs";
import { startEtcd } from "../../sandbox/etcd/index.ts";
import { nodeNameOf } from "../../sandbox/cluster/index.ts";
import type { Server } from "../../sandbox/servers.ts";
import { workloads } from "../workloads.ts";
import { type Site, type SiteContext, TIMING } from "./setup.ts";

const SIZE = 3;
const nodeLabels = { tier: "pool" };
const isInPool = (server: Server): boolean => server.nodeLabels.tier === nodeLabels.tier;

async function novaCluster({ sandbox }: SiteContext) {
  const servers = Array.from({ length: SIZE }, (_, at) => ({ name: `by-hand-${at}`, nodeLabels }));
  const { imageId, network, userData } = await sandbox.novaScenario({
    servers,
    workloads: workloads(),
    timing: TIMING,
  });
  const nova = { networks: [network], adopt: { nodeSelector: nodeLabels } };
  return { cluster: "edge", imageId, nova, userData: `${userData}\nkubelet --node-labels=tier=${nodeLabels.tier}` };
}

export async function joinedByKubeadm(context: SiteContext): Promise<Site> {
  const { cluster, imageId, nova } = await novaCluster(context);
  const { api, kubeadm } = context.sandbox.cluster;
  await kubeadm.init();
  return {
    cluster,
    imageId,
    pools: { workers: { size: SIZE, nova: { ...nova, join: "kubeadm" } } },
    findings: async () =>
      (await api.list("Secret"))
        .filter(({ metadata }) => metadata.labels?.["app.kubernetes.io/managed-by"] === "node-rollout")
        .map(({ metadata }) => `Secret ${metadata.name} is left over.`),
  };
}

export async function rebuiltInPlace(context: SiteContext): Promise<Site> {
  const { cluster, imageId, nova, userData } = await novaCluster(context);
  return {
    cluster,
    imageId,
    pools: { workers: { size: SIZE, nova: { ...nova, userData }, inPlace: { method: "rebuild" } } },
  };
}

/** Its nodes run real etcd members, and the workloads too. */
export async function controlPlane(context: SiteContext): Promise<Site> {
  const { cluster, imageId, nova, userData } = await novaCluster(context);
  const { dir, servers } = context.sandbox;
  const etcd = await startEtcd({ dir, servers, hostsMember: isInPool });
  const access = { ...etcd.access, key: readFileSync(etcd.access.key, "utf8") };
  return {
    cluster,
    imageId,
    pools: { workers: { size: SIZE, nova: { ...nova, userData }, controlPlane: { etcd: access } } },
    beginRound: () => etcd.watch(),
    async findings() {
      const { losses, lists } = await etcd.record();
      const [members, nodes] = [lists.at(-1)?.join(", "), servers.list().map(nodeNameOf).sort().join(", ")];
      return [...losses, ...(members === nodes ? [] : [`etcd has the members ${members}, and not ${nodes}.`])];
    },
    stop: () => etcd.stop(),
  };
}
