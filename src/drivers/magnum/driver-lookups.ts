/** Repeats the lookups that the Cluster API drivers make on every change, to learn beforehand which would fail. */
import type { GroupSummary } from "../../clients/openstack/magnum/records.ts";
import { ExpiringValue } from "../../lib/expiring-value.ts";
import { getOrCompute } from "../../lib/memo.ts";
import { ifReadable } from "../../lib/errors.ts";
import type { MagnumClients } from "./clients.ts";

const LIFETIME_MS = 5000;

export interface ImageLookup {
  /** It is undefined if no image, or more than one, fits the reference. */
  readonly id: string | undefined;
  readonly hasOsDistro: boolean;
}

export class DriverLookups {
  readonly #clients: MagnumClients;
  readonly #images = new Map<string, ExpiringValue<ImageLookup>>();
  readonly #flavors = new Map<string, ExpiringValue<boolean>>();

  constructor(clients: MagnumClients) {
    this.#clients = clients;
  }

  /** Returns undefined while Glance cannot be read. */
  image(reference: string): Promise<ImageLookup | undefined> {
    const { glance } = this.#clients;
    const read = async (): Promise<ImageLookup> => {
      const id = await glance.idOf(reference);
      const found = id === undefined ? undefined : await glance.requirements(id);
      return { id: found && id, hasOsDistro: found?.osDistro !== undefined };
    };
    return ifReadable(getOrCompute(this.#images, reference, () => new ExpiringValue(LIFETIME_MS)).get("", read));
  }

  /**
   * The VEXXHOST driver looks up a group's image and flavor on every resize and every change of its limits, but not on
   * a deletion. See mutate_machine_deployment in
   * https://github.com/vexxhost/magnum-cluster-api/blob/3890a362/magnum_cluster_api/resources.py
   */
  async vexxhostResizeBlockedReason({ image_id: image, flavor_id: flavor }: GroupSummary): Promise<string | undefined> {
    const [found, hasFlavor] = await Promise.all([
      image ? this.image(image) : undefined,
      flavor ? this.#hasFlavor(flavor) : undefined,
    ]);
    const needs = "this driver looks up the group's";
    if (hasFlavor === false) return `${needs} flavor ${flavor ?? ""}, which no longer exists`;
    if (!found || found.hasOsDistro) return undefined;
    const fault = found.id === undefined ? "is deleted or shares its name" : "has no os_distro property";
    return `${needs} image ${image ?? ""}, which ${fault} ("openstack coe cluster upgrade" gives every group a new one)`;
  }

  #hasFlavor(reference: string): Promise<boolean | undefined> {
    const read = async (): Promise<boolean> => (await this.#clients.nova.findFlavor(reference)) !== undefined;
    return ifReadable(getOrCompute(this.#flavors, reference, () => new ExpiringValue(LIFETIME_MS)).get("", read));
  }
}
