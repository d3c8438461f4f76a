import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment, statefulSet } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, pool, sorted, UP, useRig } from "../support/e2e.ts";

const SIZE = 3;
const PODS = 8;
const BOUNDS = { maxServers: 2 * SIZE, minReadyNodes: SIZE, proveFirst: true };
/** If the disruption controller never sees a pod stop, it counts its namesake as disrupted for two minutes. */
const SLOW_STOP = { "sandbox/stop-ms": "1000" };

/** In a container with no init, an orphan that has ended stays as a zombie. */
function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

describe("rolling an adopted pool", () => {
  const rig = useRig();
  /** The image that the pool last settled on. */
  let current;

  const workers = (image, rollout = {}) => ({ workers: pool(image, SIZE, { adopt: "default-worker", rollout }) });
  const addImage = (name, behaviour = {}) => rig.sandbox.cloud.addImage({ name, behaviour });
  const serverIds = () => sorted(rig.workers().map(({ id }) => id));

  async function runningProvider(): Promise<number> {
    const pid = Number(/\(pid (\d+)\)/.exec((await rig.lease()).spec.holderIdentity)[1]);
    assert.ok(isRunning(pid));
    return pid;
  }

  /** Starts a rollout and keeps it in the middle of its drain: the first web pod that moves does not turn Ready. */
  async function startAndHold(image) {
    await rig.configure(workers(image));
    await rig.sandbox.referee.start();
    const hold = rig.sandbox.cluster.kubelets.holdReady(({ metadata }) => metadata.labels.app === "web");
    const up = rig.start(UP);
    await up.waitForOutput(/waiting: .*default\/web/);
    await until("a moved pod to be held", () => hold.held().length > 0);
    return { up, hold };
  }

  async function kill(up): Promise<void> {
    up.kill("SIGKILL");
    await up.done;
    await rig.stack.cancel();
  }

  before(async () => {
    await rig.begin({
      groups: [{ name: "default-worker", size: SIZE }],
      workloads: [
        deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } }),
        deployment("cart", { replicas: 2 }),
        statefulSet("db", { replicas: 2, volumes: true, budget: { maxUnavailable: 1 }, annotations: SLOW_STOP }),
        daemonSet("network"),
      ],
    });
    current = rig.scenario.imageId;
    const { record } = await rig.up(workers(current));
    assertUntouched(record);
    assert.deepEqual(await rig.nodeNamesOf("workers"), sorted(rig.scenario.nodes["default-worker"]));
  });

  it("replaces every node on a bump, showing progress, and leaves default-worker at 0 @main", async () => {
    const image = addImage("new");
    const { output, record } = await rig.up(workers(image, { soak: "1s" }), {
      limits: { ...BOUNDS, maxMovesPerPod: 1 },
    });
    current = image;
    assert.equal(record.evictions.length, PODS);
    assert.equal(record.oldServersLeft, 0);
    assertWhole(record);
    await rig.assertSettled("workers", image, SIZE);

    assert.match(output, /NodePool workers .*booting: 0\/3 new nodes proven.* 8 pods left; waiting: \S/);
    assert.match(output, /booting: .*draining: .*soaking: 3\/3 old drained.*removing: /s);

    const { generation, imageId, nodes, lastRollout } = (await rig.outputs()).workers;
    const { startedAt, seconds, ...summary } = lastRollout;
    assert.match(generation, /^workers-[0-9a-f]+$/);
    assert.deepEqual({ imageId, nodes }, { imageId: image, nodes: sorted(rig.workers().map(({ node }) => node)) });
    assert.deepEqual(summary, {
      outcome: "completed",
      fromGeneration: "default-worker",
      toGeneration: generation,
      nodesAdded: SIZE,
      nodesRemoved: SIZE,
      podsMoved: PODS,
    });
    assert.ok(Date.parse(startedAt) < Date.now() && seconds >= 1);
    assert.deepEqual(await rig.sizes(), { "default-worker": 0, [generation]: SIZE });
  });

  it("finds nothing to do on a second up @main", async () => {
    const { output, record } = await rig.run(["up", "--yes", "--expect-no-changes"]);
    assert.match(output, /4 unchanged/);
    assert.doesNotMatch(output, /warning|Diagnostics/);
    assertUntouched(record);
  });

  it("rolls back an image that breaks pods, after a few of them @main", async () => {
    const before = serverIds();
    const broken = addImage("breaks-pods", { crashes: "workloads" });
    const { output, record } = await rig.up(workers(broken, { readyTimeout: "8s" }), { fails: true, limits: BOUNDS });
    assert.match(output, /rolling back/);
    assert.match(output, /pod default\/\S+.*CrashLoopBackOff/i);
    assert.match(output, /rolled back to /);
    assert.match(await rig.evidence(output), /## Pod default\/.*CrashLoopBackOff.*## Events of pod/s);

    const fromOldNodes = record.evictions.filter(({ node }) => rig.workers().some((server) => server.node === node));
    assert.ok(fromOldNodes.length > 0 && fromOldNodes.length < PODS / 2, `${fromOldNodes.length} pods were moved`);
    assert.equal(record.workloads["default/db"].evictions, 0);
    assertWhole(record);
    assert.deepEqual(serverIds(), before);
    await rig.assertSettled("workers", current, SIZE);
  });

  it("resumes after its machine dies, held up by the dead runner for at most 20 s @main", async () => {
    const image = addImage("third");
    const { up, hold } = await startAndHold(image);
    // Frozen first, so that neither process sees the other die.
    up.kill("SIGSTOP");
    process.kill(await runningProvider(), "SIGKILL");
    await kill(up);
    hold.release();
    const dead = (await rig.lease()).spec.holderIdentity;

    const resumed = rig.start(UP);
    await resumed.waitForOutput(/waiting.*is still running/i);
    const waitingSince = Date.now();
    const taken = await until("the next runner to take the Lease", async () => {
      const { spec } = await rig.lease();
      return spec.holderIdentity !== dead && spec;
    });
    assert.ok(Date.parse(taken.acquireTime) - waitingSince <= 20_000);

    const { record } = await rig.judge(resumed, { limits: { ...BOUNDS, maxMovesPerPod: 1 } });
    current = image;
    assert.equal(record.serversRequested, SIZE);
    assertWhole(record);
    await rig.assertSettled("workers", image, SIZE);
  });

  it("stops when pulumi is killed, and rolls back on the old config @main", async () => {
    const before = serverIds();
    const { up, hold } = await startAndHold(addImage("regretted"));
    const provider = await runningProvider();
    await kill(up);
    await until("the provider to stop", () => !isRunning(provider), 20_000);
    assert.equal(await rig.lease(), undefined);
    assert.equal(rig.workers().length, 2 * SIZE);
    hold.release();

    await rig.configure(workers(current));
    const { output, record } = await rig.judge(rig.start(UP), { limits: BOUNDS });
    assert.match(output, /rolling back/);
    assert.equal(record.serversRequested, SIZE);
    assertWhole(record);
    assert.deepEqual(serverIds(), before);
    await rig.assertSettled("workers", current, SIZE);
  });

  it("rolls back nodes that never get Ready, evicting nothing, and saves the evidence", async () => {
    const [before, sizes] = [serverIds(), await rig.sizes()];
    const broken = addImage("never-ready", { node: "not-ready" });
    const { output, record } = await rig.up(workers(broken, { bootTimeout: "12s" }), { fails: true, limits: BOUNDS });
    assert.match(output, /node prod-workers\S+.*not Ready/);
    assert.match(output, /bootTimeout/);
    const evidence = await rig.evidence(output);
    assert.match(evidence, new RegExp(`Image: ${broken}\nNode: \\S+, not Ready.*\nCondition: \\S`));
    assert.match(evidence, /## Events of node .*## Console log of server \S+\n(?!None|Could not)\S/s);

    assert.deepEqual(record.evictions, []);
    assert.equal(record.serversRequested, SIZE);
    assert.deepEqual(serverIds(), before);
    assert.deepEqual(await rig.sizes(), sizes);
    await rig.assertSettled("workers", current, SIZE);
  });

  it("settles once the config is put back, with default-worker still there", async () => {
    const { record } = await rig.up(workers(current));
    assertUntouched(record);
    const { imageId, lastRollout } = (await rig.outputs()).workers;
    assert.deepEqual([imageId, lastRollout.outcome], [current, "rolledBack"]);
    assert.equal((await rig.sizes())["default-worker"], 0);
  });
});
