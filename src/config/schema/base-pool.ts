/** The keys that a pool has whatever its driver. The engine and the drivers see a pool through this file alone. */
import { z } from "zod";
import { MAX_POOL_SIZE } from "../../lib/limits.ts";
import { agentSchema } from "./agent.ts";
import { controlPlaneSchema } from "./control-plane.ts";
import { hooksSchema, podMatchShape } from "./hooks.ts";
import { inPlaceSchema } from "./in-place.ts";
import { isZero } from "./int-or-percent.ts";
import { windowSchema } from "./maintenance-window.ts";
import { section } from "./objects.ts";
import * as value from "./values.ts";

const unreservedLabelKey = value.labelKey.refine(
  (key) => !key.startsWith("node-rollout/"),
  'cannot start with "node-rollout/", which this tool keeps for itself. Choose another prefix.',
);

const taint = section({
  key: unreservedLabelKey,
  value: value.labelValue.optional(),
  effect: value.choice("NoSchedule", "PreferNoSchedule", "NoExecute"),
});

// The API server refuses such a Node, which would only show once its server has booted.
const taints = z.array(taint).superRefine((list, context) => {
  for (const [at, { key, effect }] of list.entries()) {
    if (list.findIndex((other) => other.key === key && other.effect === effect) === at) continue;
    context.addIssue({
      code: "custom",
      path: [at],
      message: `repeats the key ${key} with ${effect}. Keep one of them.`,
    });
  }
});

const drainRule = section({
  ...podMatchShape,
  action: value.choice("evict", "wait", "skip").optional(),
  order: value.integer.default(0),
}).refine(
  (rule) => rule.namespace !== undefined || Object.keys(rule.labels).length > 0,
  "matches every pod. Give a namespace, labels or both.",
);

const dataName = value
  .name("a namespace and a name, such as shop/data-db-*")
  .refine(
    (text) => /^(\*|[a-z0-9*-]+\/[a-z0-9*.-]+)$/.test(text),
    'must be the namespace and name of a claim or a workload, as in "shop/data-db-*".',
  );

const LONGEST_DEFAULT_CANARY_SOAK_MS = 120_000;

const rollout = section({
  maxSurge: value.intOrPercent.prefault("100%"),
  maxUnavailable: value.intOrPercent.prefault(0),
  maxDraining: value.intOrPercent.refine((amount) => !isZero(amount), "cannot be 0. Give at least 1.").optional(),
  soak: value.duration.prefault("5m"),
  canarySoak: value.duration.optional(),
  deregistrationDelay: value.duration.prefault("30s"),
  bootTimeout: value.timeout.prefault("20m"),
  readyTimeout: value.timeout.prefault("10m"),
  drainTimeout: value.timeout.prefault("1h"),
  workTimeout: value.duration.prefault("1d"),
  maxRunTime: value.timeout.optional(),
  onFailure: value.choice("rollback", "pause").default("rollback"),
  onDrainTimeout: value.choice("fail", "force").default("fail"),
  onWorkTimeout: value.choice("fail", "evict").default("fail"),
  surgeSingletons: value.flag.default(true),
  discardLocalData: z.array(dataName).default([]),
  evictOwnerless: value.flag.default(false),
  waitForResources: z.array(value.labelKey).default([]),
  drainRules: z.array(drainRule).default([]),
  approval: value.flag.default(false),
  windows: z.array(windowSchema).default([]),
}).refine(({ maxSurge, maxUnavailable }) => !isZero(maxSurge) || !isZero(maxUnavailable), {
  path: ["maxSurge"],
  error: "cannot be 0 while maxUnavailable is 0, as no node could ever be replaced. Raise one of them.",
  // Report it beside faults in other keys too.
  when: ({ issues }) =>
    !issues.some(
      ({ path = [], code }) =>
        /^max(Surge|Unavailable)$/.test(String(path[0])) || (code === "invalid_type" && path.length === 0),
    ),
});

export const onDeleteSchema = value.choice("drain", "retain", "force");

export const basePoolShape = {
  image: value.reference("an image id or name"),
  /** A driver whose servers have flavors makes this key required. */
  flavor: value.reference("a flavor name or id").optional(),
  size: value.count(MAX_POOL_SIZE).optional(),
  minSize: value.count(MAX_POOL_SIZE).optional(),
  maxSize: value.count(MAX_POOL_SIZE).optional(),
  controlPlane: controlPlaneSchema.optional(),
  inPlace: inPlaceSchema.optional(),
  agent: agentSchema.optional(),
  adopt: value.name("the name of a node group").optional(),
  renamedFrom: value.poolName.optional(),
  nodeLabels: z.record(unreservedLabelKey, value.labelValue).default({}),
  taints: taints.default([]),
  onDelete: onDeleteSchema.default("drain"),
  rollout: rollout.prefault({}),
  hooks: hooksSchema.prefault({}),
};

type BasePoolSchema = z.ZodObject<typeof basePoolShape>;

export type BasePoolConfig = z.input<BasePoolSchema>;
export type ParsedBasePool = z.output<BasePoolSchema>;

/** A pool with its defaults filled in, and its durations in milliseconds. With a range, `size` is its minimum. */
export type BasePoolSpec = ParsedBasePool & { readonly name: string; size: number };
export type RolloutSettings = BasePoolSpec["rollout"];
export type OnDelete = BasePoolSpec["onDelete"];

export const canarySoakOf = ({ canarySoak, soak }: RolloutSettings): number =>
  canarySoak ?? Math.min(soak, LONGEST_DEFAULT_CANARY_SOAK_MS);
