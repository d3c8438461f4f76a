import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Operator } from "../conformance/cloud.ts";
import { conformanceSuite } from "../conformance/index.ts";
import { ACCOUNTS } from "../sandbox/cloud/accounts.ts";
import type { RealCloud } from "./stack/cloud/index.ts";
import { realCloud } from "./stack/index.ts";
import { PYTHON_ENVIRONMENT } from "./stack/paths.ts";

const { projectId } = ACCOUNTS.member;
/** A tar file with nothing in it. */
const EMPTY_IMAGE = new Uint8Array(10_240);

async function addImage(
  { admin }: RealCloud,
  { foreign, queued, hidden, minDiskGiB, minRamMiB, properties, ...image },
) {
  const format = { disk_format: "raw", container_format: "bare" };
  const needs = { min_disk: minDiskGiB, min_ram: minRamMiB };
  const owner = foreign ? undefined : projectId;
  const { id } = await admin.call("glance", "POST /v2/images", {
    ...image,
    ...properties,
    ...format,
    ...needs,
    owner,
    os_hidden: hidden,
  });
  if (!queued) await admin.call("glance", `PUT /v2/images/${id}/file`, EMPTY_IMAGE);
  return id;
}

/** Its servers are not plugged into the bridge, so they have power but run no system. */
async function addNetwork({ member }: RealCloud, name, { portSecurity }) {
  const { network } = await member.call("neutron", "POST /v2.0/networks", {
    network: { name, port_security_enabled: portSecurity },
  });
  const cidr = portSecurity ? "192.0.2.0/24" : "198.51.100.0/24";
  await member.call("neutron", "POST /v2.0/subnets", {
    subnet: { network_id: network.id, ip_version: 4, cidr, enable_dhcp: false },
  });
  return network.id;
}

async function addBalancer({ member, subnetId }: RealCloud, { name, pools }) {
  const healthmonitor = { type: "TCP", delay: 5, timeout: 3, max_retries: 3 };
  const poolOf = ({ monitor, ...pool }) => ({
    ...pool,
    protocol: "HTTP",
    lb_algorithm: "ROUND_ROBIN",
    ...(monitor && { healthmonitor }),
  });
  const loadbalancer = { name, vip_subnet_id: subnetId, pools: pools.map(poolOf) };
  return (await member.call("octavia", "POST /v2/lbaas/loadbalancers", { loadbalancer })).loadbalancer.id;
}

async function setQuota({ admin }: RealCloud, quota) {
  const {
    instances,
    cores,
    ramMiB,
    serverGroups,
    serverGroupMembers,
    ports,
    volumes,
    volumeGiB,
    volumeTypes = {},
  } = quota;
  const byType = Object.entries(volumeTypes).flatMap(([type, limits]) => [
    [`volumes_${type}`, limits.volumes],
    [`gigabytes_${type}`, limits.volumeGiB],
  ]);
  const compute = {
    instances,
    cores,
    ram: ramMiB,
    server_groups: serverGroups,
    server_group_members: serverGroupMembers,
  };
  const services = [
    ["nova", "/os-quota-sets", "quota_set", compute, { force: true }],
    ["neutron", "/v2.0/quotas", "quota", { port: ports }, { force: true }],
    ["cinder", "/os-quota-sets", "quota_set", { volumes, gigabytes: volumeGiB, ...Object.fromEntries(byType) }],
  ];
  const undos = [];
  for (const [service, path, key, limits, force] of services) {
    const names = Object.keys(limits).filter((name) => limits[name] !== undefined);
    if (names.length === 0) continue;
    const put = (values) =>
      admin.call(service, `PUT ${path}/${projectId}`, {
        [key]: { ...Object.fromEntries(names.map((name) => [name, values[name]])), ...force },
      });
    const before = (await admin.call(service, `GET ${path}/${projectId}`))[key];
    await put(limits);
    undos.push(() => put(before));
  }
  return () => Promise.all(undos.map((undo) => undo()));
}

/** No API holds a load balancer in a change, so this sets the status in Octavia's database, as a change does. */
function setBalancerStatus(id, status) {
  const script = `import pymysql, sys
database = pymysql.connect(host="127.0.0.1", user="root", database="octavia", autocommit=True)
database.cursor().execute("UPDATE load_balancer SET provisioning_status = %s WHERE id = %s", sys.argv[1:])`;
  return promisify(execFile)(join(PYTHON_ENVIRONMENT, "bin/python"), ["-c", script, status, id]);
}

const operatorOf = (cloud: RealCloud, { admin, member, hypervisor } = cloud): Operator => ({
  addFlavor: async ({ name, vcpus, ramMiB: ram, diskGiB: disk }) =>
    (await admin.call("nova", "POST /flavors", { flavor: { name, vcpus, ram, disk } })).flavor.id,
  deleteFlavor: (id) => admin.call("nova", `DELETE /flavors/${id}`),
  addImage: (image) => addImage(cloud, image),
  addNetwork: (name, options) => addNetwork(cloud, name, options),
  addSecurityGroup: async (name) =>
    (await member.call("neutron", "POST /v2.0/security-groups", { security_group: { name } })).security_group.id,
  addBalancer: (options) => addBalancer(cloud, options),
  async lockServer(id) {
    await admin.call("nova", `POST /servers/${id}/action`, { lock: null });
    return () => admin.call("nova", `POST /servers/${id}/action`, { unlock: null });
  },
  setQuota: (quota) => setQuota(cloud, quota),
  pauseHypervisor: () => hypervisor.pause(),
  async pauseBalancer(id) {
    await setBalancerStatus(id, "PENDING_UPDATE");
    return () => setBalancerStatus(id, "ACTIVE");
  },
});

describe("the real OpenStack services", () => {
  conformanceSuite(async () => {
    const cloud = await realCloud();
    return { env: cloud.env, operator: operatorOf(cloud) };
  });
});
