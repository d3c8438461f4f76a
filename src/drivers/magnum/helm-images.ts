/**
 * Works out which image the Helm driver boots. It resolves the cluster template's image afresh on every change, and
 * gives it to the control plane and every group. See _update_helm_release in
 * https://github.com/openstack/magnum-capi-helm/blob/a8b82c24/magnum_capi_helm/driver.py
 */
import type { GroupRecord } from "../../clients/openstack/magnum/records.ts";
import { isUuid } from "../../config/schema/values.ts";
import type { Group } from "../../engine/model/cloud.ts";
import { runningImageOf } from "../../engine/model/image-drift.ts";
import type { FieldError } from "../../lib/errors.ts";
import type { ImageLookup } from "./driver-lookups.ts";

/** `imageId` is the image that Magnum's record of the group names. */
export type RecordedGroup = Pick<Group, "controlPlane" | "status" | "members" | "imageId">;

const imageOfServers = ({ members }: RecordedGroup): string | undefined =>
  runningImageOf({ members, imageId: undefined });

/** Returns the image with which the release was last installed, unless the control plane is changing or hidden. */
export function controlPlaneImageOf(groups: readonly RecordedGroup[]): string | undefined {
  const controlPlane = groups.find((group) => group.controlPlane && group.status !== "changing");
  return controlPlane && imageOfServers(controlPlane);
}

export function groupsNewerThanControlPlane(
  records: readonly Pick<GroupRecord, "name" | "created_at">[],
  groups: readonly RecordedGroup[],
  servers: ReadonlyMap<string, { readonly createdAt: number }>,
): Set<string> {
  const masters = groups.flatMap(({ controlPlane, members }) => (controlPlane ? members : []));
  const since = Math.max(...masters.map(({ id }) => servers.get(id)?.createdAt ?? Infinity));
  return new Set(records.flatMap(({ name, created_at }) => (Date.parse(created_at) >= since ? name : [])));
}

/**
 * The chart takes an image for each group, but no release up to 1.4.0 passes one. No API tells a driver that does from
 * one that does not, so the only proof is a group that runs its own image beside a control plane that runs the
 * template's. A group that is older than the control plane's servers proves nothing, as an upgrade may be yet to reach it.
 */
export function provesGroupImages<Recorded extends RecordedGroup>(
  groups: readonly Recorded[],
  templateImageId: string | undefined,
  isNewerThanControlPlane: (group: Recorded) => boolean,
): boolean {
  if (templateImageId === undefined || controlPlaneImageOf(groups) !== templateImageId) return false;
  return groups.filter(isNewerThanControlPlane).some((group) => {
    const running = imageOfServers(group);
    return (
      group.status === "stable" && running !== undefined && running !== templateImageId && running === group.imageId
    );
  });
}

/** Returns why any change to a group would fail, or would replace every node of the cluster with no regard to us. */
export function releaseBlocker(
  reference: string,
  found: ImageLookup | undefined,
  groups: readonly RecordedGroup[],
): FieldError | undefined {
  if (!found) return undefined;
  const upgrade = `"openstack coe cluster upgrade" with a template that gives its image by id`;
  if (found.id === undefined) {
    const message =
      `its template's image, ${reference}, is deleted or shares its name, and this Magnum driver looks it up to ` +
      `change any node group. Run ${upgrade}, or use a Nova pool.`;
    return { path: "cluster", message, reason: "ImageOrFlavorUnavailable" };
  }
  const running = controlPlaneImageOf(groups);
  if (isUuid(reference) || running === undefined || running === found.id) return undefined;
  const message =
    `its template names the image "${reference}", which is now ${found.id}, while the cluster runs ${running}. On a ` +
    "change to any node group, this Magnum driver would replace every node, those of the control plane too. Have the " +
    `name given back to ${running}, or run ${upgrade}.`;
  return { path: "cluster", message, reason: "UnsupportedByDriver" };
}
