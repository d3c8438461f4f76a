/** A pool is planned together with the other pools of its cluster. */
import type { PlanRequest } from "../../connect/plan.ts";
import type { Surroundings } from "../../connect/request.ts";
import { type PoolSpec, tryParsePool } from "../../rollout/spec/pool.ts";
import type { Peer } from "../contract.ts";
import type { Wish } from "./inputs.ts";

/** A peer's own check reports its faults. */
function specOf({ name, pool }: Peer): PoolSpec[] {
  const spec = pool === undefined ? undefined : tryParsePool(name, pool).spec;
  return spec ? [spec] : [];
}

export const requestWith = (wish: Wish, peers: readonly Peer[]): Omit<PlanRequest, keyof Surroundings> => ({
  access: wish.access,
  clusterId: wish.clusterId,
  specs: peers.flatMap((peer) => (peer.name === wish.spec.name ? [wish.spec] : specOf(peer))),
  dependsOn: Object.fromEntries(peers.map(({ name, dependsOn }) => [name, dependsOn])),
});
