import { z } from "zod";
import type { BuiltInHook } from "./built-in-hooks.ts";
import {
  commandLine,
  httpSchema,
  jobSchema,
  type PodMatch,
  podMatchSchema,
  querySchema,
  untrimmedString,
} from "./hook-kinds.ts";
import { section } from "./objects.ts";
import { placeholdersIn } from "./placeholders.ts";
import * as value from "./values.ts";

const hookShape = {
  run: commandLine.optional().meta({ description: "Give a program and its arguments, which run with no shell." }),
  shell: value.name("a command line").optional().meta({ description: "The hook runs this line with `sh -c`." }),
  http: httpSchema.optional().meta({ description: "The hook makes an [HTTP call](hooks.md#http-calls)." }),
  job: jobSchema.optional().meta({ description: "The hook runs a [Kubernetes Job](hooks.md#kubernetes-jobs)." }),
  prometheus: querySchema
    .optional()
    .meta({ description: "The hook checks a [Prometheus query](hooks.md#prometheus-queries)." }),
  env: z
    .record(z.string(), untrimmedString)
    .default({})
    .meta({ description: "`run`, `shell` and `job` also get these variables." }),
  timeout: value.timeout.prefault("5m").meta({ description: "Each try may take this long." }),
  retries: value.count(100).default(0).meta({ description: "A failed hook is repeated this many times, at most 100." }),
  onFailure: value
    .choice("fail", "continue")
    .default("fail")
    .meta({ description: "With `continue`, the rollout goes on after the hook has failed." }),
};

type ParsedHook = z.output<z.ZodObject<typeof hookShape>>;

/** The subject of an event decides which placeholders have a value, and whether a Job can run on the node. */
type EventSubject = "a node" | "a node that is gone" | "the whole pool";

const UNAVAILABLE_PLACEHOLDERS: Record<EventSubject, readonly string[]> = {
  "a node": [],
  "a node that is gone": ["address"],
  "the whole pool": ["node", "address", "serverId"],
};

const checkFor =
  (subject: EventSubject) =>
  ({ run, shell, http, job, prometheus }: ParsedHook, context: z.RefinementCtx): void => {
    const addError = (path: string[], message: string): void => context.addIssue({ code: "custom", path, message });
    if ([run, shell, http, job, prometheus].filter((action) => action !== undefined).length !== 1) {
      addError([], "needs exactly one of run, shell, http, job and prometheus.");
    }
    if (job?.onNode && subject !== "a node") addError(["job", "onNode"], `cannot be true in an event for ${subject}.`);
    const unavailable = placeholdersIn(prometheus?.query ?? "").find((name) =>
      UNAVAILABLE_PLACEHOLDERS[subject].includes(name),
    );
    if (unavailable) addError(["prometheus", "query"], `cannot use {{${unavailable}}} in an event for ${subject}.`);
  };

const hookSchema = section(hookShape).meta({
  objectType: {
    name: "Hook",
    description:
      "Give exactly one of `run`, `shell`, `http`, `job` and `prometheus`. A hook may run again after an interruption.",
  },
});

const hooksFor = (subject: EventSubject) => z.array(hookSchema.superRefine(checkFor(subject))).default([]);
const forNode = hooksFor("a node");
const forPool = hooksFor("the whole pool");

export const eventsShape = {
  preRollout: forPool.meta({ description: "These run for the pool before any server is created or drained." }),
  nodeReady: forNode.meta({
    description:
      "These run for a new node once it and its DaemonSet pods are Ready, as the last check before it is proven.",
  }),
  canary: forPool.meta({
    description: "These run for the pool once the canary has soaked, before any other pod moves.",
  }),
  soak: forPool.meta({ description: "These run for the pool at the soak's start, every 30 s, and at its end." }),
  preDrain: forNode.meta({
    description: "These run for an old node before its first eviction. If one fails, the node keeps its pods.",
  }),
  postDrain: forNode.meta({ description: "These run for an old node once it is empty, before its server is removed." }),
  update: forNode.meta({
    description: "These [update a drained node in place](../guides/in-place.md#the-update-hook).",
  }),
  nodeInService: z
    .array(
      section({
        ...hookShape,
        waitForPods: podMatchSchema
          .optional()
          .meta({ description: "The hook waits until one of these pods is Ready on the node." }),
      })
        .superRefine(checkFor("a node"))
        .meta({
          objectType: {
            name: "InServiceHook",
            extends: "Hook",
            description: "This hook runs once a new node takes pods.",
          },
        }),
    )
    .default([])
    .meta({
      description:
        "These run for a new node once it takes pods. With a `preDrain` hook, they wait until an old node has drained.",
    }),
  postDelete: hooksFor("a node that is gone").meta({
    description: "These run for an old node after its server is gone.",
  }),
  nodeRestored: forNode.meta({
    description: "These run for an old node whose drain had begun, when a rollback keeps it.",
  }),
  postRollout: forPool.meta({ description: "These run for the pool at the end." }),
  rolloutFailed: forPool.meta({ description: "These run for the pool when the rollout has failed." }),
  notify: forPool.meta({ description: "These run for the pool on each [notification](hooks.md#notifications)." }),
};

export type HookEvent = keyof typeof eventsShape;

export interface Hook extends ParsedHook {
  /** Only the hooks that the schema adds have this field. */
  readonly builtIn?: BuiltInHook;
}

export type Hooks = Record<Exclude<HookEvent, "nodeInService">, Hook[]> & {
  nodeInService: (Hook & { waitForPods?: PodMatch | undefined })[];
};

export const HOOK_EVENTS = Object.keys(eventsShape) as readonly HookEvent[];

/** Each entry under these keys stands for a hook under each of BUILT_IN_HOOK_EVENTS. */
export const BUILT_IN_HOOK_KEYS = ["loadBalancers", "silences"] as const;
export const BUILT_IN_HOOK_EVENTS: readonly HookEvent[] = ["preDrain", "nodeInService", "nodeRestored", "postDelete"];
