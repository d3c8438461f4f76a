import type { Flavor, Server } from "../servers.ts";
import { ACCOUNTS } from "./accounts.ts";
import { type Compute, NO_HOST, type Placement } from "./compute.ts";
import { diskGiBOf } from "./inventory.ts";
import { macOf } from "./network.ts";
import { shownLimit } from "./quota.ts";

/** Where Nova is mounted, and the minor part of the microversion asked for. */
export interface View {
  readonly base: string;
  readonly minor: number;
}

const STATES = {
  BUILD: { vm: "building", power: 0, task: "spawning" },
  ACTIVE: { vm: "active", power: 1, task: null },
  ERROR: { vm: "error", power: 0, task: null },
  SHUTOFF: { vm: "stopped", power: 4, task: null },
  REBOOT: { vm: "active", power: 1, task: "reboot_started" },
  HARD_REBOOT: { vm: "active", power: 1, task: "reboot_started_hard" },
  REBUILD: { vm: "active", power: 1, task: "rebuild_spawning" },
} as const;

export const vmState = ({ status }: Server): string => STATES[status].vm;

export function taskState({ status, starting, stopping, deleting }: Server): string | null {
  if (deleting) return "deleting";
  if (stopping) return "powering-off";
  return starting ? "powering-on" : STATES[status].task;
}

export const timestamp = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");

const bookmark = ({ base }: View, path: string): object => ({ rel: "bookmark", href: `${base}/${path}` });
const links = (view: View, path: string): object[] => [
  { rel: "self", href: `${view.base}/v2.1/${path}` },
  bookmark(view, path),
];

export const serverLinks = (view: View, id: string): object[] => links(view, `servers/${id}`);

export function serverSummary(view: View, { id, name }: Server): object {
  return { id, name, links: serverLinks(view, id) };
}

export function serverDetail(view: View, server: Server, compute: Compute): object {
  const { status, imageId } = server;
  const { volumeBacked, metadata = {}, keyName = null, configDrive, zone } = compute.placement(server) ?? {};
  const created = timestamp(server.requestedAt);
  const volumes = compute.volumes.of(server.id).map(({ id, deleteOnTermination }) => ({
    id,
    ...(view.minor >= 3 && { delete_on_termination: deleteOnTermination }),
  }));
  return {
    ...serverSummary(view, server),
    status,
    tenant_id: ACCOUNTS.member.projectId,
    created,
    updated: timestamp(server.updatedAt),
    image: volumeBacked ? "" : { id: imageId, links: [bookmark(view, `images/${imageId}`)] },
    flavor: embeddedFlavor(view, server.flavor),
    accessIPv4: "",
    accessIPv6: "",
    ...networkDetail(server, compute),
    metadata,
    key_name: keyName,
    config_drive: configDrive ? "True" : "",
    "OS-EXT-AZ:availability_zone": server.fault === NO_HOST ? (zone ?? "") : server.zone,
    "OS-SRV-USG:launched_at": server.bootId === "" ? null : created.replace("Z", ".000000"),
    "OS-EXT-STS:vm_state": vmState(server),
    "OS-EXT-STS:power_state": STATES[status].power,
    "OS-EXT-STS:task_state": taskState(server),
    "os-extended-volumes:volumes_attached": volumes,
    ...(status === "ERROR" && { fault: { code: 500, created, message: server.fault } }),
    ...laterDetail(view, compute.placement(server)),
  };
}

/** What the microversions after 2.1 added. */
function laterDetail({ minor }: View, { lock, tags = [] }: Partial<Placement> = {}): object {
  return {
    ...(minor >= 9 && { locked: lock !== undefined }),
    ...(minor >= 19 && { description: null }),
    ...(minor >= 26 && { tags }),
    ...(minor >= 73 && { locked_reason: lock?.reason ?? null }),
  };
}

function networkDetail(server: Server, compute: Compute): object {
  if (server.bootId === "") return { addresses: {} };
  const fixed = (addr: string): object => ({ addr, version: 4, "OS-EXT-IPS:type": "fixed" });
  const { networks, securityGroups } = compute.networking;
  const ports = compute.networking.portsOf(server.id);
  const byNetwork = Map.groupBy(ports, ({ networkId }) => networks.find(({ id }) => id === networkId)?.name ?? "");
  const addresses = [...byNetwork].map(
    ([name, held]) =>
      [name, held.map((port) => ({ ...fixed(port.address), "OS-EXT-IPS-MAC:mac_addr": macOf(port) }))] as const,
  );
  const groups = securityGroups.filter(({ id }) => ports.some((port) => port.securityGroupIds.includes(id)));
  const names = groups.map(({ name }) => ({ name }));
  return { addresses: Object.fromEntries(addresses), ...(names.length > 0 && { security_groups: names }) };
}

function embeddedFlavor(view: View, flavor: Flavor): object {
  if (view.minor < 47) return { id: flavor.id, links: [bookmark(view, `flavors/${flavor.id}`)] };
  const { name, vcpus, ramMiB, extraSpecs = {} } = flavor;
  return {
    original_name: name,
    vcpus,
    ram: ramMiB,
    disk: diskGiBOf(flavor),
    ephemeral: 0,
    swap: 0,
    extra_specs: extraSpecs,
  };
}

export function flavorSummary(view: View, { id, name }: Flavor): object {
  return { id, name, links: links(view, `flavors/${id}`), ...(view.minor >= 55 && { description: null }) };
}

export function flavorDetail(view: View, flavor: Flavor): object {
  return {
    ...flavorSummary(view, flavor),
    vcpus: flavor.vcpus,
    ram: flavor.ramMiB,
    disk: diskGiBOf(flavor),
    swap: view.minor >= 75 ? 0 : "",
    rxtx_factor: 1,
    "OS-FLV-EXT-DATA:ephemeral": 0,
    "OS-FLV-DISABLED:disabled": false,
    "os-flavor-access:is_public": true,
    ...(view.minor >= 61 && { extra_specs: flavor.extraSpecs ?? {} }),
  };
}

export function limits(compute: Compute): object {
  const [quota, usage] = [compute.quota, compute.usage()];
  return {
    rate: [],
    absolute: {
      maxTotalInstances: shownLimit(quota, quota.instances),
      maxTotalCores: shownLimit(quota, quota.cores),
      maxTotalRAMSize: shownLimit(quota, quota.ramMiB),
      maxServerGroups: shownLimit(quota, quota.serverGroups),
      maxServerGroupMembers: shownLimit(quota, quota.serverGroupMembers),
      maxServerMeta: 128,
      maxTotalKeypairs: 100,
      totalInstancesUsed: usage.instances,
      totalCoresUsed: usage.cores,
      totalRAMUsed: usage.ramMiB,
      totalServerGroupsUsed: compute.serverGroups.size,
    },
  };
}

/** A few lines of a boot, which end as the image's behaviour says. */
export function consoleLines({ name, behaviour, mayJoin, userData = "" }: Server): string[] {
  const kubelet = {
    absent: "[FAILED] Failed to start kubelet.service.",
    "not-ready": "kubelet: Container runtime network not ready: cni plugin not initialized",
    ready: "[  OK  ] Started kubelet.service.",
    refused: "error execution phase preflight: the join token is invalid or has expired",
  }[mayJoin ? (behaviour.node ?? "ready") : "refused"];
  const dump =
    Buffer.from(userData)
      .toString("base64")
      .match(/.{1,76}/g) ?? [];
  const echo = behaviour.echoesUserData ? [...userData.split("\n"), ...dump].map((line) => `cloud-init: ${line}`) : [];
  const start = ["[    0.000000] Booting Linux", "[  OK  ] Reached target network-online.target."];
  return [...start, ...echo, kubelet, `${name} login:`];
}
