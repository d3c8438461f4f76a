/** Refuses a blocked update before its first pool starts, because Pulumi would still start the pools that can run. */
import { type BlockedPool, blockedPools, type PlanRequest, type ProcessEnvironment } from "../../src/service/index.ts";
import { PLAN_IS_BLOCKED } from "../../src/reports/plan/wording.ts";
import { ConfigError } from "../../src/lib/errors.ts";
import type { PeerPool, RolloutInputs } from "../node-pool/contract.ts";
import { formatPoolError } from "./errors.ts";
import { parsePoolInputs } from "./pool-inputs.ts";
import { planRequestWithPeers } from "./plan-request.ts";

type BlockedPoolFinder = (request: PlanRequest) => Promise<BlockedPool[]>;

export class UpdatePreflight {
  readonly #environment: ProcessEnvironment;
  readonly #find: BlockedPoolFinder;
  /** The same pools are checked only once, because a later check would see this update's own changes. */
  readonly #blockedByCluster = new Map<string, Promise<BlockedPool[]>>();

  constructor(environment: ProcessEnvironment, find = blockedPools) {
    this.#environment = environment;
    this.#find = find;
  }

  /** Returns the lines that explain why the update is refused, or none if it can start. */
  async blockedReasons(inputs: RolloutInputs, peers: readonly PeerPool[]): Promise<string[]> {
    const parsed = parsePoolInputs(inputs);
    if (!parsed || parsed.spec.agent || peers.length < 2) return [];
    const cluster = JSON.stringify([
      { ...parsed.access, cluster: parsed.clusterId ?? parsed.access.cluster },
      peers.map(({ name }) => name),
    ]);
    // A pool that waits for another resource is not checked yet. That resource, such as a budget, may lift its blocker.
    const known = peers.map((peer) => (peer.awaitsResource ? { ...peer, pool: undefined } : peer));
    const blocked =
      this.#blockedByCluster.get(cluster) ??
      this.#find({ ...planRequestWithPeers(parsed, known), ...this.#environment });
    this.#blockedByCluster.set(cluster, blocked);
    const lines = (await blocked).flatMap(({ name, blockers }) =>
      formatPoolError(new ConfigError(blockers), { ...inputs, name }),
    );
    return lines.length > 0 ? [PLAN_IS_BLOCKED, ...lines] : [];
  }
}
