import { randomBytes } from "node:crypto";
import { z } from "zod";
import type { Compute, Nic, Order } from "./compute.ts";
import { DROPPED, parseBody, Refusal, type Reply, type Request } from "./http.ts";
import type { Image } from "./inventory.ts";
import { kubeletFlags } from "./kubelet-flags.ts";
import type { Networking } from "./network.ts";
import { metadataSchema, withinMetadataQuota } from "./nova-metadata.ts";
import { since, userDataSchema } from "./nova-requests.ts";
import { serverLinks, type View } from "./nova-views.ts";
import { DEFAULT_VOLUME_TYPE } from "./volumes.ts";

const flag = z.union([z.boolean(), z.stringbool()]);
const integer = z.union([z.int(), z.string().regex(/^-?\d+$/)]).transform(Number);
const positive = integer.pipe(z.number().min(1));
const name = z.string().min(1).max(255);
const hints = z.looseObject({ group: z.guid().optional() }).optional();

const nic = z.strictObject({ uuid: z.guid().optional(), port: z.guid().nullish() });

const blockDevice = (view: View) =>
  z.strictObject({
    boot_index: integer.nullish(),
    // Existing volumes and snapshots are not simulated.
    source_type: z.enum(["image", "blank"]),
    destination_type: z.enum(["volume", "local"]).default("local"),
    uuid: z.string().optional(),
    volume_size: positive.optional(),
    delete_on_termination: flag.default(false),
    device_name: z.string().optional(),
    device_type: z.string().optional(),
    disk_bus: z.string().optional(),
    volume_type: since(view, 67, z.string().nullable()),
  });

const creation = (view: View) =>
  z.strictObject({
    server: z.strictObject({
      name,
      flavorRef: z.union([z.string().min(1), z.int()]).transform(String),
      imageRef: z.union([z.guid(), z.literal("")]).default(""),
      networks: view.minor < 37 ? z.array(nic).default([]) : z.union([z.array(nic), z.enum(["auto", "none"])]),
      security_groups: z.array(z.strictObject({ name })).default([]),
      key_name: name.optional(),
      availability_zone: name.optional(),
      user_data: userDataSchema.default(""),
      metadata: metadataSchema.default({}),
      config_drive: flag.default(false),
      block_device_mapping_v2: z.array(blockDevice(view)).default([]),
      min_count: positive.default(1),
      max_count: positive.optional(),
      return_reservation_id: flag.default(false),
      adminPass: z.string().optional(),
      "OS-DCF:diskConfig": z.enum(["AUTO", "MANUAL"]).optional(),
      description: since(view, 19, z.string().max(255).nullable()),
      tags: since(view, 52, z.array(z.string().regex(/^[^,/]{1,60}$/)).max(50)),
    }),
    "os:scheduler_hints": hints,
    "OS-SCH-HNT:scheduler_hints": hints,
  });

type Wanted = z.output<ReturnType<typeof creation>>["server"];

function invalid(message: string): never {
  throw new Refusal(400, message);
}

const imageOf = ({ inventory }: Compute, id: string, missing: string): Image =>
  inventory.findImage(id) ?? invalid(missing);

function disksOf(compute: Compute, wanted: Wanted): Pick<Order, "image" | "volumes"> {
  const volumes = wanted.block_device_mapping_v2
    .filter((device) => device.destination_type === "volume")
    .map((device) => {
      const [reference, id] = [device.volume_type ?? DEFAULT_VOLUME_TYPE, device.uuid ?? ""];
      const type = compute.volumes.types.find((each) => [each.id, each.name].includes(reference))?.name;
      const missing = `Block Device Mapping is Invalid: failed to get image ${id}.`;
      return {
        sizeGiB: device.volume_size ?? invalid("Block Device Mapping is Invalid: a new volume needs a volume_size."),
        boots: device.boot_index === 0,
        deleteOnTermination: device.delete_on_termination,
        image: device.source_type === "image" ? imageOf(compute, id, missing) : undefined,
        type: type ?? invalid(`Volume type ${reference} could not be found.`),
      };
    });
  const local = wanted.imageRef === "" ? [] : [imageOf(compute, wanted.imageRef, "Can not find requested image")];
  const [image, ...others] = [...local, ...volumes.filter(({ boots }) => boots).map((volume) => volume.image)];
  if (!image || others.length > 0)
    invalid("Block Device Mapping is Invalid: there must be exactly one disk to boot from.");
  return { image, volumes };
}

function nicsOf({ networks, ports }: Networking, wanted: Wanted["networks"]): Nic[] {
  if (wanted === "none") return [];
  if (wanted === "auto" || wanted.length === 0) {
    if (networks.length > 1)
      throw new Refusal(409, "Multiple possible networks found, use a Network ID to be more specific.");
    return networks.map(({ id }) => ({ networkId: id }));
  }
  return wanted.map(({ uuid = "", port: portId }) => {
    if (!portId) {
      return networks.some(({ id }) => id === uuid)
        ? { networkId: uuid }
        : invalid(`Network ${uuid} could not be found.`);
    }
    const port = ports.find(({ id }) => id === portId) ?? invalid(`Port id ${portId} could not be found.`);
    if (port.serverId !== undefined) throw new Refusal(409, `Port ${portId} is still in use.`);
    return { port };
  });
}

function securityGroupId({ securityGroups }: Networking, reference: string): string {
  const [found, another] = securityGroups.filter((group) => [group.id, group.name].includes(reference));
  if (another) throw new Refusal(409, `Multiple security groups found matching '${reference}'. Use an ID.`);
  return found?.id ?? invalid(`Unable to find security_group with name or id '${reference}'`);
}

/** Nova leaves "default" to Neutron if it stands alone, so it does no harm on a network without port security. */
function securityGroupIdsOf(networking: Networking, groups: Wanted["security_groups"]): string[] {
  const references = [...new Set(groups.map((group) => group.name))];
  return references.join() === "default" ? [] : references.map((reference) => securityGroupId(networking, reference));
}

function orderOf(compute: Compute, wanted: Wanted, serverGroupId: string | undefined): Order {
  const { inventory, networking, keyPairs, serverGroups, zones } = compute;
  const { key_name: keyName, availability_zone: zone, flavorRef } = wanted;
  if (keyName !== undefined && !keyPairs.has(keyName)) invalid("Invalid key_name provided.");
  if (zone !== undefined && !zones.includes(zone)) invalid("The requested availability zone is not available");
  if (serverGroupId !== undefined && !serverGroups.has(serverGroupId)) {
    invalid(`Instance group ${serverGroupId} could not be found.`);
  }
  return {
    name: wanted.name,
    flavor: inventory.flavors.find(({ id }) => id === flavorRef) ?? invalid(`Flavor ${flavorRef} could not be found.`),
    zone,
    userData: wanted.user_data,
    ...kubeletFlags(wanted.user_data),
    ...disksOf(compute, wanted),
    nics: nicsOf(networking, wanted.networks),
    securityGroupIds: securityGroupIdsOf(networking, wanted.security_groups),
    metadata: withinMetadataQuota(wanted.metadata),
    tags: wanted.tags,
    configDrive: wanted.config_drive,
    reservationId: `r-${randomBytes(4).toString("hex")}`,
    keyName,
    serverGroupId,
  };
}

/** As many as the quota allows, between the two bounds. */
function countOf(compute: Compute, order: Order, { min_count: least, max_count: most = least }: Wanted): number {
  if (least > most) invalid("min_count must be <= max_count");
  if (most > 1 && order.nics?.some((one) => "port" in one)) {
    invalid("Unable to launch multiple instances with a single configured port ID.");
  }
  const refusal = compute.refusal(order, least);
  if (refusal) throw refusal;
  let count = least;
  while (count < most && !compute.refusal(order, count + 1)) count++;
  return count;
}

export function createServers(request: Request, view: View, compute: Compute): Reply {
  const body = parseBody(request, creation(view));
  const wanted = body.server;
  const order = orderOf(compute, wanted, (body["os:scheduler_hints"] ?? body["OS-SCH-HNT:scheduler_hints"])?.group);
  const count = countOf(compute, order, wanted);
  if (compute.takeFault("loseCreateRequests")) return DROPPED;
  const [id = ""] = Array.from({ length: count }, (_, index) => {
    return compute.boot({ ...order, name: count === 1 ? order.name : `${order.name}-${index + 1}` }).id;
  });
  if (compute.takeFault("loseCreateReplies")) return DROPPED;
  if (wanted.return_reservation_id) return { status: 202, body: { reservation_id: order.reservationId } };
  const adminPass = wanted.adminPass ?? randomBytes(6).toString("hex");
  const server = { id, links: serverLinks(view, id), adminPass, "OS-DCF:diskConfig": "MANUAL" };
  return { status: 202, body: { server }, headers: { Location: `${view.base}/v2.1/servers/${id}` } };
}
