import { RolloutError } from "../../lib/errors.ts";
import type { MagnumWrite } from "./confirmed-write.ts";
import { allowsCount, widenedToInclude, isSameLimits, limitsOf } from "./size-limits.ts";
import type { SizeLimits } from "../../clients/openstack/magnum/records.ts";
import { type GroupRecord, isInProgress } from "../../clients/openstack/magnum/records.ts";

export interface SizeLimitCalls {
  read(uuid: string): Promise<GroupRecord>;
  send(uuid: string, limits: SizeLimits): Promise<void>;
  sendAndConfirm(record: GroupRecord, write: MagnumWrite): Promise<void>;
}

/** Changes the size limits of groups, and restores limits that were widened only to allow a resize. */
export class SizeLimitWriter {
  readonly #calls: SizeLimitCalls;
  /** By group uuid, the limits as we found them and as we left them. */
  readonly #widened = new Map<string, { readonly found: SizeLimits; readonly left: SizeLimits }>();

  constructor(calls: SizeLimitCalls) {
    this.#calls = calls;
  }

  /** Sets the limits permanently, so that `restore` no longer changes them. */
  async set(record: GroupRecord, limits: SizeLimits): Promise<void> {
    this.#widened.delete(record.uuid);
    await this.#write(record, limits);
  }

  /** Widens the limits to allow this count, and returns true if they had to change. */
  async widen(record: GroupRecord, count: number): Promise<boolean> {
    const now = limitsOf(record);
    if (allowsCount(now, count)) return false;
    const earlier = this.#widened.get(record.uuid);
    const left = widenedToInclude(now, count);
    await this.#write(record, left);
    this.#widened.set(record.uuid, { found: earlier && isSameLimits(earlier.left, now) ? earlier.found : now, left });
    return true;
  }

  /** Undoes `widen` once the count is back within the old limits, unless somebody has changed them since. */
  async restore({ uuid }: GroupRecord, count: number): Promise<void> {
    const widened = this.#widened.get(uuid);
    if (!widened || !allowsCount(widened.found, count)) return;
    const record = await this.#calls.read(uuid);
    if (isSameLimits(limitsOf(record), widened.left)) await this.set(record, widened.found);
  }

  async #write(record: GroupRecord, limits: SizeLimits): Promise<void> {
    const { uuid, name, status } = record;
    if (isSameLimits(limitsOf(record), limits)) return;
    if (status === "CREATE_IN_PROGRESS" || status === "CREATE_FAILED") {
      throw new RolloutError(
        isInProgress(record) ? "CloudOperationPending" : "CloudError",
        `Magnum cannot change the size limits of node group ${name} while it is ${status}.`,
        {
          transient: isInProgress(record),
        },
      );
    }
    await this.#calls.sendAndConfirm(record, {
      what: `change the size limits of node group ${name}`,
      send: () => this.#calls.send(uuid, limits),
      tookEffect: async () => isSameLimits(limitsOf(await this.#calls.read(uuid)), limits),
    });
  }
}
