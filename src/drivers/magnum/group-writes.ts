import { hasStatus } from "../../clients/openstack/http/reply.ts";
import type { Magnum } from "../../clients/openstack/magnum/api.ts";
import { type GroupRecord, isDeleting } from "../../clients/openstack/magnum/records.ts";
import type { GroupRequest } from "../../engine/ports.ts";
import { RolloutError, transientError } from "../../lib/errors.ts";
import type { MagnumBackend } from "./backend.ts";
import type { MagnumWrite } from "./confirmed-write.ts";
import { creationBody, MAGNUM_POOL_LABEL, reasonOf } from "./group-mapping.ts";
import { hasLostToAnotherUpgrade } from "./helm-upgrade.ts";

export const TIMESTAMP_RESOLUTION_MS = 1000;

export const hasBeenResized = ({ status }: GroupRecord): boolean => status.startsWith("UPDATE_");
const hasChanged = (a: GroupRecord, b: GroupRecord): boolean => a.status !== b.status || a.updated_at !== b.updated_at;

/** Describes each write to a node group: its request, and how to tell that Magnum has started on it. */
export class GroupWrites {
  readonly #magnum: Magnum;
  readonly #cluster: string;

  constructor(magnum: Magnum, cluster: string) {
    this.#magnum = magnum;
    this.#cluster = cluster;
  }

  creation(request: GroupRequest, backend: MagnumBackend): MagnumWrite {
    const { name, pool, size } = request;
    const send = async (): Promise<void> => {
      try {
        await this.#magnum.createGroup(this.#cluster, creationBody(request, backend));
      } catch (error) {
        if (!hasStatus(error, 409) || !(await this.#read(name))) throw error;
      }
    };
    const tookEffect = async (): Promise<boolean> => {
      const record = await this.#read(name);
      if (record && record.labels[MAGNUM_POOL_LABEL] !== pool) {
        throw new RolloutError(
          "OwnershipConflict",
          `Node group ${name} exists, and was not made for pool ${pool}. Rename the pool.`,
        );
      }
      if (record && isDeleting(record))
        throw transientError("ServerDeleting", `An earlier node group ${name} is still being deleted.`);
      return record !== undefined;
    };
    return { what: `create node group ${name}`, count: size, send, tookEffect };
  }

  resize(before: GroupRecord, count: number, remove: string[], alsoConfirmedBy?: () => Promise<boolean>): MagnumWrite {
    const { name, uuid } = before;
    return {
      what: `resize node group ${name} to ${count}`,
      count,
      send: () => this.#magnum.resize(this.#cluster, { group: uuid, count, remove }),
      tookEffect: async () => {
        const record = await this.requireGroup(uuid);
        if (before.node_count === count) {
          return (hasBeenResized(record) && hasChanged(record, before)) || ((await alsoConfirmedBy?.()) ?? false);
        }
        if (record.node_count === count) return true;
        // When Magnum's driver raises an exception, the conductor restores the old count. See cluster_resize in
        // https://github.com/openstack/magnum/blob/22.0.0/magnum/conductor/handlers/cluster_conductor.py
        if (record.status !== "UPDATE_FAILED" || !hasChanged(record, before)) return false;
        if (hasLostToAnotherUpgrade(record)) return true;
        // The failure may be that of an earlier change while ours is still queued, so the request is worth repeating.
        throw transientError(
          "CloudError",
          `Magnum could not resize node group ${name} to ${count}: ${reasonOf(record) ?? record.status}`,
        );
      },
    };
  }

  deletion(before: GroupRecord): MagnumWrite {
    return {
      what: `delete node group ${before.name}`,
      send: () => this.#magnum.deleteGroup(this.#cluster, before.uuid),
      tookEffect: async () => {
        const record = await this.#read(before.uuid);
        return !record || (isDeleting(record) && hasChanged(record, before));
      },
    };
  }

  async requireGroup(nameOrUuid: string): Promise<GroupRecord> {
    const record = await this.#read(nameOrUuid);
    if (!record) throw transientError("ConcurrentChange", `Node group ${nameOrUuid} no longer exists.`);
    return record;
  }

  #read(nameOrUuid: string): Promise<GroupRecord | undefined> {
    return this.#magnum.group(this.#cluster, nameOrUuid);
  }
}
