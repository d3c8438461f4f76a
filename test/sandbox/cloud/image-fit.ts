import type { Flavor } from "../servers.ts";
import { Refusal } from "./http.ts";
import { diskGiBOf, type Image } from "./inventory.ts";

const GIB = 2 ** 30;

/**
 * Nova's reason not to put this image on a member's server, if it has one. It follows `_validate_flavor_image` in
 * https://github.com/openstack/nova/blob/master/nova/compute/api.py
 */
export function imageRefusal(image: Image, flavor: Flavor, bootVolumeGiB: number | undefined): Refusal | undefined {
  const invalid = (message: string): Refusal => new Refusal(400, message);
  const minimum = `minimum size is ${image.minDiskGiB * GIB} bytes.`;
  if (image.status !== "active") return invalid(`Image ${image.id} is not active.`);
  if (flavor.ramMiB < image.minRamMiB) return invalid("Flavor's memory is too small for requested image.");
  if (bootVolumeGiB !== undefined) {
    if (bootVolumeGiB >= image.minDiskGiB) return undefined;
    return invalid(
      "Volume is smaller than the minimum size specified in image metadata. " +
        `Volume size is ${bootVolumeGiB * GIB} bytes, ${minimum}`,
    );
  }
  const diskGiB = diskGiBOf(flavor);
  if (diskGiB === 0) return new Refusal(403, "Only volume-backed servers are allowed for flavors with zero disk.");
  if (image.sizeBytes > diskGiB * GIB) {
    return invalid(
      "Flavor's disk is too small for requested image. " +
        `Flavor disk is ${diskGiB * GIB} bytes, image is ${image.sizeBytes} bytes.`,
    );
  }
  if (diskGiB >= image.minDiskGiB) return undefined;
  return invalid(
    "Flavor's disk is smaller than the minimum size specified in image metadata. " +
      `Flavor disk is ${diskGiB * GIB} bytes, ${minimum}`,
  );
}
