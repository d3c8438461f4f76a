/** The main scenarios. `npm test` runs this file and no other end-to-end test, so it has to stay short. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment, statefulSet } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, pool, sorted, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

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

const workers = (image, rollout = {}) => ({ workers: pool(image, SIZE, { adopt: "default-worker", rollout }) });

describe("an adopted pool", () => {
  const rig = useRig();

  const addImage = (name, behaviour = {}) => rig.sandbox.cloud.addImage({ name, behaviour });
  const serverIds = () => sorted(rig.workers().map(({ id }) => id));
  const runningImage = () => rig.workers()[0].imageId;

  beforeEach(async () => {
    await rig.begin({
      groups: [{ name: "default-worker", size: SIZE }],
      workloads: [
        deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } }),
        deployment("cart", { replicas: 2 }),
        statefulSet("db", { replicas: 2, volumes: true, budget: { maxUnavailable: 1 }, annotations: SLOW_STOP }),
        daemonSet("network"),
      ],
    });
    const { record } = await rig.up(workers(rig.scenario.imageId));
    assertUntouched(record);
    assert.deepEqual(await rig.nodeNamesOf("workers"), sorted(rig.scenario.nodes["default-worker"]));
  });

  describe("that is given new images", () => {
    const test = story("rolls to a good one, and rolls back from a bad one @main");

    test.step("replaces every node on a bump, showing progress, and leaves default-worker at 0", async () => {
      const image = addImage("new");
      const { output, record } = await rig.up(workers(image, { soak: "1s" }), {
        limits: { ...BOUNDS, maxMovesPerPod: 1 },
      });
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
        runs: 1,
      });
      assert.ok(Date.parse(startedAt) < Date.now() && seconds >= 1);
      assert.deepEqual(await rig.sizes(), { "default-worker": 0, [generation]: SIZE });
    });

    test.step("finds nothing to do on a second up", async () => {
      const { output, record } = await rig.run(["up", "--yes", "--expect-no-changes"]);
      assert.match(output, /4 unchanged/);
      assert.doesNotMatch(output, /warning|Diagnostics/);
      assertUntouched(record);
    });

    test.step("rolls back an image that breaks pods, after a few of them", async () => {
      const [before, current] = [serverIds(), runningImage()];
      const broken = addImage("breaks-pods", { crashes: "workloads" });
      const { output, record } = await rig.up(workers(broken, { readyTimeout: "8s" }), { fails: true, limits: BOUNDS });
      assert.match(output, /rolling back/);
      assert.match(output, /pod default\/\S+.*CrashLoopBackOff/i);
      assert.match(output, /rolled back to /);
      assert.match(await rig.diagnostics(output), /## Pod default\/.*CrashLoopBackOff.*## Events of pod/s);

      const fromOldNodes = record.evictions.filter(({ node }) => rig.workers().some((server) => server.node === node));
      assert.ok(fromOldNodes.length > 0 && fromOldNodes.length < PODS / 2, `${fromOldNodes.length} pods were moved`);
      assert.equal(record.workloads["default/db"].evictions, 0);
      assertWhole(record);
      assert.deepEqual(serverIds(), before);
      await rig.assertSettled("workers", current, SIZE);
    });

    test.step("settles once the config is put back, with default-worker still there", async () => {
      const current = runningImage();
      const { record } = await rig.up(workers(current));
      assertUntouched(record);
      const { imageId, lastRollout } = (await rig.outputs()).workers;
      assert.deepEqual([imageId, lastRollout.outcome], [current, "rolledBack"]);
      assert.equal((await rig.sizes())["default-worker"], 0);
    });
  });

  describe("whose rollout is killed", () => {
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

    const test = story("goes on or goes back, as the next config says @main");

    test.step("resumes after its machine dies, held up by the dead runner for at most 20 s", async () => {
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
      assert.equal(record.serversRequested, SIZE);
      assertWhole(record);
      await rig.assertSettled("workers", image, SIZE);
    });

    test.step("stops when pulumi is killed, and rolls back on the old config", async () => {
      const [before, current] = [serverIds(), runningImage()];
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
  });
});
