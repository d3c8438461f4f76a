/** Reads the state that the hooks for Octavia pools and for Services both need. */
import { RolloutError } from "../../lib/errors.ts";
import type { BalancerPool, BalancerPort } from "../ports.ts";
import type { HookContext } from "../../engine/ports.ts";
import type { BalancerPoolState, RouterNode } from "./members.ts";

/** The balancer is read last: if it is ACTIVE then, all that the members show has taken effect. */
export async function readPoolState(octavia: BalancerPort, pool: BalancerPool): Promise<BalancerPoolState> {
  const members = await octavia.members(pool);
  return { pool, members, balancer: await octavia.readBalancer(pool.balancerId) };
}

export function balancerBusyReason({ balancer: { name, status } }: BalancerPoolState): string | undefined {
  if (status === "ERROR")
    throw new RolloutError("LoadBalancerError", `Load balancer ${name} is in ERROR. Have it failed over or repaired.`);
  return status === "ACTIVE" ? undefined : `load balancer ${name} to leave ${status}`;
}

export function routerNodeOf({ node = "", serverId = "", addresses = [] }: HookContext): RouterNode {
  if (addresses.length > 0) return { node, serverId, addresses };
  throw new RolloutError(
    "LoadBalancerError",
    `Node ${node} reports no IP address to find its member by. Check its cloud controller.`,
  );
}
