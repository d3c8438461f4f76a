import { z } from "zod";
import type { Member } from "../../engine/model/cloud.ts";

export interface Server extends Omit<Member, "imageId"> {
  /** This is undefined for a server that boots from a volume. */
  readonly imageId: string | undefined;
  readonly volumeIds: readonly string[];
  readonly createdAt: number;
  /** This value changes whenever Nova updates the server. */
  readonly revision: string;
  readonly flavorId: string | undefined;
  readonly metadata: Readonly<Record<string, string>>;
  /** The networks and the key pair are given by name. */
  readonly networks: readonly string[];
  readonly keyPair: string | undefined;
  readonly configDrive: boolean;
  readonly hasFloatingIp: boolean;
  /** These volumes stay when the server is deleted. */
  readonly keptVolumeIds: readonly string[];
}

const address = z.object({ addr: z.string(), "OS-EXT-IPS:type": z.string().optional() });

const serverRecord = z.object({
  id: z.string(),
  name: z.string(),
  status: z.string(),
  created: z.string(),
  updated: z.string().nullish(),
  flavor: z.object({ id: z.string().optional() }).nullish(),
  metadata: z.record(z.string(), z.string()).nullish(),
  addresses: z.record(z.string(), z.array(address)).nullish(),
  key_name: z.string().nullish(),
  config_drive: z.union([z.string(), z.boolean()]).nullish(),
  locked: z.boolean().nullish(),
  "OS-EXT-AZ:availability_zone": z.string().nullish(),
  image: z.union([z.object({ id: z.string().optional() }), z.string()]).nullish(),
  fault: z.object({ message: z.string().nullish() }).nullish(),
  "OS-EXT-STS:task_state": z.string().nullish(),
  "OS-EXT-STS:power_state": z.number().nullish(),
  "OS-SRV-USG:launched_at": z.string().nullish(),
  "os-extended-volumes:volumes_attached": z
    .array(z.object({ id: z.string(), delete_on_termination: z.boolean().nullish() }))
    .default([]),
});
type ServerRecord = z.infer<typeof serverRecord>;

const POWER = { unknown: 0, shutDown: 4, crashed: 6 };

function statusOf(record: ServerRecord): Member["status"] {
  const { status, "OS-EXT-STS:task_state": task } = record;
  const power = record["OS-EXT-STS:power_state"] ?? POWER.unknown;
  const down = power === POWER.shutDown || power === POWER.crashed;
  if (task?.endsWith("deleting")) return "deleting";
  if (["BUILD", "REBUILD"].includes(status)) return "building";
  // A failed migration leaves a server in ERROR with its pods still running.
  const neverRan = power === POWER.unknown && !record["OS-SRV-USG:launched_at"];
  if (status === "ERROR") return down || neverRan ? "failed" : "running";
  const stopped = status === "SHELVED_OFFLOADED" || (down && (status === "SHUTOFF" || status === "SHELVED"));
  // A stopped server with a task under way may be starting, so it does not count as off.
  return stopped && !task ? "off" : "running";
}

function networkingOf(record: ServerRecord): Pick<Server, "addresses" | "networks" | "keyPair" | "hasFloatingIp"> {
  const floatingRank = (each: z.infer<typeof address>): number => Number(each["OS-EXT-IPS:type"] === "floating");
  const addresses = Object.values(record.addresses ?? {}).flat();
  return {
    addresses: addresses.sort((a, b) => floatingRank(a) - floatingRank(b)).map(({ addr }) => addr),
    hasFloatingIp: addresses.some((each) => floatingRank(each) > 0),
    networks: Object.keys(record.addresses ?? {}),
    keyPair: record.key_name ?? undefined,
  };
}

/** Nova's record of a server. One that is deleted, though Nova still shows it, reads as undefined. */
export const serverSchema = serverRecord.transform((record): Server | undefined =>
  record.status === "DELETED" || record.status === "SOFT_DELETED"
    ? undefined
    : {
        id: record.id.toLowerCase(),
        name: record.name,
        status: statusOf(record),
        imageId: typeof record.image === "object" ? record.image?.id : undefined,
        fault: record.fault?.message ?? undefined,
        volumeIds: record["os-extended-volumes:volumes_attached"].map(({ id }) => id),
        keptVolumeIds: record["os-extended-volumes:volumes_attached"].flatMap(({ id, delete_on_termination }) =>
          delete_on_termination === false ? id : [],
        ),
        configDrive: /^(true|1)$/i.test(String(record.config_drive)),
        ...(record.locked && { locked: true }),
        createdAt: Date.parse(record.created),
        revision: record.updated ?? "",
        flavorId: record.flavor?.id,
        metadata: record.metadata ?? {},
        zone: record["OS-EXT-AZ:availability_zone"] || undefined,
        ...networkingOf(record),
      },
);
