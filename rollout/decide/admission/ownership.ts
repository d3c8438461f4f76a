/** Finds the journal that a goal may act on, or makes the first one. Each group has one owner. */
import { isDeepStrictEqual } from "node:util";
import type { ConfigFault } from "../../errors.ts";
import { hashInName, mergeMagnumLabels } from "../../generation.ts";
import type { Goal } from "../../goal.ts";
import { type Journal, JOURNAL_VERSION, type PlacedShape, type Shape } from "../../journal.ts";
import type { Group } from "../../model/cloud.ts";
import type { Snapshot } from "../snapshot.ts";

export type Claim =
  | { readonly kind: "refused"; readonly faults: readonly ConfigFault[] }
  /** There is nothing of this owner's to delete. */
  | { readonly kind: "none" }
  /** `formerName` has a journal that this one replaces. */
  | { readonly kind: "owned"; readonly journal: Journal; readonly formerName?: string | undefined };

const refuse = (path: string, message: string): Claim => ({ kind: "refused", faults: [{ path, message }] });

const claimant = ({ journals }: Snapshot, name: string): Journal | undefined =>
  journals.values().find(({ generations }) => generations.some(({ group }) => group === name));

function mismatches(group: Group, shape: Shape): ConfigFault[] {
  const { labels } = group.settings;
  const merged = mergeMagnumLabels(labels, shape.magnumLabels);
  const differing = Object.keys(shape.magnumLabels).filter((key) => merged[key] !== labels[key]);
  // A name that no longer resolves says nothing, so ask the servers.
  const imageId = group.imageId ?? group.members.find((member) => member.imageId)?.imageId ?? shape.imageId;
  const facts: [path: string, actual: string | number | undefined, wanted: string | number | undefined][] = [
    ["image", imageId, shape.imageId],
    ["flavor", group.flavorName, shape.flavor.name],
    ["size", group.size, shape.size],
    ...differing.map((key): [string, string | undefined, string | undefined] => [
      `magnumLabels.${key}`,
      labels[key],
      merged[key],
    ]),
  ];
  return facts
    .filter(([, actual, wanted]) => !isDeepStrictEqual(actual, wanted))
    .map(([path, actual, wanted]) => ({
      path,
      message:
        `is ${wanted ?? "null"}, but node group ${group.name} has ${actual ?? "none"}. Adopting moves nothing: ` +
        'set what the group has, run "pulumi up", and change it afterwards.',
    }));
}

function adoptionFaults(snapshot: Snapshot, name: string): ConfigFault[] {
  const group = snapshot.cloud.groups.get(name);
  const rival = claimant(snapshot, name);
  const fault = (message: string): ConfigFault[] => [{ path: "adopt", message }];
  if (rival) {
    return fault(
      `node group ${name} already belongs to pool ${rival.pool} of ${rival.owner.scope}. ` +
        `To rename that pool, set renamedFrom: ${rival.pool}.`,
    );
  }
  if (group?.controlPlane) return fault(`node group ${name} is the control plane. Name a group of workers.`);
  if (group) return group.status === "deleting" ? fault(`node group ${name} is being deleted. Remove this key.`) : [];
  const names = [...snapshot.cloud.groups.values()]
    .filter(({ controlPlane }) => !controlPlane)
    .map((other) => other.name);
  return fault(`the cluster has no node group ${name}. Its worker groups are: ${names.join(", ") || "none"}.`);
}

/** What a group that was found with no journal is taken to be. */
function foundShape(group: Group, hash: string, shape: Shape | undefined, size: number): PlacedShape {
  const imageId = group.imageId ?? "";
  const flavor =
    shape?.flavor.name === group.flavorName ? shape.flavor : { id: "", name: group.flavorName, vcpus: 0, ramMiB: 0 };
  const base = { magnumLabels: {}, nodeLabels: {}, taints: [], ...shape };
  return {
    ...base,
    hash,
    image: shape?.hash === hash ? shape.image : imageId,
    imageId,
    flavor,
    size,
    group: group.name,
  };
}

/** Starts a journal from the groups that we once made for this pool, and the one that it adopts. */
function discover(snapshot: Snapshot, { spec, shape, owner }: Goal): Claim {
  const free = [...snapshot.cloud.groups.values()].filter(({ name }) => !claimant(snapshot, name));
  const made = free.filter(({ madeFor, name }) => madeFor === spec.name && name !== spec.adopt);
  const adopted = shape || made.length > 0 ? free.find(({ name }) => name === spec.adopt) : undefined;
  const isFirstAdoption = shape && spec.adopt !== undefined && made.length === 0;
  if (isFirstAdoption) {
    const faults = adoptionFaults(snapshot, spec.adopt ?? "");
    if (adopted && faults.length === 0) faults.push(...mismatches(adopted, shape));
    if (faults.length > 0) return { kind: "refused", faults };
  }
  const groups = [...(adopted ? [adopted] : []), ...made];
  if (!shape && groups.length === 0) return { kind: "none" };
  const hashOf = (group: Group): string =>
    group === adopted && shape && mismatches(group, { ...shape, size: group.size }).length === 0
      ? shape.hash
      : (hashInName(spec.name, group.name) ?? "unknown");
  const populated = groups.filter(({ size }) => size > 0);
  const current = populated.find((group) => hashOf(group) !== shape?.hash) ?? populated[0] ?? adopted;
  const size = populated.length > 1 ? spec.size : (current?.size ?? 0);
  const journal: Journal = {
    version: JOURNAL_VERSION,
    pool: spec.name,
    owner,
    adopted: adopted?.name,
    inherited: (adopted ?? current)?.settings ?? snapshot.cloud.defaults.settings,
    generations: groups.map((group) => ({ group: group.name, hash: hashOf(group) })),
    settled: current && foundShape(current, hashOf(current), shape, size),
  };
  return { kind: "owned", journal };
}

function lateAdoption({ cloud }: Snapshot, { spec: { adopt } }: Goal, journal: Journal): Claim | undefined {
  if (adopt === undefined || adopt === journal.adopted || !cloud.groups.has(adopt)) return undefined;
  if (journal.generations.some(({ group }) => group === adopt)) return undefined;
  return refuse("adopt", `only a new pool can adopt a group. Restore this key, or declare another pool for ${adopt}.`);
}

export function claim(snapshot: Snapshot, goal: Goal): Claim {
  const { spec, shape, owner } = goal;
  const own = snapshot.journals.get(spec.name);
  // A replacement has taken the pool over, and Pulumi is deleting what it replaced.
  if (own && !shape) return own.owner.id === owner.id ? { kind: "owned", journal: own } : { kind: "none" };
  const former = shape && spec.renamedFrom !== spec.name ? snapshot.journals.get(spec.renamedFrom ?? "") : undefined;
  const journal = own ?? former;
  if (!journal) return discover(snapshot, goal);
  const held = journal.owner;
  const isOurs = held.id === owner.id || (held.scope === owner.scope && (held.name === owner.name || !own));
  if (!isOurs) {
    const message = `pool ${journal.pool} of this cluster already belongs to ${held.name} in ${held.scope}.`;
    return refuse(
      own ? "" : "renamedFrom",
      `${message} Choose another name, or delete it there with onDelete: retain.`,
    );
  }
  const sharesGroups = former?.generations.some(({ group }) =>
    journal.generations.some((other) => other.group === group),
  );
  const formerName = former && (former === journal || sharesGroups) ? former.pool : undefined;
  return (
    lateAdoption(snapshot, goal, journal) ?? {
      kind: "owned",
      journal: { ...journal, pool: spec.name, owner },
      formerName,
    }
  );
}
