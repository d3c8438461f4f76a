/** Each safety check, with the edit that removes it and the tests that have to notice. */
export interface Safeguard {
  readonly name: string;
  readonly file: string;
  /** Must occur once in the file. Any run of white space matches any other. */
  readonly text: string;
  readonly without: string;
  readonly tests: readonly string[];
}

type Row = readonly [name: string, text: string, without: string];

const guards = (file: string, tests: readonly string[], ...rows: Row[]): Safeguard[] =>
  rows.map(([name, text, without]) => ({
    name,
    file,
    text,
    without,
    tests: tests.map((test) => `test/unit/${test}.test.ts`),
  }));

export const patternOf = ({ text }: Safeguard) =>
  new RegExp(text.replace(/[^\w\s]/g, "\\$&").replace(/\s+/g, "\\s+"), "g");

const FRESH_READ = ["engine/loop/fresh-read"];
const DRAINING = ["engine/decide/draining", "engine/decide/disturbances"];
const FAILURES = ["engine/decide/rollback", "engine/decide/disturbances"];

export const SAFEGUARDS: readonly Safeguard[] = [
  ...guards(
    "src/engine/loop/verify-drained.ts",
    FRESH_READ,
    ["a fresh read for pods before a removal", "if (pod) return", "if (false) return"],
    ["a fresh read for volumes", "if (volume) return", "if (false) return"],
    ["a fresh read for the cordon", "node.ready && !node.cordoned ?", "false ?"],
    ["a server whose Node bears only its name stays", "if (unlinked) {", "if (false) {"],
    ["a running server whose Node has just gone stays", "if (lost) throw", "if (false) throw"],
  ),
  ...guards(
    "src/engine/loop/verify-drained.ts",
    ["engine/decide/local-data"],
    ["a fresh read for local data", "if (loss) throw", "if (false) throw"],
  ),
  ...guards(
    "src/engine/decide/preflight/preflight.ts",
    ["engine/decide/local-data", "engine/decide/load-balancers"],
    ["local data is refused up front", "...localDataErrors(pool),", ""],
    ["a Service that would lose its nodes is refused", ", ...loadBalancerErrors(pool, others)", ""],
  ),
  ...guards(
    "src/engine/decide/drain/evictions.ts",
    ["engine/decide/local-data", "engine/decide/single-replicas", "engine/decide/bad-images"],
    [
      "replicas give up their data one at a time",
      "discards ? this.#discardBlocker(candidate, queue)",
      "false ? undefined",
    ],
    ["a single replica waits for its successor", "this.#replacementBlocker(candidate, queue) ??", ""],
    ["the canary soaks", "if (window.canary) return", "if (false) return"],
    ["an outage waits for the image to prove itself", "discards || queue.risk >= 2", "false"],
  ),
  ...guards(
    "src/engine/decide/finish/final-check.ts",
    ["engine/decide/bad-images"],
    ["the last pods soak", "!plan.waitUntil(context.snapshot.expectations.recoveredAt + soakMs)", "false"],
    ["all that was healthy is healthy", "if (shortfalls.length === 0) return true;", "return true;"],
  ),
  ...guards(
    "src/engine/decide/scale-down/load-balancers.ts",
    ["engine/decide/load-balancers"],
    ["connections get time to end", "plan.waitUntil(nodeState.excluded.since + deregistrationDelay)", "true"],
    ["the last nodes of a Service are not excluded", "&& !balancerDependingOn(pool, node)", ""],
  ),
  ...guards(
    "src/engine/decide/gates/gates.ts",
    ["engine/decide/waiting"],
    ["new nodes stay closed until their window", "!isWaiting ||", "true ||"],
  ),
  ...guards(
    "src/engine/loop/action-executor.ts",
    FRESH_READ,
    ["a Node is deleted only once its server is gone", "node.serverId !== undefined && (await", "false && (await"],
    ["out-of-service only while the server is off", 'server && server.status !== "off"', "false"],
    ["the lock is checked after the last look", "members); requireLock();", "members);"],
  ),
  ...guards(
    "src/engine/loop/server-actions.ts",
    FRESH_READ,
    ["a fresh read before an update in place", "{ await verifyServerDrained(deps, goal, server);", "{"],
    [
      "a fresh read before an etcd member goes",
      "if (server) await verifyServerDrained",
      "if (false) await verifyServerDrained",
    ],
    ["a fresh read of etcd", "if (blockedReason !== undefined) throw", "if (false) throw"],
    ["a node that is back is not stopped", "node && !isUnreachable(node)", "false"],
  ),
  ...guards(
    "src/engine/loop/loop.ts",
    FAILURES,
    ["nothing is decided on a stale watch", "(this.#watchError ?? this.#cloud.error)", "this.#cloud.error"],
    ["a runner stops once its lock is lost", 'if (state === "lost")', "if (false)"],
  ),
  ...guards(
    "src/engine/decide/drain/drain-rules.ts",
    [...FRESH_READ, ...DRAINING],
    [
      "a node is not empty while volumes are attached",
      "return volumesToDetach(cluster, node).length === 0;",
      "return true;",
    ],
    ["a Job is left to finish", 'pod.owner?.kind === "Job" && safe !== "true"', "false"],
  ),
  ...guards(
    "src/engine/decide/drain/disruption-checks.ts",
    [...FRESH_READ, ...DRAINING],
    [
      "a workload with no budget is paced",
      "healthy < expectedHealthy && desired - healthy >= defaultMaxUnavailable(desired)",
      "false",
    ],
    ["the last healthy replica stays", "desired >= 2 && healthy <= 1 &&", "false &&"],
    ["a pod with no owner is never evicted", "if (!pod.owner && !mayEvictOwnerless", "if (false && !mayEvictOwnerless"],
    [
      "a budget counts pods that Kubernetes has not seen die",
      "budget && this.#health.disruptionsAllowed(budget) <= 0",
      "false",
    ],
  ),
  ...guards(
    "src/engine/decide/drain/evictions.ts",
    [...DRAINING, ...FAILURES],
    ["a pod moves only if it can land", "!pod.owner || placements.reserve(pod)", "true"],
    ["the canary goes first", "window.used >= windowSizeFor(window.healthyPods)", "false"],
    ["only a pod that we moved is ever deleted", "return isOurs && !pod.ready", "return !pod.ready"],
  ),
  ...guards(
    "src/engine/decide/drain/before-first-ready.ts",
    [...FAILURES, "engine/decide/replace"],
    ["nothing drains before a node is proven", "bounds.size === 0 || hasVerifiedNewNode(pool)", "true"],
    [
      "a replacement is proven before its predecessor drains",
      "!operation.replacing?.length || bounds.proven >= bounds.size",
      "true",
    ],
  ),
  ...guards(
    "src/engine/decide/readiness/node-checks.ts",
    [...FAILURES, "engine/decide/in-place", "engine/decide/control-plane"],
    ["a new server runs the requested image", "member.imageId !== undefined && member.imageId !== wanted", "false"],
    ["a new node's DaemonSet pods are Ready", "if (daemon) return daemon;", ""],
    ["an updated node has restarted on the new version", "updateNotReadyReason(pool, server) ??", ""],
    ["a new control-plane node is a healthy etcd member", "?? etcdNotReadyReason(pool, server)", ""],
  ),
  ...guards(
    "src/engine/decide/bounds.ts",
    [...DRAINING, "engine/decide/control-plane"],
    ["servers stay within the surge", "headroom: largest + maxSurge - servers", "headroom: Infinity"],
    ["Ready nodes stay above the floor", "Math.max(0, aboveMinAvailable)", "ready"],
  ),
  ...guards(
    "src/engine/decide/scale-down/removal.ts",
    [
      "engine/decide/lifecycle",
      "engine/decide/control-plane",
      "engine/decide/floor",
      "engine/decide/rollback",
      ...FRESH_READ,
    ],
    ["a journalled removal minds the floor", "pool.bounds.isBelowMinAvailable", "false"],
    ["a fresh read for Nodes that joined unseen", "!unverifiedIds.has(serverId)", "true"],
    ["no partial shrink where names are ignored", "group.can.removeByName && areAllMembersKnown", "areAllMembersKnown"],
    [
      "an etcd member goes before its server",
      "|| !servers.every((server) => ensureEtcdMemberRemoved(pool, hostOf(server), server))",
      "",
    ],
  ),
  ...guards(
    "src/engine/model/etcd-quorum.ts",
    ["engine/decide/control-plane", ...FRESH_READ],
    ["no working etcd member goes while another is down", "unhealthy && lost.some(isHealthyVoter)", "false"],
    ["etcd keeps a majority", "healthyVoters >= majorityOf(voters)", "true"],
  ),
  ...guards(
    "src/engine/decide/control-plane/ordering.ts",
    ["engine/decide/control-plane"],
    ["workers wait for the control plane", "if (!ahead) return Boolean(failed);", "return false;"],
  ),
  ...guards("src/engine/decide/scale-down/leaving-nodes.ts", FRESH_READ, [
    "a dead node stays until its volumes are free",
    "outOfService && !waitForVolumeDetach(pool, server)",
    "false",
  ]),
  ...guards(
    "src/engine/decide/scale-down/unreachable-nodes.ts",
    [...DRAINING, "engine/decide/replace"],
    ["a running server with no Node is not taken for drained", '!node && member.status === "running" &&', "false &&"],
  ),
  ...guards(
    "src/engine/decide/preflight/server-checks.ts",
    ["engine/decide/replace"],
    ["a server is stopped only with consent", "plan.state.goal.replace?.mayStop ||", "true ||"],
  ),
  ...guards(
    "src/engine/decide/gates/soak.ts",
    ["engine/decide/gates", ...DRAINING],
    ["drained nodes soak", "if (plan.waitUntil(end) && isChecked)", "if (true)"],
  ),
  ...guards(
    "src/engine/decide/rolling-update.ts",
    ["engine/decide/scaling"],
    ["autoscalers are parked", "planParking(pool, report.noPodsMoving", "void (pool, report.noPodsMoving"],
  ),
  ...guards(
    "src/engine/decide/preflight/ownership.ts",
    ["engine/decide/lifecycle"],
    ["a pool has one owner", "!isSameOrReplacementOwner(owner, journal.owner, !own)", "false"],
  ),
  ...guards(
    "src/engine/decide/preflight/discovery.ts",
    ["engine/decide/lifecycle"],
    ["a group has one pool", "if (otherOwner) {", "if (false) {"],
    ["only groups of our making are taken over", "madeFor === spec.name && name !== spec.adopt", "name !== spec.adopt"],
  ),
  ...guards(
    "src/engine/decide/preflight/preflight.ts",
    ["engine/decide/trust"],
    ["a journal gives no right to other people's groups", "...storedStateErrors(snapshot, goal, claimed.journal),", ""],
  ),
  ...guards(
    "src/engine/decide/scale-up/in-place-updates.ts",
    ["engine/decide/floor"],
    ["a journalled update minds the floor", "pool.bounds.isBelowMinAvailable", "false"],
  ),
  ...guards(
    "src/engine/model/node-state.ts",
    [...FAILURES, "engine/decide/scaling"],
    ["other people's marks stay", "wanted && (!present || recorded)", "wanted"],
  ),
  ...guards(
    "src/engine/journal.ts",
    ["engine/journal"],
    ["a newer journal is refused as such", "version > JOURNAL_VERSION", "false"],
  ),
  ...guards(
    "src/drivers/magnum/scale-down.ts",
    ["drivers/magnum/decisions"],
    ["no shrink after the size has changed", "if (size !== given.size)", "if (false)"],
    ["no shrink after the servers have changed", "ids.symmetricDifference(before).size > 0", "false"],
    [
      "no shrink with servers unaccounted for",
      "present.length + vacantSlotCount(driver, { ...given, members }) !== size",
      "false",
    ],
  ),
  ...guards(
    "src/drivers/magnum/identity-checks.ts",
    ["service/connector"],
    ["another cluster's kubeconfig is refused", "if (!node && !server) return;", "return;"],
  ),
];
