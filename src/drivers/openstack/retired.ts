/** Finds an image or a flavor that can no longer boot a server, but that servers still run on. */
import type { OpenStackClients } from "../../clients/openstack/index.ts";
import type { Flavor } from "../../engine/model/cloud.ts";

export type RetiredClients = Pick<OpenStackClients, "nova" | "glance" | "cinder">;

/** Returns the image's id. A deleted image has no name any more, so it is found only by its id. */
export async function imageInUse(
  { nova, glance, cinder }: RetiredClients,
  reference: string,
): Promise<string | undefined> {
  const id = await glance.idOf(reference);
  const servers = id === undefined ? [] : await nova.servers();
  if (servers.some(({ imageId }) => imageId === id)) return id;
  for (const server of servers.filter(({ imageId }) => imageId === undefined)) {
    if ((await cinder.bootImage(server)) === id) return id;
  }
  return undefined;
}

/**
 * A server gives only the id of its deleted flavor, while a node group may give the name. So any reference passes if
 * some server has a deleted flavor, and the adoption then compares it with what the servers or their group have.
 */
export async function flavorInUse({ nova }: RetiredClients, reference: string): Promise<Flavor | undefined> {
  const [listed, servers] = await Promise.all([nova.findFlavor(reference), nova.servers()]);
  const used = new Set(servers.flatMap(({ flavorId }) => flavorId ?? []));
  if (listed) {
    const { id, name, vcpus, ramMiB } = listed;
    return used.has(id) ? { id, name, vcpus, ramMiB } : undefined;
  }
  const found = await Promise.all([...used].map((id) => nova.findFlavor(id)));
  return found.includes(undefined) ? { id: reference, name: reference, vcpus: 0, ramMiB: 0 } : undefined;
}
