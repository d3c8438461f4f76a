/** Defines single values. Each may also be given as text, because YAML and `pulumi config` often turn it into text. */
import { z } from "zod";
import type { IntOrPercent } from "./int-or-percent.ts";
import type { ScalarType } from "./metadata.ts";
import { parseDuration } from "../../lib/parse-duration.ts";

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const LABEL_NAME = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const DNS_PART = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const LABEL_KEY = new RegExp(`^((?=[^/]{1,253}/)${DNS_PART}(\\.${DNS_PART})*/)?${LABEL_NAME}$`);
const LABEL_VALUE = new RegExp(`^(${LABEL_NAME})?$`);
const MAX_QUOTED_LENGTH = 100;
const MAX_DURATION_MS = 366 * 86_400_000;

export const isUuid = (text: string): boolean => UUID.test(text);

type Scalar = string | number | boolean;

function quoted(value: unknown): string {
  if (typeof value === "object" && value !== null) return Array.isArray(value) ? "a list" : "a map";
  const whole = JSON.stringify(value);
  return whole.length > MAX_QUOTED_LENGTH ? `${whole.slice(0, MAX_QUOTED_LENGTH)}…` : whole;
}

/** Builds a schema for a scalar. `read` gets the value as trimmed text, and returns undefined to reject it. */
function scalar<T, In extends Scalar>(
  scalarType: ScalarType,
  expected: string,
  read: (text: string) => T | undefined,
  hint?: (text: string) => string | undefined,
): z.ZodType<T, In> {
  return z
    .custom<In>()
    .transform((value: unknown, context) => {
      const isScalar = typeof value === "string" || typeof value === "number" || typeof value === "boolean";
      const text = isScalar ? String(value).trim() : undefined;
      const result = text === undefined ? undefined : read(text);
      if (result !== undefined) return result;
      const found = value === undefined ? "is missing" : `cannot be ${quoted(value)}`;
      const advice = (text === undefined ? undefined : hint?.(text)) ?? `Give ${expected}.`;
      context.addIssue({ code: "custom", message: `${found}. ${advice}` });
      return z.NEVER;
    })
    .meta({ scalarType });
}

const matching = (pattern: RegExp) => (text: string) => (pattern.test(text) ? text : undefined);
const wholeNumber = (text: string): number | undefined => (/^\d{1,9}$/.test(text) ? Number(text) : undefined);

export const text = scalar<string, Scalar>("string", "text, a number or a boolean", (value) => value);

export const name = (what: string): z.ZodType<string, string> => scalar("string", what, matching(/./));

/** Accepts a name or an id. Ids are lower-cased, so that their spelling never makes a new generation. */
export const reference = (what: string): z.ZodType<string, string> =>
  scalar("string", what, (value) => (isUuid(value) ? value.toLowerCase() : value || undefined));

export const poolName = scalar<string, string>(
  "string",
  'a name of at most 20 lower-case letters, digits and "-" that starts with a letter',
  matching(/^[a-z]([-a-z0-9]{0,18}[a-z0-9])?$/),
);

export const labelKey = scalar<string, string>(
  "string",
  "a Kubernetes label key, such as example.com/tier",
  matching(LABEL_KEY),
);

export const labelValue = scalar<string, Scalar>(
  "string",
  'at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end',
  matching(LABEL_VALUE),
);

export const count = (most: number): z.ZodType<number, number | string> =>
  scalar("number", `a whole number from 0 to ${most}`, (value) => {
    const number = wholeNumber(value);
    return number !== undefined && number <= most ? number : undefined;
  });

export const integer = scalar<number, number | string>("number", "a whole number", (value) =>
  /^-?\d{1,9}$/.test(value) ? Number(value) : undefined,
);

export const flag = scalar<boolean, boolean | string>("boolean", "true or false", (value) =>
  /^(true|false)$/i.test(value) ? value.toLowerCase() === "true" : undefined,
);

export const choice = <const T extends string>(...options: readonly T[]): z.ZodType<T, T> =>
  scalar({ oneOf: options }, `one of ${options.join(", ")}`, (value) => options.find((option) => option === value));

function readIntOrPercent(value: string): IntOrPercent | undefined {
  const number = wholeNumber(value.replace(/%$/, "").trimEnd());
  if (number === undefined) return undefined;
  if (!value.endsWith("%")) return { count: number };
  return number <= 100 ? { percent: number } : undefined;
}

export const intOrPercent = scalar<IntOrPercent, number | string>(
  "nodeCount",
  'a count such as 2, or a percentage up to "100%"',
  readIntOrPercent,
);

export const intOrPercentOrAuto = scalar<IntOrPercent | "auto", number | string>(
  "nodeCount",
  'a count such as 2, a percentage up to "100%", or auto',
  (value) => (value.toLowerCase() === "auto" ? "auto" : readIntOrPercent(value)),
);

const durationFrom = (leastMs: number, expected: string): z.ZodType<number, string | 0> =>
  scalar(
    "duration",
    `${expected}, such as "90s", "5m", "1h30m" or "2d"`,
    (value) => {
      const ms = parseDuration(value);
      return ms !== undefined && ms >= leastMs && ms <= MAX_DURATION_MS ? ms : undefined;
    },
    (value) =>
      /^\d+(\.\d+)?$/.test(value) && Number(value) > 0
        ? `It has no unit: write "${value}s", "${value}m" or "${value}h".`
        : undefined,
  );

export const duration = durationFrom(0, "a duration of up to a year");
export const timeout = durationFrom(1, "a duration above zero and of up to a year");
