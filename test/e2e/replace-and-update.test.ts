import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment, untilWhole } from "../sandbox/workloads.ts";
import { command, environmentOf, startCommand, updatedByHook, writeSpec } from "../support/command.ts";
import { assertUntouched, assertWhole, pool, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const SIZE = 3;
const TIMING = { bootMs: 200, removeMs: 100, podStartMs: 100, podStopMs: 50 };
const SWAP = { maxServers: SIZE + 1, minReadyNodes: SIZE };
const IN_PLACE = { maxServers: SIZE, minReadyNodes: SIZE - 1 };
const WEB = deployment("web", { replicas: 6, budget: { maxUnavailable: 2 } });
const WORKLOADS = [WEB, daemonSet("network")];

describe("changing single nodes", () => {
  const rig = useRig();
  const node = (name) => rig.sandbox.cluster.nodes.get({ name });
  const ids = () => rig.workers().map(({ id }) => id);
  const removed = ({ removals }) => removals.map((removal) => removal.node);
  const untilLost = (name) =>
    until(`${name} to be lost`, () => node(name).status.conditions.some(({ status }) => status === "Unknown"));
  /** The one with most to lose. */
  const busiest = () => {
    const load = (server) => rig.sandbox.cluster.pods.list().filter(({ spec }) => spec.nodeName === server.node).length;
    return rig.workers().sort((a, b) => load(b) - load(a))[0];
  };

  async function interruptMidDrain(args) {
    const hold = rig.sandbox.cluster.kubelets.holdReady(({ metadata }) => metadata.labels.app === "web");
    await rig.sandbox.referee.start();
    const run = startCommand(rig, args);
    await until("a pod to have moved", () => hold.held().length > 0);
    run.interrupt();
    assert.equal((await run.done).code, 130);
    hold.release();
  }

  /** Adds the steps that every driver has to pass. `replace` runs the command, and `image` is what the pool has. */
  function replacesSickNodes(test, replace, image) {
    async function assertSwapped(server, { record }) {
      assert.deepEqual([removed(record), record.serversRequested], [[server.node], 1]);
      assert.equal(node(server.node), undefined);
      await rig.assertSettled("workers", image(), SIZE);
      await untilWhole(rig.sandbox.cluster.api, WEB);
    }

    test.step("powers a cut-off node off only with consent, and then replaces it", async () => {
      const server = busiest();
      rig.sandbox.servers.cutOff(server.id);
      await untilLost(server.node);
      const limits = { excused: ["default/web"] };
      for (const [answer, code] of [
        [undefined, 3],
        ["no", 1],
      ]) {
        const { output, record } = await replace([server.id], { answer, code, limits });
        assert.match(output, /is unreachable, so its server may be POWERED OFF.*Nothing was changed/s);
        assertUntouched(record);
        assert.deepEqual(record.interruptions, []);
      }
      const result = await replace([server.id], { answer: "yes", limits: { ...limits, mayStop: [server.node] } });
      assert.deepEqual(
        result.record.interruptions.map(({ action }) => action),
        ["stop"],
      );
      assert.equal(result.record.removals[0].wasRunning, false);
      await assertSwapped(server, result);
    });

    test.step("replaces a stopped node", async () => {
      const server = busiest();
      rig.sandbox.servers.stop(server.id);
      await untilLost(server.node);
      const limits = { excused: ["default/web"], maxServers: SIZE + 1 };
      await assertSwapped(server, await replace([server.node, "--yes"], { limits }));
    });

    return assertSwapped;
  }

  describe("replace, in a Magnum pool of a stack", () => {
    const workers = (image) => ({ workers: pool(image, SIZE, { adopt: "default-worker" }) });
    const replace = (args, options) => command(rig, ["replace", ...args, ...writeSpec(rig, workers("old"))], options);

    before(async () => {
      await rig.begin({ groups: [{ name: "default-worker", size: SIZE }], workloads: WORKLOADS });
      await rig.up(workers("old"));
    });

    const test = story("replaces live, cut-off, stopped and deleted nodes");

    test.step("drains a live node by its index and keeps the image, though the config has moved on", async () => {
      await rig.configure(workers(rig.sandbox.cloud.addImage({ name: "new" })));
      const server = rig.workers().find(({ name }) => name.endsWith("-node-1"));
      const options = { env: rig.stack.variables, cwd: rig.stack.folder, limits: { ...SWAP, proveFirst: true } };
      const result = await command(rig, ["replace", "1", "--yes", "--stack", "sandbox"], options);
      assertWhole(result.record);
      await assertSwapped(server, result);
    });

    const assertSwapped = replacesSickNodes(test, replace, () => rig.scenario.imageId);

    test.step("refuses a master and an unknown name, and a Magnum pool as a control plane", async () => {
      const [master] = rig.scenario.nodes["default-master"];
      const { output, record } = await replace([master, "nobody", "--yes"], { code: 3 });
      assert.match(output, /belongs to no pool.*No node has the name, server id or index "nobody"/s);
      assertUntouched(record);
      const masters = pool("old", 1, { adopt: "default-master", controlPlane: { externalEtcd: true } });
      const refusal = await command(rig, ["apply", ...writeSpec(rig, { masters })], { code: 3 });
      assert.match(refusal.output, /Magnum cannot add master groups.*node-rollout agent/);
    });

    test.step("leaves the pool to the stack, whose up finishes an interrupted replacement", async () => {
      await rig.configure(workers("old"));
      const server = busiest();
      await interruptMidDrain(["replace", server.node, "--yes", ...writeSpec(rig, workers("old"))]);
      await assertSwapped(server, await rig.judge(rig.start(UP), { limits: { ...SWAP, proveFirst: true } }));
    });

    test.step("repairs a server that was deleted by hand, with pulumi refresh and up", async () => {
      const server = busiest();
      rig.sandbox.servers.remove(server.id, 0);
      await untilLost(server.node);
      const limits = { excused: ["default/web"], maxServers: SIZE };
      const refresh = await rig.run(["refresh", "--yes", "--skip-preview"], {
        limits: { ...limits, allowLeftovers: true },
      });
      assert.match(refresh.output, /has 2 of its 3 servers/);
      const kept = ids();
      const { record } = await rig.run(UP, { limits });
      assert.deepEqual([record.serversRequested, removed(record), ids().slice(0, -1)], [1, [], kept]);
      await rig.assertSettled("workers", rig.scenario.imageId, SIZE);
      assert.deepEqual((await rig.outputs()).workers.nodes, await rig.nodeNamesOf("workers"));
    });
  });

  describe("a Nova pool of a spec", () => {
    let nova, imageId;
    const workers = (image, more = {}) => writeSpec(rig, { workers: pool(image, SIZE, { nova, ...more }) });
    const replace = (args, options) => command(rig, ["replace", ...args, ...workers("old")], options);
    const rebuilt = (image) =>
      workers(image, {
        inPlace: { method: "rebuild" },
        rollout: { bootTimeout: image === "bad" ? "8s" : "2m" },
      });

    before(async () => {
      const scenario = await rig.sandbox.novaScenario({ servers: [], timing: TIMING });
      imageId = scenario.imageId;
      const userData = scenario.userData.replace(scenario.joinToken, "{{ secrets.token }}");
      nova = { networks: [scenario.network], userData, secrets: { token: scenario.joinToken } };
      await command(rig, ["apply", ...workers("old")]);
      await rig.sandbox.deploy(WORKLOADS);
    });

    const test = story("has its nodes replaced, and then rebuilt in place");

    test.step("goes on with an interrupted replacement when it is run again", async () => {
      const server = busiest();
      await interruptMidDrain(["replace", server.node, "--yes", ...workers("old")]);
      const second = startCommand(rig, ["replace", server.node, "--yes", ...workers("old")]);
      const result = await rig.judge(second, { limits: { ...SWAP, proveFirst: true } });
      assert.match(result.output, /an earlier run began/);
      await assertSwapped(server, result);
    });

    const assertSwapped = replacesSickNodes(test, replace, () => imageId);

    test.step("refuses to replace a node once the pool's image has been retired", async () => {
      const image = rig.sandbox.cloud.compute.inventory.images.find(({ id }) => id === imageId);
      image.status = "deactivated";
      const { output, record } = await replace([busiest().node, "--yes"], { code: 2 });
      image.status = "active";
      assert.match(output, /no new server can boot.*deactivated/);
      assertUntouched(record);
    });

    test.step("stops a rebuild in place at the first node on a bad image, and rebuilds that one back", async () => {
      rig.sandbox.cloud.addImage({ name: "bad", behaviour: { node: "not-ready" } });
      const { record } = await command(rig, ["apply", ...rebuilt("bad")], { code: 1, limits: IN_PLACE });
      assert.equal(new Set(record.interruptions.map((interruption) => interruption.node)).size, 1);
      assertWhole(record);
      await rig.assertSettled("workers", imageId, SIZE);
    });

    test.step("rebuilds each server in place once it is drained, with today's join token", async () => {
      nova.secrets.token = rig.sandbox.servers.joinToken = "rotated.0123456789abcdef";
      const [before, image] = [ids(), rig.sandbox.cloud.addImage({ name: "new" })];
      const { record } = await command(rig, ["apply", ...rebuilt("new")], { limits: IN_PLACE });
      assert.deepEqual(
        record.interruptions.map(({ action }) => action),
        Array(SIZE).fill("rebuild"),
      );
      assert.deepEqual([ids(), record.serversRequested], [before, 0]);
      assertWhole(record);
      await rig.assertSettled("workers", image, SIZE);
    });
  });

  describe("a Magnum pool that its update hook keeps up to date", () => {
    const log = () => join(rig.sandbox.dir, "calls");
    const calls = () => (existsSync(log()) ? readFileSync(log(), "utf8").trim().split("\n") : []);
    const versions = () => rig.workers().map((server) => node(server.node).status.nodeInfo.osImage);

    function updated(version, { steps, bootTimeout = "2m" } = {}) {
      const workers = pool("old", SIZE, {
        adopt: "default-worker",
        rollout: { bootTimeout },
        ...updatedByHook(rig, version, steps),
      });
      return ["apply", ...writeSpec(rig, { workers })];
    }

    before(async () => {
      await rig.sandbox.scenario({ image: { osImage: "Sandbox Linux 1" }, workloads: WORKLOADS, timing: TIMING });
      assertUntouched((await command(rig, updated("1"))).record);
    });

    const test = story("is updated one node at a time, and stops at a node that does not come back", {
      beforeStep: () => rmSync(log(), { force: true }),
    });

    test.step("catches a hook that exits 0 and restarts nothing, at the first node", async () => {
      const limits = { ...IN_PLACE, allowLeftovers: true };
      const { output, record } = await command(rig, updated("2", { steps: ["stage"], bootTimeout: "3s" }), {
        code: 1,
        limits,
      });
      assert.match(output, /has not restarted since its update began/);
      assert.deepEqual(
        [calls().length, record.interruptions, versions()],
        [1, [], Array(SIZE).fill("Sandbox Linux 1")],
      );
      assert.equal(node(calls()[0]).spec.unschedulable, true);
    });

    test.step("is killed while a node restarts, and the next run restarts each node only once", async () => {
      const restarting = once(rig.sandbox.servers, "poweredOff").then(() => once(rig.sandbox.servers, "poweredOff"));
      const child = spawn("node-rollout", updated("2"), {
        cwd: rig.sandbox.dir,
        env: environmentOf(rig),
        stdio: "ignore",
      });
      await Promise.race([restarting, once(child, "exit").then(() => assert.fail("The first run ended by itself."))]);
      child.kill("SIGKILL");
      const { record } = await rig.judge(startCommand(rig, updated("2")), { limits: IN_PLACE });
      assert.deepEqual(
        record.interruptions.map(({ action }) => action),
        Array(SIZE).fill("reboot"),
      );
      assert.deepEqual(versions(), Array(SIZE).fill("Sandbox Linux 2"));
      assertWhole(record);
      await rig.assertSettled("workers", rig.workers()[0].imageId, SIZE);
    });

    test.step("stops at the first node on a version that does not come up, and leaves it cordoned", async () => {
      const limits = { ...IN_PLACE, allowLeftovers: true };
      const { output, record } = await command(rig, updated("bad", { bootTimeout: "4s" }), { code: 1, limits });
      assert.deepEqual([calls().length, record.interruptions.length], [1, 1]);
      assert.ok(output.includes(calls()[0]), output);
      assert.equal(node(calls()[0]).spec.unschedulable, true);
      assertWhole(record);
    });
  });
});
