/** A group's `min_node_count` and `max_node_count`: what they offer an autoscaler, and what to set them to. */
import { RolloutError } from "../../lib/errors.ts";
import type { Member, SizeRange } from "../../engine/model/cloud.ts";
import { type MagnumBackend, isLeftToAutoscaler } from "./backend.ts";
import { MICROVERSIONS } from "../../clients/openstack/magnum/records.ts";
import { type GroupRecord, isDeleting, isMaster } from "../../clients/openstack/magnum/records.ts";
import type { SizeLimits } from "../../clients/openstack/magnum/records.ts";

export const limitsOf = (record: GroupRecord): SizeLimits => ({
  min: record.min_node_count ?? 0,
  max: record.max_node_count ?? null,
});

export const isSameLimits = (a: SizeLimits, b: SizeLimits): boolean => a.min === b.min && a.max === b.max;

export const widenedToInclude = ({ min, max }: SizeLimits, count: number): SizeLimits => ({
  min: Math.min(min, count),
  max: max && Math.max(max, count),
});

export const allowsCount = (limits: SizeLimits, count: number): boolean =>
  isSameLimits(limits, widenedToInclude(limits, count));

const asCount = (label: string | undefined): number | undefined =>
  /^\d+$/.test(label ?? "") ? Number(label) : undefined;

/** helm takes the default group's limits from the cluster's labels, where those are set. */
function overrides({ driver, autoscaled, labels }: MagnumBackend, record: GroupRecord): Partial<SizeRange> {
  if (driver !== "helm" || !autoscaled || !record.is_default) return {};
  return { min: asCount(labels.min_node_count), max: asCount(labels.max_node_count) };
}

/** The bounds that a Cluster API driver hands to its autoscaler. */
function autoscalerBounds(backend: MagnumBackend, record: GroupRecord): SizeRange {
  const { min, max } = limitsOf(record);
  const fallback =
    backend.driver === "vexxhost" ? (asCount(record.labels.max_node_count) ?? min + 1) : record.node_count;
  const forced = overrides(backend, record);
  return { min: forced.min ?? min, max: forced.max ?? max ?? fallback };
}

/** Undefined too for a group whose limits Magnum will never change again. */
export function rangeOf(backend: MagnumBackend, record: GroupRecord): SizeRange | undefined {
  if (isMaster(record) || isDeleting(record) || record.status === "CREATE_FAILED") return undefined;
  if (isLeftToAutoscaler(backend, record)) {
    const range = autoscalerBounds(backend, record);
    return range.min < range.max ? range : undefined;
  }
  const { min, max } = limitsOf(record);
  return max ? { min, max } : undefined;
}

/** An autoscaler in the management cluster does not tell Magnum what it does, so there the servers are counted. */
export function sizeOf(backend: MagnumBackend, record: GroupRecord, members: readonly Member[]): number {
  if (!isLeftToAutoscaler(backend, record)) return record.node_count;
  return Math.max(autoscalerBounds(backend, record).min, members.filter(({ status }) => status !== "deleting").length);
}

/** The limits that offer this range, or none, for a group of this size. */
export function limitsForRange(
  backend: MagnumBackend,
  record: GroupRecord,
  size: number,
  range: SizeRange | undefined,
): SizeLimits {
  if (!backend.autoscaled) {
    // The autoscaler discovers only groups that have a maximum.
    const { min, max } = range ?? { min: backend.minor >= MICROVERSIONS.zero ? 0 : 1, max: Infinity };
    return widenedToInclude({ min, max: max === Infinity ? null : max }, size);
  }
  // With no maximum, a Cluster API driver makes one up.
  const limits = range ? widenedToInclude(range, size) : { min: size, max: size };
  const cannot = `The size limits of node group ${record.name} cannot be set to ${limits.min} and ${limits.max ?? 0}`;
  if (backend.driver === "helm" && limits.min === 0) {
    throw new RolloutError(
      "UnsupportedByDriver",
      `${cannot}: this Magnum driver autoscales no group to 0. Set minSize to 1 or more.`,
    );
  }
  const { min = limits.min, max = limits.max } = overrides(backend, record);
  if (!isSameLimits({ min, max }, limits)) {
    throw new RolloutError(
      "UnsupportedByDriver",
      `${cannot}: the cluster's labels fix them at ${min} and ${max ?? 0}. ` +
        "Give those as minSize and maxSize, or use a pool that adopts no default group.",
    );
  }
  return limits;
}
