import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { isServing } from "../sandbox/cluster/kinds.ts";
import { LOCAL_NODE_KEY, startLocalProvisioner } from "../sandbox/cluster/local-provisioner.ts";
import { until } from "../sandbox/until.ts";
import { deploy } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole } from "../support/e2e.ts";
import { sharedSetUp } from "../support/independence.ts";
import { UP } from "../support/stack-rig.ts";
import { BOUNDS, PATIENCE_MS, serveToPods, useRealRig } from "./rig.ts";
import { MAX_PODS, SHOP_NODES, untilServing, urlOf } from "./stack/shop.ts";
import { fetchOnce } from "./stack/traffic.ts";
import { jobUntil, NAMESPACE, replicatedStore } from "./stack/workloads.ts";

describe("a Nova pool of real nodes, under steady requests", () => {
  const rig = useRealRig();
  sharedSetUp(() => rig.beginWithShop());
  let stopProvisioner;
  afterEach(async () => {
    await stopProvisioner?.();
    stopProvisioner = undefined;
  });

  const runningImage = async () => {
    const [node] = await rig.nodesOf("workers");
    return { id: rig.workers()[0].imageId, name: node.status.nodeInfo.osImage };
  };

  /** Starts a Job that works until the test lets it finish. */
  async function startJob(name) {
    const job = { callers: new Set(), mayFinish: false };
    const url = await serveToPods((request, response) => {
      job.callers.add(request.url.slice(1));
      response.writeHead(job.mayFinish ? 200 : 503).end();
    });
    await deploy(rig.site.api, jobUntil(name, url));
    await until("the Job to work", () => job.callers.size > 0);
    const [pod] = await rig.pods(name);
    return Object.assign(job, { pod: pod.metadata.name, node: pod.spec.nodeName });
  }

  /** Waits until every other pod has left the Job's node, and the rollout says what it waits for. */
  async function untilOnlyTheJobHolds(up, job) {
    const pods = await rig.site.api.watch("Pod");
    const onNode = () => pods.list().filter(({ spec }) => spec.nodeName === job.node);
    const isCordoned = async () => (await rig.site.api.get("Node", { name: job.node })).spec.unschedulable;
    await until("the Job's node to be cordoned", isCordoned, PATIENCE_MS);
    await until("the other pods to leave the Job's node", () => onNode().length === 1, PATIENCE_MS);
    await up.waitForOutput(new RegExp(`${NAMESPACE}/${job.pod} on node ${job.node} to finish`), PATIENCE_MS);
  }

  async function finishJob(name) {
    const ref = { namespace: NAMESPACE, name };
    await until("the Job to succeed", async () => (await rig.site.api.get("Job", ref)).status.succeeded === 1);
    await rig.site.api.delete("Job", ref, { propagationPolicy: "Foreground" });
    await until("the Job to be gone", async () => !(await rig.site.api.get("Job", ref)));
  }

  it("moves to a new image as planned, and its single replica is never down", async () => {
    const [image, before] = [await rig.newImage(), rig.serverIds()];
    const limits = { ...BOUNDS, maxMovesPerPod: 1, singletonsStayUp: true };
    const { record, plan } = await rig.withNoFailedRequest(() => rig.upAsPlanned(rig.pools(image), { limits }));
    assert.equal(plan.verdict, "ready");
    assert.deepEqual(record.removals.map(({ serverId }) => serverId).sort(), before);
    assert.equal(record.workloads[`${NAMESPACE}/checkout`].evictions, 1);
    for (const { status } of await rig.nodesOf("workers")) assert.equal(status.capacity.pods, String(MAX_PODS));
    assertWhole(record);
    await rig.assertSettled(image);
  });

  it("rolls back an image on which the pods crash", async () => {
    const [good, before] = [await runningImage(), rig.serverIds()];
    const broken = await rig.newImage({ isBroken: true });
    const rollBack = () => rig.up(rig.pools(broken), { fails: true, limits: BOUNDS });
    const { output, record } = await rig.withNoFailedRequest(rollBack);
    assert.match(output, /rolled back/i);
    assert.match(
      await rig.diagnostics(output),
      /## Pod shop\/.*(Error|CrashLoopBackOff).*The user data ended with code 0/s,
    );
    assert.deepEqual(rig.serverIds(), before);
    assertWhole(record);
    await rig.assertSettled(good);
  });

  it("finishes a rollout whose runner was killed in mid-drain", async () => {
    const image = await rig.newImage();
    const { record } = await rig.withNoFailedRequest(async () => {
      const pods = await rig.site.api.watch("Pod");
      const isAnyStopping = () => pods.list().some(({ metadata }) => metadata.deletionTimestamp);
      await pods.catchUp();
      await until("the pods of earlier tests to have stopped", () => !isAnyStopping(), PATIENCE_MS);
      const up = await rig.startUp(rig.pools(image));
      await until("an eviction", isAnyStopping, PATIENCE_MS);
      const provider = Number(/\(pid (\d+)\)/.exec((await rig.lease()).spec.holderIdentity)[1]);
      // Pulumi is frozen first, so that neither process sees the other die.
      up.kill("SIGSTOP");
      process.kill(provider, "SIGKILL");
      up.kill("SIGKILL");
      await up.done;
      await rig.stack.cancel();
      assert.equal(rig.workers().length, 2 * SHOP_NODES);
      return rig.judge(rig.start(UP), { limits: { ...BOUNDS, maxMovesPerPod: 1 } });
    });
    assert.equal(record.serversRequested, SHOP_NODES);
    assertWhole(record);
    await rig.assertSettled(image);
  });

  it("lets a Job finish on its old node", async () => {
    const [image, job] = [await rig.newImage(), await startJob("report")];
    await rig.withNoFailedRequest(async () => {
      const up = await rig.startUp(rig.pools(image));
      await untilOnlyTheJobHolds(up, job);
      job.mayFinish = true;
      await rig.judge(up, { limits: BOUNDS });
    });
    await finishJob("report");
    assert.deepEqual([...job.callers], [job.pod]);
    await rig.assertSettled(image);
  });

  // Requests to a pod that loses power fail until Kubernetes notices, whatever a rollout does. So the server loses
  // power at a point of its drain where it still runs a pod, but none that takes requests.
  it("goes on when an old server loses power in mid-drain", async () => {
    const [image, job] = [await rig.newImage(), await startJob("backup")];
    await rig.withNoFailedRequest(async () => {
      const up = await rig.startUp(rig.pools(image));
      await untilOnlyTheJobHolds(up, job);
      await rig.cluster.cloud.hypervisor.cutPower(rig.workers().find(({ name }) => name === job.node).id);
      job.mayFinish = true;
      await rig.judge(up, { limits: { ...BOUNDS, excused: [`${NAMESPACE}/backup`] } });
    });
    await until("the Job to run again", () => job.callers.size === 2, PATIENCE_MS);
    await finishJob("backup");
    await rig.assertSettled(image);
  });

  it("refuses to lose local volumes, and then replaces them one at a time once they are named", async () => {
    const { api } = rig.site;
    const digestOf = (bytes) => createHash("sha256").update(bytes).digest("hex");
    const copiesOnDisk = () =>
      rig
        .workers()
        .flatMap(({ disk }) =>
          globSync(join(disk, "root/var/lib/volumes/*/index.html")).map((file) => digestOf(readFileSync(file))),
        );
    const bytes = randomBytes(64 * 1024);
    let isSeeding = true;
    const seedUrl = await serveToPods((_request, response) => response.writeHead(isSeeding ? 200 : 410).end(bytes));
    stopProvisioner = await startLocalProvisioner(api, { hostPath: true });
    await deploy(api, replicatedStore("store", { nodePort: 30010, seedUrl }));
    // From here on, the only copies that a replica can get are those on the servers' disks.
    isSeeding = false;
    const shopUrls = rig.urls;
    rig.urls = { ...shopUrls, store: urlOf(rig.cluster, 30010) };
    await untilServing(rig.urls.store);
    const image = await rig.newImage();

    const refusal = await rig.withNoFailedRequest(() => rig.upAsPlanned(rig.pools(image), { fails: true }));
    assert.match(refusal.output, /shop\/data-store-0.*discardLocalData/s);
    assertUntouched(refusal.record);
    assert.deepEqual(copiesOnDisk(), [digestOf(bytes), digestOf(bytes)]);

    const discardLocalData = [`${NAMESPACE}/data-store-*`];
    const pools = rig.pools(image, { rollout: { discardLocalData } });
    await rig.withNoFailedRequest(() =>
      rig.up(pools, { limits: { ...BOUNDS, discardLocalData, keptKeys: [LOCAL_NODE_KEY] } }),
    );
    await rig.assertSettled(image);
    assert.deepEqual(copiesOnDisk(), [digestOf(bytes), digestOf(bytes)]);
    assert.equal(digestOf(await fetchOnce(rig.urls.store)), digestOf(bytes));
    assert.equal((await rig.pods("store")).filter(isServing).length, 2);

    rig.urls = shopUrls;
    await api.delete("StatefulSet", { namespace: NAMESPACE, name: "store" });
    for (const { metadata } of await api.list("PersistentVolumeClaim"))
      await api.delete("PersistentVolumeClaim", metadata);
    await until("the volumes to be gone", async () => (await api.list("PersistentVolume")).length === 0);
  });

  it("rebuilds its servers in place, and then reboots them", async () => {
    const inPlace = { method: "rebuild" };
    const [image, before] = [await rig.newImage(), rig.serverIds()];
    const limits = { maxServers: SHOP_NODES, minReadyNodes: SHOP_NODES - 1 };
    const { record } = await rig.withNoFailedRequest(() => rig.up(rig.pools(image, { inPlace }), { limits }));
    assert.deepEqual(
      record.interruptions.map(({ action }) => action),
      Array(SHOP_NODES).fill("rebuild"),
    );
    assert.deepEqual(rig.serverIds(), before);
    assertWhole(record);
    await rig.assertSettled(image);

    const rebooting = rig.pools(image, { inPlace: { method: "reboot" }, revision: "2" });
    const rebooted = (await rig.withNoFailedRequest(() => rig.up(rebooting, { limits }))).record;
    assert.deepEqual(
      rebooted.interruptions.map(({ action }) => action),
      Array(SHOP_NODES).fill("reboot"),
    );
    assertWhole(rebooted);
  });
});

describe("a Nova pool whose servers boot from volumes", () => {
  const rig = useRealRig();
  const nova = { bootVolume: { size: 1 } };

  it("moves to a new image, and leaves no volume behind", async () => {
    await rig.begin();
    await rig.up(rig.pools(await rig.newImage(), { nova }));
    await rig.openShop();
    const image = await rig.newImage();
    const { record } = await rig.withNoFailedRequest(() => rig.up(rig.pools(image, { nova }), { limits: BOUNDS }));
    assertWhole(record);
    await rig.assertSettled(image, { volumes: SHOP_NODES });
    const { volumes } = await rig.cluster.cloud.member.call("cinder", "GET /volumes/detail");
    assert.deepEqual(volumes.map(({ attachments: [{ server_id: id }] }) => id).sort(), rig.serverIds());
  });
});
