import type { Flavor, Server } from "../servers.ts";
import { ACCOUNTS } from "./accounts.ts";
import type { Placement, Quota, Usage } from "./compute.ts";

/** Where Nova is mounted, and the minor part of the microversion asked for. */
export interface View {
  readonly base: string;
  readonly minor: number;
}

const ROOT_DISK_GIB = 40;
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

export function taskState({ status, starting, deleting }: Server): string | null {
  if (deleting) return "deleting";
  return starting ? "powering-on" : STATES[status].task;
}

export const timestamp = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");

const bookmark = ({ base }: View, path: string): object => ({ rel: "bookmark", href: `${base}/${path}` });
const links = (view: View, path: string): object[] => [
  { rel: "self", href: `${view.base}/v2.1/${path}` },
  bookmark(view, path),
];

export function serverSummary(view: View, { id, name }: Server): object {
  return { id, name, links: links(view, `servers/${id}`) };
}

export function serverDetail(view: View, server: Server, placement: Placement | undefined): object {
  const { status, imageId } = server;
  const state = STATES[status];
  const created = timestamp(server.requestedAt);
  const volume = placement?.bootVolumeId;
  const attachment = { id: volume, ...(view.minor >= 3 && { delete_on_termination: true }) };
  const address = { addr: server.address, version: 4, "OS-EXT-IPS:type": "fixed" };
  return {
    ...serverSummary(view, server),
    status,
    tenant_id: ACCOUNTS.member.projectId,
    created,
    updated: created,
    image: volume === undefined ? { id: imageId, links: [bookmark(view, `images/${imageId}`)] } : "",
    flavor: embeddedFlavor(view, server.flavor),
    addresses: placement && state.power !== 0 ? { private: [address] } : {},
    metadata: placement?.metadata ?? {},
    key_name: null,
    "OS-EXT-AZ:availability_zone": server.zone,
    "OS-EXT-STS:vm_state": state.vm,
    "OS-EXT-STS:power_state": state.power,
    "OS-EXT-STS:task_state": taskState(server),
    "os-extended-volumes:volumes_attached": volume === undefined ? [] : [attachment],
    ...(status === "ERROR" && { fault: { code: 500, created, message: server.fault } }),
    ...(view.minor >= 9 && { locked: false }),
    ...(view.minor >= 19 && { description: null }),
    ...(view.minor >= 26 && { tags: [] }),
  };
}

function embeddedFlavor(view: View, flavor: Flavor): object {
  if (view.minor < 47) return { id: flavor.id, links: [bookmark(view, `flavors/${flavor.id}`)] };
  const { name, vcpus, ramMiB } = flavor;
  return { original_name: name, vcpus, ram: ramMiB, disk: ROOT_DISK_GIB, ephemeral: 0, swap: 0, extra_specs: {} };
}

export function flavorSummary(view: View, { id, name }: Flavor): object {
  return { id, name, links: links(view, `flavors/${id}`), ...(view.minor >= 55 && { description: null }) };
}

export function flavorDetail(view: View, flavor: Flavor): object {
  return {
    ...flavorSummary(view, flavor),
    vcpus: flavor.vcpus,
    ram: flavor.ramMiB,
    disk: ROOT_DISK_GIB,
    swap: view.minor >= 75 ? 0 : "",
    rxtx_factor: 1,
    "OS-FLV-EXT-DATA:ephemeral": 0,
    "OS-FLV-DISABLED:disabled": false,
    "os-flavor-access:is_public": true,
    ...(view.minor >= 61 && { extra_specs: {} }),
  };
}

export function limits(quota: Quota, usage: Usage): object {
  return {
    rate: [],
    absolute: {
      maxTotalInstances: quota.instances ?? -1,
      maxTotalCores: quota.cores ?? -1,
      maxTotalRAMSize: quota.ramMiB ?? -1,
      maxServerGroups: -1,
      maxServerGroupMembers: -1,
      maxServerMeta: 128,
      maxTotalKeypairs: 100,
      totalInstancesUsed: usage.instances,
      totalCoresUsed: usage.cores,
      totalRAMUsed: usage.ramMiB,
      totalServerGroupsUsed: 0,
    },
  };
}

/** A few lines of a boot, which end as the image's behaviour says. */
export function consoleLines({ name, behaviour }: Server): string[] {
  const kubelet = {
    absent: "[FAILED] Failed to start kubelet.service.",
    "not-ready": "kubelet: Container runtime network not ready: cni plugin not initialized",
    ready: "[  OK  ] Started kubelet.service.",
  }[behaviour.node ?? "ready"];
  return ["[    0.000000] Booting Linux", "[  OK  ] Reached target network-online.target.", kubelet, `${name} login:`];
}
