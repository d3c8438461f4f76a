import type { Group, Member } from "../../engine/model/cloud.ts";
import type { MagnumDriverName } from "./backend.ts";
import { parseHeatName } from "./server-names.ts";

export interface ScaleDownCheckInput {
  readonly driver: MagnumDriverName;
  /** The group as the engine saw it when it chose. */
  readonly given: Group;
  readonly size: number;
  readonly members: readonly Member[];
  readonly leaving: ReadonlySet<string>;
}

export const notDeleting = (members: readonly Member[]): Member[] =>
  members.filter(({ status }) => status !== "deleting");
const hasNotBooted = ({ status }: Member): boolean => status === "building" || status === "failed";

/**
 * Returns undefined unless every server's name shows its Heat index, because a renamed server holds an index that we
 * cannot see.
 */
function indexesOf(members: readonly Member[]): Set<number> | undefined {
  const names = members.flatMap(({ name }) => parseHeatName(name) ?? []);
  if (names.length < members.length || new Set(names.map(({ stack }) => stack)).size !== 1) return undefined;
  return new Set(names.map(({ index }) => Number(index)));
}

/**
 * Counts the slots without a server that a scale-down can safely give up. Heat keeps the lowest indexes that no resize
 * has named. For example, a group of size 4 with servers 0, 2 and 3 has one vacant slot. To remove server 2, the resize
 * names 1 and 2 and asks for 2 servers, which leaves 0 and 3. See _resource_names in
 * https://github.com/openstack/heat/blob/0009dbc48fe2131da7c22a7224c248dc1240908d/heat/engine/resources/openstack/heat/resource_group.py
 */
export function vacantSlotCount(driver: MagnumDriverName, group: Pick<Group, "size" | "status" | "members">): number {
  const present = notDeleting(group.members);
  if (driver !== "heat" || group.status === "changing" || !indexesOf(present)) return 0;
  return Math.max(0, group.size - present.length);
}

/** Returns why lowering the count could now remove a server that should stay, or undefined if that cannot happen. */
export function unsafeScaleDownReason({
  driver,
  given,
  size,
  members,
  leaving,
}: ScaleDownCheckInput): string | undefined {
  if (size !== given.size) return `its size has changed from ${given.size} to ${size}`;
  const present = notDeleting(members);
  const ids = new Set(present.map(({ id }) => id));
  const before = new Set(notDeleting(given.members).map(({ id }) => id));
  if (ids.symmetricDifference(before).size > 0) return "its servers have changed";
  if (!leaving.isSubsetOf(ids)) return "a server that is to go is not one of its own, or is going already";
  // If the group has a server too many, an earlier scale-down may have named that one already, and Heat would remove an
  // unnamed server instead.
  if (present.length + vacantSlotCount(driver, { ...given, members }) !== size) {
    return `it has ${present.length} servers for a size of ${size}`;
  }
  const unbooted = present.find(hasNotBooted);
  if (driver === "vexxhost" && unbooted && leaving.size < size) {
    return `server ${unbooted.name} has not booted, and until it has this driver cannot pick servers by name`;
  }
  return undefined;
}

/** Returns the value of `nodes_to_remove` for a resize. */
export function nodesToRemove(driver: MagnumDriverName, leaving: readonly Member[], count: number): string[] {
  const ids = leaving.map(({ id }) => id.toLowerCase());
  // A resize to zero needs no names. The VEXXHOST driver fails on names if any Machine lacks a providerID. See
  // resize_cluster in
  // https://github.com/vexxhost/magnum-cluster-api/blob/00cd894c9d67c0e4a2eb27301619e1094bf8f869/magnum_cluster_api/driver.py
  if (driver === "vexxhost") return count > 0 ? ids : [];
  if (driver !== "heat") return [];
  // Heat never reuses an index that was named, so naming them all keeps a later server from taking over an old Node.
  if (count === 0) return ids;
  // Heat may not know the id of a server that never finished booting, so its index is named too.
  return [...ids, ...leaving.filter(hasNotBooted).flatMap(({ name }) => parseHeatName(name)?.index ?? [])];
}

/**
 * Returns the Heat indexes below the highest member's that have no server. Each was named by an earlier resize, or its
 * server was deleted by hand. A higher index is never named, because Heat keeps the list and would later remove the
 * server that got that index:
 * https://github.com/openstack/heat/blob/0009dbc48fe2131da7c22a7224c248dc1240908d/heat/engine/resources/openstack/heat/resource_group.py
 */
export function vacantIndexes(members: readonly Member[]): string[] {
  const taken = indexesOf(members);
  if (!taken) return [];
  const below = Array.from({ length: Math.max(...taken) }, (_, index) => index);
  return below.filter((index) => !taken.has(index)).map(String);
}
