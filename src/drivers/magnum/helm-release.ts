import type { MagnumClients } from "./clients.ts";
import { pollUntil } from "./confirmed-write.ts";
import { type GroupSummary, isDeleting } from "../../clients/openstack/magnum/records.ts";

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
  readonly #cluster: string;
  readonly #timeoutMs: number;
  /** The deletions of these groups have stalled, and are not waited for again. */
  readonly #lingering = new Set<string>();

  constructor(clients: MagnumClients, cluster: string, timeoutMs: number) {
    this.#clients = clients;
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
