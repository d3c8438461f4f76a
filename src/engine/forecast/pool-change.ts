/** Describes what a goal does to its pool and its pods, as far as that is known without a simulation. */
import { type ApplyGoal, templateOf, isForcedDelete, isRetainingDelete } from "../goal.ts";
import { leavesNoneReady } from "../decide/drain/budgets.ts";
import { withoutOurCordonAndTaint } from "../decide/drain/template-nodes.ts";
import { podsSharingVolumes } from "../decide/drain/shared-volumes.ts";
import { surgedSingleton } from "../decide/drain/singleton-surge.ts";
import { completionWaitOf } from "../decide/drain/completion-waits.ts";
import { firstMaxUnavailable, growsItsWaves } from "../decide/bounds.ts";
import { podsToMove } from "../decide/drain/drain-rules.ts";
import { amountsFor, type QuotaDemand, QuotaTracker } from "../decide/scale-up/quota.ts";
import { isSameTemplate } from "../model/generation.ts";
import { isOutdated } from "../model/in-place.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Template } from "../journal.ts";
import { passesNodeFilters } from "../scheduling/node-filters.ts";
import type { Member } from "../model/cloud.ts";
import { DRAIN_ANNOTATIONS, type Node, type Pod } from "../model/cluster.ts";
import { isLive, workloadIdOf } from "../model/pods.ts";
import { resolveIntOrPercent } from "../../config/schema/int-or-percent.ts";
import type { PoolPreflight } from "./pool-preflight.ts";
import { lostNodeMetadata } from "./node-templates.ts";
import { blockerOf, emptyPoolPlan, type PlanGeneration, type PoolPlan, warningFields } from "./plan.ts";
import { groupsFor, journalFor, poolNameOf, type ForecastSnapshot } from "./snapshot.ts";
import type { GoalSpec } from "../model/goal-spec.ts";
import { describeUnhealthyMember, isHealthyVoter } from "../model/etcd-quorum.ts";
import { imageNameOf } from "../model/template-image.ts";
import { schedulingChangeOf } from "./scheduling-change.ts";
import { kubernetesVersionsOf } from "./versions.ts";

export interface PoolChange extends PoolPreflight {
  readonly action: PoolPlan["action"];
  readonly leaving: readonly Node[];
  /** The live pods that must move off the leaving nodes. */
  readonly pods: readonly Pod[];
  /** How many servers have yet to be requested. */
  readonly serversToCreate: number;
  /** How many of those servers are requested at once, if the quota allows. */
  readonly surge: number;
}

function actionOf(snapshot: ForecastSnapshot, { goal, journal }: PoolPreflight): PoolPlan["action"] {
  const before = journalFor(snapshot, goal);
  if (goal.kind !== "apply") return "remove";
  const { template, spec } = goal;
  const { rollback, due, replacing } = journal?.operation ?? {};
  if (rollback) return "rollBack";
  if (!before) return spec.adopt === undefined ? "create" : "adopt";
  if (before.operation && isSameTemplate(before.operation.target, template)) return "resume";
  if (due) return "updateInPlace";
  const action = before.settled ? actionBetween(before.settled, template, keepsSpelling(snapshot, goal)) : "create";
  return replacing && action !== "updateInPlace" ? "replace" : action;
}

/** Returns false if the pool is renamed, or its config names the same generation in another way. */
function keepsSpelling({ journals }: ForecastSnapshot, { spec, equivalentHash }: ApplyGoal): boolean {
  const settled = journals.get(spec.name)?.settled;
  return settled !== undefined && settled.hash !== equivalentHash;
}

function actionBetween(applied: Template, template: Template, isSpelledAlike: boolean): PoolPlan["action"] {
  if (applied.hash !== template.hash) return template.inPlace ? "updateInPlace" : "replace";
  if (!template.range && applied.size !== template.size) return "resize";
  return isSameTemplate(applied, template) && isSpelledAlike ? "repair" : "update";
}

/** A refused goal has no operation, so its target is assumed to be a group that it could reuse. */
function targetGroupOf(snapshot: ForecastSnapshot, { goal, journal }: PoolPreflight): string | undefined {
  if (journal) return journal.operation?.target?.group;
  const before = journalFor(snapshot, goal);
  if (!before) return goal.spec.adopt;
  return before.generations.findLast(({ hash }) => hash === templateOf(goal)?.hash)?.group;
}

function leavingNodes(snapshot: ForecastSnapshot, cluster: ClusterView, preflight: PoolPreflight): Node[] {
  if (isRetainingDelete(preflight.goal)) return [];
  const template = templateOf(preflight.goal);
  const { surplus = [], replacing = [], due = [] } = preflight.journal?.operation ?? {};
  const target = targetGroupOf(snapshot, preflight);
  const unwanted = new Set([...surplus, ...replacing, ...due]);
  const isOutdatedMember = (member: Member): boolean =>
    template !== undefined && isOutdated(template, member, cluster.nodeOfServer(member.id));
  return groupsFor(snapshot, preflight.goal)
    .flatMap(({ name, members }) =>
      members.filter((member) => name !== target || unwanted.has(member.id) || isOutdatedMember(member)),
    )
    .flatMap(({ id }) => cluster.nodeOfServer(id) ?? []);
}

export function poolChangeOf(snapshot: ForecastSnapshot, cluster: ClusterView, preflight: PoolPreflight): PoolChange {
  const { spec } = preflight.goal;
  const template = templateOf(preflight.goal);
  const operation = preflight.journal?.operation;
  const target = targetGroupOf(snapshot, preflight);
  const leaving = leavingNodes(snapshot, cluster, preflight);
  const size = (operation?.target ?? template)?.size ?? 0;
  const { size: present = 0, members = [] } = snapshot.cloud.groups.get(target ?? "") ?? {};
  const replaced = new Set(operation?.replacing);
  const serversToCreate = Math.max(0, size - present + members.filter(({ id }) => replaced.has(id)).length);
  // A pool that grows adds its extra servers on top of the surge. For example, going from 4 to 6 nodes with a maxSurge
  // of 1 requests 1 + (6 - 4) = 3 servers at once.
  const headroom =
    Math.min(spec.controlPlane ? 1 : Infinity, resolveIntOrPercent(spec.rollout.maxSurge, size, "up")) +
    Math.max(0, serversToCreate - leaving.length);
  return {
    ...preflight,
    action: actionOf(snapshot, preflight),
    leaving,
    pods: leaving
      .flatMap((node) => podsToMove(cluster, spec.rollout, { node, load: cluster.loadOf(node.name) }))
      .filter(isLive),
    serversToCreate,
    surge: Math.min(serversToCreate, headroom),
  };
}

function demandOf(snapshot: ForecastSnapshot, { goal, journal }: PoolChange, template: Template): QuotaDemand {
  const { cloud } = snapshot;
  const settings = (journal ?? journalFor(snapshot, goal))?.inherited ?? cloud.defaults.settings;
  const usage = cloud.quotaUsageOf?.({ pool: goal.spec.name, template, settings });
  const hasGroup = cloud.groups.has(journal?.operation?.target?.group ?? "");
  return { ...template.flavor, usage: usage && hasGroup ? { ...usage, perGroup: undefined } : usage };
}

/** Returns how many servers the first wave replaces. */
export function waveSize(snapshot: ForecastSnapshot, change: PoolChange): number {
  const { goal, surge } = change;
  if (goal.kind !== "apply") return Infinity;
  const { spec, template } = goal;
  if (spec.controlPlane) return 1;
  const granted = Math.min(
    surge,
    new QuotaTracker(snapshot.cloud.quota, []).serversThatFit(demandOf(snapshot, change, template)),
  );
  return Math.max(1, granted + firstMaxUnavailable(spec.rollout, template.size));
}

/** Splits the servers into waves. With `maxUnavailable: auto` they double, as they do if the pods leave room for it. */
export function splitIntoWaves({ goal }: PoolChange, servers: number, first: number): number[] {
  const growth = growsItsWaves(goal, templateOf(goal)) ? 2 : 1;
  const sizes: number[] = [];
  for (let [left, width] = [servers, first]; left > 0; left -= width, width *= growth)
    sizes.push(Math.min(left, width));
  return sizes;
}

export const waveSizes = (snapshot: ForecastSnapshot, change: PoolChange): number[] =>
  splitIntoWaves(change, change.serversToCreate, waveSize(snapshot, change));

function losesEmptyDir({ annotations, emptyDirs }: Pod): boolean {
  const safe = annotations[DRAIN_ANNOTATIONS.safeVolumes]?.split(",").map((name) => name.trim());
  return annotations[DRAIN_ANNOTATIONS.safeToEvict] !== "true" && emptyDirs.some((name) => !safe?.includes(name));
}

function goesDown(cluster: ClusterView, { rollout, inPlace }: GoalSpec, pod: Pod): boolean {
  const id = workloadIdOf(pod);
  const replicas = cluster.workloads.get(id)?.replicas ?? cluster.replicas.get(id)?.live;
  if (replicas !== 1) return leavesNoneReady(cluster, pod);
  if (!surgedSingleton(cluster, rollout, pod)) return true;
  // An update in place adds no node, so the successor needs another existing node to run on.
  const acceptsPod = (node: Node): boolean =>
    node.name !== pod.nodeName &&
    passesNodeFilters(pod.constraints, cluster.volumesOf(pod), withoutOurCordonAndTaint(node));
  return inPlace !== undefined && !cluster.nodes.values().some(acceptsPod);
}

function workloadsOf(cluster: ClusterView, { goal, pods }: PoolChange): PoolPlan["workloads"] {
  const { spec } = goal;
  const isForced = isForcedDelete(goal);
  const moved = pods.filter(
    (pod) => isForced || !completionWaitOf(spec.rollout, pod) || completionWaitOf(spec.rollout, pod)?.until,
  );
  const sharing = podsSharingVolumes(cluster, moved);
  const leavesWithAllReplicas = (pod: Pod): boolean => {
    const together = sharing.get(pod);
    const replicas = cluster.replicas.get(workloadIdOf(pod))?.pods.values();
    return together !== undefined && replicas?.every((other) => !other.ready || together.includes(other)) === true;
  };
  return [...Map.groupBy(moved, workloadIdOf)]
    .map(([id, own]) => ({
      id,
      pods: own.length,
      down: isForced
        ? own.length === cluster.replicas.get(id)?.live
        : own.some((pod) => goesDown(cluster, spec, pod) || leavesWithAllReplicas(pod)),
      losesEmptyDir: own.some(losesEmptyDir),
    }))
    .sort((a, b) => b.pods - a.pods || a.id.localeCompare(b.id));
}

function quotaOf(snapshot: ForecastSnapshot, change: PoolChange): PoolPlan["quota"] {
  const { goal, serversToCreate, surge } = change;
  const { quota } = snapshot.cloud;
  if (goal.kind !== "apply" || serversToCreate === 0) return null;
  const { template } = goal;
  const limited = (amount: number): number | null => (Number.isFinite(amount) ? amount : null);
  const amounts = amountsFor(demandOf(snapshot, change, template), surge);
  const others = Object.entries(quota.others ?? {}).flatMap(([name, free]) => {
    const needed = amounts[name];
    return needed ? { name, needed, free } : [];
  });
  return {
    needed: { instances: surge, vcpus: surge * template.flavor.vcpus, ramMiB: surge * template.flavor.ramMiB },
    free: { instances: limited(quota.instances), vcpus: limited(quota.vcpus), ramMiB: limited(quota.ramMiB) },
    ...(others.length > 0 && { others }),
  };
}

export function generationOf(template: (Template & { group?: string | undefined }) | undefined): PlanGeneration | null {
  if (!template) return null;
  const { imageId, flavor, size, group = null } = template;
  const name = imageNameOf(template);
  return { imageId, imageName: name === imageId ? null : name, flavor: flavor.name, size, group };
}

function fromAndToOf(snapshot: ForecastSnapshot, { goal, journal, action }: PoolChange): Pick<PoolPlan, "from" | "to"> {
  const before = journalFor(snapshot, goal);
  const rolledBackFrom = action === "rollBack" ? journal?.operation?.rollback?.from : undefined;
  return {
    from: generationOf(rolledBackFrom ?? before?.settled ?? journal?.settled),
    to: generationOf(journal?.operation?.target ?? templateOf(goal)),
  };
}

const failuresOf = ({ journals }: ForecastSnapshot, imageId: string | undefined): PoolPlan["imageFailures"] =>
  [...journals.values()].flatMap(({ pool, failures = [] }) =>
    failures.filter((failure) => failure.imageId === imageId).map(({ at, cause }) => ({ pool, at, cause })),
  );

function effectsOnNodes(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  { goal, journal }: PoolChange,
): Partial<Pick<PoolPlan, "kubernetes" | "scheduling">> {
  if (goal.kind !== "apply") return {};
  const before = journalFor(snapshot, goal);
  const {
    inherited = snapshot.cloud.defaults.settings,
    settled,
    operation,
  } = journal ?? { ...before, operation: undefined };
  const groups = journal?.generations.flatMap(({ group }) => snapshot.cloud.groups.get(group) ?? []);
  const nodes = (groups ?? groupsFor(snapshot, goal))
    .flatMap(({ members }) => members)
    .flatMap(({ id }) => cluster.nodeOfServer(id) ?? []);
  const applied = before?.settled ?? { nodeLabels: {}, taints: [] };
  return {
    kubernetes: kubernetesVersionsOf(goal, { inherited, settled, operation }, nodes, snapshot.apiVersion),
    scheduling: schedulingChangeOf(cluster, nodes, applied, operation?.target ?? goal.template),
  };
}

function etcdOf({ etcd }: ForecastSnapshot, pool: string): PoolPlan["etcd"] {
  const reading = etcd?.get(pool);
  if (!reading || "error" in reading) return null;
  return reading.members
    .map((member) => ({
      name: member.name || member.id,
      leader: member.leader,
      problem: isHealthyVoter(member) ? null : describeUnhealthyMember(member),
    }))
    .sort((a, b) => a.name.localeCompare(b.name));
}

/** Builds a pool's plan, except for its times. */
export function describeChange(snapshot: ForecastSnapshot, cluster: ClusterView, change: PoolChange): PoolPlan {
  const { goal, action, fieldErrors, leaving, serversToCreate } = change;
  const journal = change.journal ?? journalFor(snapshot, goal);
  const workloads = workloadsOf(cluster, change);
  return {
    ...emptyPoolPlan(poolNameOf(change)),
    verdict: fieldErrors.length > 0 ? "blocked" : "ready",
    action,
    ...fromAndToOf(snapshot, change),
    ...effectsOnNodes(snapshot, cluster, change),
    etcd: etcdOf(snapshot, poolNameOf(change)),
    quota: quotaOf(snapshot, change),
    podsToMove: workloads.reduce((sum, { pods }) => sum + pods, 0),
    workloads,
    ...(journal && goal.kind === "apply" && !goal.template.inPlace && lostNodeMetadata(leaving, goal.spec, journal)),
    imageFailures: serversToCreate > 0 ? failuresOf(snapshot, templateOf(goal)?.imageId) : [],
    blockers: fieldErrors.map(blockerOf),
    ...warningFields(change.warnings),
  };
}
