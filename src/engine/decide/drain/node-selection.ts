/** Chooses the old nodes to drain. */
import type { Landing } from "../../scheduling/scheduler.ts";
import type { Pod } from "../../model/cluster.ts";

import { localDataOf, staysInService } from "../scale-down/local-data.ts";
import type { Pool } from "../pool-context.ts";
import { hasNode, isStarted, isUp, type NodeServer, type Server } from "../pool-members.ts";
import { serviceOf } from "../readiness/in-service.ts";
import { mayBeBlip } from "../scale-down/unreachable-nodes.ts";
import type { Drain } from "./eviction-backlog.ts";
import type { Health } from "./workload-health.ts";
import { riskOf } from "./eviction-order.ts";
import { podsToMove, workOf } from "./drain-rules.ts";

/** Enough pods in view to keep the scheduler busy, and few enough to keep a decision short in any cluster. */
const HORIZON_PODS = 2000;
/** Topping the horizon up costs a place for every pod in it, so it is done in large steps. */
const REFILL_BELOW_PODS = 1200;
/** Only the lightest nodes are priced pod by pod. */
const SHORTLIST_NODES = 200;
const COST = { pod: 1, stateful: 10, ordinal: 0.01, work: 10_000, noCanary: 1000, harm: 500 };

/** Roughly how long the node takes to empty. High ordinals are cheaper, so that they tend to go first. */
function costOf(pool: Pool, { node }: NodeServer, needsCanary: boolean): number {
  const { spec, snapshot } = pool;
  const { movable } = snapshot.cluster.loadOf(node.name);
  // What would go down, or lose its data, is best left until the image has proved itself.
  let isHarmful = localDataOf(pool).discarded.has(node.name);
  let cost = 0;
  let hasCanary = movable.size === 0;
  for (const [pod, replicas] of movable) {
    const risk = riskOf(pool, pod, replicas);
    hasCanary ||= risk < 1;
    isHarmful ||= risk >= 2;
    if (workOf(spec.rollout, pod)) cost += COST.work;
    else cost += pod.ordinal === undefined ? COST.pod : COST.stateful - Math.min(1, COST.ordinal * pod.ordinal);
  }
  return needsCanary ? cost + (hasCanary ? 0 : COST.noCanary) + (isHarmful ? COST.harm : 0) : cost;
}

export function cheapestFirst(pool: Pool, servers: readonly NodeServer[], needsCanary = false): NodeServer[] {
  const sorted = (list: readonly NodeServer[], by: (server: NodeServer) => number): NodeServer[] =>
    list
      .map((server) => ({ server, cost: by(server) }))
      .sort((a, b) => Number(a.server.established) - Number(b.server.established) || a.cost - b.cost)
      .map(({ server }) => server);
  const light = sorted(servers, ({ node }) => pool.snapshot.cluster.loadOf(node.name).movable.size);
  const priced = sorted(light.slice(0, SHORTLIST_NODES), (server) => costOf(pool, server, needsCanary));
  return [...priced, ...light.slice(SHORTLIST_NODES)];
}

/** Those that will need a place elsewhere. */
const podsToPlace = ({ snapshot, spec }: Pool, { node }: NodeServer): Pod[] =>
  podsToMove(snapshot.cluster, spec.rollout, node).filter((pod) => pod.owner && !workOf(spec.rollout, pod));

/** The room on lasting nodes that is not yet owed to a drain. All pools draw on it. */
export class RoomLedger {
  readonly #open: () => Landing;
  readonly #owed: readonly Pod[];
  #landing: Landing | undefined;
  #inView: number;

  constructor(open: () => Landing, pools: readonly Pool[], health: Health) {
    this.#open = open;
    this.#owed = pools
      .flatMap((pool) =>
        pool.roster.leaving
          .filter(isStarted)
          .filter(hasNode)
          .flatMap((server) => podsToPlace(pool, server)),
      )
      .filter((pod) => pod.deletionDeadline === undefined && !health.isEvicted(pod));
    this.#inView = this.#owed.length;
  }

  needsRefill(): boolean {
    return this.#owed.length < REFILL_BELOW_PODS && !this.isFull();
  }

  isFull(): boolean {
    return this.#inView >= HORIZON_PODS;
  }

  /** True if all these pods have a place, which is then theirs. */
  admit(pods: readonly Pod[]): boolean {
    this.#inView += pods.length;
    if (pods.length === 0) return true;
    if (!this.#landing) {
      this.#landing = this.#open();
      for (const pod of this.#owed) this.#landing.reserve(pod);
    }
    const landing = this.#landing;
    // A promise cannot be taken back, so look before making any.
    return pods.every((pod) => landing.find(pod)) && pods.every((pod) => landing.reserve(pod));
  }
}

export interface Selection {
  readonly pool: Pool;
  readonly drains: readonly Drain[];
  readonly roomComing: boolean;
  readonly needsCanary: boolean;
}

/** How many more working nodes may begin to drain. */
function slotsOf({ pool, drains }: Selection): number {
  const { bounds, roster } = pool;
  const { serving, draining } = serviceOf(pool);
  const byHooks = bounds.maxDraining - Math.max(Math.min(bounds.size, pool.operation.startSize) - serving, draining);
  const stalled = drains.filter((drain) => drain.stalled && isUp(drain.server)).length;
  const taken = roster.leaving.filter((server) => isStarted(server) && isUp(server)).length - stalled;
  // While servers boot, the next nodes drain into the spare room of those that are proven.
  const early = pool.operation.target?.inPlace ? 0 : Math.min(bounds.booting, bounds.proven);
  return Math.min(byHooks, bounds.removable + early - taken);
}

/** The servers whose drain should begin now. */
export function selectServers(selection: Selection, ledger: RoomLedger): Server[] {
  const { pool, drains, roomComing, needsCanary } = selection;
  const { roster, snapshot, spec } = pool;
  const waiting = roster.leaving.filter(
    (server) => !isStarted(server) && server.mark?.step !== "restoring" && !staysInService(pool, server),
  );
  const podsOn = ({ node }: NodeServer): Pod[] => podsToMove(snapshot.cluster, spec.rollout, node);
  const isWorking = (server: Server): server is NodeServer =>
    isUp(server) && (server.standing === "serving" || podsOn(server).length > 0);
  const isPuzzling = (server: Server): boolean =>
    hasNode(server) && podsOn(server).length > 0 && mayBeBlip(pool, server);
  const chosen = waiting.filter((server) => !isWorking(server) && !isPuzzling(server));
  const slots = waiting.length > chosen.length && ledger.needsRefill() ? slotsOf(selection) : 0;
  if (slots <= 0) return chosen;
  const candidates = cheapestFirst(pool, waiting.filter(isWorking), needsCanary);
  const admitted: Server[] = [];
  for (const server of candidates) {
    if (ledger.admit(podsToPlace(pool, server))) admitted.push(server);
    if (admitted.length >= slots || ledger.isFull()) break;
  }
  // Room may appear only as a node empties, or lie on other old nodes: one node must try.
  const isTrying =
    roster.leaving.some(({ mark }) => mark?.step === "preDrain") ||
    drains.some(({ pods, stalled, homeless }) => pods.length > 0 && (!stalled || homeless.length > 0));
  return [...chosen, ...(admitted.length > 0 || roomComing || isTrying ? admitted : candidates.slice(0, 1))];
}
