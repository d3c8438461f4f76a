/** What a goal does to its pool and to the pods on it, as far as that can be told without playing it. */
import { leavesNoneReady } from "../decide/drain/disruption-checks.ts";
import { unfenced } from "../decide/drain/template-nodes.ts";
import { surgedSingleton } from "../decide/drain/singleton-surge.ts";
import { podsToMove, workOf } from "../decide/drain/drain-rules.ts";
import { Allowance } from "../decide/scale-up/quota.ts";
import { isSameShape } from "../model/generation.ts";
import { isOutdated } from "../model/in-place.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Shape } from "../journal.ts";
import { admits } from "../scheduling/node-filters.ts";
import type { Member } from "../model/cloud.ts";
import { DRAIN_ANNOTATIONS, type Node, type Pod } from "../model/cluster.ts";
import { isLive, workloadIdOf } from "../model/pods.ts";
import { resolveAmount } from "../../config/schema/int-or-percent.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import type { Admission } from "./pool-preflight.ts";
import { lostMarkings } from "./node-templates.ts";
import { blankPool, type Generation, type PoolPlan } from "./plan.ts";
import { groupsFor, journalFor, nameOf, type Scene } from "./snapshot.ts";

export interface Change extends Admission {
  readonly action: PoolPlan["action"];
  readonly leaving: readonly Node[];
  /** The live pods that must leave them. */
  readonly pods: readonly Pod[];
  /** How many servers are still to be asked for, and how many of them at once if the quota allows. */
  readonly boots: number;
  readonly surge: number;
}

function actionOf(scene: Scene, { goal, journal }: Admission): PoolPlan["action"] {
  const before = journalFor(scene, goal);
  const { shape, spec } = goal;
  if (!shape) return "remove";
  if (journal?.operation?.rollback) return "rollBack";
  if (!before) return spec.adopt === undefined ? "create" : "adopt";
  if (before.operation && isSameShape(before.operation.target, shape)) return "resume";
  return before.settled ? stepBetween(before.settled, shape, before.pool === spec.name) : "create";
}

function stepBetween(settled: Shape, shape: Shape, hasSameName: boolean): PoolPlan["action"] {
  if (settled.hash !== shape.hash) return shape.inPlace ? "updateInPlace" : "replace";
  if (!shape.range && settled.size !== shape.size) return "resize";
  return isSameShape(settled, shape) && hasSameName ? "repair" : "update";
}

/** A refused goal has no operation, so its group is taken to be one that it could reuse. */
function targetGroupOf(scene: Scene, { goal, journal }: Admission): string | undefined {
  if (journal) return journal.operation?.target?.group;
  const before = journalFor(scene, goal);
  if (!before) return goal.spec.adopt;
  return before.generations.findLast(({ hash }) => hash === goal.shape?.hash)?.group;
}

function leavingNodes(scene: Scene, cluster: ClusterView, admission: Admission): Node[] {
  const { spec, shape } = admission.goal;
  if (!shape && spec.onDelete === "retain") return [];
  const { surplus = [], replacing = [] } = admission.journal?.operation ?? {};
  const target = targetGroupOf(scene, admission);
  const unwanted = new Set([...surplus, ...replacing]);
  const lags = (member: Member): boolean =>
    shape !== undefined && isOutdated(shape, member, cluster.nodeOfServer(member.id));
  return groupsFor(scene, admission.goal)
    .flatMap(({ name, members }) =>
      members.filter((member) => name !== target || unwanted.has(member.id) || lags(member)),
    )
    .flatMap(({ id }) => cluster.nodeOfServer(id) ?? []);
}

export function changeOf(scene: Scene, cluster: ClusterView, admission: Admission): Change {
  const { spec, shape } = admission.goal;
  const operation = admission.journal?.operation;
  const target = targetGroupOf(scene, admission);
  const leaving = leavingNodes(scene, cluster, admission);
  const size = (operation?.target ?? shape)?.size ?? 0;
  const boots = Math.max(0, size - (scene.cloud.groups.get(target ?? "")?.size ?? 0));
  const headroom =
    Math.min(spec.controlPlane ? 1 : Infinity, resolveAmount(spec.rollout.maxSurge, size, "up")) +
    Math.max(0, boots - leaving.length);
  return {
    ...admission,
    action: actionOf(scene, admission),
    leaving,
    pods: leaving.flatMap((node) => podsToMove(cluster, spec.rollout, node)).filter(isLive),
    boots,
    surge: Math.min(boots, headroom),
  };
}

/** How many servers one wave replaces. */
export function waveWidth(scene: Scene, { goal: { spec, shape }, surge }: Change): number {
  if (!shape) return Infinity;
  if (spec.controlPlane) return 1;
  const granted = Math.min(surge, new Allowance(scene.cloud.quota, []).serversOf(shape.flavor));
  return Math.max(1, granted + resolveAmount(spec.rollout.maxUnavailable, shape.size, "down"));
}

function losesEmptyDir({ annotations, emptyDirs }: Pod): boolean {
  const safe = annotations[DRAIN_ANNOTATIONS.safeVolumes]?.split(",").map((name) => name.trim());
  return annotations[DRAIN_ANNOTATIONS.safeToEvict] !== "true" && emptyDirs.some((name) => !safe?.includes(name));
}

function goesDown(cluster: ClusterView, { rollout, inPlace }: PoolSpec, pod: Pod): boolean {
  const id = workloadIdOf(pod);
  const replicas = cluster.workloads.get(id)?.replicas ?? cluster.replicas.get(id)?.live;
  if (replicas !== 1) return leavesNoneReady(cluster, pod);
  if (!surgedSingleton(cluster, rollout, pod)) return true;
  // An update in place brings no other node for a successor.
  const takesIt = (node: Node): boolean =>
    node.name !== pod.nodeName && admits(pod.needs, cluster.volumesOf(pod), unfenced(node));
  return inPlace !== undefined && !cluster.nodes.values().some(takesIt);
}

function workloadsOf(cluster: ClusterView, { goal: { spec, shape }, pods }: Change): PoolPlan["workloads"] {
  const isForced = !shape && spec.onDelete === "force";
  const moved = pods.filter((pod) => isForced || !workOf(spec.rollout, pod) || workOf(spec.rollout, pod)?.until);
  return [...Map.groupBy(moved, workloadIdOf)]
    .map(([id, own]) => ({
      id,
      pods: own.length,
      down: isForced ? own.length === cluster.replicas.get(id)?.live : own.some((pod) => goesDown(cluster, spec, pod)),
      losesEmptyDir: own.some(losesEmptyDir),
    }))
    .sort((a, b) => b.pods - a.pods || a.id.localeCompare(b.id));
}

function quotaOf({ cloud: { quota } }: Scene, { goal: { shape }, boots, surge }: Change): PoolPlan["quota"] {
  if (!shape || boots === 0) return null;
  const limited = (amount: number): number | null => (Number.isFinite(amount) ? amount : null);
  return {
    needed: { instances: surge, vcpus: surge * shape.flavor.vcpus, ramMiB: surge * shape.flavor.ramMiB },
    free: { instances: limited(quota.instances), vcpus: limited(quota.vcpus), ramMiB: limited(quota.ramMiB) },
  };
}

export function generationOf(shape: (Shape & { group?: string | undefined }) | undefined): Generation | null {
  if (!shape) return null;
  const { image, imageId, flavor, size, group = null } = shape;
  return { imageId, imageName: image === imageId ? null : image, flavor: flavor.name, size, group };
}

function endsOf(scene: Scene, { goal, journal, action }: Change): Pick<PoolPlan, "from" | "to"> {
  const before = journalFor(scene, goal);
  const givenUp = action === "rollBack" ? journal?.operation?.rollback?.from : undefined;
  return {
    from: generationOf(givenUp ?? before?.settled ?? journal?.settled),
    to: generationOf(journal?.operation?.target ?? goal.shape),
  };
}

const failuresOf = ({ journals }: Scene, imageId: string | undefined): PoolPlan["imageFailures"] =>
  [...journals.values()].flatMap(({ pool, failures = [] }) =>
    failures.filter((failure) => failure.imageId === imageId).map(({ at, cause }) => ({ pool, at, cause })),
  );

/** All of a pool's plan but its times. */
export function describeChange(scene: Scene, cluster: ClusterView, change: Change): PoolPlan {
  const { goal, action, faults, leaving, boots } = change;
  const journal = change.journal ?? journalFor(scene, goal);
  const workloads = workloadsOf(cluster, change);
  return {
    ...blankPool(nameOf(change)),
    verdict: faults.length > 0 ? "blocked" : "ready",
    action,
    ...endsOf(scene, change),
    quota: quotaOf(scene, change),
    podsToMove: workloads.reduce((sum, { pods }) => sum + pods, 0),
    workloads,
    ...(journal && goal.shape && !goal.shape.inPlace && lostMarkings(leaving, goal.spec, journal)),
    imageFailures: boots > 0 ? failuresOf(scene, goal.shape?.imageId) : [],
    blockers: [...faults],
    warnings: [...change.warnings],
  };
}
