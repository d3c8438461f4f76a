import type { Dip, Leftover, PowerLoss, RefereeRecord } from "./record.ts";
import { type Report, untruths } from "./reports.ts";

/** A Node joins the balancers when it registers, so the product needs a moment to label it as excluded. */
const UNPROVEN_GRACE_MS = 5000;

export interface Limits {
  readonly maxServers?: number;
  readonly minReadyNodes?: number;
  readonly maxMovesPerPod?: number;
  /** Nothing may be evicted before a new node is Ready. */
  readonly proveFirst?: boolean;
  /** No workload of one replica may go down, whatever its kind and the cause. */
  readonly singletonsStayUp?: boolean;
  /** With `false`, as in the pool's config, a single replica that could run twice may go down. */
  readonly surgeSingletons?: boolean;
  /** As in the pool's config: the claims and workloads whose data may go with its server. `*` stands for any text. */
  readonly discardLocalData?: readonly string[];
  /** How long a node may be in a balancer before it is proven. @defaultValue 5000 */
  readonly unprovenGraceMs?: number;
  /** Workloads and budgets, as `namespace/name`, that the scenario itself harms. */
  readonly excused?: readonly string[];
  /** Nodes whose servers may be stopped with pods on them, as the user has consented to. */
  readonly mayStop?: readonly string[];
  /** Ids of volumes and ports that are meant to outlive their servers. */
  readonly keptResources?: readonly string[];
  /** Label, annotation and taint keys that are meant to change for good. */
  readonly keptKeys?: readonly (string | RegExp)[];
  /** For a rollout that is meant to stop halfway. */
  readonly allowLeftovers?: boolean;
}

const because = ({ pod, cause }: Dip): string => `on losing ${pod} (${cause})`;

function describeLeftover({ node, kind, key, change }: Leftover): string {
  if (kind === "no-server") return `Node ${node} has no server.`;
  return `Node ${node} had its ${key === undefined ? kind : `${kind} ${key}`} ${change}.`;
}

const DONE = { stop: "stopped", reboot: "rebooted", rebuild: "rebuilt" };

function undrained({ removals, interruptions }: RefereeRecord, { mayStop = [] }: Limits): string[] {
  const losses = [
    ...removals.filter(({ wasRunning }) => wasRunning).map((loss) => ({ ...loss, done: "removed" })),
    ...interruptions
      .filter(({ action, node }) => action !== "stop" || !mayStop.includes(node))
      .map((loss) => ({ ...loss, done: DONE[loss.action] })),
  ];
  return [
    ...losses
      .filter(({ pods }) => pods.length > 0)
      .map(({ node, done, pods }) => `Server ${node} was ${done} while it ran ${pods.join(", ")}.`),
    ...losses
      .filter(({ volumes }) => volumes.length > 0)
      .map(({ node, done, volumes }) => `Server ${node} was ${done} with ${volumes.join(", ")} attached.`),
  ];
}

function harm(record: RefereeRecord, { excused = [], singletonsStayUp = false }: Limits): string[] {
  const counts = ({ id }: Dip): boolean => !excused.includes(id);
  return [
    ...record.budgetsBroken
      .filter(counts)
      .map((dip) => `Budget ${dip.id} requires ${dip.required} ready and fell to ${dip.ready} ${because(dip)}.`),
    ...record.wentDown
      .filter((dip) => counts(dip) && (singletonsStayUp || dip.required > 1))
      .map((dip) => `Workload ${dip.id} went down ${because(dip)}.`),
    ...record.outpaced
      .filter((dip) => counts(dip) && dip.ready > 0)
      .map((dip) => `Workload ${dip.id} should keep ${dip.required} ready and fell to ${dip.ready} ${because(dip)}.`),
    // A rollback may delete a pod that is not Ready, but only one that took the place of an evicted pod.
    ...record.deletedWithoutEviction
      .filter(({ workload }) => !excused.includes(workload))
      .filter(({ wasReady, workload }) => wasReady || !record.evictions.some((move) => move.workload === workload))
      .map(({ pod, node }) => `Pod ${pod} on ${node} was deleted without an eviction.`),
  ];
}

function singletonOutages({ takenDown }: RefereeRecord, limits: Limits): string[] {
  const { excused = [], surgeSingletons = true, singletonsStayUp = false } = limits;
  // With `singletonsStayUp`, each of these is among the workloads that went down.
  if (!surgeSingletons || singletonsStayUp) return [];
  return takenDown
    .filter(({ id, required, cause }) => required === 1 && cause === "evicted" && !excused.includes(id))
    .filter(({ couldRunTwice }) => couldRunTwice)
    .map((dip) => `Workload ${dip.id} may run two pods, and went down ${because(dip)}.`);
}

const serverWas = (node: string, cause: PowerLoss): string => `Server ${node} was ${cause.replace("server ", "")}`;

function matchesPattern(id: string, pattern: string): boolean {
  const literals = pattern.split("*").map((literal) => literal.replaceAll(/\W/g, "\\$&"));
  return new RegExp(`^${literals.join(".*")}$`).test(id);
}

function lostData({ dataLost }: RefereeRecord, { discardLocalData = [] }: Limits): string[] {
  return dataLost
    .filter(({ id }) => !discardLocalData.some((pattern) => matchesPattern(id, pattern)))
    .map(({ id, directories, node, cause }) => {
      const data = directories ? `${directories.join(", ")} of workload ${id}` : `the volume of claim ${id}`;
      return `${serverWas(node, cause)} while it alone held ${data}.`;
    });
}

function misroutedTraffic(record: RefereeRecord, { unprovenGraceMs = UNPROVEN_GRACE_MS }: Limits): string[] {
  return [
    ...record.unprovenMembers
      .filter(({ forMs }) => forMs > unprovenGraceMs)
      .map(({ node, service, forMs }) => `Node ${node} was in the balancer of ${service} for ${forMs} ms, unproven.`),
    ...record.removedMembers.map(
      ({ node, service, cause }) => `${serverWas(node, cause)} while it was in the balancer of ${service}.`,
    ),
    ...record.emptiedBalancers.map(
      ({ service, excluded }) => `Every node that could serve ${service} was excluded: ${excluded.join(", ")}.`,
    ),
  ];
}

function excess(record: RefereeRecord, limits: Limits): string[] {
  const { maxServers = Infinity, minReadyNodes = 0, maxMovesPerPod = Infinity, proveFirst = false } = limits;
  const { peakServers, lowestReadyNodes, movesPerPod } = record;
  return [
    peakServers > maxServers && `There were ${peakServers} servers at once; the limit is ${maxServers}.`,
    lowestReadyNodes < minReadyNodes && `Ready nodes fell to ${lowestReadyNodes}; the limit is ${minReadyNodes}.`,
    movesPerPod > maxMovesPerPod && `Pods moved ${movesPerPod.toFixed(2)} times each; the limit is ${maxMovesPerPod}.`,
    proveFirst && record.evictedBeforeNewNodeReady && "A pod was evicted before any new node was Ready.",
  ].filter((line) => line !== false);
}

function unwantedLeftovers(record: RefereeRecord, { keptKeys = [], allowLeftovers }: Limits): Leftover[] {
  const isKept = ({ key }: Leftover): boolean =>
    key !== undefined && keptKeys.some((kept) => (typeof kept === "string" ? kept === key : kept.test(key)));
  return allowLeftovers ? [] : record.leftovers.filter((leftover) => !isKept(leftover));
}

function unexpectedOrphans(
  { orphanedResources }: RefereeRecord,
  { keptResources = [], allowLeftovers }: Limits,
): string[] {
  return allowLeftovers ? [] : orphanedResources.filter((name) => !keptResources.some((id) => name.endsWith(` ${id}`)));
}

/**
 * One sentence for each broken promise. Harm and leftovers always count, bounds only where `limits` sets them, and the
 * product's word only as far as `report` holds it.
 */
export const violations = (record: RefereeRecord, limits: Limits = {}, report: Report = {}): string[] => [
  ...undrained(record, limits),
  ...harm(record, limits),
  ...singletonOutages(record, limits),
  ...lostData(record, limits),
  ...misroutedTraffic(record, limits),
  ...excess(record, limits),
  ...unwantedLeftovers(record, limits).map(describeLeftover),
  ...unexpectedOrphans(record, limits).map((name) => `The ${name} was left behind.`),
  ...(limits.allowLeftovers ? [] : record.releasedPods).map(
    (pod) => `Pod ${pod} was left released from its ReplicaSet.`,
  ),
  ...untruths(record, report, limits.excused ?? []),
];
