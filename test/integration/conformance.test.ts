import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Operator } from "../conformance/cloud.ts";
import { conformanceSuite } from "../conformance/index.ts";
import { type Cloud, startCloud } from "../sandbox/cloud/index.ts";
import { Octavia } from "../sandbox/routers/octavia.ts";
import { Servers } from "../sandbox/servers.ts";

/** OpenStack writes "no limit" as -1, and the sandbox by leaving the limit out. */
const withoutUnlimited = (quota) => Object.fromEntries(Object.entries(quota).filter(([, limit]) => limit !== -1));

const operatorOf = (cloud: Cloud, octavia: Octavia): Operator => ({
  addFlavor: async (flavor) => cloud.addFlavor(flavor),
  deleteFlavor: async (id) => cloud.deleteFlavor(id),
  addImage: async ({ foreign, queued, ...image }) =>
    cloud.addImage({ ...image, owner: foreign && "another-project", status: queued && "queued", sizeBytes: 10_240 }),
  addNetwork: async (name, options) => cloud.compute.networking.addNetwork(name, options),
  addSecurityGroup: async (name) => cloud.compute.networking.addSecurityGroup(name),
  addBalancer: async (options) => (await octavia.addBalancer(options)).id,
  async lockServer(id) {
    cloud.lockServer(id, { by: "admin" });
    return () => cloud.unlockServer(id);
  },
  async setQuota(quota) {
    cloud.quota = withoutUnlimited(quota);
    return () => (cloud.quota = {});
  },
  pauseHypervisor: () => cloud.compute.servers.pause(),
  async pauseBalancer(id) {
    const balancer = octavia.balancers.find((each) => each.id === id);
    balancer.status = "PENDING_UPDATE";
    return () => (balancer.status = "ACTIVE");
  },
});

describe("the simulated OpenStack services", () => {
  let dir, cloud;

  conformanceSuite(async () => {
    const [servers, octavia] = [new Servers(), new Octavia()];
    Object.assign(servers.timing, { bootMs: 0, removeMs: 0 });
    dir = await mkdtemp(join(tmpdir(), "conformance-"));
    cloud = await startCloud({ dir, servers, magnum: false, extensions: [octavia.extension] });
    cloud.compute.hostsPerZone = 1;
    return { env: cloud.env, operator: operatorOf(cloud, octavia) };
  });

  after(async () => {
    await cloud?.stop();
    await rm(dir, { recursive: true, force: true });
  });
});
