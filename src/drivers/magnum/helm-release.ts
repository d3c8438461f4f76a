import type { MagnumClients } from "./clients.ts";
import { pollUntil } from "./confirmed-write.ts";
import { type GroupSummary, isDeleting } from "../../clients/openstack/magnum/records.ts";

export interface HelmReleaseChange {
  readonly group: string;
  readonly deletes: boolean;
  readonly write: () => Promise<void>;
}

/** helm installs all the groups as one release, so any change brings back those that are still being deleted. */
export class HelmRelease {
  readonly #clients: MagnumClients;
  readonly #cluster: string;
  readonly #timeoutMs: number;
  /** Groups whose deletion is not worth waiting for again. */
  readonly #lingering = new Set<string>();

  constructor(clients: MagnumClients, cluster: string, timeoutMs: number) {
    this.#clients = clients;
    this.#cluster = cluster;
    this.#timeoutMs = timeoutMs;
  }

  /** Lets the deletions of other groups end first, and repeats those that do not. */
  async change({ group, deletes, write }: HelmReleaseChange): Promise<void> {
    const lingering = await this.#awaitDeletions(group);
    await write();
    // Repeating one deletion undoes another, which is worth it only to keep servers from coming back.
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

  /** An earlier run may have left it so. A wrong clock here costs only a wait, or a repeated deletion. */
  async #hasStalled({ uuid, node_count }: GroupSummary): Promise<boolean> {
    if (node_count > 0 || this.#lingering.has(uuid)) return false;
    const record = await this.#clients.magnum.group(this.#cluster, uuid);
    return Date.now() - Date.parse(record?.updated_at ?? "") > this.#timeoutMs;
  }
}
