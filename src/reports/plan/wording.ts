/** Words the sentences of a plan as plain text. Each format escapes them. */
import { pluralize, formatList, formatSeconds } from "../../lib/text.ts";
import { formatFieldError } from "../../lib/errors.ts";
import type { PlanChange, PlanGeneration, ClusterPlan, PoolPlan } from "../../engine/forecast/plan.ts";
import { renderProblem, withReason } from "../problem.ts";
import { formatImage } from "../../engine/model/template-image.ts";

const MAX_NAMED = 8;

const formatNames = (items: readonly string[]): string => formatList(items, MAX_NAMED);

export const VERDICT_LABELS = { ready: "Ready", blocked: "Blocked", partial: "Partial plan", unchanged: "No changes" };

export const PLAN_IS_BLOCKED = "No pool was changed, as the plan is blocked:";

export const ACTION_LABELS: Record<PoolPlan["action"], string> = {
  create: "create",
  adopt: "adopt its node group",
  replace: "replace its nodes",
  updateInPlace: "update its nodes in place",
  resize: "resize",
  update: "change no server",
  repair: "repair drift",
  resume: "finish the rollout under way",
  rollBack: "roll back",
  remove: "remove",
  none: "no change",
  unknown: "not planned",
};

export function headline({ verdict, pools, estimatedSeconds, notCounted, cluster }: ClusterPlan): string {
  const poolsWithVerdict = (wanted: PoolPlan["verdict"]): string[] =>
    pools.filter((pool) => pool.verdict === wanted).map(({ name }) => name);
  if (verdict === "unchanged") return `every pool of cluster ${cluster} is as configured.`;
  if (verdict === "partial") return `not all of it could be checked on cluster ${cluster}.`;
  if (verdict === "blocked")
    return `${formatNames(poolsWithVerdict("blocked"))} cannot be rolled out on cluster ${cluster}.`;
  const waits = notCounted.length > 0 ? ", plus waits of unknown length" : "";
  const length = estimatedSeconds === null ? "" : `, in about ${formatSeconds(estimatedSeconds)}${waits}`;
  const poolsThatMayFail = pools.filter(({ mayFail }) => mayFail.length > 0).map(({ name }) => name);
  const caveat = poolsThatMayFail.length > 0 ? `, but ${formatNames(poolsThatMayFail)} may fail` : "";
  return `${pluralize(poolsWithVerdict("ready").length, "pool")} of cluster ${cluster} will change${length}${caveat}.`;
}

const imageOf = ({ imageId, imageName }: PlanGeneration): string => formatImage(imageId, imageName);

function formatChange({ from, to }: PoolPlan, format: (generation: PlanGeneration) => string): string {
  return [...new Set([from, to].flatMap((generation) => (generation ? format(generation) : [])))].join(" → ");
}

export const imageChange = (pool: PoolPlan): string => formatChange(pool, imageOf);

function wavesOf({ waves }: PoolPlan): string {
  const servers = waves.reduce((sum, wave) => sum + wave.servers, 0);
  const largest = waves.reduce((most, wave) => Math.max(most, wave.servers), 0);
  if (waves.length <= 1) return servers > 0 ? `1 wave of ${pluralize(servers, "server")}` : "";
  return `${waves.length} waves of up to ${pluralize(largest, "server")}, ${servers} in all`;
}

function quotaOf({ quota }: PoolPlan): string {
  // A driver that does not know the size of a server knows no quota either.
  if (!quota?.needed.instances || quota.needed.vcpus === 0) return "";
  const { needed, free, others = [] } = quota;
  const amounts = {
    instances: pluralize(needed.instances, "instance"),
    vcpus: pluralize(needed.vcpus, "core"),
    ramMiB: `${needed.ramMiB} MiB of RAM`,
  };
  const keys = ["instances", "vcpus", "ramMiB"] as const;
  return keys
    .map((key) => `${amounts[key]} (${free[key] === null ? "no limit" : `${free[key]} free`})`)
    .concat(others.map((other) => `${other.needed} ${other.name} (${other.free} free)`))
    .join(", ");
}

function slowestWorkloadOf({ pace }: PoolPlan): string {
  if (!pace) return "";
  const budget = pace.budget === null ? "with no budget" : `under PodDisruptionBudget ${pace.budget}`;
  return `${pace.workload}: ${formatSeconds(pace.seconds)} for ${pluralize(pace.pods, "pod")}, ${budget}`;
}

const autoSavingOf = ({ secondsSavedByAuto: saved }: PoolPlan): string =>
  saved === null ? "" : `rollout.maxUnavailable: auto would save about ${formatSeconds(saved)}, with no more servers`;

const EFFECTS: Record<PlanChange["effect"], string> = {
  replace: "replaces every node",
  updateInPlace: "updates every node in place",
  resize: "resizes the pool",
  updateNodes: "applies to the nodes, and replaces none",
  none: "replaces no node",
};

function valuesOf({ from, to, secret }: PlanChange): string {
  if (from === null && to === null) return secret ? "changed" : "changed from values that were not recorded";
  return [from, to].map((value) => (value === "" ? '""' : (value ?? "not set"))).join(" → ");
}

export const changesOf = ({ changes }: PoolPlan): string[] =>
  changes.map((change) => `${change.key}: ${valuesOf(change)}, which ${EFFECTS[change.effect]}`);

function versionsOf({ kubernetes }: PoolPlan): string {
  if (!kubernetes) return "";
  const { from, to, apiServer } = kubernetes;
  const steps = new Set([formatNames(from), to ?? "not declared"].filter(Boolean));
  return `${[...steps].join(" → ")} (API server ${apiServer})`;
}

function etcdOf({ etcd }: PoolPlan): string {
  if (!etcd) return "";
  const problems = etcd.flatMap(({ problem }) => problem ?? []);
  const leaders = etcd.filter(({ leader }) => leader).map(({ name }) => `${name} leads`);
  const health = `${etcd.length - problems.length} of ${pluralize(etcd.length, "member")} healthy`;
  return [health, ...leaders, ...problems].join(", ");
}

function schedulingOf({ scheduling }: PoolPlan): string {
  if (!scheduling) return "";
  const { keptOff, allowed } = scheduling;
  if (allowed.length > 0) return `newly open to ${formatNames(allowed)}`;
  return keptOff.length === 0 ? "no workload gains or loses these nodes" : "";
}

type Fact = readonly [label: string, text: string];

const nonEmpty = (facts: readonly Fact[]): Fact[] => facts.filter(([, text]) => text !== "");

export function factsOf(pool: PoolPlan): Fact[] {
  const { podsToMove, workloads, timeline, action } = pool;
  return nonEmpty([
    ["Image", imageChange(pool)],
    ["Kubernetes", versionsOf(pool)],
    ["etcd", etcdOf(pool)],
    ["Scheduling", schedulingOf(pool)],
    ["Servers", formatChange(pool, ({ size, flavor }) => (flavor ? `${size} × ${flavor}` : String(size)))],
    ["Waves", wavesOf(pool)],
    ["Quota needed", quotaOf(pool)],
    ["Pods to move", podsToMove > 0 ? `${podsToMove}, of ${pluralize(workloads.length, "workload")}` : ""],
    ["Sets the pace", slowestWorkloadOf(pool)],
    ["Could be faster", autoSavingOf(pool)],
    ["Parks", formatNames(pool.parks)],
    [
      "Timeline",
      timeline
        .map(({ phase, startSeconds, endSeconds }) => `${phase} ${formatSeconds(endSeconds - startSeconds)}`)
        .join(", "),
    ],
    [
      "Note",
      action === "remove"
        ? "This plan drains and deletes the servers, as is the default. The onDelete that was last applied decides."
        : "",
    ],
  ]);
}

const warningText = ({ warningDetails }: PoolPlan, text: string): string =>
  withReason(text, warningDetails.find(({ message }) => message === text)?.reason);

/** Lists the risks that a reviewer must not miss. */
export function risksOf(pool: PoolPlan): Fact[] {
  const { workloads, lostLabels, lostTaints, imageFailures, mayFail, kubernetes, scheduling } = pool;
  const ids = (has: "down" | "losesEmptyDir"): string =>
    formatNames(workloads.filter((each) => each[has]).map(({ id }) => id));
  const failure = imageFailures.toSorted((a, b) => a.at.localeCompare(b.at)).at(-1);
  return nonEmpty([
    ...mayFail.map((text): Fact => ["Warning", warningText(pool, text)]),
    ["Image failed before", failure ? `in pool ${failure.pool} at ${failure.at}: ${failure.cause}` : ""],
    ["Downgrade", kubernetes?.downgrade ? `Kubernetes ${versionsOf(pool)}` : ""],
    ["Kept off the pool", formatNames(scheduling?.keptOff ?? [])],
    ["Left with no node", formatNames(scheduling?.leftWithNoNode ?? [])],
    ["Down while moving", ids("down")],
    ["Lose emptyDir data", ids("losesEmptyDir")],
    ["Labels lost", formatNames(lostLabels.map(({ label, nodes }) => `${label} (${pluralize(nodes, "node")})`))],
    ["Taints lost", formatNames(lostTaints.map(({ taint, nodes }) => `${taint} (${pluralize(nodes, "node")})`))],
  ]);
}

export const blockersOf = ({ blockers }: PoolPlan): string[] =>
  blockers.map((blocker) => renderProblem({ ...blocker, message: formatFieldError(blocker) }));

/** Lists the warnings that `risksOf` does not show. */
export const otherWarningsOf = (pool: PoolPlan): string[] =>
  pool.warnings.filter((text) => !pool.mayFail.includes(text)).map((text) => warningText(pool, text));

export const gapsOf = ({ gapDetails }: ClusterPlan): string[] => gapDetails.map((gap) => renderProblem(gap));

export const parkedOf = ({ parked }: ClusterPlan): string[] =>
  parked.map(
    ({ name, pools, restore }) =>
      `${name}, for pool ${formatNames(pools)}. The run that finishes that pool restores it. ` +
      `If none is running, restore it with: ${restore.join(" && ")}`,
  );

export function waitsOf({ notCounted, windowWaitSeconds }: ClusterPlan): string[] {
  const closed = `If it began now, closed windows would add about ${formatSeconds(windowWaitSeconds)}.`;
  return windowWaitSeconds > 0 ? [...notCounted, closed] : [...notCounted];
}
