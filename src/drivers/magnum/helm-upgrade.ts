/**
 * Magnum saves a group before the Helm driver runs `helm upgrade`, and takes no lock around that. Helm fails the second
 * of two upgrades that overlap, so a write is not over when its group shows it. See cluster_resize in
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/conductor/handlers/cluster_conductor.py and prepareUpgrade in
 * https://github.com/helm/helm/blob/e9b85e4d/pkg/action/upgrade.go
 */
import { type GroupRecord, hasFailed, isInProgress } from "../../clients/openstack/magnum/records.ts";
import { pollUntil } from "../../lib/poll.ts";

const CONFLICT = /another operation \(install\/upgrade\/rollback\) is in progress|release: already exists/;

export const hasLostToAnotherUpgrade = (record: GroupRecord): boolean =>
  hasFailed(record) && CONFLICT.test(record.status_reason ?? "");

export interface HelmUpgrade {
  /** The ids of the group's servers before the write, without those that were being deleted. */
  readonly before: ReadonlySet<string>;
  /** The count that the write asked for. A change of limits has none. */
  readonly count: number | undefined;
  readGroup(): Promise<GroupRecord | undefined>;
  readServerIds(group: GroupRecord): Promise<ReadonlySet<string>>;
}

/**
 * Waits for a sign that Helm has run, and returns the group as it is then. Magnum may call a group complete while Helm
 * still runs, so that counts only where no server is to come or go. With no sign in time, the upgrade counts as over.
 */
export async function awaitHelmUpgrade(
  upgrade: HelmUpgrade,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<GroupRecord | undefined> {
  const { before, count = before.size } = upgrade;
  let record: GroupRecord | undefined;
  const hasEnded = async (): Promise<boolean> => {
    record = await upgrade.readGroup();
    if (!record || hasFailed(record)) return true;
    if (count === before.size) return !isInProgress(record);
    return (await upgrade.readServerIds(record)).symmetricDifference(before).size > 0;
  };
  await pollUntil(hasEnded, timeoutMs, signal);
  return record;
}
