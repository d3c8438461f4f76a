/** The real Keystone, Nova, Placement, Glance, Neutron, Cinder and Octavia. */
import { mkdir, writeFile } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { ACCOUNTS, CLOUD_NAMES, cloudsYaml } from "../../../sandbox/cloud/accounts.ts";
import { startKeystone } from "../../../sandbox/cloud/keystone.ts";
import { GATEWAY, SERVER_RANGE } from "../addresses.ts";
import type { Cgroup } from "../cgroups.ts";
import { Hypervisor } from "../hypervisor.ts";
import { untilListening } from "../listening.ts";
import { CloudClient } from "./client.ts";
import { startDatabase } from "./database.ts";
import { startService } from "./python.ts";
import {
  AUTH_URL,
  KEYSTONE_PORT,
  SERVICE_NAMES,
  type ServiceName,
  SERVICES,
  urlOf,
  writeSettings,
} from "./settings.ts";

export const FLAVOR = "small";
export const NETWORK = "private";

export interface RealCloud {
  readonly authUrl: string;
  /** The variables with which a program logs in as the member. */
  readonly env: { readonly OS_CLIENT_CONFIG_FILE: string; readonly OS_CLOUD: string };
  readonly admin: CloudClient;
  /** An ordinary user, with the role `member` in one project. */
  readonly member: CloudClient;
  readonly flavorId: string;
  /** The member's network, which is the bridge that the servers are plugged into. */
  readonly networkId: string;
  readonly subnetId: string;
  readonly hypervisor: Hypervisor;
}

/** The sandbox's Keystone listens on loopback, which a pod cannot reach. */
async function startReachableKeystone(dir: string): Promise<void> {
  const catalog = Object.fromEntries(SERVICE_NAMES.map((name) => [SERVICES[name].type, urlOf(name)]));
  await startKeystone(join(dir, "keystone"), KEYSTONE_PORT, { identity: AUTH_URL, ...catalog });
  createServer((client) => {
    pipeline(client, connect(KEYSTONE_PORT, "127.0.0.1"), client, () => undefined);
  }).listen(KEYSTONE_PORT, GATEWAY);
}

/** The services log in as the administrator. Neutron lets Nova delete a server's port only if it has this role. */
async function grantServiceRole(admin: CloudClient): Promise<void> {
  const idOf = async (kind: string, name: string): Promise<string> => {
    const found = await admin.call<Record<string, { id: string }[]>>("keystone", `GET /${kind}?name=${name}`);
    return `${kind}/${found[kind]?.[0]?.id ?? ""}`;
  };
  const { projectName, username } = ACCOUNTS.admin;
  const parts = await Promise.all([idOf("projects", projectName), idOf("users", username), idOf("roles", "service")]);
  await admin.call("keystone", `PUT /${parts.join("/")}`);
}

async function startServices(dir: string): Promise<void> {
  const start = (name: ServiceName): Promise<void> =>
    untilListening(startService(dir, name), GATEWAY, SERVICES[name].port);
  // Nova's scheduler exits unless Placement answers.
  const others = SERVICE_NAMES.filter((name) => name !== "nova" && name !== "placement");
  await Promise.all([start("placement").then(() => start("nova")), ...others.map(start)]);
}

async function createNetwork(member: CloudClient): Promise<{ networkId: string; subnetId: string }> {
  type Made = Record<"network" | "subnet", { id: string }>;
  const { network } = await member.call<Made>("neutron", "POST /v2.0/networks", { network: { name: NETWORK } });
  const { subnet } = await member.call<Made>("neutron", "POST /v2.0/subnets", {
    subnet: { network_id: network.id, ip_version: 4, cidr: SERVER_RANGE, gateway_ip: GATEWAY, enable_dhcp: false },
  });
  return { networkId: network.id, subnetId: subnet.id };
}

export async function startCloud(dir: string, cgroup: Cgroup): Promise<RealCloud> {
  await mkdir(join(dir, "servers"), { recursive: true });
  writeSettings(dir);
  const hypervisor = new Hypervisor(join(dir, "servers"), cgroup);
  await Promise.all([startDatabase(dir), startReachableKeystone(dir)]);
  await grantServiceRole(new CloudClient(ACCOUNTS.admin));
  await startServices(dir);

  const [admin, member] = [new CloudClient(ACCOUNTS.admin), new CloudClient(ACCOUNTS.member)];
  const flavor = { id: "1", name: FLAVOR, vcpus: 1, ram: 2048, disk: 1 };
  await admin.call("nova", "POST /flavors", { flavor });
  const env = { OS_CLIENT_CONFIG_FILE: join(dir, "clouds.yaml"), OS_CLOUD: CLOUD_NAMES.password };
  await writeFile(env.OS_CLIENT_CONFIG_FILE, cloudsYaml(AUTH_URL));
  return { authUrl: AUTH_URL, env, admin, member, flavorId: flavor.id, ...(await createNetwork(member)), hypervisor };
}
