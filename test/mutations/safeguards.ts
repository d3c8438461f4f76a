import type { Quote } from "./locate.ts";

/** A safety check, with the edit that removes it and the tests that have to notice. Its text occurs once in src/. */
export interface Safeguard extends Quote {
  readonly name: string;
  readonly without: string;
  readonly tests: readonly string[];
}

type Row = readonly [name: string, text: string, without: string, within?: string];

const caughtBy = (tests: readonly string[], ...rows: Row[]): Safeguard[] =>
  rows.map(([name, text, without, within]) => ({
    name,
    text,
    without,
    within,
    tests: tests.map((test) => `test/unit/${test}.test.ts`),
  }));

const FRESH_READ = ["engine/loop/fresh-read"];
const DRAINING = ["engine/decide/draining", "engine/decide/disturbances"];
const FAILURES = ["engine/decide/rollback", "engine/decide/disturbances"];

export const SAFEGUARDS: readonly Safeguard[] = [
  ...caughtBy(
    FRESH_READ,
    ["a fresh read for pods before a removal", "if (pod) return", "if (false) return"],
    ["a fresh read for volumes", "if (volume) return", "if (false) return", "notDrainedReason"],
    ["a fresh read for the cordon", "node.ready && !node.cordoned ?", "false ?"],
    ["a server whose Node matches only by name is not removed", "if (unlinked) {", "if (false) {"],
    ["a running server whose Node was just deleted is not removed", "if (lost) throw", "if (false) throw"],
  ),
  ...caughtBy(["engine/decide/local-data"], ["a fresh read for local data", "if (loss) throw", "if (false) throw"]),
  ...caughtBy(
    ["engine/decide/local-data", "engine/decide/load-balancers"],
    ["local data is refused in preflight", "...localDataErrors(pool),", ""],
    ["a Service that would lose its nodes is refused", ", ...loadBalancerErrors(pool, others)", ""],
  ),
  ...caughtBy(
    ["engine/decide/local-data", "engine/decide/single-replicas", "engine/decide/bad-images"],
    [
      "replicas give up their data one at a time",
      "discards ? this.#discardBlocker(candidate, queue)",
      "false ? undefined",
    ],
    ["a single replica waits for its successor", "this.#replacementBlocker(candidate, queue) ??", ""],
    ["the canary soaks", "if (window.canary) return", "if (false) return"],
    ["a move that causes an outage waits until the image is verified", "discards || queue.risk >= 2", "false"],
  ),
  ...caughtBy(
    ["engine/decide/bad-images"],
    ["the last pods soak", "!plan.waitUntil(context.snapshot.expectations.recoveredAt + soakMs)", "false"],
    ["workloads end as healthy as they began", "if (shortfalls.length === 0) return true;", "return true;"],
  ),
  ...caughtBy(
    ["engine/decide/load-balancers"],
    ["connections get time to end", "plan.waitUntil(nodeState.excluded.since + deregistrationDelay)", "true"],
    ["the last nodes of a Service are not excluded", "&& !balancerDependingOn(pool, node)", ""],
  ),
  ...caughtBy(["engine/decide/waiting"], ["new nodes stay cordoned until their window", "!isWaiting ||", "true ||"]),
  ...caughtBy(
    FRESH_READ,
    ["a Node is deleted only once its server is gone", "node.serverId !== undefined && (await", "false && (await"],
    ["out-of-service only while the server is off", 'server && server.status !== "off"', "false"],
    ["the lock is checked after the fresh read", "members); requireLock();", "members);"],
  ),
  ...caughtBy(
    FRESH_READ,
    ["a fresh read before an update in place", "{ await verifyServerDrained(deps, goal, server);", "{"],
    [
      "a fresh read before an etcd member goes",
      "if (server) await verifyServerDrained",
      "if (false) await verifyServerDrained",
    ],
    ["a fresh read of etcd", "if (blocker) throw", "if (false) throw", "verifyQuorum"],
    ["a node that is back is not stopped", "node && !isUnreachable(node)", "false"],
  ),
  ...caughtBy(
    FAILURES,
    ["nothing is decided on a stale watch", "(this.#watchError ?? this.#cloud.error)", "this.#cloud.error"],
    ["a runner stops once its lock is lost", 'if (state === "lost")', "if (false)", "ReconcileLoop"],
  ),
  ...caughtBy(
    [...FRESH_READ, ...DRAINING],
    [
      "a node is not empty while volumes are attached",
      "return volumesToDetach(cluster, node).length === 0;",
      "return true;",
    ],
    ["a Job is left to finish", 'pod.owner?.kind === "Job" && safe !== "true"', "false"],
  ),
  ...caughtBy(
    [...FRESH_READ, ...DRAINING],
    [
      "a workload with no budget has a default maxUnavailable",
      "healthy < expectedHealthy && desired - healthy >= defaultMaxUnavailable(desired)",
      "false",
    ],
    ["the last healthy replica stays", "desired >= 2 && healthy <= 1 &&", "false &&"],
    [
      "a pod with no owner is never evicted",
      "if (!pod.owner && !mayEvictOwnerless",
      "if (false && !mayEvictOwnerless",
      "DisruptionChecks",
    ],
    [
      "a budget counts pods that Kubernetes has not seen die",
      "budget && this.#health.disruptionsAllowed(budget) <= 0",
      "false",
    ],
  ),
  ...caughtBy(
    [...DRAINING, ...FAILURES],
    ["a pod moves only if it can be scheduled", "!pod.owner || placements.reserve(pod)", "true"],
    ["the canary goes first", "window.used >= windowSizeFor(window.healthyPods)", "false"],
    ["only a pod that we moved is ever deleted", "return isOurs && !pod.ready", "return !pod.ready"],
  ),
  ...caughtBy(
    [...FAILURES, "engine/decide/replace"],
    ["nothing drains before a new node is verified", "bounds.size === 0 || hasVerifiedNewNode(pool)", "true"],
    [
      "a replacement is verified before its predecessor drains",
      "!operation.replacing?.length || bounds.proven >= bounds.size",
      "true",
    ],
  ),
  ...caughtBy(
    [...FAILURES, "engine/decide/in-place", "engine/decide/control-plane"],
    ["a new server runs the requested image", "member.imageId !== undefined && member.imageId !== wanted", "false"],
    ["a new node's DaemonSet pods are Ready", "if (daemon) return daemon;", ""],
    ["an updated node has restarted on the new version", "updateNotReadyReason(pool, server) ??", ""],
    ["a new control-plane node is a healthy etcd member", "?? etcdNotReadyReason(pool, server)", ""],
  ),
  ...caughtBy(
    [...DRAINING, "engine/decide/control-plane"],
    ["servers stay within the surge", "headroom: largest + maxSurge - servers", "headroom: Infinity"],
    ["Ready nodes stay within maxUnavailable", "Math.max(0, aboveMinAvailable)", "ready"],
  ),
  ...caughtBy(
    [
      "engine/decide/lifecycle",
      "engine/decide/control-plane",
      "engine/decide/floor",
      "engine/decide/rollback",
      ...FRESH_READ,
    ],
    ["a journalled removal respects maxUnavailable", "pool.bounds.isBelowMinAvailable", "false", "requestRemoval"],
    ["a fresh read for Nodes that joined unseen", "unverifiedIds.has(serverId)", "false"],
    ["no partial shrink where names are ignored", "group.can.removeByName && areAllMembersKnown", "areAllMembersKnown"],
    [
      "an etcd member goes before its server",
      "|| !servers.every((server) => ensureEtcdMemberRemoved(pool, hostOf(server), server))",
      "",
    ],
  ),
  ...caughtBy(
    ["engine/decide/control-plane", ...FRESH_READ],
    [
      "no working etcd member goes while another is down",
      "blockingPeerOf(members, lost)",
      "undefined",
      "memberLossBlockedReason",
    ],
    ["etcd keeps a majority", "healthyVoters >= majorityOf(voters)", "true"],
  ),
  ...caughtBy(
    ["engine/decide/control-plane"],
    ["workers wait for the control plane", "if (!ahead) return Boolean(failed);", "return false;"],
  ),
  ...caughtBy(FRESH_READ, [
    "a dead node stays until its volumes are free",
    "outOfService && !waitForVolumeDetach(pool, server)",
    "false",
  ]),
  ...caughtBy(
    [...DRAINING, "engine/decide/replace"],
    ["a running server with no Node is not taken for drained", '!node && member.status === "running" &&', "false &&"],
  ),
  ...caughtBy(
    ["engine/decide/replace"],
    ["a server is stopped only with consent", "asApplyGoal(plan.state.goal)?.replace?.mayStop ||", "true ||"],
  ),
  ...caughtBy(
    ["engine/decide/gates", ...DRAINING],
    ["drained nodes soak", "if (plan.waitUntil(end) && isChecked)", "if (true)"],
  ),
  ...caughtBy(
    ["engine/decide/scaling"],
    ["autoscalers are parked", "planParking(pool, report.noPodsMoving", "void (pool, report.noPodsMoving"],
  ),
  ...caughtBy(
    ["engine/decide/lifecycle"],
    ["a pool has one owner", "!isSameOrReplacementOwner(owner, journal.owner, !own)", "false"],
  ),
  ...caughtBy(
    ["engine/decide/lifecycle"],
    ["a group has one pool", "if (otherOwner) {", "if (false) {"],
    [
      "only groups made for this pool are taken over",
      "madeFor === spec.name && name !== spec.adopt",
      "name !== spec.adopt",
    ],
  ),
  ...caughtBy(
    ["engine/decide/trust"],
    ["a journal gives no right to other people's groups", "...storedStateErrors(snapshot, goal, claimed.journal),", ""],
  ),
  ...caughtBy(
    ["engine/decide/floor"],
    ["a journalled update respects maxUnavailable", "pool.bounds.isBelowMinAvailable", "false", "ensureReadyForUpdate"],
  ),
  ...caughtBy(
    [...FAILURES, "engine/decide/scaling"],
    ["other people's cordons, taints and annotations stay", "wanted && (!present || recorded)", "wanted"],
  ),
  ...caughtBy(["engine/journal"], ["a newer journal is refused as such", "version > JOURNAL_VERSION", "false"]),
  ...caughtBy(
    ["drivers/magnum/decisions"],
    ["no shrink after the size has changed", "if (size !== given.size)", "if (false)", "unsafeScaleDownReason"],
    ["no shrink after the servers have changed", "ids.symmetricDifference(before).size > 0", "false"],
    [
      "no shrink with servers unaccounted for",
      "present.length + vacantSlotCount(driver, { ...given, members }) !== size",
      "false",
    ],
  ),
  ...caughtBy(
    ["service/connector"],
    ["another cluster's kubeconfig is refused", "if (!node && !server) return;", "return;"],
  ),
];
