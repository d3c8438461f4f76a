import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { inheritedVariables } from "../sandbox/pulumi/environment.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, pool, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const SIZE = 2;
const STACK = ["--stack", "sandbox"];
const CLUSTER = ["--cluster", "prod"];

describe("the node-rollout command", () => {
  const rig = useRig();
  const children = [];
  const env = () => ({ ...inheritedVariables(), ...rig.stack.variables, ...rig.sandbox.env });
  let adopted;

  function start(...args: string[]) {
    const child = spawn("node-rollout", args, { cwd: rig.stack.folder, env: env(), stdio: ["ignore", "pipe", "pipe"] });
    const run = { output: "", stdout: "", kill: (signal) => child.kill(signal), done: undefined };
    child.stdout.on("data", (text) => (run.stdout += text));
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (run.output += text));
    run.done = once(child, "close").then(([code]) => ({ code, output: run.output, stdout: run.stdout }));
    children.push(child);
    return run;
  }

  async function expect(code: number, pattern: RegExp, ...args: string[]): Promise<string> {
    const result = await start(...args).done;
    assert.equal(result.code, code, result.output);
    assert.match(result.output, pattern);
    assert.doesNotMatch(result.output, /^\s+at \S.*:\d+/m);
    return result.stdout;
  }

  const printed = (run, pattern: RegExp) =>
    until(String(pattern), () => pattern.test(run.output)).catch(() => assert.match(run.output, pattern));
  const commandConfigMap = () =>
    rig.sandbox.cluster.api.get("ConfigMap", { namespace: "kube-system", name: "node-rollout" });
  const bump = (image) => rig.configure({ workers: { ...adopted, image, rollout: { soak: "0s", approval: true } } });

  before(() =>
    rig.begin({
      groups: [{ name: "default-worker", size: SIZE }],
      workloads: [deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } })],
    }),
  );
  after(() => children.forEach((child) => child.kill("SIGKILL")));

  const test = story("imports a pool, controls its rollouts, and applies a spec beside it");

  test.step("imports a config that moves nothing, and applies it in the stack's name", async () => {
    const { config } = parse(await expect(0, /adopt: default-worker/, "import", ...CLUSTER));
    adopted = config["node-rollout:pools"].workers;
    await rig.stack.setConfig(config);
    await rig.sandbox.referee.start();
    assertUntouched((await rig.judge(start("apply", ...STACK))).record);
    await Promise.all([
      expect(0, /default-worker already belongs to pool workers/, "import", ...CLUSTER),
      expect(4, /No rollout is under way/, "pause", ...CLUSTER),
    ]);
  });

  test.step("pauses, shows, resumes and aborts a running pulumi up, which waits at its gate", async () => {
    await bump(rig.sandbox.cloud.addImage({ name: "doubtful" }));
    await rig.sandbox.referee.start();
    const hold = rig.sandbox.cluster.kubelets.holdReady(({ metadata }) => metadata.labels.app === "web");
    const up = rig.start(UP);
    await until("the canary to be held", () => hold.held().length > 0, 180_000);

    await expect(0, /workers is told to pause/, "pause", ...CLUSTER);
    await up.waitForOutput(/has paused the rollout/);
    const status = JSON.parse(await expect(0, /paused/, "status", "--json", ...STACK));
    const [workers] = status.pools;
    assert.deepEqual([workers.state, workers.progress.newNodes], ["paused", { proven: SIZE, total: SIZE }]);
    assert.ok(workers.secondsLeft > 0, JSON.stringify(status));
    assert.equal(workers.nodes.filter(({ role }) => role === "old").length, SIZE);
    assert.ok(status.oldImages[0].usedBy.some(({ group, servers }) => group === "default-worker" && servers === SIZE));

    const watch = start("status", "--watch", ...CLUSTER);
    await expect(0, /workers is told to go on/, "resume", "workers", ...CLUSTER);
    await printed(watch, /waiting: .*default\/web/);
    hold.release();
    await printed(watch, /waiting for approval/);
    assert.equal((await rig.sandbox.referee.record()).evictions.length, 1);

    await expect(0, /workers is told to roll back/, "abort", ...CLUSTER);
    const { output, record } = await rig.judge(up, { fails: true });
    assert.match(output, /aborted by \S+@/);
    assertWhole(record);
    await rig.assertSettled("workers", adopted.image, SIZE);
    assert.equal(await commandConfigMap(), undefined);
    await printed(watch, /rolled back after/);
    watch.kill("SIGINT");
    assert.equal((await watch.done).code, 0);

    const described = execFileSync("kubectl", ["describe", "nodes"], { env: env(), cwd: rig.stack.folder });
    assert.match(String(described), /RolloutDraining.*\n(.*\n)?.*RolloutRestored/);
  });

  test.step("stops on Ctrl-C, goes on, passes the gate, and leaves pulumi up nothing to move", async () => {
    const image = rig.sandbox.cloud.addImage({ name: "good" });
    await bump(image);
    await rig.sandbox.referee.start();
    const since = Date.now();
    const first = start("apply", ...STACK);
    await printed(first, /waiting: approval/);
    first.kill("SIGINT");
    assert.equal((await first.done).code, 130);
    assert.equal(await rig.lease(), undefined);
    await expect(0, /stopped, unfinished.*Taints and cordons still in place.*cordoned/s, "status", ...CLUSTER);

    const second = start("apply", ...STACK);
    await printed(second, /waiting: approval/);
    await expect(0, /workers is approved/, "resume", ...CLUSTER);
    await rig.judge(second, { limits: { maxServers: 2 * SIZE, minReadyNodes: SIZE, maxMovesPerPod: 1 } });
    await rig.assertSettled("workers", image, SIZE);
    assert.equal(await commandConfigMap(), undefined);
    const events = await rig.sandbox.cluster.api.list("Event", { namespace: "default" });
    const told = events.filter(
      ({ source, firstTimestamp }) => source?.component === "node-rollout" && Date.parse(firstTimestamp) >= since,
    );
    assert.ok(told.some(({ reason }) => reason === "RolloutDrained") && told.length <= 3 * SIZE, JSON.stringify(told));
    assertUntouched((await rig.run(UP)).record);
  });

  test.step("lists those rollouts, writes a report of both runs, and edits the stack's file to go back", async () => {
    const { rollouts } = JSON.parse(await expect(0, /rollouts/, "history", "--json", ...CLUSTER));
    assert.deepEqual(rollouts.map(({ outcome, to, runs }) => [outcome, to.image, runs]).slice(0, 2), [
      ["completed", "good", 2],
      ["rolledBack", "doubtful", 1],
    ]);
    assert.deepEqual([rollouts[0].podsMoved, rollouts[0].by], [4, [rollouts[1].abortedBy]]);
    await expect(0, /Approved by \S+@.*Cause: The rollout was aborted/s, "history", ...STACK);
    await expect(0, /Report of rollout/, "history", "workers", "--report", "past.html", ...CLUSTER);
    assert.match(await readFile(join(rig.stack.folder, "past.html"), "utf8"), /Run 1.*interrupted.*Run 2.*completed/s);

    const file = join(rig.stack.folder, "Pulumi.sandbox.yaml");
    const before = `# Reviewed by the platform team.\n${await readFile(file, "utf8")}`;
    await writeFile(file, before);
    const [{ from, to }] = rollouts;
    await expect(0, /Changed image in Pulumi.sandbox.yaml/, "rollback", "workers", "--write", ...STACK);
    assert.equal(
      (await readFile(file, "utf8")).replaceAll('"', ""),
      before.replace(to.imageId, from.imageId).replaceAll('"', ""),
    );
    await expect(3, /--write needs a file/, "rollback", "workers", "--write", ...CLUSTER);
    await expect(1, /no pool other. Its pools are workers/, "rollback", "other", ...CLUSTER);
    await writeFile(file, before);
  });

  test.step("plans, applies and destroys a spec, and only what its owner owns", async () => {
    const pools = { batch: pool(adopted.image, 1) };
    await writeFile(join(rig.stack.folder, "spec.yaml"), stringify({ cluster: "prod", pools }));
    const spec = ["--spec", "spec.yaml"];
    const plan = JSON.parse(await expect(0, /estimatedSeconds/, "plan", "--format", "json", ...spec));
    assert.deepEqual([plan.verdict, plan.pools[0].action], ["ready", "create"]);

    await rig.sandbox.referee.start();
    await rig.judge(start("apply", ...spec));
    await rig.assertSettled("batch", adopted.image, 1);
    await expect(2, /belongs to .*--owner default/, "destroy", "--yes", "--owner", "other", ...spec);
    await rig.judge(start("destroy", "--yes", ...spec));
    assert.deepEqual([await rig.journals(), rig.workers().length], [["node-rollout-workers"], SIZE]);
    const reports = { namespace: "kube-system", name: "node-rollout.reports.batch" };
    assert.equal(await rig.sandbox.cluster.api.get("ConfigMap", reports), undefined);
  });

  test.step("warns that the image to go back to is gone", async () => {
    await rig.sandbox.cloud.deleteImage(adopted.image);
    const printed = await expect(0, /warning: No server can boot with this config/, "rollback", "workers", ...CLUSTER);
    assert.equal(parse(printed).config["node-rollout:pools"].workers.image, adopted.image);
  });
});
