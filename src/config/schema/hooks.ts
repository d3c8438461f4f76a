import { z } from "zod";
import { type BuiltInHook, expandBuiltInHooks } from "./built-in-hooks.ts";
import {
  commandLine,
  httpSchema,
  jobSchema,
  type PodMatch,
  podMatchShape,
  querySchema,
  untrimmedString,
} from "./hook-kinds.ts";
import { section } from "./objects.ts";
import { placeholdersIn } from "./placeholders.ts";
import { balancerSchema, silenceSchema } from "./balancers-and-silences.ts";
import * as value from "./values.ts";

export { podMatchShape };

const hookShape = {
  /** A program and its arguments, run with no shell. */
  run: commandLine.optional(),
  /** A line for `sh -c`. */
  shell: value.name("a command line").optional(),
  http: httpSchema.optional(),
  job: jobSchema.optional(),
  prometheus: querySchema.optional(),
  env: z.record(z.string(), untrimmedString).default({}),
  /** For each try. */
  timeout: value.timeout.prefault("5m"),
  retries: value.count(100).default(0),
  onFailure: value.choice("fail", "continue").default("fail"),
};

type ParsedHook = z.output<z.ZodObject<typeof hookShape>>;

/** What an event is about. */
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

const hooksFor = (subject: EventSubject) => z.array(section(hookShape).superRefine(checkFor(subject))).default([]);
const forNode = hooksFor("a node");
const forPool = hooksFor("the whole pool");

const eventsShape = {
  preRollout: forPool,
  nodeReady: forNode,
  canary: forPool,
  soak: forPool,
  preDrain: forNode,
  postDrain: forNode,
  update: forNode,
  nodeInService: z
    .array(section({ ...hookShape, waitForPods: section(podMatchShape).optional() }).superRefine(checkFor("a node")))
    .default([]),
  postDelete: hooksFor("a node that is gone"),
  nodeRestored: forNode,
  postRollout: forPool,
  rolloutFailed: forPool,
  notify: forPool,
};

export type HookEvent = keyof typeof eventsShape;

export interface Hook extends ParsedHook {
  /** Set on the hooks that the schema adds. */
  readonly builtIn?: BuiltInHook;
}

export type Hooks = Record<Exclude<HookEvent, "nodeInService">, Hook[]> & {
  nodeInService: (Hook & { waitForPods?: PodMatch | undefined })[];
};

/** Its output has a list for each event, and nothing else. */
export const hooksSchema = section({
  ...eventsShape,
  loadBalancers: z.array(balancerSchema).default([]),
  silences: z.array(silenceSchema).default([]),
}).transform((declared): Hooks => expandBuiltInHooks(declared));

export const HOOK_EVENTS = Object.keys(eventsShape) as readonly HookEvent[];

/** The keys beside the events, each entry of which stands for a hook under each of DECLARED_EVENTS. */
export const BUILT_IN_HOOK_KEYS = ["loadBalancers", "silences"] as const;
export const BUILT_IN_HOOK_EVENTS: readonly HookEvent[] = ["preDrain", "nodeInService", "nodeRestored", "postDelete"];
