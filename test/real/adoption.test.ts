import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { parse } from "yaml";
import { inheritedVariables } from "../sandbox/pulumi/environment.ts";
import { until } from "../sandbox/until.ts";
import { deploy } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { DESTROY, sorted } from "../support/stack-rig.ts";
import { BOUNDS, PATIENCE_MS, useRealRig } from "./rig.ts";
import { SHOP } from "./stack/shop.ts";
import { idleDaemonSet, NAMESPACE } from "./stack/workloads.ts";

const VIRTUAL_IP = "10.77.1.10";

describe("servers that were made by hand, on an image that has since been deleted", () => {
  const rig = useRealRig();
  const call = (...request) => rig.cluster.cloud.member.call(...request);
  const cleanUps = [];
  let serverGroupId;
  let balancerId;
  let membersPath;
  let pool;

  after(async () => {
    for (const request of cleanUps) await call(...request);
  });

  async function bootByHand(name, image) {
    const settings = { network_id: rig.cluster.cloud.networkId, allowed_address_pairs: [{ ip_address: VIRTUAL_IP }] };
    const { port } = await call("neutron", "POST /v2.0/ports", { port: settings });
    await rig.cluster.bootNode(name, image.id, { portId: port.id, serverGroupId });
  }

  async function createBalancer() {
    const { subnetId } = rig.cluster.cloud;
    const members = rig.workers().map(({ address }) => ({ address, protocol_port: SHOP.web.nodePort }));
    const defaultPool = { name: "web", protocol: "TCP", lb_algorithm: "ROUND_ROBIN", members };
    const listeners = [{ protocol: "TCP", protocol_port: 80, default_pool: defaultPool }];
    const { loadbalancer } = await call("octavia", "POST /v2/lbaas/loadbalancers", {
      loadbalancer: { name: "edge", vip_subnet_id: subnetId, listeners },
    });
    [balancerId, membersPath] = [loadbalancer.id, `/v2/lbaas/pools/${loadbalancer.pools[0].id}/members`];
    cleanUps.push(["octavia", `DELETE /v2/lbaas/loadbalancers/${balancerId}?cascade=true`]);
    await untilBalancerIsActive();
  }

  const untilBalancerIsActive = () =>
    until("the load balancer to be ACTIVE", async () => {
      const { loadbalancer } = await call("octavia", `GET /v2/lbaas/loadbalancers/${balancerId}`);
      return loadbalancer.provisioning_status === "ACTIVE";
    });

  async function memberAddresses() {
    await untilBalancerIsActive();
    const { members } = await call("octavia", `GET ${membersPath}`);
    return sorted(members.map(({ address, weight }) => `${address} with weight ${weight}`));
  }

  const test = story("are imported, adopted, rolled behind Octavia and removed");

  test.step("are imported with their server group and address pairs", async () => {
    await rig.begin();
    const image = await rig.newImage();
    const group = { name: "workers", policies: ["affinity"] };
    serverGroupId = (await call("nova", "POST /os-server-groups", { server_group: group })).server_group.id;
    cleanUps.push(["nova", `DELETE /os-server-groups/${serverGroupId}`]);
    await Promise.all(["hand-1", "hand-2"].map((name) => bootByHand(name, image)));
    await call("glance", `DELETE /v2/images/${image.id}`);
    await Promise.all([rig.openShop(), deploy(rig.site.api, idleDaemonSet("router")), createBalancer()]);

    const env = { ...inheritedVariables(), ...rig.site.env };
    const { stdout: printed } = await promisify(execFile)("node-rollout", ["import", "--cluster", "prod"], { env });
    const pools = Object.values(parse(printed).config["node-rollout:pools"]);
    pool = pools.find((candidate) => candidate.image === image.id);
    assert.equal(pool?.size, 2, printed);
  });

  test.step("are adopted as printed", async () => {
    const waitForPods = { namespace: NAMESPACE, labels: { app: "router" } };
    pool.hooks = { loadBalancers: [{ pool: "web", waitForPods, drain: "1s" }] };
    pool.rollout = { soak: "3s" };
    pool.nova.userData = rig.cluster.userData;
    pool.nova.adopt.deleteLeftovers = true;
    assertUntouched((await rig.up({ workers: pool })).record);
  });

  test.step("get successors that keep their server group, address pairs and place in the balancer", async () => {
    const image = await rig.newImage();
    const roll = () => rig.up({ workers: { ...pool, image: image.id } }, { limits: BOUNDS });
    assertWhole((await rig.withNoFailedRequest(roll)).record);
    await rig.assertSettled(image);
    const { server_group: group } = await call("nova", `GET /os-server-groups/${serverGroupId}`);
    assert.deepEqual(sorted(group.members), rig.serverIds());
    for (const id of rig.serverIds()) {
      const { ports } = await call("neutron", `GET /v2.0/ports?device_id=${id}`);
      const pairs = ports.flatMap((port) => port.allowed_address_pairs.map((pair) => pair.ip_address));
      assert.deepEqual(pairs, [VIRTUAL_IP]);
    }
    assert.deepEqual(await memberAddresses(), sorted(rig.workers().map(({ address }) => `${address} with weight 1`)));
  });

  test.step("are destroyed with their ports and members, once that image is deactivated too", async () => {
    const { api, cloud } = rig.cluster;
    await call("glance", `POST /v2/images/${rig.workers()[0].imageId}/actions/deactivate`);
    for (const kind of ["Deployment", "DaemonSet"]) {
      for (const { metadata } of await api.list(kind)) await api.delete(kind, metadata);
    }
    const pods = await api.watch("Pod");
    await until("the shop's pods to be gone", () => pods.list().length === 0, PATIENCE_MS);
    await rig.run(DESTROY);
    assert.deepEqual([rig.workers(), await rig.nodesOf("workers"), await memberAddresses()], [[], [], []]);
    const { ports } = await call("neutron", `GET /v2.0/ports?network_id=${cloud.networkId}`);
    assert.equal(ports.length, 1, "Only the ingress node's port may be left.");
  });
});
