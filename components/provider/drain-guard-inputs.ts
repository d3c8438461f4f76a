/** Turns a drain's inputs, parts of which a preview may not know yet, into a request. */
import { parseAccess } from "../../src/config/cluster-access.ts";
import { ACCESS_KEYS } from "../../src/config/keys.ts";
import type { GuardRequest } from "../../src/service/index.ts";
import { ConfigError } from "../../src/lib/errors.ts";
import { isMapping } from "../../src/lib/mapping.ts";
import { BUILT_IN_HOOK_KEYS } from "../../src/config/schema/hooks.ts";
import { describeUnknownKey, section, toFieldErrors } from "../../src/config/schema/objects.ts";
import { basePoolShape } from "../../src/config/schema/base-pool.ts";
import { tryParseDrainSettings } from "../../src/config/schema/drain-settings.ts";
import { unknownPaths } from "./pool-inputs.ts";
import type { DrainInputs } from "../drain-guard/contract.ts";

const SETTING_KEYS = ["onDelete", "rollout", "hooks", "controlPlane"];

const controlPlaneSetting = section({ controlPlane: basePoolShape.controlPlane });

export type ParsedDrainInputs = Pick<GuardRequest, "access" | "target" | "settings" | "controlPlane">;

/** Throws a ConfigError with every field error in the known inputs. Returns undefined while any input is unknown. */
export function parseDrainInputs({
  resourceId,
  nodeGroup,
  access: given,
  settings,
}: DrainInputs): ParsedDrainInputs | undefined {
  const unknown = [given, settings, resourceId, nodeGroup].flatMap((value) => unknownPaths(value));
  const { access, fieldErrors: accessErrors } = parseAccess(given);
  const { onDelete, rollout, hooks, controlPlane } = settings;
  const { data: plane, error: planeError } = controlPlaneSetting.safeParse({ controlPlane });
  const { settings: parsed, fieldErrors: settingErrors } = tryParseDrainSettings({ onDelete, rollout, hooks });
  const mayLackCluster = nodeGroup === undefined && (given.cluster ?? undefined) === undefined;
  const errors = [
    ...accessErrors.filter(({ path }) => !(path === "cluster" && mayLackCluster)),
    ...settingErrors,
    ...(planeError ? toFieldErrors(planeError) : []),
    ...BUILT_IN_HOOK_KEYS.filter((key) => isMapping(hooks) && hooks[key] !== undefined).map((key) => ({
      path: `hooks.${key}`,
      message: "needs a NodePool, as a guard never sees a node return. Use a preDrain hook.",
    })),
    ...Object.keys(settings)
      .filter((key) => !SETTING_KEYS.includes(key))
      .map((key) => ({ path: key, message: describeUnknownKey(key, [...ACCESS_KEYS, ...SETTING_KEYS]) })),
  ].filter(({ path }) => !unknown.includes(path));
  if (errors.length > 0) throw new ConfigError(errors);
  if (!parsed || unknown.length > 0) return undefined;
  return {
    access,
    target:
      nodeGroup === undefined ? { kind: "server", id: resourceId.toLowerCase() } : { kind: "group", name: nodeGroup },
    settings: parsed,
    controlPlane: plane?.controlPlane,
  };
}
