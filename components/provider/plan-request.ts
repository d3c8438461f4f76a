/** A pool is planned together with the other pools of its cluster. */
import type { PlanRequest } from "../../src/service/plan/plan.ts";
import type { Surroundings } from "../../src/service/requests.ts";
import { type PoolSpec, tryParsePool } from "../../src/config/schema/pool.ts";
import type { Peer } from "../node-pool/contract.ts";
import type { Wish } from "./pool-inputs.ts";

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
