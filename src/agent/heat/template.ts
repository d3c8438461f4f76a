/** Evaluates as much of a Heat template as servers commonly use. The rest is UNKNOWN. */
import type { Fields } from "../../clients/openstack/heat-schemas.ts";
import { isMapping } from "../../lib/mapping.ts";

export const UNKNOWN = Symbol("unknown");
/** What Heat shows in place of a hidden parameter. */
export const MASK = "******";

export interface TemplateScope {
  readonly template: Fields;
  readonly environment: Fields;
  readonly files: Fields;
  /** Physical ids by resource name. */
  readonly ids: Readonly<Record<string, string>>;
  /** Parameters known from elsewhere: Heat's own, and the hidden ones that the stack above passes in. */
  readonly given: Fields;
}

export const mapOf = (value: unknown): Fields => (isMapping(value) ? value : {});
export const listOf = (value: unknown): readonly unknown[] => (Array.isArray(value) ? value : []);
export const isScalar = (value: unknown): value is string | number | boolean =>
  ["string", "number", "boolean"].includes(typeof value);
const isText = (value: unknown): value is string => typeof value === "string";
const isKnown = (value: unknown): boolean =>
  value !== UNKNOWN && (typeof value !== "object" || Object.values(value ?? {}).every(isKnown));

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return UNKNOWN;
  }
}

const FROM_TEXT: Readonly<Record<string, (text: string) => unknown>> = {
  string: (text) => text,
  number: Number,
  boolean: (text) => /^(t|true|on|y|yes|1)$/i.test(text),
  comma_delimited_list: (text) => (text === "" ? [] : text.split(",")),
  json: parseJson,
};

function parameter(name: string, { template, environment, given }: TemplateScope): unknown {
  const { type = "string", default: fallback } = mapOf(mapOf(template.parameters)[name]);
  const value =
    given[name] ?? mapOf(environment.parameters)[name] ?? mapOf(environment.parameter_defaults)[name] ?? fallback;
  if (value === undefined || value === MASK) return UNKNOWN;
  return isScalar(value) && isText(type) ? (FROM_TEXT[type]?.(String(value)) ?? UNKNOWN) : value;
}

const at = (value: unknown, key: unknown): unknown =>
  (isScalar(key) ? (Array.isArray(value) ? listOf(value)[Number(key)] : mapOf(value)[String(key)]) : undefined) ??
  UNKNOWN;

/** Longer keys go first, and what has been put in is not searched again. */
function replaceAll(text: string, params: readonly (readonly [string, string])[]): string {
  const [first, ...rest] = params;
  if (!first) return text;
  return text
    .split(first[0])
    .map((part) => replaceAll(part, rest))
    .join(first[1]);
}

function strReplace({ template, params }: Fields): unknown {
  const pairs = Object.entries(mapOf(params)).sort(([a], [b]) => b.length - a.length || (a < b ? -1 : 1));
  if (!isText(template) || !pairs.every(([, value]) => isScalar(value))) return UNKNOWN;
  return replaceAll(
    template,
    pairs.map(([key, value]) => [key, String(value)]),
  );
}

function listJoin([separator, ...lists]: readonly unknown[]): unknown {
  const items = lists.flat();
  return isText(separator) && items.every(isText) ? items.join(separator) : UNKNOWN;
}

/** Each function gets its argument evaluated, and is called only if all of that is known. */
const FUNCTIONS: Readonly<Record<string, (argument: unknown, scope: TemplateScope) => unknown>> = {
  get_param: (argument, scope) => {
    const [name, ...path] = [argument].flat();
    return isText(name) ? path.reduce(at, parameter(name, scope)) : UNKNOWN;
  },
  get_resource: (name, { ids }) => at(ids, name),
  get_file: (name, { files }) => at(files, name),
  list_join: (argument) => listJoin(listOf(argument)),
  str_replace: (argument) => strReplace(mapOf(argument)),
};

const OTHER_FUNCTIONS = new RegExp(
  "^(get_attr|resource_facade|digest|repeat|str_split|str_replace_v?strict|map_merge|map_replace|yaql|filter|" +
    "make_url|list_concat(_unique)?|contains|Ref|Fn::.*)$",
);

/** Returns undefined if the condition cannot be evaluated. */
export function evaluateCondition(condition: unknown, scope: TemplateScope): boolean | undefined {
  if (typeof condition === "boolean") return condition;
  if (isText(condition)) return evaluateCondition(mapOf(scope.template.conditions)[condition], scope);
  const [name, argument] = Object.entries(mapOf(condition))[0] ?? [];
  if (name === "equals") {
    const sides = listOf(evaluate(argument, scope));
    return sides.length === 2 && sides.every(isScalar) ? sides[0] === sides[1] : undefined;
  }
  if (name === "get_param") {
    const value = evaluate(condition, scope);
    return typeof value === "boolean" ? value : undefined;
  }
  return name === undefined ? undefined : combine(name, [argument].flat(), scope);
}

function combine(operator: string, conditions: readonly unknown[], scope: TemplateScope): boolean | undefined {
  if (!["not", "and", "or"].includes(operator)) return undefined;
  const parts = conditions.map((part) => evaluateCondition(part, scope));
  if (parts.includes(undefined)) return undefined;
  return operator === "or" ? parts.includes(true) : !parts.includes(operator === "not");
}

function evaluateIf([condition, ifTrue, ifFalse]: readonly unknown[], scope: TemplateScope): unknown {
  const choice = evaluateCondition(condition, scope);
  return choice === undefined ? UNKNOWN : evaluate(choice ? ifTrue : ifFalse, scope);
}

export function evaluate(snippet: unknown, scope: TemplateScope): unknown {
  if (Array.isArray(snippet)) return snippet.map((item) => evaluate(item, scope));
  if (!isMapping(snippet)) return snippet;
  const entries = Object.entries(snippet);
  const [name = "", argument] = (entries.length === 1 && entries[0]) || [];
  if (name === "if") return evaluateIf(listOf(argument), scope);
  if (OTHER_FUNCTIONS.test(name)) return UNKNOWN;
  if (!Object.hasOwn(FUNCTIONS, name))
    return Object.fromEntries(entries.map(([key, item]) => [key, evaluate(item, scope)]));
  const value = evaluate(argument, scope);
  return isKnown(value) ? FUNCTIONS[name]?.(value, scope) : UNKNOWN;
}

export const definitionOf = (name: string, { template }: TemplateScope): Fields =>
  mapOf(mapOf(template.resources)[name]);

/** The properties that the template gives a resource. */
export const desiredPropertiesOf = (name: string, scope: TemplateScope): unknown =>
  evaluate(definitionOf(name, scope).properties ?? {}, scope);
