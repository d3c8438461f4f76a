/**
 * Finds out whether an image fits a flavor and its root disk, as Nova and Cinder would when the server is requested.
 * See _validate_flavor_image_nostatus in https://opendev.org/openstack/nova/src/branch/master/nova/compute/api.py and
 * check_image_metadata in https://opendev.org/openstack/cinder/src/branch/master/cinder/volume/volume_utils.py
 */
import type { Glance, ImageRequirements } from "../../clients/openstack/glance.ts";
import type { Nova } from "../../clients/openstack/nova.ts";
import type { Template } from "../../engine/journal.ts";
import type { Group } from "../../engine/model/cloud.ts";
import type { FieldError } from "../../lib/errors.ts";
import { isBuilt } from "./quota.ts";
import { imageNameOf } from "../../engine/model/template-image.ts";

export interface RootDisk {
  /** The boot volume's size in GiB. It is undefined if servers boot from the flavor's own disk. */
  readonly volumeGiB: number | undefined;
  /** The config key that gives servers a boot volume of some size, if the driver has one. */
  readonly volumeKey: string | undefined;
  /** Groups whose servers were requested as this pool's will be. They show what the cloud's policy allows. */
  readonly precedents: readonly Group[];
}

const unavailable = (path: string, message: string): FieldError[] => [
  { path, message, reason: "ImageOrFlavorUnavailable" },
];

function diskErrors(
  template: Template,
  { minDiskGiB, sizeGiB }: ImageRequirements,
  { volumeGiB, volumeKey }: RootDisk,
  flavorGiB: number,
): FieldError[] {
  const { flavor } = template;
  const neededGiB = Math.max(minDiskGiB, sizeGiB);
  const need = `image "${imageNameOf(template)}" needs a disk of ${neededGiB} GiB`;
  if (volumeGiB === undefined) {
    // A flavor with no disk gives a server one of the image's own size.
    if (flavorGiB === 0 || flavorGiB >= neededGiB) return [];
    const orVolume = volumeKey === undefined ? "" : `, or set ${volumeKey}`;
    return unavailable(
      "flavor",
      `${need}, and flavor ${flavor.name} has ${flavorGiB}. Choose a larger one${orVolume}.`,
    );
  }
  if (volumeGiB >= neededGiB) return [];
  const remedy = volumeKey === undefined ? "Choose a smaller image." : `Set it to ${neededGiB} or more.`;
  return unavailable(volumeKey ?? "image", `${need}, and the boot volume has ${volumeGiB}. ${remedy}`);
}

/** By default only an administrator may boot such a server, but some clouds allow it to all. */
async function mayBootWithNoDisk(nova: Nova, { precedents }: RootDisk): Promise<boolean> {
  const hasBootedWithNoDisk = async ({ members, flavorName }: Group): Promise<boolean> => {
    const member = members.find(isBuilt);
    if (!member || (await nova.findFlavor(flavorName))?.diskGiB !== 0) return false;
    return (await nova.server(member.id))?.imageId !== undefined;
  };
  return (await nova.isAdministrator()) || (await Promise.all(precedents.map(hasBootedWithNoDisk))).includes(true);
}

/** An image or a flavor that no longer exists is reported elsewhere. */
export async function imageFitErrors(
  { glance, nova }: { readonly glance: Glance; readonly nova: Nova },
  template: Template,
  disk: RootDisk,
): Promise<FieldError[]> {
  const [needs, flavor] = await Promise.all([
    glance.requirements(template.imageId),
    nova.findFlavor(template.flavor.id),
  ]);
  if (!needs || !flavor) return [];
  const errors = diskErrors(template, needs, disk, flavor.diskGiB ?? 0);
  if (flavor.ramMiB < needs.minRamMiB) {
    const need = `image "${imageNameOf(template)}" needs ${needs.minRamMiB} MiB of RAM`;
    errors.push(
      ...unavailable("flavor", `${need}, and flavor ${flavor.name} has ${flavor.ramMiB}. Choose a larger one.`),
    );
  }
  if (flavor.diskGiB === 0 && disk.volumeGiB === undefined && !(await mayBootWithNoDisk(nova, disk))) {
    const orVolume = disk.volumeKey === undefined ? "" : `, or set ${disk.volumeKey}`;
    const cause = `flavor ${flavor.name} has no disk, so Nova boots it only from a volume`;
    errors.push(...unavailable("flavor", `${cause}. Choose a flavor with a disk${orVolume}.`));
  }
  return errors;
}
