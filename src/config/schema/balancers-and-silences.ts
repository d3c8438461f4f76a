/** Defines `hooks.loadBalancers` and `hooks.silences`. */
import { z } from "zod";
import { httpHeaders, httpUrl, podMatchSchema, textWithPlaceholders } from "./hook-kinds.ts";
import { section } from "./objects.ts";
import { hasNodePlaceholder } from "./placeholders.ts";
import * as value from "./values.ts";

const aboveZero = (most: number): z.ZodType<number, number | string> =>
  value.count(most).refine((number) => number > 0, `cannot be 0. Give a whole number from 1 to ${most}.`);

const MEMBER_KEYS = ["port", "subnetId", "weight"] as const;

export const balancerSchema = section({
  pool: value.reference("an Octavia pool's name or id").optional().meta({
    description: "Give the name or id of an Octavia pool that no controller manages, or else `service`.",
  }),
  service: value
    .name("a Service")
    .refine((text) => /^[a-z0-9-]+\/[a-z0-9-]+$/.test(text), 'must be a namespace and a name, as in "ingress/nginx".')
    .optional()
    .meta({ description: "Give a Service of type LoadBalancer, as `namespace/name`." }),
  waitForPods: podMatchSchema
    .refine(
      ({ namespace, labels }) => namespace !== undefined || Object.keys(labels).length > 0,
      "matches every pod. Give a namespace, labels or both.",
    )
    .optional()
    .meta({
      description: "A node enters the balancer once one of these router pods is Ready on it. `pool` requires this key.",
    }),
  port: aboveZero(65_535).optional().meta({
    description: "Give the members' port if the pool is empty or has several ports, or if `minServing` is 0.",
    defaultText: "that of the members",
  }),
  subnetId: value
    .reference("a subnet's id")
    .refine(value.isUuid, "must be a subnet's id.")
    .optional()
    .meta({ description: "New members are put in this subnet.", defaultText: "that of a member" }),
  weight: aboveZero(256)
    .optional()
    .meta({ description: "New members get this weight.", defaultText: "that of a member" }),
  minServing: value
    .count(1000)
    .default(1)
    .meta({ description: "This many other members must serve before a node is taken out." }),
  drain: value.duration.prefault("30s").meta({
    description: "Open connections get this long to finish. With several entries, the longest time applies once.",
  }),
  timeout: value.timeout.prefault("5m").meta({ description: "Each step may take this long." }),
})
  .superRefine((balancer, context) => {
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
  })
  .meta({
    objectType: {
      name: "LoadBalancer",
      description:
        "This keeps a load balancer's members in step with the pool's nodes, and undoes its changes on a rollback.",
    },
  });

export interface Matcher {
  readonly name: string;
  readonly value: string;
  readonly isRegex: boolean;
  readonly isEqual: boolean;
}

const MATCHER = /^([A-Za-z_]\w*)\s*(=~|!~|!=|=)\s*"((?:[^"\\\n]|\\.)*)"$/;

/** Parses a matcher as Alertmanager does. A backslash escapes only a quote, a backslash or "n", and otherwise stays. */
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
  url: httpUrl.meta({ description: "Give the address before `api/v2`." }),
  headers: httpHeaders.meta({ description: "These headers are sent as in an [HTTP call](hooks.md#http-calls)." }),
  matchers: z
    .array(matcher)
    .refine(
      (list) => list.some((text) => hasNodePlaceholder(text) && parseMatcher(text)?.isEqual),
      "would silence other nodes too. Match {{node}}, {{address}} or {{serverId}} with = or =~.",
    )
    .default(['node="{{node}}"'])
    .meta({
      description:
        "All of these must match. One must hold the [placeholder](hooks.md#placeholders) `{{node}}`, `{{address}}` or `{{serverId}}`.",
    }),
  duration: value.timeout
    .prefault("4h")
    .meta({ description: "The silence expires after this time. Allow for the drain and the soak." }),
  timeout: value.timeout.prefault("30s").meta({ description: "Each try may take this long." }),
  retries: value.count(100).default(3).meta({ description: "A failed call is repeated this many times." }),
  onFailure: value
    .choice("fail", "continue")
    .default("fail")
    .meta({ description: "With `continue`, a node that could not be silenced is still drained." }),
}).meta({
  objectType: {
    name: "Silence",
    description: "This silences each node in Alertmanager from before its drain until it is back or gone.",
  },
});

export type BalancerSpec = z.output<typeof balancerSchema>;
export type SilenceSpec = z.output<typeof silenceSchema>;
