/** What decisions may ask about a pool's driver. The answers are pure, and none of them says which driver it is. */
import type { FieldError } from "../../lib/errors.ts";
import type { Template } from "../journal.ts";
import type { Group, GroupSettings } from "./cloud.ts";
import type { GoalSpec } from "./goal-spec.ts";

/** What holds for every group of a driver. What differs from group to group is in `GroupCapabilities`. */
export interface DriverCapabilities {
  /** A group can exist without servers, so that an autoscaler can grow it from zero. */
  readonly emptyGroups: boolean;
  /** An autoscaler knows the driver's groups by name, and has to be told of each new generation. */
  readonly autoscalerGroups: boolean;
  /** The cloud may list a server long after the request for it, and cannot tell a repeated request from a new one. */
  readonly lateServers: boolean;
  /** Each request names the image, so one group may boot another image than it did before. */
  readonly imagePerServer: boolean;
}

export interface SettingMismatch {
  /** The config key. */
  readonly path: string;
  readonly actual: string | number | undefined;
  readonly wanted: string | number | undefined;
}

export interface KubeletVersion {
  /** The config key that brings this version. */
  readonly path: string;
  readonly version: string | undefined;
}

export interface DriverRules {
  readonly capabilities: DriverCapabilities;
  /** What the operator should check when a new server does not join, such as "the image". */
  readonly joinFailureHint: string;
  /** What the operator can do when the cloud boots the cluster template's image in place of the pool's. */
  readonly forcedImageRemedy: string;
  /** The driver's own fields for the template of a group that was found without a journal or a config. */
  readonly emptyTemplateFields: Readonly<Record<string, unknown>>;
  /** Undefined if these are the settings of one of this driver's groups. Otherwise, why the pool cannot have it. */
  foreignGroupError(settings: GroupSettings): FieldError | undefined;
  /** The config keys behind the driver's own fields in which two templates differ. */
  changedKeys(a: Template, b: Template): string[];
  /** Where a group that is to be adopted differs from the driver's own fields of the template. */
  groupMismatches(group: Group, template: Template): SettingMismatch[];
  /** The kubelet versions that the driver's own settings ask for. */
  kubeletVersions(template: Template, inherited: GroupSettings): KubeletVersion[];
  /**
   * Returns the template that the same config would have with this image's id, hash included. A driver has this if its
   * cloud may move a group to another image by itself.
   */
  readonly withImage?: ((template: Template, imageId: string) => Template) | undefined;
  /** The zones in which new servers boot. It is empty if the cloud chooses. */
  zones(spec: GoalSpec, template: Template): readonly string[];
}

/** The rules of a driver whose groups live in the cloud, and whose templates have no fields of its own. */
export const DEFAULT_DRIVER_RULES: DriverRules = {
  capabilities: { emptyGroups: true, autoscalerGroups: true, lateServers: false, imagePerServer: false },
  joinFailureHint: "the image",
  forcedImageRemedy: "Upgrade the cluster to a template with the new image.",
  emptyTemplateFields: {},
  foreignGroupError: () => undefined,
  changedKeys: () => [],
  groupMismatches: () => [],
  kubeletVersions: () => [],
  zones: () => [],
};

export const driverRulesOf = (goal: { readonly driverRules?: DriverRules | undefined }): DriverRules =>
  goal.driverRules ?? DEFAULT_DRIVER_RULES;
