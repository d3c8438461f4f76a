/** Starts the journal of a pool that has none, from the groups that the cloud shows. */
import { isDeepStrictEqual } from "node:util";
import type { ConfigFault } from "../../../lib/errors.ts";
import { hashInName, mergeMagnumLabels } from "../../model/generation.ts";
import type { Goal } from "../../goal.ts";
import { MIXED } from "../../model/in-place.ts";
import { type Journal, JOURNAL_VERSION, type PlacedShape, type Shape } from "../../journal.ts";
import { markOf, POOL_LABEL } from "../../model/node-state.ts";
import type { Group } from "../../model/cloud.ts";
import type { Snapshot } from "../snapshot.ts";

const claimant = ({ journals }: Snapshot, name: string): Journal | undefined =>
  journals.values().find(({ generations }) => generations.some(({ group }) => group === name));

/** Servers tell where the group's image name no longer resolves, and where they are updated in place. */
function imageOf({ members, imageId }: Group, shape: Shape | undefined): string | undefined {
  const booted = members.flatMap((member) => member.imageId ?? []);
  if (!shape?.inPlace) return imageId ?? booted[0];
  return booted.find((id) => id !== shape.imageId) ?? booted[0] ?? imageId;
}

function mismatches(group: Group, shape: Shape): ConfigFault[] {
  const { labels } = group.settings;
  const merged = mergeMagnumLabels(labels, shape.magnumLabels);
  const differing = Object.keys(shape.magnumLabels).filter((key) => merged[key] !== labels[key]);
  const facts: [path: string, actual: string | number | undefined, wanted: string | number | undefined][] = [
    ["image", imageOf(group, shape) ?? shape.imageId, shape.imageId],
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
  const imageId = imageOf(group, shape) ?? "";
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

/** A pool that has a group of our making, or nodes that bear its marks, was adopted long ago, and only its journal is lost. */
export function adoptionFaults(snapshot: Snapshot, goal: Goal): ConfigFault[] {
  const { spec, shape } = goal;
  if (!shape || spec.adopt === undefined || groupsMadeFor(snapshot, goal).length > 0) return [];
  const faults = groupFaults(snapshot, spec.adopt);
  const group = snapshot.cloud.groups.get(spec.adopt);
  if (!group || faults.length > 0) return faults;
  const isMarked = group.members.some(({ id }) => {
    const node = snapshot.cluster.nodeOfServer(id);
    return node && markOf(node)?.pool === spec.name;
  });
  const isLabelled = group.members.some(
    ({ id }) => snapshot.cluster.nodeOfServer(id)?.labels[POOL_LABEL] === spec.name,
  );
  return isMarked || (isLabelled && goal.existed) ? [] : mismatches(group, shape);
}

function hashOf({ spec, shape }: Goal, group: Group): string {
  const isAsAsked =
    group.name === spec.adopt && shape && mismatches(group, { ...shape, size: group.size }).length === 0;
  return isAsAsked ? shape.hash : (hashInName(spec.name, group.name) ?? "unknown");
}

const isRebuilt = ({ shape }: Goal, { members, imageId }: Group): boolean =>
  shape?.inPlace !== undefined && members.some((member) => (member.imageId ?? imageId) !== imageId);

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
    generations: groups.map((group) => ({
      group: group.name,
      hash: isRebuilt(goal, group) ? MIXED : hashOf(goal, group),
    })),
    settled,
  };
}
