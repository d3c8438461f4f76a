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

export const SAFEGUARDS: readonly Safeguard[] = [
  ...caughtBy(
    ["engine/loop/evictions"],
    ["an eviction with no reply still counts", "return !current || !isLive(current);", "return false;"],
    ["a queued eviction is withdrawn for a lost pod", "this.#withdrawFor([before]);", "return;"],
    ["a queued eviction is withdrawn for a promoted pod", "!pod || !isLive(pod) ||", "true ||", "QueuedEvictions"],
    ["a queued eviction is withdrawn for a dead node", "this.#queuedEvictions.observeNodes(cloud);", ""],
    ["a withdrawn eviction no longer counts", "expectations.cancelEviction(pod);", "", "removePod"],
    ["a half-emptied node's webhook replicas may go", "all.difference(unschedulableWorkloads)", "all"],
    [
      "a half-emptied node waits for no slow start",
      "placements.unschedulableWorkloads.has(queue.replicas.id)",
      "false",
    ],
  ),
  ...caughtBy(
    ["engine/decide/auto-unavailable"],
    [
      "auto keeps room to lose one more node",
      "if (canLoseOneMore(pool, placements, new Set([...alreadyGoing, ...going])))",
      "",
    ],
  ),
  ...caughtBy(
    ["engine/decide/crowded"],
    [
      "a small pod leaves a large one its last place",
      "scarceRoom.isEndangeredBy(pod) && placements.fits(pod)",
      "false",
    ],
  ),
  ...caughtBy(
    ["terraform/resource"],
    ["a Terraform replacement deletes no pool", 'planned === "keep" || context', "context"],
    ["a replaced Terraform resource spares its successor's pool", "|| context.memory.wasApplied(", "|| false && ("],
    [
      "a pool is not destroyed under one address and kept under another",
      "memory.planDestroy([...keys, ...journalKeys(live), ...nameKeys(prior.name)]);",
      "",
    ],
  ),
  ...caughtBy(
    ["engine/decide/node-pods"],
    ["guarded nodes drain one at a time", "if (this.#isTurnTaken && isGuarded(pool, server))", "if (false)"],
    ["no node is uncordoned for a deleted workload's pod", "this.#health.desired(id) > 0 &&", "", "#deservesOldNode"],
    ["a node's own pods leave last", "isNodePod(snapshot.cluster, pod) ? 2", "false ? 2"],
    ["a node's pod that is put back is held by its budget", "return isWithinBudgets;", "return true;"],
    ["returned replicas go with one server at a time", "isLive(pod) && hasReturned(cluster, pod) &&", "false &&"],
    [
      "a released pod outlasts a successor on a draining node",
      "if (successors.every((other) => hasReturned(snapshot.cluster, other)))",
      "if (false)",
    ],
    ["a pinned Deployment with a budget is no helper", "&& cluster.budgetsOf(pod).length === 0", "", "isNodeHelper"],
  ),
  ...caughtBy(
    ["engine/decide/image-drift"],
    ["a config from before an upgrade boots no server", "if (needsServers && hasMoved)", "if (false)"],
    ["a group that would boot another image is not grown", "!bootsWrongImage(group, template)", "true"],
  ),
  ...caughtBy(
    ["engine/decide/work"],
    ["work of any owner is left to finish", "if (!runsOnce(pod) || safe", 'if (pod.owner?.kind !== "Job" || safe'],
    ["a pod that works is not taken for stuck", "pod.ready || pod.isWorking", "pod.ready"],
  ),
  ...caughtBy(
    ["engine/decide/operator-budgets", "engine/decide/primaries"],
    ["a primary's node is not cordoned while its replica moves", "this.#isReplicaMoving(replicas) ||", ""],
    ["a primary's node is not cordoned before its replica has a role", "|| waitForRoles(pool, pod, replicas)", ""],
    ["a replica is kept during a switchover", "this.#switchovers.mayBePromoting(candidate)", "false"],
    ["a budget counts only the pods it selects", "|| budget.expected <= selected", "|| true"],
    ["no probe that a stale budget would let pass", "this.#snapshot.cluster.allowedByStoredStatus(budget) > 0 ||", ""],
    ["a missed cordon is repeated", "for (const drain of report.drains) renewMissedCordon(drain);", ""],
    ["a missed cordon is repeated only once", "&& !plan.isDone(keyOf(pod))", ""],
    [
      "a budget on one role does not pace the whole workload",
      "&& !coversOneRole(this.#snapshot.cluster, pod, budget)",
      "",
    ],
    [
      "a budget whose sync fails is refused",
      "if (budget.syncError !== undefined) return pod.ready",
      "if (false) return pod.ready",
    ],
  ),
  ...caughtBy(
    ["engine/loop/fresh-read"],
    ["a fresh read for pods before a removal", "if (pod) return", "if (false) return"],
    ["a fresh read for volumes", "if (volume) return", "if (false) return", "notDrainedReason"],
    ["a fresh read for the cordon", "node.ready && !node.cordoned ?", "false ?"],
    ["a server whose Node matches only by name is not removed", "if (unlinked) {", "if (false) {"],
    ["a running server whose Node was just deleted is not removed", "if (lost) throw", "if (false) throw"],
    ["a Node is deleted only once its server is gone", "node.serverId !== undefined && (await", "false && (await"],
    ["out-of-service only while the server is off", 'server && server.status !== "off"', "false"],
    ["the lock is checked after the fresh read", "members); requireLock();", "members);"],
    ["a fresh read before an update in place", "{ await verifyServerDrained(deps, goal, server);", "{"],
    [
      "a fresh read before an etcd member goes",
      "if (server) await verifyServerDrained",
      "if (false) await verifyServerDrained",
    ],
    ["a fresh read of etcd", "if (blocker) throw", "if (false) throw", "verifyQuorum"],
    ["a node that is back is not stopped", "node && !isUnreachable(node)", "false"],
    [
      "a node is not empty while volumes are attached",
      "return volumesToDetach(cluster, loaded).length === 0;",
      "return true;",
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
    ["no partial shrink where names are ignored", "group.can.removeByName && areAllMembersKnown", "areAllMembersKnown"],
    [
      "no working etcd member goes while another is down",
      "blockingPeerOf(members, lost)",
      "undefined",
      "memberLossBlockedReason",
    ],
    ["etcd keeps a majority", "healthyVoters >= majorityOf(voters)", "true"],
    ["a dead node stays until its volumes are free", "outOfService && !waitForVolumeDetach(pool, server)", "false"],
  ),
  ...caughtBy(
    ["engine/decide/local-data"],
    ["a fresh read for local data", "if (loss) throw", "if (false) throw"],
    ["local data is refused in preflight", "...localDataErrors(pool),", ""],
    [
      "replicas give up their data one at a time",
      "discardsData(candidate) ? this.#discardBlocker(candidate, queue)",
      "false ? undefined",
    ],
  ),
  ...caughtBy(
    ["engine/decide/load-balancers"],
    ["a Service that would lose its nodes is refused", ", ...loadBalancerErrors(pool, others)", ""],
    ["connections get time to end", "plan.waitUntil(nodeState.excluded.since + deregistrationDelay)", "true"],
    ["the last nodes of a Service are not excluded", "&& !balancerDependingOn(pool, node)", ""],
  ),
  ...caughtBy(
    ["engine/decide/single-replicas"],
    ["no pod is evicted while a surge is undone", "isUndoingSurge(pool))", "false)"],
    ["a single replica waits for its successor", "this.#replacementBlocker(candidate, queue) ??", ""],
    [
      "a move that causes an outage waits until the image is verified",
      "discardsData(candidate) || queue.risk >= 2",
      "false",
    ],
  ),
  ...caughtBy(
    ["engine/decide/bad-images"],
    ["only a pod that we moved is ever deleted", "return isOurs && !pod.ready", "return !pod.ready"],
    ["the canary soaks", "if (window.canary) return", "if (false) return"],
    ["the last pods soak", "!plan.waitUntil(context.snapshot.expectations.recoveredAt + soakMs)", "false"],
    ["workloads end as healthy as they began", "if (shortfalls.length === 0) return true;", "return true;"],
  ),
  ...caughtBy(["engine/decide/waiting"], ["new nodes stay cordoned until their window", "!isWaiting ||", "true ||"]),
  ...caughtBy(
    ["engine/decide/rollback"],
    ["nothing is decided on a stale watch", "(this.#watchError ?? this.#cloud.error)", "this.#cloud.error"],
    ["a runner stops once its lock is lost", 'if (state === "lost")', "if (false)", "ReconcileLoop"],
    ["a new server runs the requested image", "member.imageId !== undefined && member.imageId !== wanted", "false"],
    ["a new node's DaemonSet pods are Ready", "if (daemon) return daemon;", ""],
    ["a fresh read for Nodes that joined unseen", "unverifiedIds.has(serverId)", "false"],
    ["other people's cordons, taints and annotations stay", "wanted && (!present || recorded)", "wanted"],
  ),
  ...caughtBy(
    ["engine/decide/draining"],
    ["a Job is left to finish", '!runsOnce(pod) || safe === "true"', "true"],
    [
      "a workload with no budget has a default maxUnavailable",
      "healthy < expectedHealthy && desired - healthy >= defaultMaxUnavailable(desired)",
      "false",
    ],
    [
      "a pod moves only if it can be scheduled",
      "placements.reserve(pod) ? undefined : this.#noRoomBlocker(pod, drain)",
      "undefined",
    ],
    ["the canary goes first", "window.used >= windowSizeFor(window.healthyPods)", "false"],
    ["servers stay within the surge", "headroom: largest + maxSurge - servers", "headroom: Infinity"],
  ),
  ...caughtBy(
    ["engine/decide/replace"],
    ["nothing drains before a new node is verified", "bounds.size === 0 || hasVerifiedNewNode(pool)", "true"],
    [
      "a replacement is verified before its predecessor drains",
      "!operation.replacing?.length || bounds.proven >= bounds.size",
      "true",
    ],
    ["a server is stopped only with consent", "if (mayPowerOff(pool, server) ||", "if (true ||"],
  ),
  ...caughtBy(
    ["engine/decide/upkeep"],
    ["no node is repaired while too many are down", "!areTooManyDown &&", ""],
    [
      "only a node under repair is powered off",
      "Infinity) && operation.repairing?.includes",
      "Infinity) && operation.replacing?.includes",
    ],
  ),
  ...caughtBy(
    ["engine/decide/in-place"],
    ["an updated node has restarted on the new version", "updateNotReadyReason(pool, server) ??", ""],
  ),
  ...caughtBy(
    ["engine/decide/control-plane"],
    ["a new control-plane node is a healthy etcd member", "?? etcdNotReadyReason(pool, server)", ""],
    [
      "an etcd member goes before its server",
      "|| !servers.every((server) => ensureEtcdMemberRemoved(pool, hostOf(server), server))",
      "",
    ],
    ["workers wait for the control plane", "if (!ahead) return Boolean(failed);", "return false;"],
  ),
  ...caughtBy(
    ["engine/decide/floor"],
    ["Ready nodes stay within maxUnavailable", "Math.max(0, aboveMinAvailable)", "ready"],
    ["a journalled removal respects maxUnavailable", "pool.bounds.isBelowMinAvailable", "false", "requestRemoval"],
    ["a journalled update respects maxUnavailable", "pool.bounds.isBelowMinAvailable", "false", "ensureReadyForUpdate"],
  ),
  ...caughtBy(
    ["engine/decide/disturbances"],
    ["a running server with no Node is not taken for drained", '!node && member.status === "running" &&', "false &&"],
  ),
  ...caughtBy(["engine/decide/gates"], ["drained nodes soak", "if (plan.waitUntil(end) && isChecked)", "if (true)"]),
  ...caughtBy(
    ["engine/decide/scaling"],
    ["autoscalers are parked", "= planParking(pool, isQuiescent", "= void (pool, isQuiescent"],
  ),
  ...caughtBy(
    ["engine/decide/lifecycle"],
    ["a pool has one owner", "!isSameOrReplacementOwner(owner, journal.owner, !own)", "false"],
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
    ["engine/decide/promotion"],
    ["an image that was rolled back upstream is refused", "...promotionErrors(pool, before),", ""],
    ["an image waits for its promotion", "promotionHold(pool, before) ?? ", ""],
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
    ["service/drain-control-plane"],
    ["a guard checks the control plane before its drain", "if (before.objection) {", "if (false) {"],
    ["a guard checks the control plane after its drain", "if (objection) {", "if (false) {", "drainControlPlane"],
    ["a guard counts the member of a drained node as down", "drained.includes(member) ?", "false ?"],
    ["a guard keeps the last control-plane node", "if (!others.some(isStaying)) {", "if (false) {"],
  ),
  ...caughtBy(
    ["service/pool-service"],
    ["another cluster's kubeconfig is refused", "if (!node && !server) return;", "return;"],
  ),
];
