/** Refuses an update whose plan is blocked before its first pool starts, since Pulumi would start the others. */
import type { BlockedPool, PlanRequest } from "../../src/service/plan/plan.ts";
import type { Surroundings } from "../../src/service/requests.ts";
import { PLAN_IS_BLOCKED } from "../../src/reports/plan/wording.ts";
import { ConfigError } from "../../src/lib/errors.ts";
import type { Peer, RolloutInputs } from "../node-pool/contract.ts";
import { explain } from "./errors.ts";
import { readInputs } from "./pool-inputs.ts";
import { requestWith } from "./plan-request.ts";

type Finder = (request: PlanRequest) => Promise<BlockedPool[]>;

/** The engine and its model are loaded only once there is something to check. */
const findBlocked: Finder = async (request) => (await import("../../src/service/plan/plan.ts")).blockedPools(request);

export class Preflight {
  readonly #surroundings: Surroundings;
  readonly #find: Finder;
  /** By cluster. Only the first look counts, as a later one would see the update's own work. */
  readonly #looks = new Map<string, Promise<BlockedPool[]>>();

  constructor(surroundings: Surroundings, find = findBlocked) {
    this.#surroundings = surroundings;
    this.#find = find;
  }

  /** The reasons to refuse a pool that is about to change, a line each. */
  async refusals(inputs: RolloutInputs, peers: readonly Peer[]): Promise<string[]> {
    const wish = readInputs(inputs);
    if (!wish || wish.spec.agent || peers.length < 2) return [];
    const cluster = wish.clusterId ?? wish.access.cluster;
    // The resource that a pool waits for may be the very one that lifts its blocker, such as a budget.
    const known = peers.map((peer) => (peer.awaitsResource ? { ...peer, pool: undefined } : peer));
    const look = this.#looks.get(cluster) ?? this.#find({ ...requestWith(wish, known), ...this.#surroundings });
    this.#looks.set(cluster, look);
    const lines = (await look).flatMap(({ name, blockers }) => explain(new ConfigError(blockers), { ...inputs, name }));
    return lines.length > 0 ? [PLAN_IS_BLOCKED, ...lines] : [];
  }
}
