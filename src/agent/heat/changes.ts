/** What an update would do to a server, from what its resources have and what the template wants. */
import type { Fields } from "../../clients/openstack/heat-schemas.ts";
import {
  definitionOf,
  evaluateCondition,
  isScalar,
  listOf,
  mapOf,
  type TemplateScope,
  UNKNOWN,
  desiredPropertiesOf,
} from "./template.ts";
import { isMapping } from "../../lib/mapping.ts";

export const SERVER_TYPE = "OS::Nova::Server";

export interface ServerChange {
  /** This completes the sentence "Heat…". It names properties and never quotes their values, which can hold secrets. */
  readonly what: string;
  /** If Heat touches the resource, the machine is sure to start again. */
  readonly restarts: boolean;
  /** The resource that changes, if it is not the server. */
  readonly by?: string;
  /** Every software deployment that may run on the server in this update. Absent if that is not known. */
  readonly deployments?: readonly string[];
}

export interface PropertyComparison {
  readonly has: Fields;
  readonly wanted: unknown;
}

/** Heat changes these without disturbing the machine. */
const NON_DISRUPTIVE_PROPERTIES = /^(metadata|tags|.*_update_policy)$/;

/** Heat may pass a number to a nested stack as text. */
function isSame(has: unknown, wanted: unknown): boolean {
  if (isScalar(has) && isScalar(wanted)) return String(has) === String(wanted);
  if (Array.isArray(has) && Array.isArray(wanted)) {
    return has.length === wanted.length && has.every((item, at) => isSame(item, wanted[at]));
  }
  if (isMapping(has) && isMapping(wanted)) return differences({ has, wanted }).length === 0;
  return (has ?? null) === null && (wanted ?? null) === null;
}

/** Returns the keys whose values differ, or cannot be evaluated. */
function differences({ has, wanted }: PropertyComparison): string[] {
  if (!isMapping(wanted)) return ["properties"];
  const keys = new Set([...Object.keys(has), ...Object.keys(wanted)]);
  return [...keys].filter((key) => !isSame(has[key], wanted[key])).sort();
}

export function serverChange(comparison: PropertyComparison): ServerChange | undefined {
  const wanted = mapOf(comparison.wanted);
  const keys = differences(comparison).filter((key) => !NON_DISRUPTIVE_PROPERTIES.test(key));
  const knownChanges = keys.filter((key) => wanted[key] !== UNKNOWN);
  if (keys.length === 0) return undefined;
  const restarting = ["image", "flavor", ...(wanted.user_data_update_policy === "IGNORE" ? [] : ["user_data"])];
  return {
    what: knownChanges.length > 0 ? `changes its ${knownChanges.join(", ")}` : `may change its ${keys.join(", ")}`,
    restarts: knownChanges.some((key) => restarting.includes(key)),
  };
}

export function deploymentChange(name: string, comparison: PropertyComparison): ServerChange | undefined {
  if (differences(comparison).length === 0) return undefined;
  const [has, wanted] = [mapOf(comparison.has.input_values), mapOf(mapOf(comparison.wanted).input_values)];
  // Magnum's upgrade script reads these inputs. It reports success first, and then reboots into the new system:
  // https://github.com/openstack/magnum/blob/f9e13270eee987c076952e286a99a09c8e32f6af/magnum/drivers/common/templates/kubernetes/fragments/upgrade-kubernetes.sh
  const restarts = ["ostree_commit_input", "ostree_remote_input"].some(
    (key) => isScalar(wanted[key]) && wanted[key] !== "" && wanted[key] !== has[key],
  );
  return { what: `runs ${name} on it`, restarts, by: name };
}

/** The software deployments that an update could run on this server. One that does not exist yet may run at once. */
export function deploymentsOn(serverId: string, scope: TemplateScope): string[] {
  return Object.keys(mapOf(scope.template.resources)).filter((name) => {
    const { type, condition = true } = definitionOf(name, scope);
    if (!/Deployment(s|Group)?$/.test(String(type)) || evaluateCondition(condition, scope) === false) return false;
    const { server, actions } = mapOf(desiredPropertiesOf(name, scope));
    if (typeof server === "string" && server.toLowerCase() !== serverId) return false;
    if (!Array.isArray(actions) || listOf(actions).includes(UNKNOWN)) return true;
    return actions.includes("UPDATE") || (actions.includes("CREATE") && !scope.ids[name]);
  });
}
