import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { AUTOSCALER, autoscaler, HEALER, healer } from "../sandbox/controllers/index.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { environmentOf, startCommand } from "../support/command.ts";
import { pool, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const STACK = ["--stack", "sandbox"];

describe("a rollout that is interrupted in mid-drain", () => {
  const rig = useRig();
  const children = [];
  let image, hold;

  const env = () => ({ ...environmentOf(rig), ...rig.stack.variables });
  const workers = (imageId) => ({
    workers: pool(imageId, 2, { adopt: "default-worker", rollout: { maxDraining: 1 } }),
  });
  const ask = async (...args) =>
    (await startCommand(rig, [...args, ...STACK], { env: env(), cwd: rig.stack.folder }).done).output;

  function start(...args) {
    const child = spawn("node-rollout", args, {
      cwd: rig.stack.folder,
      env: env(),
      stdio: ["ignore", "pipe", "ignore"],
    });
    let output = "";
    child.stdout.on("data", (text) => (output += text));
    children.push(child);
    return { kill: (signal) => child.kill(signal), output: () => output, done: once(child, "close") };
  }
  const apply = () => start("apply", ...STACK);
  const holdWeb = () => rig.sandbox.cluster.kubelets.holdReady(({ metadata }) => metadata.labels.app === "web");

  async function state() {
    const { api } = rig.sandbox.cluster;
    const [scaler, daemon, nodes] = await Promise.all([
      api.get("Deployment", AUTOSCALER),
      api.get("DaemonSet", HEALER),
      api.list("Node"),
    ]);
    const isLeavingTaint = ({ key, effect }) => key === "node-rollout/leaving" && effect === "NoSchedule";
    return {
      autoscaler: scaler.spec.replicas > 0,
      healer: !daemon.spec.template.spec.nodeSelector?.["node-rollout/parked"],
      oldNodesOpen: !nodes.some(({ spec }) => !spec.unschedulable && spec.taints?.some(isLeavingTaint)),
    };
  }
  const untilAll = (wanted) =>
    until(`all to be ${wanted}`, async () => Object.values(await state()).every((is) => is === wanted), 120_000);
  const untilInMidDrain = async () => {
    await until("a pod to have moved", () => hold.held().length > 0, 120_000);
    await untilAll(false);
  };
  const RESTORED = { autoscaler: true, healer: true, oldNodesOpen: true };

  before(async () => {
    await rig.begin({
      groups: [{ name: "default-worker", size: 2 }],
      workloads: [
        deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } }),
        autoscaler("--nodes=1:3:default-worker"),
        healer(),
      ],
    });
    await rig.up(workers(rig.scenario.imageId));
    image = rig.sandbox.cloud.addImage({ name: "new" });
    await rig.configure(workers(image));
    hold = holdWeb();
  });
  after(() => children.forEach((child) => child.kill("SIGKILL")));

  const test = story("gives the controllers back after each kind of signal, and is finished later");

  test.step("has a plan that names what it will park", async () => {
    assert.match(await ask("plan"), /Parks +Deployment kube-system\/cluster-autoscaler.*magnum-auto-healer/);
  });

  for (const signal of ["SIGTERM", "SIGINT"]) {
    test.step(`restores the controllers and reopens the old nodes when apply gets ${signal}`, async () => {
      const run = apply();
      await untilInMidDrain();
      assert.match(await ask("status"), /Parked autoscalers and healers:\n.*cluster-autoscaler, for pool workers\n/);
      run.kill(signal);
      assert.deepEqual([(await run.done)[0], await state(), await rig.lease()], [130, RESTORED, undefined]);
      assert.doesNotMatch(await ask("status"), /Parked/);
    });
  }

  test.step("has published why it stopped as an Event", async () => {
    const events = await rig.sandbox.cluster.api.list("Event", { namespace: "kube-system" });
    const interruptions = events.filter(({ reason }) => reason === "Interrupted");
    assert.deepEqual(
      interruptions.map(({ type, involvedObject }) => `${type} ${involvedObject.name}`),
      ["Warning node-rollout-workers", "Warning node-rollout-workers"],
    );
  });

  test.step("restores them when pulumi gets SIGTERM", async () => {
    const up = rig.start(UP);
    await untilInMidDrain();
    up.kill("SIGTERM");
    await up.done;
    await until("the provider to stop", async () => !(await rig.lease()));
    assert.deepEqual(await state(), RESTORED);
    await rig.stack.cancel();
  });

  test.step("does so after a second Ctrl-C, on which pulumi kills its provider", async () => {
    const up = rig.start(UP);
    await untilInMidDrain();
    let hasEnded = false;
    void up.done.then(() => (hasEnded = true));
    // Off a terminal Pulumi does not acknowledge the first, and two signals at once would count as one.
    await until("pulumi to end", () => (up.kill("SIGINT"), hasEnded));
    await untilAll(true);
    assert.deepEqual(await state(), RESTORED);
    // Pulumi may exit on the second signal before it has unlocked the stack.
    await rig.stack.cancel();
  });

  test.step("is told of by status and the plan after a SIGKILL, with commands that restore the controllers", async () => {
    const run = apply();
    await untilInMidDrain();
    run.kill("SIGKILL");
    await run.done;
    await until("the Lease to run out", async () => /which nothing is running/.test(await ask("status")), 60_000);
    assert.match(await ask("plan"), /Parked now:\n.*cluster-autoscaler, for pool workers.*--replicas=1/);
    const commands = (await ask("status")).match(/kubectl .*/g);
    assert.equal(commands.length, 4);
    for (const command of commands) execSync(command, { env: env() });
    assert.deepEqual(await state(), { ...RESTORED, oldNodesOpen: false });
  });

  test.step("is finished by the next run", async () => {
    hold.release();
    const { code, output } = await rig.start(UP).done;
    assert.equal(code, 0, output);
    await rig.assertSettled("workers", image, 2);
    assert.deepEqual(await state(), RESTORED);
  });

  test.step("restores the controllers and reopens the old nodes when the agent that runs it gets SIGTERM", async () => {
    const spec = join(rig.stack.folder, "agent.json");
    writeFileSync(spec, JSON.stringify({ cluster: "prod", pools: { workers: {} } }));
    const agent = start("agent", "--spec", spec, "--listen", "127.0.0.1:0", "--interval", "300ms");
    await until("the agent to be active", () => agent.output().includes("now the active one"), 120_000);
    hold = holdWeb();
    await rig.configure({ workers: { ...workers(rig.sandbox.cloud.addImage({ name: "third" })).workers, agent: {} } });
    apply();
    await untilInMidDrain();
    agent.kill("SIGTERM");
    assert.deepEqual([(await agent.done)[0], await state(), await rig.lease()], [0, RESTORED, undefined]);
  });
});
