/** `hooks.loadBalancers` and `hooks.silences`. */
import { z } from "zod";
import { endpointShape, podMatchShape, textWithPlaceholders } from "./hook-kinds.ts";
import { section } from "./objects.ts";
import { hasNodePlaceholder } from "./placeholders.ts";
import * as value from "./values.ts";

const aboveZero = (most: number): z.ZodType<number, number | string> =>
  value.count(most).refine((number) => number > 0, `cannot be 0. Give a whole number from 1 to ${most}.`);

const MEMBER_KEYS = ["port", "subnetId", "weight"] as const;

export const balancerSchema = section({
  pool: value.reference("an Octavia pool's name or id").optional(),
  service: value
    .name("a Service")
    .refine((text) => /^[a-z0-9-]+\/[a-z0-9-]+$/.test(text), 'must be a namespace and a name, as in "ingress/nginx".')
    .optional(),
  waitForPods: section(podMatchShape)
    .refine(
      ({ namespace, labels }) => namespace !== undefined || Object.keys(labels).length > 0,
      "matches every pod. Give a namespace, labels or both.",
    )
    .optional(),
  port: aboveZero(65_535).optional(),
  subnetId: value.reference("a subnet's id").refine(value.isUuid, "must be a subnet's id.").optional(),
  weight: aboveZero(256).optional(),
  minServing: value.count(1000).default(1),
  drain: value.duration.prefault("30s"),
  timeout: value.timeout.prefault("5m"),
}).superRefine((balancer, context) => {
  const { pool, service, waitForPods, minServing, port } = balancer;
  const addError = (path: string[], message: string): void => context.addIssue({ code: "custom", path, message });
  if ((pool === undefined) === (service === undefined)) return addError([], "needs exactly one of pool and service.");
  if (service !== undefined) {
    for (const key of MEMBER_KEYS.filter((name) => balancer[name] !== undefined)) {
      addError([key], "means nothing for a Service, whose members the cloud controller makes. Remove it.");
    }
    return;
  }
  if (!waitForPods) addError(["waitForPods"], "is missing. Give the namespace and labels of the router pods.");
  if (minServing === 0 && port === undefined) {
    addError(["port"], "is missing. With minServing: 0, no member may be left to copy it from.");
  }
});

export interface Matcher {
  readonly name: string;
  readonly value: string;
  readonly isRegex: boolean;
  readonly isEqual: boolean;
}

const MATCHER = /^([A-Za-z_]\w*)\s*(=~|!~|!=|=)\s*"((?:[^"\\\n]|\\.)*)"$/;

/** As Alertmanager reads one: a backslash before any other character stays. */
export function parseMatcher(text: string): Matcher | undefined {
  const [, name, operator = "", quoted = ""] = MATCHER.exec(text) ?? [];
  if (name === undefined) return undefined;
  const unquoted = quoted.replace(/\\(["\\n])/g, (_escape, character: string) => character.replace("n", "\n"));
  return { name, value: unquoted, isRegex: operator.endsWith("~"), isEqual: operator.startsWith("=") };
}

const matcher = textWithPlaceholders("a matcher").refine((text) => parseMatcher(text) !== undefined, {
  error: 'must be a label, an operator and a value in double quotes, as in node="{{node}}".',
  abort: true,
});

export const silenceSchema = section({
  ...endpointShape,
  matchers: z
    .array(matcher)
    .refine(
      (list) => list.some((text) => hasNodePlaceholder(text) && parseMatcher(text)?.isEqual),
      "would silence other nodes too. Match {{node}}, {{address}} or {{serverId}} with = or =~.",
    )
    .default(['node="{{node}}"']),
  duration: value.timeout.prefault("4h"),
  timeout: value.timeout.prefault("30s"),
  retries: value.count(100).default(3),
  onFailure: value.choice("fail", "continue").default("fail"),
});

export type BalancerSpec = z.output<typeof balancerSchema>;
export type SilenceSpec = z.output<typeof silenceSchema>;
