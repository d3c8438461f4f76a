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

const LAST_LOOK = ["engine/loop/fresh-read"];
const DRAINING = ["engine/decide/draining", "engine/decide/disturbances"];
const FAILURES = ["engine/decide/rollback", "engine/decide/disturbances"];

export const SAFEGUARDS: readonly Safeguard[] = [
  ...guards(
    "src/engine/loop/verify-drained.ts",
    LAST_LOOK,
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
    ["local data is refused up front", "...localDataFaults(pool),", ""],
    ["a Service that would lose its nodes is refused", ", ...balancerFaults(pool, others)", ""],
  ),
  ...guards(
    "src/engine/decide/drain/evictions.ts",
    ["engine/decide/local-data", "engine/decide/single-replicas", "engine/decide/bad-images"],
    ["replicas give up their data one at a time", "discards ? this.#discardHold(entry, queue)", "false ? undefined"],
    ["a single replica waits for its successor", "this.#successorHold(entry, queue) ??", ""],
    ["the canary soaks", "if (window.canary) return", "if (false) return"],
    ["an outage waits for the image to prove itself", "discards || queue.risk >= 2", "false"],
  ),
  ...guards(
    "src/engine/decide/finish/final-check.ts",
    ["engine/decide/bad-images"],
    ["the last pods soak", "!plan.hasCome(scene.snapshot.traffic.recoveredAt + soakMs)", "false"],
    ["all that was healthy is healthy", "if (shortfalls.length === 0) return true;", "return true;"],
  ),
  ...guards(
    "src/engine/decide/scale-down/load-balancers.ts",
    ["engine/decide/load-balancers"],
    ["connections get time to end", "plan.hasCome(mark.excluded.since + deregistrationDelay)", "true"],
    ["the last nodes of a Service are not excluded", "&& !relyingOn(pool, node)", ""],
  ),
  ...guards(
    "src/engine/decide/gates/gates.ts",
    ["engine/decide/waiting"],
    ["new nodes stay closed until their window", "!isWaiting ||", "true ||"],
  ),
  ...guards(
    "src/engine/loop/action-executor.ts",
    LAST_LOOK,
    ["a Node is deleted only once its server is gone", "node.serverId !== undefined && (await", "false && (await"],
    ["out-of-service only while the server is off", 'server && server.status !== "off"', "false"],
    ["the lock is checked after the last look", "members); requireLock();", "members);"],
  ),
  ...guards(
    "src/engine/loop/server-actions.ts",
    LAST_LOOK,
    ["a fresh read before an update in place", "{ await confirmServer(shop, goal, server);", "{"],
    ["a fresh read before an etcd member goes", "if (server) await confirmServer", "if (false) await confirmServer"],
    ["a fresh read of etcd", "if (objection !== undefined) throw", "if (false) throw"],
    ["a node that is back is not stopped", "node && !isCutOff(node)", "false"],
  ),
  ...guards(
    "src/engine/loop/loop.ts",
    FAILURES,
    ["nothing is decided on a stale watch", "(this.#watchTrouble ?? this.#cloud.trouble)", "this.#cloud.trouble"],
    ["a runner stops once its lock is lost", 'if (state === "lost")', "if (false)"],
  ),
  ...guards(
    "src/engine/decide/drain/drain-rules.ts",
    [...LAST_LOOK, ...DRAINING],
    [
      "a node is not empty while volumes are attached",
      "return volumesToDetach(cluster, node).length === 0;",
      "return true;",
    ],
    ["a Job is left to finish", 'pod.owner?.kind === "Job" && safe !== "true"', "false"],
  ),
  ...guards(
    "src/engine/decide/drain/disruption-checks.ts",
    [...LAST_LOOK, ...DRAINING],
    ["a workload with no budget is paced", "healthy < norm && desired - healthy >= paceOf(desired)", "false"],
    ["the last healthy replica stays", "desired >= 2 && healthy <= 1 &&", "false &&"],
    ["a pod with no owner is never evicted", "if (!pod.owner && !mayLoseOwnerless", "if (false && !mayLoseOwnerless"],
    ["a budget counts pods that Kubernetes has not seen die", "budget && this.#health.roomIn(budget) <= 0", "false"],
  ),
  ...guards(
    "src/engine/decide/drain/evictions.ts",
    [...DRAINING, ...FAILURES],
    ["a pod moves only if it can land", "!pod.owner || places.reserve(pod)", "true"],
    ["the canary goes first", "window.used >= widthFor(window.evidence)", "false"],
    ["only a pod that we moved is ever deleted", "return isOurs && !pod.ready", "return !pod.ready"],
  ),
  ...guards(
    "src/engine/decide/drain/before-first-ready.ts",
    [...FAILURES, "engine/decide/replace"],
    ["nothing drains before a node is proven", "bounds.size === 0 || hasProof(pool)", "true"],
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
    ["an updated node has restarted on the new version", "updateDoubtAbout(pool, server) ??", ""],
    ["a new control-plane node is a healthy etcd member", "?? etcdDoubtAbout(pool, server)", ""],
  ),
  ...guards(
    "src/engine/decide/bounds.ts",
    [...DRAINING, "engine/decide/control-plane"],
    ["servers stay within the surge", "headroom: largest + maxSurge - servers", "headroom: Infinity"],
    ["Ready nodes stay above the floor", "Math.max(0, aboveFloor)", "ready"],
  ),
  ...guards(
    "src/engine/decide/scale-down/removal.ts",
    ["engine/decide/lifecycle", "engine/decide/control-plane", "engine/decide/floor", "engine/decide/rollback", ...LAST_LOOK],
    ["a journalled removal minds the floor", "pool.bounds.isOverdrawn", "false"],
    ["a fresh read for Nodes that joined unseen", "!doubtful.has(serverId)", "true"],
    ["no partial shrink where names are ignored", "group.can.removeByName && isAccountedFor", "isAccountedFor"],
    [
      "an etcd member goes before its server",
      "|| !servers.every((server) => leaveEtcd(pool, hostOf(server), server))",
      "",
    ],
  ),
  ...guards(
    "src/engine/model/etcd-quorum.ts",
    ["engine/decide/control-plane", ...LAST_LOOK],
    ["no working etcd member goes while another is down", "ailing && lost.some(isSound)", "false"],
    ["etcd keeps a majority", "sound >= majorityOf(voters)", "true"],
  ),
  ...guards(
    "src/engine/decide/control-plane/ordering.ts",
    ["engine/decide/control-plane"],
    ["workers wait for the control plane", "if (!ahead) return Boolean(failed);", "return false;"],
  ),
  ...guards("src/engine/decide/scale-down/leaving-nodes.ts", LAST_LOOK, [
    "a dead node stays until its volumes are free",
    "outOfService && !hasReleasedVolumes(pool, server)",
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
    ["a server is stopped only with consent", "plan.mission.goal.replace?.mayStop ||", "true ||"],
  ),
  ...guards(
    "src/engine/decide/gates/soak.ts",
    ["engine/decide/gates", ...DRAINING],
    ["drained nodes soak", "if (plan.hasCome(end) && isChecked)", "if (true)"],
  ),
  ...guards(
    "src/engine/decide/rolling-update.ts",
    ["engine/decide/scaling"],
    ["autoscalers are parked", "planParking(pool, report.still", "void (pool, report.still"],
  ),
  ...guards(
    "src/engine/decide/preflight/ownership.ts",
    ["engine/decide/lifecycle"],
    ["a pool has one owner", "!isHeir(owner, journal.owner, !own)", "false"],
  ),
  ...guards(
    "src/engine/decide/preflight/discovery.ts",
    ["engine/decide/lifecycle"],
    ["a group has one pool", "if (rival) {", "if (false) {"],
    ["only groups of our making are taken over", "madeFor === spec.name && name !== spec.adopt", "name !== spec.adopt"],
  ),
  ...guards(
    "src/engine/decide/preflight/preflight.ts",
    ["engine/decide/trust"],
    ["a journal gives no right to other people's groups", "...trustFaults(snapshot, goal, claimed.journal),", ""],
  ),
  ...guards(
    "src/engine/decide/scale-up/in-place-updates.ts",
    ["engine/decide/floor"],
    ["a journalled update minds the floor", "pool.bounds.isOverdrawn", "false"],
  ),
  ...guards(
    "src/engine/model/node-state.ts",
    [...FAILURES, "engine/decide/scaling"],
    ["other people's marks stay", "wanted && (!present || marked)", "wanted"],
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
      "present.length + vacancies(driver, { ...given, members }) !== size",
      "false",
    ],
  ),
  ...guards(
    "src/drivers/magnum/identity-checks.ts",
    ["service/connector"],
    ["another cluster's kubeconfig is refused", "if (!node && !server) return;", "return;"],
  ),
];
