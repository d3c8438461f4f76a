/** Runs a rule as Pulumi does, with its own proxy that throws on unknown values. */
import { createRequire } from "node:module";
import { rules } from "../../../policies/rules.ts";
import { DRAIN_TYPE, GUARD_TYPE, POOL_TYPE, ROLLOUT_TYPE } from "../../../src/config/resource-types.ts";

const { unknownCheckingProxy, unknownStringValue, UnknownValueError } = createRequire(import.meta.url)(
  "@pulumi/policy/proxy.js",
);

export const UNKNOWN = unknownStringValue;

export const pool = (settings = {}, rest = {}) => ({
  type: ROLLOUT_TYPE,
  props: { pool: { size: 8, ...settings }, ...rest },
});
/** The same pool as the plugin's resource, which has the arguments as its inputs. */
export const fromPlugin = ({ props: { pool: settings, ...rest }, ...resource }) => ({
  ...resource,
  type: POOL_TYPE,
  props: { cluster: "prod", ...settings, ...rest },
});
export const drain = (settings = {}) => ({ type: DRAIN_TYPE, props: { settings } });
export const guarded = (resource) => ({ ...resource, parents: [GUARD_TYPE, "my:index:Worker"] });

function present({ type, name = "it", props = {}, opts = {}, parents = [], provider }) {
  const urn = `urn:pulumi:prod::project::${[...parents, type].join("$")}::${name}`;
  return {
    type,
    name,
    urn,
    provider,
    props: unknownCheckingProxy(props),
    opts: { ignoreChanges: [], protect: false, ...opts },
  };
}

/** The violations, a line each, and then "unknown" if Pulumi would warn that it cannot run the rule. */
export function judge(name, given, config = {}) {
  const rule = rules.find((candidate) => candidate.name === name);
  const resources = [given].flat().map(present);
  const getConfig = () => config;
  const found = [];
  const report = (message) => found.push(message);
  try {
    for (const resource of resources) rule.validateResource({ ...resource, getConfig }, report);
    rule.validateStack?.({ resources, getConfig }, report);
  } catch (error) {
    if (!(error instanceof UnknownValueError)) throw error;
    found.push("unknown");
  }
  return found.join("\n");
}
