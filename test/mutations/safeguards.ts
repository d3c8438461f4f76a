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

const LAST_LOOK = ["engine/last-look"];
const DRAINING = ["engine/draining", "engine/disturbances"];
const FAILURES = ["engine/rollback", "engine/disturbances"];

export const SAFEGUARDS: readonly Safeguard[] = [
  ...guards(
    "rollout/loop/last-look.ts",
    LAST_LOOK,
    ["a fresh read for pods before a removal", "if (pod) return", "if (false) return"],
    ["a fresh read for volumes", "if (volume) return", "if (false) return"],
    ["a fresh read for the cordon", "node.ready && !node.cordoned ?", "false ?"],
    ["a server whose Node bears only its name stays", "if (unlinked) {", "if (false) {"],
    ["a running server whose Node has just gone stays", "if (lost) throw", "if (false) throw"],
  ),
  ...guards(
    "rollout/loop/last-look.ts",
    ["engine/local-data"],
    ["a fresh read for local data", "if (loss) throw", "if (false) throw"],
  ),
  ...guards(
    "rollout/decide/admission/admit.ts",
    ["engine/local-data", "engine/load-balancers"],
    ["local data is refused up front", "...localDataFaults(pool),", ""],
    ["a Service that would lose its nodes is refused", ", ...balancerFaults(pool, others)", ""],
  ),
  ...guards(
    "rollout/decide/drain/evictions.ts",
    ["engine/local-data", "engine/single-replicas", "engine/bad-images"],
    ["replicas give up their data one at a time", "discards ? this.#discardHold(entry, queue)", "false ? undefined"],
    ["a single replica waits for its successor", "this.#successorHold(entry, queue) ??", ""],
    ["the canary soaks", "if (window.canary) return", "if (false) return"],
    ["an outage waits for the image to prove itself", "discards || queue.risk >= 2", "false"],
  ),
  ...guards(
    "rollout/decide/final-check.ts",
    ["engine/bad-images"],
    ["the last pods soak", "!plan.hasCome(scene.snapshot.traffic.recoveredAt + soakMs)", "false"],
    ["all that was healthy is healthy", "if (shortfalls.length === 0) return true;", "return true;"],
  ),
  ...guards(
    "rollout/decide/balancers.ts",
    ["engine/load-balancers"],
    ["connections get time to end", "plan.hasCome(mark.excluded.since + deregistrationDelay)", "true"],
    ["the last nodes of a Service are not excluded", "&& !relyingOn(pool, node)", ""],
  ),
  ...guards(
    "rollout/decide/steering.ts",
    ["engine/waiting"],
    ["new nodes stay closed until their window", "!isWaiting ||", "true ||"],
  ),
  ...guards(
    "rollout/loop/effects.ts",
    LAST_LOOK,
    ["a Node is deleted only once its server is gone", "node.serverId !== undefined && (await", "false && (await"],
    ["out-of-service only while the server is off", 'server && server.status !== "off"', "false"],
    ["the lock is checked after the last look", "members); requireLock();", "members);"],
  ),
  ...guards(
    "rollout/loop/machine-effects.ts",
    LAST_LOOK,
    ["a fresh read before an update in place", "{ await confirmServer(shop, goal, server);", "{"],
    ["a fresh read before an etcd member goes", "if (server) await confirmServer", "if (false) await confirmServer"],
    ["a fresh read of etcd", "if (objection !== undefined) throw", "if (false) throw"],
    ["a node that is back is not stopped", "node && !isCutOff(node)", "false"],
  ),
  ...guards(
    "rollout/loop/loop.ts",
    FAILURES,
    ["nothing is decided on a stale watch", "(this.#watchTrouble ?? this.#cloud.trouble)", "this.#cloud.trouble"],
    ["a runner stops once its lock is lost", 'if (state === "lost")', "if (false)"],
  ),
  ...guards(
    "rollout/decide/drain/treatment.ts",
    [...LAST_LOOK, ...DRAINING],
    [
      "a node is not empty while volumes are attached",
      "return volumesToDetach(cluster, node).length === 0;",
      "return true;",
    ],
    ["a Job is left to finish", 'pod.owner?.kind === "Job" && safe !== "true"', "false"],
  ),
  ...guards(
    "rollout/decide/drain/gates.ts",
    [...LAST_LOOK, ...DRAINING],
    ["a workload with no budget is paced", "healthy < norm && desired - healthy >= paceOf(desired)", "false"],
    ["the last healthy replica stays", "desired >= 2 && healthy <= 1 &&", "false &&"],
    ["a pod with no owner is never evicted", "if (!pod.owner && !mayLoseOwnerless", "if (false && !mayLoseOwnerless"],
    ["a budget counts pods that Kubernetes has not seen die", "budget && this.#health.roomIn(budget) <= 0", "false"],
  ),
  ...guards(
    "rollout/decide/drain/evictions.ts",
    [...DRAINING, ...FAILURES],
    ["a pod moves only if it can land", "!pod.owner || places.reserve(pod)", "true"],
    ["the canary goes first", "window.used >= widthFor(window.evidence)", "false"],
    ["only a pod that we moved is ever deleted", "return isOurs && !pod.ready", "return !pod.ready"],
  ),
  ...guards(
    "rollout/decide/drain/before-proof.ts",
    [...FAILURES, "engine/replace"],
    ["nothing drains before a node is proven", "bounds.size === 0 || hasProof(pool)", "true"],
    [
      "a replacement is proven before its predecessor drains",
      "!operation.replacing?.length || bounds.proven >= bounds.size",
      "true",
    ],
  ),
  ...guards(
    "rollout/decide/proof.ts",
    [...FAILURES, "engine/in-place", "engine/control-plane"],
    ["a new server runs the requested image", "member.imageId !== undefined && member.imageId !== wanted", "false"],
    ["a new node's DaemonSet pods are Ready", "if (daemon) return daemon;", ""],
    ["an updated node has restarted on the new version", "updateDoubtAbout(pool, server) ??", ""],
    ["a new control-plane node is a healthy etcd member", "?? etcdDoubtAbout(pool, server)", ""],
  ),
  ...guards(
    "rollout/decide/bounds.ts",
    [...DRAINING, "engine/control-plane"],
    ["servers stay within the surge", "headroom: largest + maxSurge - servers", "headroom: Infinity"],
    ["Ready nodes stay above the floor", "Math.max(0, aboveFloor)", "ready"],
  ),
  ...guards(
    "rollout/decide/removal.ts",
    ["engine/lifecycle", "engine/control-plane", "engine/floor", "engine/rollback", ...LAST_LOOK],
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
    "rollout/quorum.ts",
    ["engine/control-plane", ...LAST_LOOK],
    ["no working etcd member goes while another is down", "ailing && lost.some(isSound)", "false"],
    ["etcd keeps a majority", "sound >= majorityOf(voters)", "true"],
  ),
  ...guards(
    "rollout/decide/control-plane/turns.ts",
    ["engine/control-plane"],
    ["workers wait for the control plane", "if (!ahead) return Boolean(failed);", "return false;"],
  ),
  ...guards("rollout/decide/departures.ts", LAST_LOOK, [
    "a dead node stays until its volumes are free",
    "outOfService && !hasReleasedVolumes(pool, server)",
    "false",
  ]),
  ...guards(
    "rollout/decide/silence.ts",
    [...DRAINING, "engine/replace"],
    ["a running server with no Node is not taken for drained", '!node && member.status === "running" &&', "false &&"],
  ),
  ...guards(
    "rollout/decide/admission/machine-checks.ts",
    ["engine/replace"],
    ["a server is stopped only with consent", "plan.mission.goal.replace?.mayStop ||", "true ||"],
  ),
  ...guards(
    "rollout/decide/soak.ts",
    ["engine/gates", ...DRAINING],
    ["drained nodes soak", "if (plan.hasCome(end) && isChecked)", "if (true)"],
  ),
  ...guards(
    "rollout/decide/moving.ts",
    ["engine/scaling"],
    ["autoscalers are parked", "planParking(pool, report.still", "void (pool, report.still"],
  ),
  ...guards(
    "rollout/decide/admission/ownership.ts",
    ["engine/lifecycle"],
    ["a pool has one owner", "!isHeir(owner, journal.owner, !own)", "false"],
  ),
  ...guards(
    "rollout/decide/admission/discovery.ts",
    ["engine/lifecycle"],
    ["a group has one pool", "if (rival) {", "if (false) {"],
    ["only groups of our making are taken over", "madeFor === spec.name && name !== spec.adopt", "name !== spec.adopt"],
  ),
  ...guards(
    "rollout/decide/admission/admit.ts",
    ["engine/trust"],
    ["a journal gives no right to other people's groups", "...trustFaults(snapshot, goal, claimed.journal),", ""],
  ),
  ...guards(
    "rollout/decide/updates.ts",
    ["engine/floor"],
    ["a journalled update minds the floor", "pool.bounds.isOverdrawn", "false"],
  ),
  ...guards(
    "rollout/marks.ts",
    [...FAILURES, "engine/scaling"],
    ["other people's marks stay", "wanted && (!present || marked)", "wanted"],
  ),
  ...guards(
    "rollout/journal.ts",
    ["journal"],
    ["a newer journal is refused as such", "version > JOURNAL_VERSION", "false"],
  ),
  ...guards(
    "openstack/magnum/shrink.ts",
    ["openstack/decisions"],
    ["no shrink after the size has changed", "if (size !== given.size)", "if (false)"],
    ["no shrink after the servers have changed", "ids.symmetricDifference(before).size > 0", "false"],
    [
      "no shrink with servers unaccounted for",
      "present.length + vacancies(driver, { ...given, members }) !== size",
      "false",
    ],
  ),
  ...guards(
    "connect/same-cluster.ts",
    ["connect/connector"],
    ["another cluster's kubeconfig is refused", "if (!node && !server) return;", "return;"],
  ),
];
