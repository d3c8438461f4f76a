/** Evicts or deletes one pod, and records what became of the request. */
import { sleep } from "../../lib/clock.ts";
import { isTransient } from "../../lib/errors.ts";
import type { Action } from "../decide/actions.ts";
import { cameDuringDrain } from "../decide/drain/returning-pods.ts";
import type { Pod } from "../model/cluster.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import { isLive } from "../model/pods.ts";
import type { EvictionReply, Ports } from "../ports.ts";
import type { ActiveRollout } from "./active-rollout.ts";
import type { ExpectationsTracker } from "./expectations.ts";
import type { QueuedEvictions } from "./queued-evictions.ts";

/** After this many tries the watch has had time to show the pod's end, or to report that it has no contact. */
const MAX_READS = 10;
const READ_RETRY_MS = 1000;

type RemovalAction = Action & { readonly kind: "evict" | "deletePod" };

interface RemovalDependencies {
  readonly ports: Ports;
  readonly index: ClusterView;
  readonly expectations: ExpectationsTracker;
  readonly queuedEvictions: QueuedEvictions;
  readonly signal: AbortSignal;
  readonly requireLock: () => void;
}

/** Returns false if the pod cannot be read. */
async function hasLeft({ cluster, clock }: Ports, pod: Pod, signal: AbortSignal): Promise<boolean> {
  for (let reads = 0; reads < MAX_READS && !signal.aborted; reads++) {
    try {
      const current = await cluster.readPod(pod);
      return !current || !isLive(current);
    } catch (error) {
      if (!isTransient(error)) throw error;
      await sleep(clock, READ_RETRY_MS, signal);
    }
  }
  return false;
}

async function evictOrDelete(
  { ports, signal, requireLock }: RemovalDependencies,
  { kind, pod }: RemovalAction,
  { cancellation }: ActiveRollout,
): Promise<EvictionReply> {
  const { cluster } = ports;
  // Fewer rules protect a pod that is not Ready, so a watch that lags must not get a Ready one past them.
  if (!pod.ready && (await cluster.readPod(pod))?.ready)
    return { kind: "refused", by: "server", message: "the pod has just become Ready" };
  requireLock();
  try {
    if (kind === "evict") return await cluster.evict(pod);
    await cluster.deletePod(pod);
  } catch (error) {
    // A request with no reply may have arrived. If its pod counted as healthy again, another could be taken with it.
    if (!isTransient(error) || !(await hasLeft(ports, pod, AbortSignal.any([signal, cancellation.signal]))))
      throw error;
  }
  return { kind: "accepted" };
}

export async function removePod(
  deps: RemovalDependencies,
  action: RemovalAction,
  rollout: ActiveRollout,
): Promise<void> {
  const { ports, index, expectations, queuedEvictions } = deps;
  const { pod } = action;
  if (!queuedEvictions.take(pod)) {
    expectations.cancelEviction(pod);
    return;
  }
  // A stale eviction would spend the budget of a successor with the same name.
  if (!expectations.isStillLive(pod.uid)) return;
  // The budget is looked up again, because the action's copy dates from before the eviction waited in its queue.
  const [budget] = index.budgetsOf(index.pods.get(pod.uid) ?? pod);
  const reply = await evictOrDelete(deps, action, rollout);
  expectations.recordEvictionReply(pod, reply, budget, ports.clock.now());
  if (reply.kind !== "accepted") return;
  rollout.podsMoved++;
  // A pod that returns after each eviction would otherwise keep resetting the drain's timeout.
  if (!cameDuringDrain(pod, index.nodes.get(pod.nodeName ?? ""))) rollout.lastMoveAt = ports.clock.now();
}
