import { z } from "zod";
import { type BuiltIn, expand } from "./built-in-hooks.ts";
import {
  commandLine,
  httpSchema,
  jobSchema,
  type PodMatch,
  podMatchShape,
  querySchema,
  verbatim,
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
  env: z.record(z.string(), verbatim).default({}),
  /** For each try. */
  timeout: value.timeout.prefault("5m"),
  retries: value.count(100).default(0),
  onFailure: value.choice("fail", "continue").default("fail"),
};

type Written = z.output<z.ZodObject<typeof hookShape>>;

/** What an event is about. */
type Subject = "a node" | "a node that is gone" | "the whole pool";

const LACKING: Record<Subject, readonly string[]> = {
  "a node": [],
  "a node that is gone": ["address"],
  "the whole pool": ["node", "address", "serverId"],
};

const checkFor =
  (subject: Subject) =>
  ({ run, shell, http, job, prometheus }: Written, context: z.RefinementCtx): void => {
    const fault = (path: string[], message: string): void => context.addIssue({ code: "custom", path, message });
    if ([run, shell, http, job, prometheus].filter((action) => action !== undefined).length !== 1) {
      fault([], "needs exactly one of run, shell, http, job and prometheus.");
    }
    if (job?.onNode && subject !== "a node") fault(["job", "onNode"], `cannot be true in an event for ${subject}.`);
    const lacking = placeholdersIn(prometheus?.query ?? "").find((name) => LACKING[subject].includes(name));
    if (lacking) fault(["prometheus", "query"], `cannot use {{${lacking}}} in an event for ${subject}.`);
  };

const hooksFor = (subject: Subject) => z.array(section(hookShape).superRefine(checkFor(subject))).default([]);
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

export interface Hook extends Written {
  /** Set on the hooks that the schema adds. */
  readonly builtIn?: BuiltIn;
}

export type Hooks = Record<Exclude<HookEvent, "nodeInService">, Hook[]> & {
  nodeInService: (Hook & { waitForPods?: PodMatch | undefined })[];
};

/** Its output has a list for each event, and nothing else. */
export const hooksSchema = section({
  ...eventsShape,
  loadBalancers: z.array(balancerSchema).default([]),
  silences: z.array(silenceSchema).default([]),
}).transform((declared): Hooks => expand(declared));

export const HOOK_EVENTS = Object.keys(eventsShape) as readonly HookEvent[];

/** The keys beside the events, each entry of which stands for a hook under each of DECLARED_EVENTS. */
export const DECLARATIONS = ["loadBalancers", "silences"] as const;
export const DECLARED_EVENTS: readonly HookEvent[] = ["preDrain", "nodeInService", "nodeRestored", "postDelete"];
