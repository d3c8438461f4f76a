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

/** Undefined unless every server shows its Heat index. A renamed one holds an index that we cannot see. */
function indexesOf(members: readonly Member[]): Set<number> | undefined {
  const names = members.flatMap(({ name }) => parseHeatName(name) ?? []);
  if (names.length < members.length || new Set(names.map(({ stack }) => stack)).size !== 1) return undefined;
  return new Set(names.map(({ index }) => Number(index)));
}

/**
 * How many places without a server a shrink can give up safely. Heat keeps the lowest indexes that were never named, so
 * once every index below the highest server's is named or stays, the count alone decides that nothing else is kept.
 */
export function vacantSlotCount(driver: MagnumDriverName, group: Pick<Group, "size" | "status" | "members">): number {
  const present = notDeleting(group.members);
  if (driver !== "heat" || group.status === "changing" || !indexesOf(present)) return 0;
  return Math.max(0, group.size - present.length);
}

/** Why lowering the count to the servers that stay could now remove any other server; undefined if it cannot. */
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
  // With a server too many, an earlier shrink may have named it already, and an unnamed one would go in its place.
  if (present.length + vacantSlotCount(driver, { ...given, members }) !== size) {
    return `it has ${present.length} servers for a size of ${size}`;
  }
  const unbooted = present.find(hasNotBooted);
  if (driver === "vexxhost" && unbooted && leaving.size < size) {
    return `server ${unbooted.name} has not booted, and until it has this driver cannot pick servers by name`;
  }
  return undefined;
}

/** What to put in `nodes_to_remove`. */
export function nodesToRemove(driver: MagnumDriverName, leaving: readonly Member[], count: number): string[] {
  const ids = leaving.map(({ id }) => id.toLowerCase());
  // At zero there is nothing to pick, and picking can fail.
  if (driver === "vexxhost") return count > 0 ? ids : [];
  if (driver !== "heat") return [];
  // Naming even at zero retires the indexes, so that a later server never takes over the Node of an old one.
  if (count === 0) return ids;
  // Heat may not know the id of a server that never finished.
  return [...ids, ...leaving.filter(hasNotBooted).flatMap(({ name }) => parseHeatName(name)?.index ?? [])];
}

/**
 * The Heat indexes below the highest member's that have no server: each is retired already, or its server was deleted
 * by hand. A higher one is never named, as Heat keeps the list and would later remove the server that got that index.
 */
export function vacantIndexes(members: readonly Member[]): string[] {
  const taken = indexesOf(members);
  if (!taken) return [];
  const below = Array.from({ length: Math.max(...taken) }, (_, index) => index);
  return below.filter((index) => !taken.has(index)).map(String);
}
