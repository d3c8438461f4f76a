/** Defines the keys that every pool has. The engine and the drivers see a pool through this file alone. */
import { z } from "zod";
import { MAX_POOL_SIZE } from "../../lib/limits.ts";
import { agentSchema } from "./agent.ts";
import { controlPlaneSchema } from "./control-plane.ts";
import { podMatchShape } from "./hook-kinds.ts";
import { inPlaceSchema } from "./in-place.ts";
import { isZero } from "./int-or-percent.ts";
import { windowSchema } from "./maintenance-window.ts";
import { section } from "./objects.ts";
import { upstreamSchema } from "./promotion.ts";
import { hooksSchema } from "./hooks-section.ts";
import * as value from "./values.ts";

const unreservedLabelKey = value.labelKey.refine(
  (key) => !key.startsWith("node-rollout/"),
  'cannot start with "node-rollout/", which this tool keeps for itself. Choose another prefix.',
);

const taint = section({
  key: unreservedLabelKey.meta({ description: "This is the taint's key." }),
  value: value.labelValue.optional().meta({ description: "This is the taint's value." }),
  effect: value
    .choice("NoSchedule", "PreferNoSchedule", "NoExecute")
    .meta({ description: "The effect is `NoSchedule`, `PreferNoSchedule` or `NoExecute`." }),
}).meta({ objectType: { name: "Taint", description: "This is a Kubernetes taint." } });

// The API server refuses a Node with a repeated taint, which would only show once its server has booted.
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
  action: value.choice("evict", "wait", "skip").optional().meta({
    description:
      "`evict` evicts even a Job or a do-not-evict pod, `wait` waits until the pod finishes, and `skip` lets it die with its server.",
  }),
  order: value.integer.default(0).meta({ description: "Pods of a lower order leave a node first." }),
})
  .refine(
    (rule) => rule.namespace !== undefined || Object.keys(rule.labels).length > 0,
    "matches every pod. Give a namespace, labels or both.",
  )
  .meta({
    objectType: {
      name: "DrainRule",
      extends: "PodMatch",
      description: "A rule changes how the pods that it matches are drained.",
    },
  });

const dataName = value
  .name("a namespace and a name, such as shop/data-db-*")
  .refine(
    (text) => /^(\*|[a-z0-9*-]+\/[a-z0-9*.-]+)$/.test(text),
    'must be the namespace and name of a claim or a workload, as in "shop/data-db-*".',
  );

const LONGEST_DEFAULT_CANARY_SOAK_MS = 120_000;

const rollout = section({
  maxSurge: value.intOrPercent.prefault("100%").meta({
    description:
      "The pool may have this many servers beyond `size`. A share rounds up. It is lowered, with a notice, to fit the quota.",
  }),
  maxUnavailable: value.intOrPercentOrAuto.prefault(0).meta({
    description:
      "Ready nodes may fall this far below `size`. A share rounds down, and `auto` takes [as many as the pods can spare](rollout.md#as-many-nodes-as-the-pods-can-spare). It and `maxSurge` cannot both be 0.",
  }),
  maxDraining: value.intOrPercent
    .refine((amount) => !isZero(amount), "cannot be 0. Give at least 1.")
    .optional()
    .meta({
      description:
        "This many nodes may be between `preDrain` and their successor's `nodeInService`. A share rounds up.",
      defaultText: "`100%`, or `1` with a `preDrain` hook, built in or not, or among nodes that an operator guards",
    }),
  soak: value.duration
    .prefault("5m")
    .meta({ description: "Drained nodes are kept this long, so that a rollback needs no boot." }),
  canarySoak: value.duration.optional().meta({
    description: "The first moved pods must stay healthy this long before the rest follow.",
    defaultText: "`soak` or `2m`, whichever is less",
  }),
  byZone: value.flag.default(false).meta({
    description:
      "With `true`, pods leave [one zone at a time](rollout.md#zone-by-zone), and each zone has its own `soak`.",
  }),
  deregistrationDelay: value.duration.prefault("30s").meta({
    description:
      "A drained node is [out of the load balancers](../guides/load-balancers.md#what-every-rollout-does) this long before its server goes.",
  }),
  bootTimeout: value.timeout
    .prefault("20m")
    .meta({ description: "A new node has this long to be proven, before `onFailure` applies." }),
  readyTimeout: value.timeout.prefault("10m").meta({
    description:
      "A moved workload that is slow, and does not crash, has this long to recover, before `onFailure` applies.",
  }),
  drainTimeout: value.timeout
    .prefault("1h")
    .meta({ description: "A drain may go this long without an eviction, before `onDrainTimeout` applies." }),
  workTimeout: value.duration.prefault("1d").meta({
    description: "Pods that run once and do-not-evict pods have this long to finish, before `onWorkTimeout` applies.",
  }),
  maxRunTime: value.timeout.optional().meta({
    description: "After this time the run stops cleanly and the update fails. The next one resumes.",
    defaultText: "no limit",
  }),
  onFailure: value.choice("rollback", "pause").default("rollback").meta({
    description:
      "When new nodes or moved workloads fail, `rollback` goes back and `pause` keeps the progress. The update fails either way.",
  }),
  onDrainTimeout: value.choice("fail", "force").default("fail").meta({
    description: "`fail` stops and keeps the progress. `force` deletes the pods that are left, whatever their budgets.",
  }),
  onWorkTimeout: value
    .choice("fail", "evict")
    .default("fail")
    .meta({ description: "`fail` stops and keeps the progress. `evict` evicts the unfinished work." }),
  surgeSingletons: value.flag.default(true).meta({
    description:
      "The successor of a [Deployment's only pod](rollout.md#single-replicas) starts before that pod is evicted.",
  }),
  discardLocalData: z.array(dataName).default([]).meta({
    description:
      "The [data](../guides/local-data.md) of these claims, or workloads with a host directory, may go with its server. Each is `namespace/name`, where `*` stands for any text.",
    example: '["search/data-elasticsearch-*"]',
  }),
  evictOwnerless: value.flag
    .default(false)
    .meta({ description: "This allows evicting pods that nothing would recreate." }),
  waitForResources: z
    .array(value.labelKey)
    .default([])
    .meta({ description: "These resources, such as `nvidia.com/gpu`, must be allocatable before a node is proven." }),
  drainRules: z.array(drainRule).default([]).meta({
    description:
      "The first rule that matches a pod decides how it is drained. Give each a `namespace`, `labels` or both.",
  }),
  approval: value.flag.default(false).meta({
    description:
      "With `true`, the rollout [holds after the canary](../guides/control.md#approvals-and-maintenance-windows) until `node-rollout resume`.",
  }),
  windows: z.array(windowSchema).default([]).meta({
    description:
      "A node begins to drain only inside one of these [maintenance windows](../guides/control.md#approvals-and-maintenance-windows).",
    defaultText: "any time",
    example: '[{ start: "0 22 * * MON-FRI", duration: "4h", timeZone: "Europe/Berlin" }]',
  }),
  whenHeld: value.choice("wait", "return").default("wait").meta({
    description:
      "At an approval, a pause, a closed window or a promotion, `wait` keeps the run open. With `return` it [succeeds, and the next run goes on](../guides/control.md#holds-that-need-no-runner).",
  }),
})
  .refine(({ maxSurge, maxUnavailable }) => !isZero(maxSurge) || maxUnavailable === "auto" || !isZero(maxUnavailable), {
    path: ["maxSurge"],
    error: "cannot be 0 while maxUnavailable is 0, as no node could ever be replaced. Raise one of them.",
    // This rule also runs when other keys have errors, so that the user sees all errors at once.
    when: ({ issues }) =>
      !issues.some(
        ({ path = [], code }) =>
          /^max(Surge|Unavailable)$/.test(String(path[0])) || (code === "invalid_type" && path.length === 0),
      ),
  })
  .meta({
    objectType: {
      name: "Rollout",
      description: "These settings say how nodes are replaced. Changing one replaces no server.",
    },
  });

const MAX_REVISION_LENGTH = 200;

const revision = value.text
  .refine(
    (text) => text.length > 0 && text.length <= MAX_REVISION_LENGTH,
    `must have 1 to ${MAX_REVISION_LENGTH} characters.`,
  )
  .transform((text) => text.normalize())
  .meta({ scalarType: "string" });

export const onDeleteSchema = value.choice("drain", "retain", "force");

export const basePoolShape = {
  image: value.reference("an image id or name").meta({
    description:
      "Give a Glance id, or a name, which stays pinned to one id until this text changes. A Cluster API pool passes it on as it is. With `inPlace`, a change may rebuild servers instead.",
    replacesServers: true,
  }),
  /** A driver whose servers have flavors makes this key required. */
  flavor: value.reference("a flavor name or id").optional().meta({
    description: "Give a Nova flavor's name or id. Only a Cluster API pool that is not on OpenStack has none.",
    replacesServers: true,
  }),
  size: value.count(MAX_POOL_SIZE).optional().meta({
    description: "Give 0 to 10000 nodes, or else a range. A shrink drains the nodes that it removes.",
  }),
  minSize: value.count(MAX_POOL_SIZE).optional().meta({
    description:
      "An [autoscaler](../guides/autoscaling.md) keeps at least this many nodes. A change brings the count into the range.",
  }),
  maxSize: value.count(MAX_POOL_SIZE).optional().meta({ description: "An autoscaler keeps at most this many nodes." }),
  revision: revision.optional().meta({
    description:
      "Give any text, such as a date in quotes. A change [replaces every node](../guides/patching.md#replace-every-node) on the same image, or updates it with `inPlace`.",
    replacesServers: true,
  }),
  maxNodeAge: value.timeout.optional().meta({
    description: "A run [replaces the nodes that are older](../guides/patching.md#limit-the-age-of-nodes) than this.",
    defaultText: "no limit",
  }),
  repairAfter: value.timeout.optional().meta({
    description:
      "A run [replaces a node that has been down](../guides/patching.md#repair-nodes-that-are-down) for this long, and may power its server off.",
    defaultText: "never",
  }),
  promoteFrom: z.array(upstreamSchema).default([]).meta({
    description: "The pool takes a new image only once [each of these pools](../guides/fleet.md) has run it well.",
    example: '[{ cluster: "staging", context: "staging", after: "1d" }]',
  }),
  controlPlane: controlPlaneSchema.optional().meta({
    description: "The pool is the [control plane](../guides/control-plane.md).",
  }),
  inPlace: inPlaceSchema.optional().meta({
    description: "The pool [updates the servers that it has](../guides/in-place.md).",
  }),
  agent: agentSchema
    .optional()
    .meta({ description: "The [agent](../guides/agent.md) in the cluster runs the pool's rollouts." }),
  adopt: value.name("the name of a node group").optional().meta({
    description:
      "The pool [takes over](../guides/pools.md#adopting-a-node-group) this Magnum node group or MachineDeployment.",
  }),
  renamedFrom: value.poolName
    .optional()
    .meta({ description: "The pool takes over the nodes of its [former name](../guides/pools.md#renaming-a-pool)." }),
  nodeLabels: z
    .record(unreservedLabelKey, value.labelValue)
    .default({})
    .meta({ description: "Every node gets these Kubernetes labels. A change applies in place." }),
  taints: taints.default([]).meta({ description: "Every node gets these taints. A change applies in place." }),
  onDelete: onDeleteSchema.default("drain").meta({
    description:
      "When the pool is [deleted](../guides/pools.md#deleting-a-pool), `drain` drains and removes its nodes, `retain` leaves them, and `force` removes them undrained. `NODE_ROLLOUT_ON_DELETE` overrides it.",
  }),
  rollout: rollout
    .prefault({})
    .meta({ description: "[These](configuration.md#rollout) decide how nodes are replaced." }),
  hooks: hooksSchema.prefault({}).meta({ description: "These [steps](configuration.md#hooks) run during a rollout." }),
};

type BasePoolSchema = z.ZodObject<typeof basePoolShape>;

export type BasePoolConfig = z.input<BasePoolSchema>;
export type ParsedBasePool = z.output<BasePoolSchema>;

/** The defaults are filled in, and durations are in milliseconds. With a range, `size` is its minimum. */
export type BasePoolSpec = ParsedBasePool & { readonly name: string; size: number };
export type RolloutSettings = BasePoolSpec["rollout"];
export type OnDelete = BasePoolSpec["onDelete"];

export const canarySoakOf = ({ canarySoak, soak }: RolloutSettings): number =>
  canarySoak ?? Math.min(soak, LONGEST_DEFAULT_CANARY_SOAK_MS);
