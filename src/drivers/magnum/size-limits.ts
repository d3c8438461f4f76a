/** Converts between a group's `min_node_count` and `max_node_count` and the range that they offer an autoscaler. */
import { RolloutError } from "../../lib/errors.ts";
import type { Member, SizeRange } from "../../engine/model/cloud.ts";
import { type MagnumBackend, isLeftToAutoscaler } from "./backend.ts";
import { MICROVERSIONS } from "../../clients/openstack/magnum/records.ts";
import { type GroupRecord, isDeleting, isMaster } from "../../clients/openstack/magnum/records.ts";
import type { SizeLimits } from "../../clients/openstack/magnum/records.ts";
import { notDeleting } from "./scale-down.ts";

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

/**
 * The Helm driver takes the default group's limits from the cluster's labels, if those are set. See _get_node_counts in
 * https://github.com/openstack/magnum-capi-helm/blob/01548de292b0678e865568271d59cab4a299e68e/magnum_capi_helm/driver.py
 */
function overrides({ driver, autoscaled, labels }: MagnumBackend, record: GroupRecord): Partial<SizeRange> {
  if (driver !== "helm" || !autoscaled || !record.is_default) return {};
  return { min: asCount(labels.min_node_count), max: asCount(labels.max_node_count) };
}

/** Returns the bounds that a Cluster API driver passes to its autoscaler. */
function autoscalerBounds(backend: MagnumBackend, record: GroupRecord): SizeRange {
  const { min, max } = limitsOf(record);
  const fallback =
    backend.driver === "vexxhost" ? (asCount(record.labels.max_node_count) ?? min + 1) : record.node_count;
  const forced = overrides(backend, record);
  return { min: forced.min ?? min, max: forced.max ?? max ?? fallback };
}

/** Returns undefined if the group offers no range, or if Magnum will never change its limits again. */
export function rangeOf(backend: MagnumBackend, record: GroupRecord): SizeRange | undefined {
  if (isMaster(record) || isDeleting(record) || record.status === "CREATE_FAILED") return undefined;
  if (isLeftToAutoscaler(backend, record)) {
    const range = autoscalerBounds(backend, record);
    return range.min < range.max ? range : undefined;
  }
  const { min, max } = limitsOf(record);
  return max ? { min, max } : undefined;
}

/**
 * Of two Helm upgrades that overlap, the one with the older values may land last. Magnum's count is then 0 while the
 * group keeps its servers.
 */
export const hasLostScaleDown = ({ driver }: MagnumBackend, record: GroupRecord, members: readonly Member[]): boolean =>
  driver === "helm" &&
  record.node_count === 0 &&
  record.status === "UPDATE_COMPLETE" &&
  notDeleting(members).length > 0;

/**
 * An autoscaler in the management cluster does not update Magnum's count, so the size of a group that it scales is the
 * number of servers.
 */
export function sizeOf(backend: MagnumBackend, record: GroupRecord, members: readonly Member[]): number {
  if (hasLostScaleDown(backend, record, members)) return notDeleting(members).length;
  if (!isLeftToAutoscaler(backend, record)) return record.node_count;
  return Math.max(autoscalerBounds(backend, record).min, notDeleting(members).length);
}

/** Returns the limits with which a group of this size offers this range, or offers none. */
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
  // A Cluster API driver derives a maximum if the group has none, so both limits are always set.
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
