/** What a hook can do, beside running a command. */
import { z } from "zod";
import { section } from "./objects.ts";
import { placeholderError } from "./placeholders.ts";
import * as value from "./values.ts";

const isHttpUrl = (url: string): boolean => /^https?:$/.test(URL.parse(url)?.protocol ?? "");

// Not trimmed: a space in an argument or a header is the user's to keep.
export const untrimmedString = z
  .union([z.string(), z.number(), z.boolean()], "must be text, a number or a boolean.")
  .transform((item) => String(item));

export const commandLine = z
  .array(untrimmedString)
  .refine(([program]) => Boolean(program?.trim()), "names no program. Give a program and its arguments.");

export const endpointShape = {
  url: value.name("a URL").refine(isHttpUrl, "must be an http:// or https:// URL."),
  headers: z.record(z.string(), untrimmedString).default({}),
};

export const podMatchShape = {
  namespace: value.name("a namespace").optional(),
  labels: z.record(value.labelKey, value.labelValue).default({}),
};

export const textWithPlaceholders = (what: string): z.ZodType<string, string> =>
  value.name(what).superRefine((text, context) => {
    const message = placeholderError(text);
    if (message) context.addIssue({ code: "custom", message, continue: false });
  });

export const httpSchema = section({
  ...endpointShape,
  method: value.choice("POST", "PUT", "PATCH", "DELETE", "GET").default("POST"),
});

const manifestFragment = z.record(z.string(), z.unknown()).default({});

export const jobSchema = section({
  image: value.name("a container image"),
  command: commandLine.optional(),
  namespace: value.name("a namespace").default("default"),
  onNode: value.flag.default(false),
  /** More fields of the container and of the pod's spec, which the API server checks. */
  container: manifestFragment,
  podSpec: manifestFragment,
}).superRefine(({ podSpec }, context) => {
  for (const key of ["containers", "nodeName", "restartPolicy"].filter((own) => own in podSpec)) {
    const message = "is set by the hook. Use job.container for the container, and job.onNode for the node.";
    context.addIssue({ code: "custom", path: ["podSpec", key], message });
  }
});

const bound = value.text
  .refine((text) => text !== "" && Number.isFinite(Number(text)), { error: "must be a number.", abort: true })
  .transform(Number);

export const querySchema = section({
  ...endpointShape,
  query: textWithPlaceholders("a PromQL expression"),
  min: bound.optional(),
  max: bound.optional(),
  ifEmpty: value.choice("fail", "pass").default("fail"),
})
  .refine(({ min, max }) => min !== undefined || max !== undefined, "needs min, max or both, to judge the result by.")
  .refine(({ min = -Infinity, max = Infinity }) => min <= max, { path: ["max"], error: "cannot be below min." });

export type Endpoint = z.output<z.ZodObject<typeof endpointShape>>;
export type PodMatch = z.output<z.ZodObject<typeof podMatchShape>>;
export type HttpSpec = z.output<typeof httpSchema>;
export type JobSpec = z.output<typeof jobSchema>;
export type QuerySpec = z.output<typeof querySchema>;
