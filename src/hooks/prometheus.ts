/** Runs a Prometheus query as a gate. It passes only if the answer is complete and every value is within bounds. */
import { z } from "zod";
import type { QuerySpec } from "../config/schema/hook-kinds.ts";
import { fillPlaceholders } from "../config/schema/placeholders.ts";
import type { HookAttempt, HookFailure } from "./attempt.ts";
import { renderHookTemplate, isReplacement } from "./context.ts";
import { callApi } from "./http.ts";

const point = z.tuple([z.number(), z.string()]);
const series = z.object({ metric: z.record(z.string(), z.string()), value: point.optional() });
const queryResponse = z.object({
  status: z.literal("success"),
  warnings: z.array(z.string()).default([]),
  data: z.discriminatedUnion("resultType", [
    z.object({ resultType: z.literal("vector"), result: z.array(series) }),
    z.object({ resultType: z.literal("scalar"), result: point }),
    z.object({ resultType: z.enum(["matrix", "string"]) }),
  ]),
});
type QueryResponse = z.infer<typeof queryResponse>;
type Series = z.infer<typeof series>;

const NOT_NUMBERS = "gives a range or a string. Reduce it to one number for each series, as max_over_time does.";

const sendQuery = (spec: QuerySpec, query: string, attempt: HookAttempt): Promise<QueryResponse> =>
  callApi(
    spec,
    { method: "POST", path: "api/v1/query", body: new URLSearchParams({ query }), reply: queryResponse },
    attempt,
  );

function seriesOf({ data }: QueryResponse): Series[] | undefined {
  if (data.resultType === "scalar") return [{ metric: {}, value: data.result }];
  return data.resultType === "vector" ? data.result : undefined;
}

/** A histogram, and NaN as from 0/0, are always out of bounds. */
function isWithin({ value }: Series, { min = -Infinity, max = Infinity }: QuerySpec): boolean {
  const number = Number(value?.[1].replace(/Inf$/, "Infinity"));
  return number >= min && number <= max;
}

const describeBounds = ({ min, max }: QuerySpec): string =>
  [min === undefined ? [] : `at least ${min}`, max === undefined ? [] : `at most ${max}`].flat().join(" and ");

function formatSeries({ metric: { __name__: name = "", ...labels }, value }: Series): string {
  const pairs = Object.entries(labels).map(([label, text]) => `${label}=${JSON.stringify(text)}`);
  return `${name}{${pairs.join(", ")}} ${value?.[1] ?? "is a histogram"}\n`;
}

export async function runQuery(spec: QuerySpec, attempt: HookAttempt): Promise<HookFailure> {
  const query = renderHookTemplate(spec.query, attempt.context);
  const reply = await sendQuery(spec, query, attempt);
  const quote = (lines: readonly string[]): void => attempt.output.add(Buffer.from(lines.join("")));
  const all = seriesOf(reply);
  if (!all) return NOT_NUMBERS;
  // Thanos and remote reads use warnings to say that part of the data is missing.
  if (reply.warnings.length > 0) {
    quote(reply.warnings.map((warning) => `${warning}\n`));
    return "got an answer with warnings, which may be incomplete.";
  }
  if (all.length === 0 && spec.ifEmpty === "fail") {
    quote([query]);
    return "found no series. Check the query, or set ifEmpty to pass if that is a healthy result.";
  }
  const outside = all.filter((each) => !isWithin(each, spec));
  quote(outside.map(formatSeries));
  return outside.length === 0
    ? undefined
    : `needs ${describeBounds(spec)}, which ${outside.length} of ${all.length} series missed.`;
}

/** Finds a wrong address or a broken query before a rollout, whatever the values are for now. */
export async function dryRunQuery(spec: QuerySpec, attempt: HookAttempt): Promise<HookFailure> {
  if (!isReplacement(attempt.context)) return undefined;
  const query = fillPlaceholders(spec.query, (name) => name);
  return seriesOf(await sendQuery(spec, query, attempt)) ? undefined : NOT_NUMBERS;
}
