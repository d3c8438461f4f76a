/** Takes a cluster back to how it started, without the product. */
import type { Api } from "../../sandbox/cluster/api.ts";
import { until } from "../../sandbox/until.ts";
import type { RealCloud } from "./cloud/index.ts";

const isSystemNamespace = (name: string): boolean => name === "default" || name.startsWith("kube-");

export async function emptyCluster(api: Api, cloud: RealCloud, keptNode: string): Promise<void> {
  const namespaces = async () =>
    (await api.list("Namespace")).filter(({ metadata }) => !isSystemNamespace(metadata.name));
  for (const { metadata } of await namespaces()) await api.delete("Namespace", metadata);

  const servers = async (): Promise<{ id: string }[]> => {
    const list = await cloud.member.call<{ servers: { id: string; name: string }[] }>("nova", "GET /servers");
    return list.servers.filter(({ name }) => name !== keptNode);
  };
  for (const { id } of await servers()) await cloud.member.call("nova", `DELETE /servers/${id}`);
  await until("the servers to stop", () => cloud.hypervisor.list().every(({ name }) => name === keptNode));
  await until("the servers to be gone", async () => (await servers()).length === 0);

  for (const kind of ["Node", "PersistentVolume", "ConfigMap", "Lease"] as const) {
    const isLeftOver = (name: string): boolean =>
      kind === "ConfigMap" || kind === "Lease" ? name.startsWith("node-rollout") : name !== keptNode;
    for (const { metadata } of await api.list(kind)) if (isLeftOver(metadata.name)) await api.delete(kind, metadata);
  }
  // No kubelet is left to confirm that a pod has ended.
  await until("the namespaces to be gone", async () => {
    for (const { metadata } of await api.list("Pod")) await api.delete("Pod", metadata, { gracePeriodSeconds: 0 });
    return (await namespaces()).length === 0;
  });
}
