/** What the tests on the real stack share: a pool under the shop, and the checks that follow each rollout. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { QUICK_START } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { Referee } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";
import { assertNoTokenLeft } from "../support/join-tokens.ts";
import { POOL_LABEL, sorted, StackRig, UP } from "../support/stack-rig.ts";
import { GATEWAY } from "./stack/addresses.ts";
import { INGRESS_NODE, type RealCluster } from "./stack/cluster.ts";
import { realCluster } from "./stack/index.ts";
import { uploadImage } from "./stack/server-images.ts";
import { openShop, poolOf, SHOP_NODES } from "./stack/shop.ts";
import { underTraffic } from "./stack/traffic.ts";
import { NAMESPACE } from "./stack/workloads.ts";

export const PATIENCE_MS = 240_000;
export const BOUNDS = { maxServers: 2 * SHOP_NODES, minReadyNodes: SHOP_NODES, proveFirst: true };

const isWorker = ({ name }) => name !== INGRESS_NODE;
let images = 0;

export class RealRig extends StackRig {
  cluster: RealCluster;
  site;
  /** The Services that take requests, by name. */
  urls: Record<string, string>;

  /** An empty stack, and a cluster with no workers and no workloads. */
  async begin(): Promise<void> {
    this.cluster = await realCluster();
    const { api, cloud, kubeconfig } = this.cluster;
    this.site?.referee.stop();
    this.site = { api, referee: new Referee(api, cloud.hypervisor), env: { ...cloud.env, KUBECONFIG: kubeconfig } };
    await this.stack?.dispose();
    await this.cluster.empty();
    this.stack = await Stack.create({ env: { ...QUICK_START, ...this.site.env } });
  }

  /** A pool that the product has made, with the shop on it. */
  async beginWithShop(): Promise<void> {
    await this.begin();
    await this.up(this.pools(await this.newImage()));
    await this.openShop();
  }

  async openShop(): Promise<void> {
    this.urls = await openShop(this.cluster);
  }

  async newImage(options = {}): Promise<{ id: string; name: string }> {
    const name = `image-${++images}`;
    return { name, id: await uploadImage(this.cluster.cloud.member, name, options) };
  }

  pools(image, settings = {}) {
    return { workers: poolOf(image.id, settings) };
  }

  workers() {
    return this.cluster.cloud.hypervisor.list().filter(isWorker);
  }

  serverIds(): string[] {
    return sorted(this.workers().map(({ id }) => id));
  }

  pods(app: string) {
    return this.site.api.list("Pod", { namespace: NAMESPACE, labelSelector: `app=${app}` });
  }

  run(args, options = {}) {
    return super.run(args, { counts: isWorker, ...options });
  }

  /** The sandbox's controller manager does not run the controller that writes this annotation. */
  judge(command, { limits = {}, ...options } = {}) {
    const keptKeys = ["node.alpha.kubernetes.io/ttl", ...(limits.keptKeys ?? [])];
    return super.judge(command, { ...options, limits: { ...limits, keptKeys } });
  }

  /** Starts `pulumi up` on a new record of the referee's. */
  async startUp(pools) {
    await this.configure(pools);
    await this.site.referee.start(isWorker);
    return this.start(UP);
  }

  /** Fails unless every request that is sent while `work` runs gets its answer. */
  async withNoFailedRequest(work) {
    const { result, traffic } = await underTraffic(this.urls, work);
    const failures = traffic.failures.map((failure) => Object.values(failure).join(" "));
    assert.equal(failures.length, 0, `${failures.length} of ${traffic.sent} requests failed:\n${failures.join("\n")}`);
    assert.ok(traffic.sent > 0);
    console.log(`      ${traffic.sent} requests, none failed`);
    return result;
  }

  /** The kubelets themselves report the image, and the cloud holds nothing but the pool's servers and their ports. */
  async assertSettled(image, { volumes = 0 } = {}): Promise<void> {
    const { api, cloud } = this.cluster;
    const nodes = (await api.list("Node")).filter(({ metadata }) => isWorker(metadata));
    assert.deepEqual(
      nodes.map(({ metadata, status }) => [metadata.labels[POOL_LABEL], status.nodeInfo.osImage]),
      Array(SHOP_NODES).fill(["workers", image.name]),
    );
    assert.deepEqual(sorted(nodes.map(({ status }) => status.nodeInfo.systemUUID)), this.serverIds());
    const { servers } = await cloud.member.call("nova", "GET /servers");
    assert.deepEqual(sorted(servers.filter(isWorker).map(({ id }) => id)), this.serverIds());
    const { ports } = await cloud.member.call("neutron", `GET /v2.0/ports?network_id=${cloud.networkId}`);
    assert.deepEqual(sorted(ports.map(({ device_id: id }) => id)), sorted(servers.map(({ id }) => id)));
    // Cinder deletes a volume some time after Nova has deleted its server.
    const volumeCount = async () => (await cloud.member.call("cinder", "GET /volumes")).volumes.length;
    await until(`${volumes} volumes`, async () => (await volumeCount()) === volumes);
    await this.assertNoTrace();
    await assertNoTokenLeft(api);
  }
}

/** Gives the enclosing `describe` the real stack. */
export function useRealRig(): RealRig {
  const rig = new RealRig();
  after(async () => {
    rig.site?.referee.stop();
    await rig.stack?.dispose();
    await rig.cluster?.empty();
  });
  return rig;
}

/** Serves the test's own answers to pods, and returns its URL. */
export async function serveToPods(listener): Promise<string> {
  const server = createServer(listener).listen(0, GATEWAY).unref();
  await once(server, "listening");
  return `http://${GATEWAY}:${server.address().port}`;
}
