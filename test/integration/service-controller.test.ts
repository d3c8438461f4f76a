import assert from "node:assert/strict";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import { EXCLUSION_LABEL } from "../sandbox/routers/membership.ts";
import { Octavia } from "../sandbox/routers/octavia.ts";
import { type BalancedService, balanceService } from "../sandbox/routers/service-controller.ts";
import { until } from "../sandbox/until.ts";
import { deploy, loadBalancer } from "../sandbox/workloads.ts";

describe("the simulated service controller", () => {
  const octavia = new Octavia();
  const ref = { namespace: "default", name: "web" };
  let cluster: BareCluster;
  let extension;
  let service: BalancedService;
  before(async () => {
    cluster = await startBareCluster();
    extension = octavia.extension({ dir: dirname(cluster.kubeconfig), tokens: { guard: (front) => front } });
  });
  afterEach(async () => {
    service.stop();
    await Promise.all([extension.reset(), cluster.reset()]);
  });
  after(() => cluster.stop());

  async function expose(annotations = {}) {
    await deploy(cluster.api, loadBalancer("web", { annotations }));
    service = await balanceService(cluster, octavia, ref);
  }
  const members = () => service.balancer.pools[0].members.map(({ name }) => name).toSorted();
  const untilMembers = (...names: string[]) => until(`the members ${names}`, () => isDeepStrictEqual(members(), names));
  const change = (name: string, patch: object) => cluster.api.patch("Node", { name }, patch);

  it("ignores readiness and cordons, and makes no health monitor", async () => {
    await cluster.boot("cordoned");
    await change("cordoned", { spec: { unschedulable: true } });
    await expose();
    await cluster.boot("unready", { behaviour: { node: "not-ready" } });
    await untilMembers("cordoned", "unready");
    assert.equal(service.balancer.pools[0].monitorId, null);
  });

  it("leaves a node out for the label, the autoscaler's taint or its deletion", async () => {
    const names = ["deleted", "kept", "labelled", "tainted"];
    await Promise.all(names.map((name) => cluster.boot(name)));
    await expose();
    assert.deepEqual(members(), names);
    await change("kept", { metadata: { labels: { [EXCLUSION_LABEL]: "False" } } });
    await change("tainted", { spec: { taints: [{ key: "ToBeDeletedByClusterAutoscaler", effect: "NoSchedule" }] } });
    await change("deleted", { metadata: { finalizers: ["sandbox.test/hold"] } });
    await cluster.api.delete("Node", { name: "deleted" });
    await change("labelled", { metadata: { labels: { [EXCLUSION_LABEL]: "" } } });
    await untilMembers("kept");
  });

  it("keeps to the Service's node selector, and follows a change to it", async () => {
    const SELECTOR = "loadbalancer.openstack.org/node-selector";
    await Promise.all([
      cluster.boot("both", { nodeLabels: { tier: "edge", rack: "7" } }),
      cluster.boot("other", { nodeLabels: { tier: "core", rack: "7" } }),
      cluster.boot("rackless", { nodeLabels: { tier: "edge" } }),
    ]);
    await expose({ [SELECTOR]: "tier=edge, rack" });
    assert.deepEqual(members(), ["both"]);
    await cluster.api.patch("Service", ref, { metadata: { annotations: { [SELECTOR]: "rack=" } } });
    await untilMembers("both", "other");
  });
});
