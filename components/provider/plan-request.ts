/** A pool is planned together with the other pools of its cluster. */
import type { PlanRequest, ProcessEnvironment } from "../../src/service/index.ts";
import { type PoolSpec, tryParsePool } from "../../src/config/schema/pool.ts";
import type { PeerPool } from "../node-pool/contract.ts";
import type { ParsedPoolInputs } from "./pool-inputs.ts";

/** An invalid peer is left out, because its own check reports its errors. */
function specOf({ name, pool }: PeerPool): PoolSpec[] {
  const spec = pool === undefined ? undefined : tryParsePool(name, pool).spec;
  return spec ? [spec] : [];
}

export const planRequestWithPeers = (
  parsed: ParsedPoolInputs,
  peers: readonly PeerPool[],
): Omit<PlanRequest, keyof ProcessEnvironment> => ({
  access: parsed.access,
  clusterId: parsed.clusterId,
  specs: peers.flatMap((peer) => (peer.name === parsed.spec.name ? [parsed.spec] : specOf(peer))),
  dependsOn: Object.fromEntries(peers.map(({ name, dependsOn }) => [name, dependsOn])),
});
