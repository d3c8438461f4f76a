/** Finds the journal that a goal may act on. Each pool has one owner. */
import type { FieldError } from "../../../lib/errors.ts";
import type { Reason } from "../../../lib/reasons.ts";
import { parseGenerationHash } from "../../model/generation.ts";
import type { Goal } from "../../goal.ts";
import type { Journal, PoolOwner } from "../../journal.ts";
import { orphanedGroups } from "../../model/orphaned-groups.ts";
import type { Snapshot } from "../snapshot.ts";
import { adoptionErrors, discoverJournal, groupsMadeFor } from "./discovery.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";

export type OwnershipResult =
  | { readonly kind: "refused"; readonly fieldErrors: readonly FieldError[] }
  /** This owner has nothing to delete or drain. */
  | { readonly kind: "none" }
  /** The journal replaces the one that is stored under `formerName`. */
  | { readonly kind: "owned"; readonly journal: Journal; readonly formerName?: string | undefined };

const refuse = (reason: Reason, path: string, message: string): OwnershipResult => ({
  kind: "refused",
  fieldErrors: [{ path, message, reason }],
});

function refuseLateAdoption(
  { cloud }: Snapshot,
  { spec: { adopt } }: Goal,
  journal: Journal,
): OwnershipResult | undefined {
  if (adopt === undefined || adopt === journal.adopted || !cloud.groups.has(adopt)) return undefined;
  if (journal.generations.some(({ group }) => group === adopt)) return undefined;
  return refuse(
    "ImmutableField",
    "adopt",
    `only a new pool can adopt a group. Restore this key, or declare another pool for ${adopt}.`,
  );
}

function resolveWithoutJournal(snapshot: Snapshot, goal: Goal): OwnershipResult {
  // One journal cannot hold the groups of two drivers.
  const [foreignGroupError] = groupsMadeFor(snapshot, goal).flatMap(
    ({ settings }) => driverRulesOf(goal).foreignGroupError(settings) ?? [],
  );
  if (goal.kind === "apply" && foreignGroupError) return { kind: "refused", fieldErrors: [foreignGroupError] };
  const fieldErrors = adoptionErrors(snapshot, goal);
  if (fieldErrors.length > 0) return { kind: "refused", fieldErrors };
  const journal = discoverJournal(snapshot, goal);
  return journal ? { kind: "owned", journal } : { kind: "none" };
}

/** An owner that replaces another has a new id, and the owner of a renamed pool has a new name as well. */
const isSameOrReplacementOwner = (owner: PoolOwner, held: PoolOwner, isRenamed: boolean): boolean =>
  held.id === owner.id || (held.scope === owner.scope && (held.name === owner.name || isRenamed));

/** A rename that was interrupted leaves two journals, which name the same groups. */
const shareGroups = (a: Journal, b: Journal): boolean =>
  a === b || a.generations.some(({ group }) => b.generations.some((other) => other.group === group));

function withOrphanedGroups(snapshot: Snapshot, goal: Goal, journal: Journal): Journal {
  const unclaimed = groupsMadeFor(snapshot, goal);
  const orphaned = orphanedGroups(journal, snapshot.cloud, driverRulesOf(goal), (id) =>
    snapshot.cluster.nodeOfServer(id),
  )
    .filter((group) => unclaimed.includes(group))
    .map(({ name }) => ({ group: name, hash: parseGenerationHash(journal.pool, name) ?? "unknown" }));
  return { ...journal, generations: [...journal.generations, ...orphaned] };
}

export function resolveOwnership(snapshot: Snapshot, goal: Goal): OwnershipResult {
  const { kind, spec, owner } = goal;
  const { name, renamedFrom } = spec;
  const own = snapshot.journals.get(name);
  // If the ids differ, a replacement has taken the pool over, and the front end is only deleting the former owner.
  if (own && kind !== "apply") {
    return own.owner.id === owner.id
      ? { kind: "owned", journal: withOrphanedGroups(snapshot, goal, own) }
      : { kind: "none" };
  }
  const former =
    kind === "apply" && renamedFrom !== undefined && renamedFrom !== name
      ? snapshot.journals.get(renamedFrom)
      : undefined;
  const journal = own ?? former;
  if (!journal) return resolveWithoutJournal(snapshot, goal);
  if (!isSameOrReplacementOwner(owner, journal.owner, !own)) {
    const message =
      `pool ${journal.pool} of this cluster already belongs to ${journal.owner.name} in ${journal.owner.scope}. ` +
      "Choose another name, or delete it there with onDelete: retain.";
    return refuse("OwnershipConflict", own ? "" : "renamedFrom", message);
  }
  const formerName = former && shareGroups(former, journal) ? former.pool : undefined;
  const claimed = { ...withOrphanedGroups(snapshot, goal, journal), pool: name, owner };
  return refuseLateAdoption(snapshot, goal, journal) ?? { kind: "owned", journal: claimed, formerName };
}
