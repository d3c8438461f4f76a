import type { MagnumClients } from "./clients.ts";
import type { MagnumWrite } from "./confirmed-write.ts";
import { type GroupRecord, type GroupSummary, isDeleting } from "../../clients/openstack/magnum/records.ts";
import { sleep } from "../../lib/clock.ts";
import { RolloutError, transientError } from "../../lib/errors.ts";
import { monotonicClock } from "../../lib/system-clock.ts";
import { pollUntil } from "../../lib/poll.ts";
import { type GroupWrites, TIMESTAMP_RESOLUTION_MS } from "./group-writes.ts";
import { awaitHelmUpgrade, hasLostToAnotherUpgrade } from "./helm-upgrade.ts";
import type { MagnumObserver } from "./observer.ts";
import { notDeleting } from "./scale-down.ts";

/** The pause doubles from one second, so these repeats span about a minute. */
const MAX_REPEATS = 6;

export interface HelmReleaseDependencies {
  readonly clients: MagnumClients;
  readonly observer: MagnumObserver;
  readonly writes: GroupWrites;
}

export interface HelmReleaseChange {
  readonly group: string;
  readonly deletes: boolean;
  readonly write: () => Promise<void>;
}

/**
 * The Helm driver installs all groups as one release, so any change brings back the groups that are still being
 * deleted. See _update_helm_release in
 * https://github.com/openstack/magnum-capi-helm/blob/01548de292b0678e865568271d59cab4a299e68e/magnum_capi_helm/driver.py
 */
export class HelmRelease {
  readonly #clients: MagnumClients;
  readonly #observer: MagnumObserver;
  readonly #writes: GroupWrites;
  readonly #cluster: string;
  readonly #timeoutMs: number;
  /** The deletions of these groups have stalled, and are not waited for again. */
  readonly #lingering = new Set<string>();

  constructor({ clients, observer, writes }: HelmReleaseDependencies, cluster: string, timeoutMs: number) {
    this.#clients = clients;
    this.#observer = observer;
    this.#writes = writes;
    this.#cluster = cluster;
    this.#timeoutMs = timeoutMs;
  }

  /** Waits for the deletions of other groups before the write, and afterwards repeats those that had not ended. */
  async change({ group, deletes, write }: HelmReleaseChange): Promise<void> {
    const lingering = await this.#awaitDeletions(group);
    await write();
    // Repeating one deletion undoes another, so after a deletion only the groups that would get servers back are
    // deleted again.
    for (const { uuid } of lingering.filter(({ node_count }) => !deletes || node_count > 0)) {
      await this.#clients.magnum.deleteGroup(this.#cluster, uuid);
    }
  }

  /** Sends a write to a group, waits for Helm, and repeats an upgrade that has collided with another. */
  async upgrade(group: string, write: MagnumWrite, send: (write: MagnumWrite) => Promise<void>): Promise<void> {
    await this.requireSafe();
    const { magnum, signal } = this.#clients;
    const readServerIds = async (record: GroupRecord | undefined): Promise<Set<string>> =>
      new Set(notDeleting(record ? await this.#observer.members(record) : []).map(({ id }) => id));
    const readGroup = (): Promise<GroupRecord | undefined> => magnum.group(this.#cluster, group);
    const upgrade = { before: await readServerIds(await readGroup()), count: write.count, readGroup, readServerIds };
    await send(write);
    for (let repeats = 0; ; repeats++) {
      const record = await awaitHelmUpgrade(upgrade, this.#timeoutMs, signal);
      if (!record || !hasLostToAnotherUpgrade(record)) return;
      if (repeats === MAX_REPEATS)
        throw transientError("ConcurrentChange", `Magnum could not ${write.what}: ${record.status_reason ?? ""}`);
      await sleep(monotonicClock, TIMESTAMP_RESOLUTION_MS * 2 ** repeats, signal);
      signal.throwIfAborted();
      // Every write installs the whole release from Magnum's records, so a resize repeats any of them.
      await send(this.#writes.resize(record, write.count ?? record.node_count, []));
    }
  }

  /** A preflight checks this too, but not for a change of limits alone, and an image's name can move during a run. */
  async requireSafe(): Promise<void> {
    const blocker = await this.#observer.readReleaseBlocker();
    if (!blocker) return;
    throw new RolloutError(blocker.reason ?? "UnsupportedByDriver", `The cluster is left as it is: ${blocker.message}`);
  }

  async #awaitDeletions(except: string): Promise<GroupSummary[]> {
    const { magnum, signal } = this.#clients;
    let deleting: GroupSummary[] = [];
    const nothingToAwait = async (): Promise<boolean> => {
      deleting = (await magnum.groups(this.#cluster)).filter((other) => other.name !== except && isDeleting(other));
      for (const other of deleting) if (await this.#hasStalled(other)) this.#lingering.add(other.uuid);
      return deleting.every(({ uuid }) => this.#lingering.has(uuid));
    };
    if (!(await nothingToAwait())) await pollUntil(nothingToAwait, this.#timeoutMs, signal);
    for (const { uuid } of deleting) this.#lingering.add(uuid);
    return deleting;
  }

  /**
   * An earlier run may have left the deletion stalled. If the clocks differ, the only cost is a wait or a repeated
   * deletion.
   */
  async #hasStalled({ uuid, node_count }: GroupSummary): Promise<boolean> {
    if (node_count > 0 || this.#lingering.has(uuid)) return false;
    const record = await this.#clients.magnum.group(this.#cluster, uuid);
    return Date.now() - Date.parse(record?.updated_at ?? "") > this.#timeoutMs;
  }
}
