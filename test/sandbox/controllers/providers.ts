/** How the autoscaler finds and resizes groups: through Magnum, or directly in a management cluster. */
import type { Cloud } from "../cloud/index.ts";
import type { Provider, ScalableGroup } from "./autoscaler.ts";
import type { NodeGroup, Tenant } from "./tenant.ts";

export const valuesOf = (args: readonly string[], flag: string): string[] =>
  args.filter((argument) => argument.startsWith(`--${flag}=`)).map((argument) => argument.slice(flag.length + 3));

/** It reads a group's size once, and sends absolute counts worked out from that. Throws where the real one exits. */
export async function magnumProvider(tenant: Tenant, args: readonly string[]): Promise<Provider> {
  const named = valuesOf(args, "nodes").map((spec) => spec.split(":"));
  const roles = valuesOf(args, "node-group-auto-discovery").flatMap((spec) =>
    spec.replace("magnum:role=", "").split(","),
  );
  if (named.length > 0 === roles.length > 0) throw new Error("Give either --nodes or --node-group-auto-discovery.");
  const sizes = new Map<string, number>();
  const scalable = ({ uuid, name, node_count }: NodeGroup, min: number, max: number): ScalableGroup => {
    const size = sizes.get(uuid) ?? node_count;
    sizes.set(uuid, size);
    const resize = async (count: number, removing: readonly string[]): Promise<void> => {
      await tenant.resize(uuid, count, removing);
      sizes.set(uuid, count);
    };
    return { name, min, max, size, resize };
  };
  const fixed = await Promise.all(
    named.map(async ([min, max, name = ""]) => ({
      min: Number(min),
      max: Number(max),
      group: await tenant.group(name),
    })),
  );
  if (fixed.length > 0) return () => Promise.resolve(fixed.map(({ group, min, max }) => scalable(group, min, max)));
  const discover: Provider = async () =>
    (await tenant.groups()).flatMap((group) =>
      roles.includes(group.role) && group.max_node_count !== null
        ? scalable(group, group.min_node_count, group.max_node_count)
        : [],
    );
  await discover();
  return discover;
}

/** It sets the replicas of MachineDeployments, between the limits that Magnum's driver has put on them. */
export function clusterApiProvider(cloud: Cloud, clusterId: string, driver: "vexxhost" | "helm"): Provider {
  return async () =>
    (await cloud.groups(clusterId)).flatMap(({ name, role, count, minNodeCount: min, maxNodeCount }) => {
      const size = cloud.clusterApi.replicas(clusterId, name);
      const max = maxNodeCount ?? (driver === "vexxhost" ? min + 1 : count);
      if (role === "master" || size === undefined || (driver === "helm" && min === max)) return [];
      const resize = (replicas: number, removing: readonly string[]): void => {
        if (removing.length > 0) cloud.clusterApi.mark(clusterId, name, removing);
        cloud.clusterApi.scale(clusterId, name, replicas);
      };
      return { name, min, max, size, resize };
    });
}
