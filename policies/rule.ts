/** What every rule shares: exemptions, and care with values that a preview does not know. */
import type {
  EnforcementLevel,
  PolicyConfigSchema,
  ReportViolation,
  ResourceValidationArgs,
  ResourceValidationPolicy,
} from "@pulumi/policy";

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
  return exemptStacks.includes(/^urn:pulumi:(.*?)::/.exec(urn)?.[1] ?? "");
}

/**
 * Reading an unknown value throws, which Pulumi turns into a mere warning. So that this hides no violation that is
 * known already, every item gets its turn first.
 */
export function independently<T>(items: Iterable<T>, check: (item: T) => void): void {
  const errors: unknown[] = [];
  for (const item of items) {
    try {
      check(item);
    } catch (error) {
      errors.push(error);
    }
  }
  // Pulumi's error for an unknown value is not exported. Any other is a defect, and must not pass as a warning.
  if (errors.length > 0) throw errors.find((error) => !isUnknownValue(error)) ?? errors[0];
}

const isUnknownValue = (error: unknown): boolean => error instanceof Error && "unknownTypeSentinel" in error;

/** The indexes of a list, which can be known while its items are not. None for anything else. */
export const indexesOf = (list: unknown): number[] => (Array.isArray(list) ? [...list.keys()] : []);

/** The value at a path. Undefined where the path leads nowhere: the provider reports a wrong shape, not the pack. */
export function valueAt(root: unknown, ...path: readonly (string | number)[]): unknown {
  return path.reduce<unknown>(
    (value, key) => (typeof value === "object" && value !== null ? (value as Record<string, unknown>)[key] : undefined),
    root,
  );
}

/** A scalar as the pool's schema reads it, for which " force" is "force" and `true` is "true". */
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
    validateResource: (resource, report) => {
      const due = Object.hasOwn(checks, resource.type) ? checks[resource.type] : undefined;
      if (due && !isExempt(resource.urn, resource)) independently(due, (check) => check(resource, report));
    },
  };
}
