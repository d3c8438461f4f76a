/** Finds the keys of a pool that are valid by themselves but conflict with each other. */
import type { FieldError } from "../../lib/errors.ts";
import { MAX_POOL_SIZE } from "../../lib/limits.ts";
import { isMapping } from "../../lib/mapping.ts";
import type { ParsedBasePool } from "./base-pool.ts";

type Rule = readonly [isBroken: boolean, path: string, message: string];

/** These rules read the config as written, so that they are reported even when other keys have errors. */
function sizeRules(config: unknown): Rule[] {
  if (!isMapping(config)) return [];
  const { size, minSize, maxSize } = config;
  const [hasSize, hasMin, hasMax] = [size !== undefined, minSize !== undefined, maxSize !== undefined];
  return [
    [!hasSize && !hasMin && !hasMax, "size", `is missing. Give a whole number from 0 to ${MAX_POOL_SIZE}.`],
    [hasSize && (hasMin || hasMax), "size", "cannot stand beside minSize or maxSize. Give a size or a range."],
    [!hasSize && hasMin !== hasMax, hasMin ? "maxSize" : "minSize", "is missing. A range needs minSize and maxSize."],
  ];
}

function rangeRules({ minSize = 0, maxSize, controlPlane }: ParsedBasePool): Rule[] {
  if (maxSize === undefined) return [];
  return [
    [maxSize < Math.max(1, minSize), "maxSize", `cannot be ${maxSize}. Give at least ${Math.max(1, minSize)}.`],
    [controlPlane !== undefined, "maxSize", "cannot be set for a control plane. Give a size."],
  ];
}

const controlPlaneRules = ({ controlPlane, size, rollout }: ParsedBasePool): Rule[] => [
  [controlPlane !== undefined && size === 0, "size", "cannot be 0 for a control plane. Give 1, 3 or 5."],
  [
    controlPlane !== undefined && rollout.maxUnavailable === "auto",
    "rollout.maxUnavailable",
    "cannot be auto for a control plane, whose nodes go one at a time. Give 0 or 1.",
  ],
];

type HookSettings = Pick<ParsedBasePool, "inPlace" | "hooks" | "rollout" | "agent">;

/** An agent takes its hooks from its own spec. */
function hookRules({ inPlace, hooks, rollout, agent }: HookSettings): Rule[] {
  const usesHooks = inPlace?.method === "hook";
  return [
    [
      usesHooks && hooks.update.length === 0 && !agent,
      "hooks.update",
      "is missing. Give the step that updates a node.",
    ],
    [!usesHooks && hooks.update.length > 0, "hooks.update", "would never run. Set inPlace.method to hook."],
    [hooks.soak.length > 0 && rollout.soak === 0, "hooks.soak", "would never run. Set rollout.soak above 0."],
  ];
}

const errorsOf = (rules: readonly Rule[]): FieldError[] =>
  rules.filter(([isBroken]) => isBroken).map(([, path, message]) => ({ path, message }));

export const hookErrors = (settings: HookSettings): FieldError[] => errorsOf(hookRules(settings));

export function crossFieldErrors(config: unknown, pool: ParsedBasePool | undefined): FieldError[] {
  const rules = [
    ...sizeRules(config),
    ...(pool ? [...rangeRules(pool), ...controlPlaneRules(pool), ...hookRules(pool)] : []),
  ];
  return errorsOf(rules);
}
