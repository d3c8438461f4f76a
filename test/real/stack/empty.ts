/** Takes the cloud and the cluster back to how they started, without the product. */
import type { Api } from "../../sandbox/cluster/api.ts";
import { until } from "../../sandbox/until.ts";
import type { RealCloud } from "./cloud/index.ts";

type Listing<Key extends string> = Record<Key, { id: string; name: string; device_id?: string }[]>;

async function emptyProject({ member, hypervisor, networkId }: RealCloud, keptNode: string): Promise<void> {
  const servers = async (): Promise<{ id: string }[]> =>
    (await member.call<Listing<"servers">>("nova", "GET /servers")).servers.filter(({ name }) => name !== keptNode);
  for (const { id } of await servers()) await member.call("nova", `DELETE /servers/${id}`);
  // Asking the hypervisor first costs Nova nothing.
  await until("the servers to stop", () => hypervisor.list().every(({ name }) => name === keptNode));
  await until("the servers to be gone", async () => (await servers()).length === 0);
  const { ports } = await member.call<Listing<"ports">>("neutron", `GET /v2.0/ports?network_id=${networkId}`);
  for (const port of ports) if (!port.device_id) await member.call("neutron", `DELETE /v2.0/ports/${port.id}`);
}

export async function emptyCluster(api: Api, cloud: RealCloud, keptNode: string): Promise<void> {
  const namespaces = async (): Promise<string[]> =>
    (await api.list("Namespace"))
      .map(({ metadata }) => metadata.name)
      .filter((name) => !/^(default$|kube-)/.test(name));
  for (const name of await namespaces()) await api.delete("Namespace", { name });
  await emptyProject(cloud, keptNode);

  for (const kind of ["Node", "PersistentVolume"] as const) {
    for (const { metadata } of await api.list(kind)) if (metadata.name !== keptNode) await api.delete(kind, metadata);
  }
  for (const kind of ["ConfigMap", "Lease"] as const) {
    const ours = (await api.list(kind)).filter(({ metadata }) => metadata.name.startsWith("node-rollout"));
    for (const { metadata } of ours) await api.delete(kind, metadata);
  }
  // No kubelet is left to confirm that a pod has ended.
  const areGone = async (): Promise<boolean> => {
    for (const { metadata } of await api.list("Pod")) await api.delete("Pod", metadata, { gracePeriodSeconds: 0 });
    return (await namespaces()).length === 0;
  };
  // The namespace controller backs off for up to a minute between its tries.
  await until("the namespaces to be gone", areGone, 240_000);
}
