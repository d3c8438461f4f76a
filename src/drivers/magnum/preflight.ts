/** Checks a Magnum pool against the cloud. It writes nothing. */
import type { Template } from "../../engine/journal.ts";
import type { CloudView, Group, GroupSettings } from "../../engine/model/cloud.ts";
import type { Labels } from "../../engine/model/cluster.ts";
import type { FieldError, Problem } from "../../lib/errors.ts";
import { ifReadable } from "../../lib/errors.ts";
import { imageFitErrors } from "../openstack/image-fit.ts";
import type { MagnumLabels } from "../openstack/template.ts";
import type { PoolChange, PreparedPool } from "../plugin.ts";
import type { MagnumClients } from "./clients.ts";
import { ignoredLabelChanges, nodeMetadataWarnings } from "./ignored-settings.ts";
import type { MagnumObserver } from "./observer.ts";
import { bootVolumeOf, type UsageContext, volumeLabelsOf } from "./quota-usage.ts";
import { magnumLabelsOf, mergeMagnumLabels } from "./rules.ts";
import { imageNameOf } from "../../engine/model/template-image.ts";

/**
 * The Heat driver reads the cluster's key pair as the user who creates the group, and goes on without it if that user
 * has none of its name. See get_ssh_key in https://github.com/openstack/magnum/blob/22.0.0/magnum/common/nova.py
 */
async function keyPairWarnings({ nova }: MagnumClients, { cluster, backend }: UsageContext): Promise<Problem[]> {
  const { keypair } = cluster;
  if (backend.driver !== "heat" || !keypair || (await ifReadable(nova.hasKeyPair(keypair))) !== false) return [];
  const message =
    `The new nodes will have no SSH key, because the cluster's key pair "${keypair}" belongs to another user. To keep ` +
    `it, run "openstack keypair create --public-key FILE ${keypair}" as the user who runs the rollout.`;
  return [{ reason: "UnresolvedReference", message }];
}

async function stuckStackWarnings(
  { magnum }: MagnumClients,
  observer: MagnumObserver,
  { cluster, backend }: UsageContext,
  { name, count }: { readonly name: string; readonly count: number },
): Promise<Problem[]> {
  const records = backend.driver === "heat" ? await magnum.groups(cluster.uuid) : [];
  const record = records.find((each) => each.name === name);
  if (!record || !(await observer.stuckStacks.wouldFail(record, records, count))) return [];
  const message =
    `Heat cannot shrink node group ${name}, because its stack uses a retired image or flavor. Its drained servers are ` +
    "then deleted through Nova. Magnum will show UPDATE_FAILED, and their ports and volumes stay in the stack until " +
    "Heat can update or delete it. To avoid that for a deactivated image, reactivate it first.";
  return [{ reason: "CleanupIncomplete", message }];
}

/**
 * The VEXXHOST driver looks for the property only after Magnum has accepted the group. See lookup_image in
 * https://github.com/vexxhost/magnum-cluster-api/blob/3890a362/magnum_cluster_api/utils.py
 */
async function osDistroErrors(
  { lookups }: MagnumObserver,
  { backend }: UsageContext,
  template: Template,
): Promise<FieldError[]> {
  const { imageId } = template;
  const found = backend.driver === "vexxhost" ? await lookups.image(imageId) : undefined;
  if (found?.id === undefined || found.hasOsDistro) return [];
  const message =
    `image "${imageNameOf(template)}" has no os_distro property, which this Magnum driver requires. Set it, as in ` +
    `"openstack image set --os-distro ubuntu ${imageId}".`;
  return [{ path: "image", message, reason: "ImageOrFlavorUnavailable" }];
}

/** An adoption changes no label, since it requires those that the group has. */
function appliedLabelsOf({ pool: { journal }, spec, template }: PoolChange): MagnumLabels {
  if (journal?.settled) return magnumLabelsOf(journal.settled);
  return spec.adopt === undefined ? {} : magnumLabelsOf(template);
}

/** If nothing shows Magnum's default, the root disk may be a volume of any size, so no image is too large for it. */
function bootVolumeGiB(context: UsageContext, labels: Labels): number | undefined {
  const known = volumeLabelsOf(context.backend, labels).boot_volume_size ?? context.defaultBootVolume;
  return known === undefined ? Infinity : bootVolumeOf(context, labels)?.size;
}

function describeChange(
  { pool: { journal }, template, spec }: PoolChange,
  { groups, defaults }: CloudView,
): { current: Group | undefined; inherited: GroupSettings; isNewGeneration: boolean } {
  const current = groups.get(journal?.settled?.group ?? spec.adopt ?? "");
  return {
    current,
    inherited: journal?.inherited ?? current?.settings ?? defaults.settings,
    isNewGeneration: !spec.inPlace && (journal ? journal.settled?.hash !== template.hash : !current),
  };
}

export async function prepareMagnumPool(
  clients: MagnumClients,
  observer: MagnumObserver,
  change: PoolChange,
): Promise<PreparedPool> {
  const { pool, template } = change;
  const view = await change.readView();
  const context = await observer.usageContext();
  const { current, inherited, isNewGeneration } = describeChange(change, view);
  const sizeAfter = isNewGeneration ? 0 : (template.range?.max ?? template.size);
  const { driver } = context.backend;
  const ignored = ignoredLabelChanges(driver, appliedLabelsOf(change), template);
  const [distroErrors, fitErrors, ...warnings] = await Promise.all([
    osDistroErrors(observer, context, template),
    imageFitErrors(clients, template, {
      volumeGiB: bootVolumeGiB(context, mergeMagnumLabels(inherited.labels, magnumLabelsOf(template))),
      volumeKey: driver === "vexxhost" ? "magnumLabels.boot_volume_size" : undefined,
      precedents: [...view.groups.values()],
    }),
    isNewGeneration ? keyPairWarnings(clients, context) : [],
    current && sizeAfter < current.size
      ? stuckStackWarnings(clients, observer, context, { name: current.name, count: sizeAfter })
      : [],
  ]);
  return {
    pool,
    bootErrors: [...distroErrors, ...fitErrors],
    warnings: [...warnings.flat(), ...ignored.warnings, ...nodeMetadataWarnings(driver, template)],
    equivalentHash: ignored.equivalentHash,
    ignoredKeys: ignored.keys,
  };
}
