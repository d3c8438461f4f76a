/**
 * Heat validates every server that a stack keeps on each update, and removes none if one of them fails. So a stack
 * whose image or flavor is retired can no longer shrink, except to nothing. A default group shares its stack with the
 * masters, and needs their image and flavor even for that. See _prepare_stack_update in
 * https://opendev.org/openstack/heat/src/tag/26.0.0/heat/engine/service.py and validate_nested_stack in
 * https://opendev.org/openstack/heat/src/tag/26.0.0/heat/engine/resources/openstack/heat/resource_group.py
 */
import { type GroupSummary, isMaster } from "../../clients/openstack/magnum/records.ts";
import type { Member } from "../../engine/model/cloud.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import { ExpiringValue } from "../../lib/expiring-value.ts";
import { allOrFieldErrors, catchFieldErrors } from "../../lib/field-errors.ts";
import type { MagnumDriverName } from "./backend.ts";
import type { MagnumClients } from "./clients.ts";
import { notDeleting } from "./scale-down.ts";

const LIFETIME_MS = 5000;

/** Finds the groups whose Heat stack has failed an update, and would fail the next one for the same cause. */
export class StuckStacks {
  readonly #clients: MagnumClients;
  readonly #retired = new Map<string, ExpiringValue<boolean>>();
  readonly #keepsResources = new AsyncCache<boolean>();

  constructor(clients: MagnumClients) {
    this.#clients = clients;
  }

  /**
   * `count` is the size that the next update would ask for. If Heat's API has refused an update, Magnum soon forgets
   * that failure, so missing servers count as a sign of it too.
   */
  async isStuck(
    driver: MagnumDriverName,
    { record, members }: { readonly record: GroupSummary; readonly members: readonly Member[] },
    readGroups: () => Promise<readonly GroupSummary[]>,
    count: number,
  ): Promise<boolean> {
    const lacksServers = record.status.endsWith("_COMPLETE") && notDeleting(members).length < record.node_count;
    if (driver !== "heat" || isMaster(record) || !(record.status === "UPDATE_FAILED" || lacksServers)) return false;
    return this.wouldFail(record, await readGroups(), count);
  }

  /**
   * Tells whether the ports and volumes of a removed server would stay in the stack. The answer is kept for the run,
   * since each poll asks for it.
   */
  async keepsResources(driver: MagnumDriverName, group: GroupSummary, all: readonly GroupSummary[]): Promise<boolean> {
    if (driver !== "heat" || isMaster(group) || group.node_count === 0) return false;
    return this.#keepsResources.get(group.uuid, () => this.wouldFail(group, all, 1));
  }

  async wouldFail(group: GroupSummary, all: readonly GroupSummary[], count: number): Promise<boolean> {
    const kept = [...(count > 0 ? [group] : []), ...(group.is_default ? all.filter(isMaster) : [])];
    return (await Promise.all(kept.map((each) => this.#isRetired(each)))).includes(true);
  }

  #isRetired({ uuid, image_id: image, flavor_id: flavor, status }: GroupSummary): Promise<boolean> {
    const { glance, nova } = this.#clients;
    const cached = this.#retired.get(uuid) ?? new ExpiringValue<boolean>(LIFETIME_MS);
    this.#retired.set(uuid, cached);
    return cached.get(status, async () => {
      const lookups = allOrFieldErrors([image && glance.image(image), flavor && nova.flavor(flavor)]);
      return (await catchFieldErrors(lookups)).fieldErrors.length > 0;
    });
  }
}
