/** Starts the journal of a pool that has none, from the groups that the cloud shows. */
import { isDeepStrictEqual } from "node:util";
import type { ConfigFault } from "../../errors.ts";
import { hashInName, mergeMagnumLabels } from "../../generation.ts";
import type { Goal } from "../../goal.ts";
import { type Journal, JOURNAL_VERSION, type PlacedShape, type Shape } from "../../journal.ts";
import type { Group } from "../../model/cloud.ts";
import type { Snapshot } from "../snapshot.ts";

const claimant = ({ journals }: Snapshot, name: string): Journal | undefined =>
  journals.values().find(({ generations }) => generations.some(({ group }) => group === name));

function mismatches(group: Group, shape: Shape): ConfigFault[] {
  const { labels } = group.settings;
  const merged = mergeMagnumLabels(labels, shape.magnumLabels);
  const differing = Object.keys(shape.magnumLabels).filter((key) => merged[key] !== labels[key]);
  // A name that no longer resolves says nothing, so ask the servers.
  const booted = group.members.find((member) => member.imageId)?.imageId;
  const imageId = (shape.inPlace ? (booted ?? group.imageId) : (group.imageId ?? booted)) ?? shape.imageId;
  const facts: [path: string, actual: string | number | undefined, wanted: string | number | undefined][] = [
    ["image", imageId, shape.imageId],
    ["flavor", group.flavorName, shape.flavor.name],
    ["size", group.size, shape.range ? group.size : shape.size],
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

function groupFaults(snapshot: Snapshot, name: string): ConfigFault[] {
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

export function groupsMadeFor(snapshot: Snapshot, { spec }: Goal): Group[] {
  return [...snapshot.cloud.groups.values()].filter(
    ({ madeFor, name }) => madeFor === spec.name && name !== spec.adopt && !claimant(snapshot, name),
  );
}

/** Once we have made a group for the pool, it was adopted long ago, and only its journal is lost. */
export function adoptionFaults(snapshot: Snapshot, goal: Goal): ConfigFault[] {
  const { spec, shape } = goal;
  if (!shape || spec.adopt === undefined || groupsMadeFor(snapshot, goal).length > 0) return [];
  const faults = groupFaults(snapshot, spec.adopt);
  const group = snapshot.cloud.groups.get(spec.adopt);
  return group && faults.length === 0 ? mismatches(group, shape) : faults;
}

function hashOf({ spec, shape }: Goal, group: Group): string {
  const isAsAsked =
    group.name === spec.adopt && shape && mismatches(group, { ...shape, size: group.size }).length === 0;
  return isAsAsked ? shape.hash : (hashInName(spec.name, group.name) ?? "unknown");
}

function settledAmong(goal: Goal, groups: readonly Group[]): { current?: Group; settled?: PlacedShape } {
  const { spec, shape } = goal;
  const populated = groups.filter(({ size }) => size > 0);
  const current =
    populated.find((group) => hashOf(goal, group) !== shape?.hash) ??
    populated[0] ??
    groups.find(({ name }) => name === spec.adopt);
  if (!current) return {};
  const size = populated.length > 1 ? spec.size : current.size;
  return { current, settled: foundShape(current, hashOf(goal, current), shape, size) };
}

/** A journal for the groups that we once made for this pool, and the one that it adopts. None if a delete finds none. */
export function discover(snapshot: Snapshot, goal: Goal): Journal | undefined {
  const { spec, shape, owner } = goal;
  const { cloud } = snapshot;
  const made = groupsMadeFor(snapshot, goal);
  if (!shape && made.length === 0) return undefined;
  const { adopt = "" } = spec;
  const adopted = claimant(snapshot, adopt) ? undefined : cloud.groups.get(adopt);
  const groups = adopted ? [adopted, ...made] : made;
  const { current, settled } = settledAmong(goal, groups);
  return {
    version: JOURNAL_VERSION,
    pool: spec.name,
    owner,
    adopted: adopted?.name,
    inherited: (adopted ?? current)?.settings ?? (cloud.forPool?.get(spec.name) ?? cloud).defaults.settings,
    generations: groups.map((group) => ({ group: group.name, hash: hashOf(goal, group) })),
    settled,
  };
}
