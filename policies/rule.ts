/** Provides what every rule needs: exemptions, and safe reading of values that a preview does not know. */
import type {
  EnforcementLevel,
  PolicyConfigSchema,
  ReportViolation,
  ResourceValidationArgs,
  ResourceValidationPolicy,
} from "@pulumi/policy";
import { POOL_TYPE, ROLLOUT_TYPE } from "../src/config/resource-types.ts";

export type Setting = PolicyConfigSchema["properties"][string];

export type Check = (resource: ResourceValidationArgs, report: ReportViolation) => void;

export interface RuleDefinition {
  readonly name: string;
  readonly description: string;
  /** @defaultValue `"advisory"` */
  readonly enforcementLevel?: EnforcementLevel;
  readonly settings?: Readonly<Record<string, Setting>>;
  /** By resource type. */
  readonly checks: Readonly<Record<string, readonly Check[]>>;
}

export const textList = (description: string): Setting => ({
  description,
  type: "array",
  items: { type: "string" },
  default: [],
});

export function isExempt(urn: string, config: { getConfig: ResourceValidationArgs["getConfig"] }): boolean {
  const { exemptStacks = [] } = config.getConfig<{ exemptStacks?: readonly string[] }>();
  const stack = /^urn:pulumi:(.*?)::/.exec(urn)?.[1];
  return stack !== undefined && exemptStacks.includes(stack);
}

/**
 * Checks every item before it rethrows an error. Reading an unknown value throws, which Pulumi turns into a warning,
 * and that must not hide a violation in the items that are known.
 */
export function checkEach<T>(items: Iterable<T>, check: (item: T) => void): void {
  const errors: unknown[] = [];
  for (const item of items) {
    try {
      check(item);
    } catch (error) {
      errors.push(error);
    }
  }
  // Any other error is a bug, so it takes precedence and is not passed off as a warning.
  if (errors.length > 0) throw errors.find((error) => !isUnknownValue(error)) ?? errors[0];
}

/**
 * The SDK does not export its UnknownValueError, so the error is recognised by a field:
 * https://github.com/pulumi/pulumi-policy/blob/master/sdk/nodejs/policy/proxy.ts
 */
const isUnknownValue = (error: unknown): boolean => error instanceof Error && "unknownTypeSentinel" in error;

/** Returns a list's indexes, which can be known while its items are not. Any other value has none. */
export const indexesOf = (list: unknown): number[] => (Array.isArray(list) ? [...list.keys()] : []);

/** Returns undefined if the path leads nowhere, because reporting a malformed argument is the provider's job. */
export function valueAt(root: unknown, ...path: readonly (string | number)[]): unknown {
  return path.reduce<unknown>(
    (value, key) => (typeof value === "object" && value !== null ? (value as Record<string, unknown>)[key] : undefined),
    root,
  );
}

/** Reads a scalar as the pool's schema does, so " force" is "force" and `true` is "true". */
export function textAt(root: unknown, ...path: readonly (string | number)[]): string | undefined {
  const value = valueAt(root, ...path);
  return typeof value === "string" || typeof value === "number" || typeof value === "boolean"
    ? String(value).trim()
    : undefined;
}

/** `*` stands for any run of characters. */
export const matchesAny = (patterns: readonly string[], text: string): boolean =>
  patterns.some((pattern) => {
    const parts = pattern.split("*").map((part) => part.replace(/[\\^$.+?()[\]{}|]/g, "\\$&"));
    return new RegExp(`^${parts.join(".*")}$`, "s").test(text);
  });

/**
 * Presents the plugin's NodePool, whose arguments are its inputs, as the rollout that a component would have declared.
 * The component has the same type and no inputs, and is judged through its rollout.
 */
function asRollout(resource: ResourceValidationArgs): ResourceValidationArgs {
  const { type, props } = resource;
  if (type !== POOL_TYPE || Object.keys(props).length === 0) return resource;
  const [name, targetImageId] = [textAt(props, "name"), textAt(props, "targetImageId")];
  return { ...resource, type: ROLLOUT_TYPE, props: { name, targetImageId, pool: props } };
}

/** Rules judge each resource before Pulumi acts on it, so a mandatory one holds under `--skip-preview` too. */
export function defineRule({
  checks,
  settings,
  enforcementLevel = "advisory",
  ...rest
}: RuleDefinition): ResourceValidationPolicy {
  return {
    ...rest,
    enforcementLevel,
    configSchema: { properties: { exemptStacks: textList("Stacks to which the rule does not apply."), ...settings } },
    validateResource: (given, report) => {
      const resource = asRollout(given);
      const due = Object.hasOwn(checks, resource.type) ? checks[resource.type] : undefined;
      if (due && !isExempt(resource.urn, resource)) checkEach(due, (check) => check(resource, report));
    },
  };
}
