import { DRAIN_TYPE, ROLLOUT_TYPE } from "../src/config/resource-types.ts";
import { type UnsafeValue, checkForUnsafeValue } from "./resources.ts";
import { type Check, defineRule } from "./rule.ts";

const ignoredHook = (event: string, harm: string): UnsafeValue => ({
  path: `hooks.${event}.*.onFailure`,
  value: "continue",
  harm,
  fix: "Set it to fail, with retries if the hook is unreliable.",
});

/** Values that remove a server without a drain are not listed here, because drain-before-delete reports them. */
const UNSAFE_VALUES: Readonly<Record<string, readonly UnsafeValue[]>> = {
  evictOwnerless: [
    {
      path: "rollout.evictOwnerless",
      value: "true",
      harm: "evicts pods that nothing will recreate",
      fix: "Remove it, and give those pods a controller.",
    },
  ],
  discardLocalData: [
    {
      path: "rollout.discardLocalData.*",
      harm: "lets that data go with its server",
      fix: "Move the data to a volume that outlives its node, or allow this argument if the store rebuilds its replicas.",
    },
  ],
  surgeSingletons: [
    {
      path: "rollout.surgeSingletons",
      value: "false",
      harm: "takes each Deployment of one replica down while it moves",
      fix: "Remove it, and give those that must not run twice the strategy Recreate.",
    },
  ],
  onWorkTimeout: [
    {
      path: "rollout.onWorkTimeout",
      value: "evict",
      harm: "evicts Jobs and do-not-evict pods before they finish",
      fix: "Set it to fail, and raise rollout.workTimeout if they need longer.",
    },
  ],
  drainRules: [
    {
      path: "rollout.drainRules.*.action",
      value: "evict",
      harm: "evicts even the Jobs and do-not-evict pods that it matches",
      fix: "Remove the action, or set it to wait.",
    },
  ],
  hooks: [
    ignoredHook("nodeReady", "moves pods onto a node that has failed its check"),
    ignoredHook("canary", "moves the other pods after the canary has failed its check"),
    ignoredHook("soak", "removes the old servers after the soak has failed its check"),
    ignoredHook("preDrain", "drains a node that the hook has failed to prepare"),
    ignoredHook("postDrain", "removes a server whose hook has failed"),
    ignoredHook("nodeInService", "goes on to the next node while the last is not in service"),
    {
      path: "hooks.loadBalancers.*.minServing",
      value: "0",
      harm: "takes the last serving member out of a load balancer",
      fix: "Remove it, and run two routers or more.",
    },
  ],
};

const checks = Object.entries(UNSAFE_VALUES).flatMap(([key, unsafeValues]) =>
  unsafeValues.map((unsafeValue): Check => (resource, report) => {
    const { allow = [] } = resource.getConfig<{ allow?: readonly string[] }>();
    if (!allow.includes(key)) checkForUnsafeValue(unsafeValue)(resource, report);
  }),
);

export const keepPromises = defineRule({
  name: "keep-promises",
  description: "No argument gives up pods, data, uptime, unfinished work or a hook's verdict.",
  settings: {
    allow: {
      description: "Arguments that may be used all the same.",
      type: "array",
      items: { type: "string", enum: Object.keys(UNSAFE_VALUES) },
      default: [],
    },
  },
  checks: { [ROLLOUT_TYPE]: checks, [DRAIN_TYPE]: checks },
});
