/** Defines the actions of a hook: a command, an HTTP call, a Job and a Prometheus query. */
import { z } from "zod";
import { section } from "./objects.ts";
import { placeholderError } from "./placeholders.ts";
import * as value from "./values.ts";

const isHttpUrl = (url: string): boolean => /^https?:$/.test(URL.parse(url)?.protocol ?? "");

// The text is not trimmed, because a space in an argument or a header may have meaning.
export const untrimmedString = z
  .union([z.string(), z.number(), z.boolean()], "must be text, a number or a boolean.")
  .transform((item) => String(item))
  .meta({ scalarType: "string" });

export const commandLine = z
  .array(untrimmedString)
  .refine(([program]) => Boolean(program?.trim()), "names no program. Give a program and its arguments.");

export const httpUrl = value.name("a URL").refine(isHttpUrl, "must be an http:// or https:// URL.");
export const httpHeaders = z.record(z.string(), untrimmedString).default({});

export const podMatchShape = {
  namespace: value.name("a namespace").optional().meta({ description: "Only pods in this namespace match." }),
  labels: z
    .record(value.labelKey, value.labelValue)
    .default({})
    .meta({ description: "Only pods with all of these labels match." }),
};

export const podMatchSchema = section(podMatchShape).meta({
  objectType: { name: "PodMatch", description: "This selects pods by their namespace and labels." },
});

export const textWithPlaceholders = (what: string): z.ZodType<string, string> =>
  value.name(what).superRefine((text, context) => {
    const message = placeholderError(text);
    if (message) context.addIssue({ code: "custom", message, continue: false });
  });

export const httpSchema = section({
  url: httpUrl.meta({ description: "The hook calls this URL." }),
  headers: httpHeaders.meta({ description: "These headers are added to the call." }),
  method: value
    .choice("POST", "PUT", "PATCH", "DELETE", "GET")
    .default("POST")
    .meta({ description: "The method is `POST`, `PUT`, `PATCH`, `DELETE` or `GET`." }),
}).meta({ objectType: { name: "HttpHook", description: "This is an HTTP call that carries the hook's context." } });

const manifestFragment = z.record(z.string(), z.unknown()).default({});

export const jobSchema = section({
  image: value.name("a container image").meta({ description: "The Job's one container runs this image." }),
  command: commandLine
    .optional()
    .meta({ description: "Give a program and its arguments.", defaultText: "the image's own" }),
  namespace: value.name("a namespace").default("default").meta({
    description: "The Job runs in this namespace, where the runner needs [more rights](kubernetes.md#to-apply).",
  }),
  onNode: value.flag.default(false).meta({
    description:
      "With `true`, the Job runs on the event's node despite its cordon and taints, and is not drained. Otherwise it avoids that node.",
  }),
  container: manifestFragment.meta({ description: "These fields, such as `envFrom`, are added to the container." }),
  podSpec: manifestFragment.meta({
    description: "These fields, such as `serviceAccountName`, are added to the pod's spec.",
  }),
})
  .superRefine(({ podSpec }, context) => {
    for (const key of ["containers", "nodeName", "restartPolicy"].filter((own) => own in podSpec)) {
      const message = "is set by the hook. Use job.container for the container, and job.onNode for the node.";
      context.addIssue({ code: "custom", path: ["podSpec", key], message });
    }
  })
  .meta({
    objectType: {
      name: "JobHook",
      description: "This is a Kubernetes Job with one container, which gets the hook's context as variables.",
    },
  });

const bound = value.text
  .refine((text) => text !== "" && Number.isFinite(Number(text)), { error: "must be a number.", abort: true })
  .transform(Number)
  .meta({ scalarType: "number" });

export const querySchema = section({
  url: httpUrl.meta({ description: "Give the address before `api/v1/query`." }),
  headers: httpHeaders.meta({ description: "Headers, certificates and proxies work as in an HTTP call." }),
  query: textWithPlaceholders("a PromQL expression").meta({
    description:
      "This instant query must give a vector or a scalar. It may hold [placeholders](hooks.md#placeholders).",
  }),
  min: bound.optional().meta({ description: "No value may be below this. Give `min`, `max` or both." }),
  max: bound.optional().meta({ description: "No value may be above this." }),
  ifEmpty: value
    .choice("fail", "pass")
    .default("fail")
    .meta({ description: "Use `pass` where no series is the healthy result, as for `ALERTS`." }),
})
  .refine(({ min, max }) => min !== undefined || max !== undefined, "needs min, max or both, to judge the result by.")
  .refine(({ min = -Infinity, max = Infinity }) => min <= max, { path: ["max"], error: "cannot be below min." })
  .meta({
    objectType: { name: "PrometheusHook", description: "Every value of this query must be within `min` and `max`." },
  });

export type Endpoint = Pick<HttpSpec, "url" | "headers">;
export type PodMatch = z.output<z.ZodObject<typeof podMatchShape>>;
export type HttpSpec = z.output<typeof httpSchema>;
export type JobSpec = z.output<typeof jobSchema>;
export type QuerySpec = z.output<typeof querySchema>;
