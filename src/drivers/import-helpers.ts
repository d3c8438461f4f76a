/** Helps a driver to propose a pool for existing servers. */
import type { BasePoolConfig } from "../config/schema/base-pool.ts";
import { sharedTaints } from "../engine/decide/preflight/shared-taints.ts";
import type { Catalog } from "../engine/ports.ts";
import { catchFieldErrors } from "../lib/field-errors.ts";
import type { Member } from "../engine/model/cloud.ts";
import type { Node, Taint } from "../engine/model/cluster.ts";

const LONGEST_NAME = 20;

/** Returns the config for the taints that these servers' Nodes share and that the pool would not inherit. */
export function taintsConfig(
  servers: readonly Pick<Member, "id">[],
  nodes: readonly Node[],
  inherited: readonly Taint[] = [],
): Pick<BasePoolConfig, "taints"> {
  const own = nodes.filter(({ serverId }) => servers.some(({ id }) => id === serverId));
  const taints = sharedTaints(own, inherited);
  return taints.length > 0 ? { taints } : {};
}

/** Names an image for the comment beside its id. Servers on a retired image can be adopted too. */
export async function describeImage(catalog: Catalog, imageId: string): Promise<string> {
  const { value } = await catchFieldErrors(catalog.image(imageId));
  return value?.name ?? "This image is retired. Adopt the servers with it, and then give one that boots.";
}

export function reservePoolName(group: string, taken: Set<string>): string {
  const words = group.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  const stem = /^[a-z]/.test(words) ? words : `pool-${words}`.replace("--", "-");
  for (let copy = 1; ; copy++) {
    const suffix = copy === 1 ? "" : `-${copy}`;
    const name = stem.slice(0, LONGEST_NAME - suffix.length).replace(/-$/, "") + suffix;
    if (taken.has(name)) continue;
    taken.add(name);
    return name;
  }
}
