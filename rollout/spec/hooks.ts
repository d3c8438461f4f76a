import { z } from "zod";
import { section } from "./objects.ts";
import * as value from "./values.ts";

const isHttpUrl = (url: string): boolean => /^https?:$/.test(URL.parse(url)?.protocol ?? "");

// Not trimmed: a space in an argument or a header is the user's to keep.
const verbatim = z
  .union([z.string(), z.number(), z.boolean()], "must be text, a number or a boolean.")
  .transform((item) => String(item));

const hookShape = {
  /** A program and its arguments, run with no shell. */
  run: z
    .array(verbatim)
    .refine(([program]) => Boolean(program?.trim()), "names no program. Give a program and its arguments.")
    .optional(),
  /** A line for `sh -c`. */
  shell: value.name("a command line").optional(),
  http: section({
    url: value.name("a URL").refine(isHttpUrl, "must be an http:// or https:// URL."),
    method: value.choice("POST", "PUT", "PATCH", "DELETE", "GET").default("POST"),
    headers: z.record(z.string(), verbatim).default({}),
  }).optional(),
  env: z.record(z.string(), verbatim).default({}),
  /** For each try. */
  timeout: value.timeout.prefault("5m"),
  retries: value.count(100).default(0),
  onFailure: value.choice("fail", "continue").default("fail"),
};

const hasOneAction = (hook: { run?: unknown; shell?: unknown; http?: unknown }): boolean =>
  [hook.run, hook.shell, hook.http].filter((action) => action !== undefined).length === 1;
const ONE_ACTION = "needs exactly one of run, shell and http.";

export const podMatchShape = {
  namespace: value.name("a namespace").optional(),
  labels: z.record(value.labelKey, value.labelValue).default({}),
};

const hook = section(hookShape).refine(hasOneAction, ONE_ACTION);
const hooks = z.array(hook).default([]);

export const hooksSchema = section({
  preRollout: hooks,
  nodeReady: hooks,
  canary: hooks,
  soak: hooks,
  preDrain: hooks,
  postDrain: hooks,
  update: hooks,
  nodeInService: z
    .array(section({ ...hookShape, waitForPods: section(podMatchShape).optional() }).refine(hasOneAction, ONE_ACTION))
    .default([]),
  postDelete: hooks,
  nodeRestored: hooks,
  postRollout: hooks,
  rolloutFailed: hooks,
  notify: hooks,
});

export type Hook = z.output<typeof hook>;
export type Hooks = z.output<typeof hooksSchema>;
export type HookEvent = keyof Hooks;

export const HOOK_EVENTS = Object.keys(hooksSchema.shape) as readonly HookEvent[];

/** The keys beside the events, each entry of which stands for a hook under each of DECLARED_EVENTS. */
export const DECLARATIONS = ["loadBalancers", "silences"] as const;
export const DECLARED_EVENTS: readonly HookEvent[] = ["preDrain", "nodeInService", "nodeRestored", "postDelete"];
