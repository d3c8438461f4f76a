/** A plan is a published format: docs/reference/plan.schema.json is generated from this definition. */
import { z } from "zod";
import type { FieldError, Problem } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";

const PLAN_VERSION = 1;

const count = z.number().int().nonnegative();
const seconds = z.number().nonnegative();
const texts = z.array(z.string());

/** The published schema takes any string, so that a plan with a code from a later release still validates. */
const reasonCode = z.string() as z.ZodType<Reason, string>;

const verdict = z
  .enum(["ready", "blocked", "partial", "unchanged"])
  .describe("blocked: a run refuses it before it changes anything. partial: something could not be forecast.");

const generation = z.object({
  imageId: z.string(),
  imageName: z.string().nullable().describe("Null if the cloud no longer has the image, and no name was recorded."),
  flavor: z.string(),
  size: count,
  group: z.string().nullable().describe("The node group, once it is known."),
});

const amounts = <Amount extends z.ZodType>(amount: Amount) =>
  z.object({ instances: amount, vcpus: amount, ramMiB: amount });

const span = z.object({
  phase: z.enum(["booting", "canary", "draining", "soaking", "removing", "waves"]),
  startSeconds: seconds,
  endSeconds: seconds,
});

const change = z.object({
  key: z.string().describe("The path below the pool, such as nodeLabels.tier."),
  from: z.string().nullable().describe("Null if it was not set, is a secret, or was not recorded."),
  to: z.string().nullable().describe("Null if it is not set, or if the old value is a secret or was not recorded."),
  secret: z.boolean(),
  effect: z
    .enum(["replace", "updateInPlace", "resize", "updateNodes", "none"])
    .describe("updateNodes changes the labels or taints of the Nodes, and no server."),
});

const pool = z.object({
  name: z.string(),
  verdict,
  action: z
    .enum([
      "create",
      "adopt",
      "replace",
      "updateInPlace",
      "resize",
      "update",
      "repair",
      "resume",
      "rollBack",
      "remove",
      "none",
      "unknown",
    ])
    .describe("update changes no server. resume and rollBack carry on from a rollout that is under way."),
  from: generation.nullable(),
  to: generation.nullable(),
  changes: z.array(change).default([]).describe("The keys that differ from those last applied. A new pool has none."),
  kubernetes: z
    .object({
      apiServer: z.string(),
      from: texts.describe("The kubelet versions of the pool's nodes, the oldest first."),
      to: z.string().nullable().describe("Null if neither the image nor the config declares it."),
      downgrade: z.boolean(),
    })
    .nullable()
    .default(null),
  scheduling: z
    .object({
      keptOff: texts.describe("Workloads that may be scheduled on the pool now, and not afterwards."),
      leftWithNoNode: texts.describe("Those of keptOff that no other node accepts either."),
      allowed: texts.describe("Workloads that may be scheduled on the pool afterwards, and not now."),
    })
    .nullable()
    .default(null)
    .describe("Null unless the pool has nodes, and its labels or taints change."),
  etcd: z
    .array(
      z.object({
        name: z.string(),
        leader: z.boolean(),
        problem: z.string().nullable().describe("Null for a healthy member that has a vote."),
      }),
    )
    .nullable()
    .default(null)
    .describe("The members of a control plane's etcd. Null if there is none, or it could not be read."),
  estimatedSeconds: seconds.nullable().describe("When this pool ends, on the clock of the whole plan."),
  timeline: z.array(span),
  waves: z.array(z.object({ servers: count, startSeconds: seconds })).describe("The requests for new servers."),
  quota: z
    .object({
      needed: amounts(count).describe("For the whole surge. With less, the surge is lowered."),
      free: amounts(z.number().nullable()).describe("Null is no limit."),
      others: z
        .array(z.object({ name: z.string(), needed: count, free: count }))
        .optional()
        .describe("Each further quota that has a limit and that the surge uses, such as ports."),
    })
    .nullable(),
  podsToMove: count,
  workloads: z
    .array(
      z.object({
        id: z.string(),
        pods: count,
        down: z.boolean().describe("It has no Ready pod while it moves, or nothing recreates it."),
        losesEmptyDir: z.boolean(),
      }),
    )
    .describe("Those with pods to move, the largest first."),
  pace: z
    .object({ workload: z.string(), pods: count, seconds, budget: z.string().nullable() })
    .nullable()
    .describe("The workload that spends the longest with a pod on its way."),
  secondsSavedByAuto: seconds
    .nullable()
    .default(null)
    .describe(
      "How much sooner the pool would end with rollout.maxUnavailable: auto. Null if that saves under a tenth.",
    ),
  lostLabels: z.array(z.object({ label: z.string(), nodes: count })).describe("On old nodes, and in no config."),
  lostTaints: z.array(z.object({ taint: z.string(), nodes: count })),
  imageFailures: z
    .array(z.object({ pool: z.string(), at: z.string(), cause: z.string() }))
    .describe("Earlier failures of the new image, in any pool of this cluster."),
  blockers: z.array(
    z.object({
      path: z.string().describe("The key below the pool that would lift it, or empty."),
      message: z.string().describe("What is wrong, and the remedy."),
      reason: reasonCode
        .default("InvalidConfig")
        .describe("The reason code, such as BlockedByPDB. The troubleshooting page explains each."),
      next: z.enum(["rerun", "refresh"]).optional().describe("What to do once the cause is mended."),
    }),
  ),
  warnings: texts,
  warningDetails: z
    .array(
      z.object({
        message: z.string(),
        reason: reasonCode.optional().describe("The reason code. A note that only says what a run will do has none."),
      }),
    )
    .default([])
    .describe("The warnings again, in the same order, each with its reason code."),
  mayFail: texts.default([]).describe("Those of the warnings that tell why a run, which will start, may not succeed."),
  parks: texts.default([]).describe("The autoscalers and healers that a run parks while it changes this pool."),
});

export const planSchema = z
  .object({
    version: z.literal(PLAN_VERSION),
    verdict,
    cluster: z.string(),
    createdAt: z.iso.datetime(),
    estimatedSeconds: seconds
      .nullable()
      .describe(
        "From the first server request to the end, or from now for a rollout that is under way. " +
          "It leaves out the waits in notCounted. Null if a pool would not reach its end, or cannot be forecast.",
      ),
    windowWaitSeconds: seconds.describe("How long closed maintenance windows would add, if it began at createdAt."),
    notCounted: texts.describe("Waits of unknown length, which come on top of the estimate."),
    assumptions: texts,
    gaps: texts.describe("What could not be read or forecast."),
    gapDetails: z
      .array(z.object({ message: z.string(), reason: reasonCode }))
      .default([])
      .describe("The gaps again, in the same order, each with its reason code."),
    pools: z.array(pool),
    parked: z
      .array(z.object({ name: z.string(), pools: texts, restore: texts.describe("Commands that restore it by hand.") }))
      .default([])
      .describe("The autoscalers and healers that are parked now, each with the pools that hold it."),
  })
  .meta({ title: "node-rollout plan" });

export type ClusterPlan = z.output<typeof planSchema>;
export type PoolPlan = z.output<typeof pool>;
export type PlanBlocker = PoolPlan["blockers"][number];
export type PlanChange = z.output<typeof change>;
export type PlanWarning = PoolPlan["warningDetails"][number];
export type PlanVerdict = ClusterPlan["verdict"];
export type PlanSpan = z.output<typeof span>;
export type PlanGeneration = z.output<typeof generation>;

export const blockerOf = ({ path, message, reason = "InvalidConfig", next }: FieldError): PlanBlocker => ({
  path,
  message,
  reason,
  ...(next && { next }),
});

/** Fills both of a pool's lists of warnings, so that they cannot differ. A repeated message is listed once. */
export function warningFields(all: readonly PlanWarning[]): Pick<PoolPlan, "warnings" | "warningDetails"> {
  const warningDetails = all
    .filter(({ message }, index) => all.findIndex((other) => other.message === message) === index)
    .map(({ message, reason }) => ({ message, ...(reason && { reason }) }));
  return { warnings: warningDetails.map(({ message }) => message), warningDetails };
}

export const emptyPoolPlan = (name: string): PoolPlan => ({
  name,
  verdict: "partial",
  action: "unknown",
  from: null,
  to: null,
  changes: [],
  kubernetes: null,
  scheduling: null,
  etcd: null,
  estimatedSeconds: null,
  timeline: [],
  waves: [],
  quota: null,
  podsToMove: 0,
  workloads: [],
  pace: null,
  secondsSavedByAuto: null,
  lostLabels: [],
  lostTaints: [],
  imageFailures: [],
  blockers: [],
  warnings: [],
  warningDetails: [],
  mayFail: [],
  parks: [],
});

function verdictOf(pools: readonly PoolPlan[], gaps: readonly Problem[]): PlanVerdict {
  const verdicts = new Set(pools.map((each) => each.verdict));
  if (verdicts.has("blocked")) return "blocked";
  if (verdicts.has("partial") || gaps.length > 0) return "partial";
  return verdicts.has("ready") ? "ready" : "unchanged";
}

export type PlanParts = Pick<ClusterPlan, "pools"> &
  Partial<Pick<ClusterPlan, "windowWaitSeconds" | "notCounted" | "assumptions" | "parked">> & {
    readonly gaps?: readonly Problem[];
  };

/** Works out the verdict and the estimate of the whole plan from those of its pools. */
export function assemblePlan(cluster: string, now: number, parts: PlanParts): ClusterPlan {
  const { pools, windowWaitSeconds = 0, notCounted = [], assumptions = [], gaps = [], parked = [] } = parts;
  const ends = pools.flatMap(({ estimatedSeconds }) => estimatedSeconds ?? []);
  const isComplete = ends.length === pools.length && gaps.length === 0;
  return {
    version: PLAN_VERSION,
    verdict: verdictOf(pools, gaps),
    cluster,
    createdAt: new Date(now).toISOString(),
    estimatedSeconds: isComplete ? Math.max(0, ...ends) : null,
    windowWaitSeconds,
    notCounted,
    assumptions,
    gaps: gaps.map(({ message }) => message),
    gapDetails: gaps.map(({ message, reason }) => ({ message, reason })),
    pools,
    parked,
  };
}
