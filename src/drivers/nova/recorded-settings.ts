/** A template records the `nova` settings that its servers are made with, except for the secrets. */
import type { Template } from "../../engine/journal.ts";
import { configOfTemplate, rehashed } from "../openstack/template.ts";
import { novaSchema, type NovaSpec } from "./schema.ts";

const RECORDED_KEYS = [
  "networks",
  "securityGroups",
  "ports",
  "keyPair",
  "serverGroup",
  "zones",
  "join",
  "kubeadm",
  "bootVolume",
  "configDrive",
] as const satisfies readonly (keyof NovaSpec)[];

/** A server's metadata may hand it a token, so only its keys are kept. */
export const settingsToRecord = (nova: NovaSpec): Record<string, unknown> => ({
  ...Object.fromEntries(RECORDED_KEYS.flatMap((key) => (nova[key] === undefined ? [] : [[key, nova[key]]]))),
  metadata: Object.fromEntries(Object.keys(nova.metadata).map((key) => [key, "hidden"])),
});

/**
 * Returns undefined for a template from an earlier release. It does so too for a group that was found without a
 * journal, whose template has the group's hash beside the settings of another config.
 */
export const recordedSettingsOf = (template: Template): NovaSpec | undefined =>
  template.nova !== undefined && rehashed(template).hash === template.hash
    ? novaSchema.safeParse(template.nova).data
    : undefined;

export function novaConfigOf(template: Template): Record<string, unknown> {
  const nova = recordedSettingsOf(template);
  const settings = nova ? RECORDED_KEYS.map((key) => [`nova.${key}`, nova[key]] as const) : [];
  return { ...configOfTemplate(template), ...Object.fromEntries(settings) };
}
