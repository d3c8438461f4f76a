import { hooksSchema } from "../rollout/spec/hooks.ts";
import { POOL } from "./resources.ts";
import { type Check, defineRule, independently, indexesOf, matchesAny, textAt, valueAt } from "./rule.ts";

const hasHooks: Check = (pool, report) => {
  const { pools = {} } = pool.getConfig<{ pools?: Readonly<Record<string, readonly string[]>> }>();
  const events = Object.entries(pools).flatMap(([pattern, wanted]) => (matchesAny([pattern], pool.name) ? wanted : []));
  independently(new Set(events), (event) => {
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
      additionalProperties: { type: "array", items: { type: "string", enum: Object.keys(hooksSchema.shape) } },
      default: {},
    },
  },
  checks: { [POOL]: [hasHooks] },
});
