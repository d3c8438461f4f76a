import { createHash } from "node:crypto";
import type { Template } from "../../engine/journal.ts";
import type { Flavor } from "../../engine/model/cloud.ts";
import { EMPTY_TEMPLATE_FIELDS, openStackTemplate, templateFieldsOf } from "../openstack/template.ts";
import { describePair } from "./port-plans.ts";
import type { NovaPoolSpec, NovaSpec } from "./schema.ts";
import { recordedSettingsOf, settingsToRecord } from "./recorded-settings.ts";
import { unicodeSpellings } from "../unicode-spellings.ts";

/** A port with no settings counts as no entry. */
function hashedPorts({ ports }: NovaSpec): string[] {
  return Object.entries(ports)
    .flatMap(([network, { allowedAddressPairs = [], portSecurity, securityGroups, vnicType }]) => {
      const pairs =
        allowedAddressPairs.length > 0 ? [...new Set(allowedAddressPairs.map(describePair))].sort() : undefined;
      const fields = [pairs, portSecurity, securityGroups?.toSorted(), vnicType];
      return fields.some((field) => field !== undefined) ? JSON.stringify([network, ...fields]) : [];
    })
    .sort();
}

/** A pool without `join` gets no entry, so that it keeps the hash that it had before there was such a key. */
function hashedJoin({ join, kubeadm }: NovaSpec): object[] {
  const args = Object.entries(kubeadm?.kubeletExtraArgs ?? {}).map(([name, value]) => `${name}=${value}`);
  return join ? [{ join, args: args.sort(), ignored: [...new Set(kubeadm?.ignorePreflightErrors)].sort() }] : [];
}

/** This hash goes into group names, so a change to it for an existing config rolls every Nova pool. */
export function novaTemplateHash(nova: NovaSpec): string {
  const { networks, securityGroups, zones, keyPair, serverGroup, userData, bootVolume, metadata, configDrive } = nova;
  const hashedFields = [
    ...[networks, securityGroups, zones].map((list) => list.toSorted()),
    ...[keyPair, serverGroup, userData?.trimEnd(), bootVolume?.size, bootVolume?.type, configDrive],
    Object.entries(metadata).sort(([a], [b]) => (a < b ? -1 : 1)),
    ...hashedPorts(nova),
    ...hashedJoin(nova),
  ];
  return createHash("sha256").update(JSON.stringify(hashedFields)).digest("hex").slice(0, 16);
}

export const buildNovaTemplate = (spec: NovaPoolSpec, imageId: string, flavor: Flavor): Template =>
  openStackTemplate(spec, imageId, flavor, {
    ...EMPTY_TEMPLATE_FIELDS,
    ...(spec.nova && { machine: novaTemplateHash(spec.nova), nova: settingsToRecord(spec.nova) }),
  });

/**
 * The template has no digest of the user data or the metadata alone. They are the same if, together with the recorded
 * settings, they give the recorded hash. `nova.secrets` is in no hash, so nothing tells whether that has changed.
 */
export function changedNovaSecrets({ nova }: NovaPoolSpec, template: Template): string[] {
  const recorded = recordedSettingsOf(template);
  if (!nova || !recorded) return [];
  const { userData, metadata } = nova;
  const isSame = unicodeSpellings({ userData, metadata }, template).some(
    (unrecorded) => novaTemplateHash({ ...recorded, ...unrecorded }) === templateFieldsOf(template).machine,
  );
  if (isSame) return [];
  const hasMetadata = Object.keys({ ...recorded.metadata, ...metadata }).length > 0;
  return [hasMetadata ? "nova.userData or nova.metadata" : "nova.userData"];
}
