import { ROLLOUT_TYPE } from "../src/config/resource-types.ts";
import { BUILT_IN_HOOK_KEYS, BUILT_IN_HOOK_EVENTS, HOOK_EVENTS } from "../src/config/schema/hooks.ts";
import { type Check, defineRule, checkEach, indexesOf, matchesAny, textAt, valueAt } from "./rule.ts";

const checkRequiredHooks: Check = (pool, report) => {
  const { pools = {} } = pool.getConfig<{ pools?: Readonly<Record<string, readonly string[]>> }>();
  // A fleet's resources have other names than their pools, and a pattern may be for either.
  const names = [pool.name, textAt(pool.props, "name") ?? pool.name];
  const events = Object.entries(pools).flatMap(([pattern, wanted]) =>
    names.some((name) => matchesAny([pattern], name)) ? wanted : [],
  );
  if (events.length > 0 && valueAt(pool.props, "pool", "agent") !== undefined) {
    return report(
      `Pool ${pool.name} takes its hooks from its agent's spec, where this rule cannot see them. Leave it out of the rule's pools.`,
    );
  }
  const isDeclared = (key: string): boolean => indexesOf(valueAt(pool.props, "pool", "hooks", key)).length > 0;
  checkEach(new Set(events), (event) => {
    if (BUILT_IN_HOOK_EVENTS.some((name) => name === event) && BUILT_IN_HOOK_KEYS.some(isDeclared)) return;
    const hooks = valueAt(pool.props, "pool", "hooks", event);
    const indexes = indexesOf(hooks);
    if (indexes.length === 0) {
      report(`Pool ${pool.name} has no ${event} hook, which it is required to have. Add one under hooks.${event}.`);
    } else if (indexes.every((index) => textAt(hooks, index, "onFailure") === "continue")) {
      report(
        `Pool ${pool.name} has onFailure: continue on every ${event} hook, so the required hook can fail unheeded. ` +
          "Set it to fail on one of them.",
      );
    }
  });
};

export const requiredHooks = defineRule({
  name: "required-hooks",
  description: "Chosen pools have hooks for chosen events.",
  settings: {
    pools: {
      description: "Hook events by pool name, with * for any text.",
      type: "object",
      additionalProperties: { type: "array", items: { type: "string", enum: [...HOOK_EVENTS] } },
      default: {},
    },
  },
  checks: { [ROLLOUT_TYPE]: [checkRequiredHooks] },
});
