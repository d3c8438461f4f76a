import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { parseAllDocuments, stringify } from "yaml";
import { decodeSlot } from "../../src/clients/mailbox/encoding.ts";
import { connectPools } from "../../src/service/index.ts";
import { parsePool } from "../../src/config/schema/pool.ts";
import { ignoring } from "../sandbox/cluster/api.ts";
import { isServing } from "../sandbox/cluster/index.ts";
import { AUTOSCALER, autoscaler, HEALER, healer } from "../sandbox/controllers/manifests.ts";
import { inheritedVariables } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { isMaster, violations } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { AgentPods } from "../support/agent-pods.ts";
import { assertUntouched, assertWhole, pool, POOL_LABEL, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const SIZE = 2;
const PATIENCE_MS = 240_000;
const SECRET = "only-the-agent-knows";
const SILENT = { progress: () => undefined, notice: () => undefined };
const LIMITS = { maxServers: 2 * SIZE, minReadyNodes: SIZE, proveFirst: true, maxMovesPerPod: 1 };

describe("a private cluster, rolled by its agent", () => {
  const rig = useRig();
  let agents: AgentPods;
  let outside;
  let hookLog;
  let gateFile;
  let current;
  let broken;
  let pools;
  let stopFinishingJobs;
  const jobs = new Map();

  const controllers = () =>
    rig.sandbox.cluster.pods
      .list()
      .map(({ metadata }) => metadata.labels.app)
      .filter((app) => [AUTOSCALER.name, HEALER.name].includes(app));

  /** The simulated kubelet runs no command. */
  function finishJob(pod) {
    if (!pod.metadata.labels["job-name"] || !isServing(pod) || jobs.has(pod.metadata.uid)) return;
    jobs.set(pod.metadata.uid, { node: pod.spec.nodeName, controllers: controllers() });
    void rig.sandbox.cluster.api.patchStatus("Pod", pod, { phase: "Succeeded" }).catch(ignoring(404));
  }

  const request = (name, settings) => ({
    ...{ access: { cluster: "prod" }, env: outside, cwd: rig.sandbox.dir },
    ...{ settings, spec: parsePool(name, settings), owner: { id: name, name, scope: "test" } },
  });

  const workers = (image, { agent = {}, ...rollout } = {}) => ({
    workers: pool(image, SIZE, { adopt: "default-worker", agent, rollout }),
  });

  function command(...args: string[]): Promise<{ code: number; stdout: string; stderr: string }> {
    const options = { cwd: rig.stack.folder, env: { ...inheritedVariables(), ...outside } };
    return new Promise((resolve) =>
      execFile("node-rollout", args, options, (error, stdout, stderr) =>
        resolve({ code: error?.code ?? 0, stdout, stderr }),
      ),
    );
  }

  const untilMetric = (pattern: RegExp) =>
    until(
      String(pattern),
      async () => (await agents.metrics().catch(() => [])).some((text) => pattern.test(text)),
      PATIENCE_MS,
    );

  /** All that the master's metadata holds, unpacked. */
  function mailbox(): Record<string, unknown> {
    const { metadata } = rig.sandbox.cloud.compute.placement(rig.sandbox.servers.list().find(isMaster));
    const slots = Object.keys(metadata).flatMap((key) => /^(node-rollout:.*):0$/.exec(key)?.[1] ?? []);
    return Object.fromEntries(slots.map((slot) => [slot.split(":").slice(2).join(":"), decodeSlot(slot, metadata)]));
  }

  async function assertSafe(limits = {}) {
    const record = await rig.sandbox.referee.record();
    assert.deepEqual(violations(record, { keptKeys: [POOL_LABEL], ...limits }), []);
    return record;
  }

  before(async function () {
    this.timeout(PATIENCE_MS);
    const { sandbox } = rig;
    await rig.begin({
      groups: [{ name: "default-worker", size: SIZE }],
      workloads: [
        deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } }),
        autoscaler("--nodes=1:3:default-worker"),
        healer(),
      ],
    });
    stopFinishingJobs = sandbox.cluster.pods.subscribe(finishJob);
    outside = { ...sandbox.cloud.env, KUBECONFIG: join(sandbox.dir, "there-is-none") };
    await rig.stack.dispose();
    rig.stack = await Stack.create({ env: outside });
    agents = new AgentPods(sandbox);
    pools = connectPools();
    broken = sandbox.cloud.addImage({ name: "broken" });
    hookLog = join(sandbox.dir, "hooks.log");
    gateFile = join(sandbox.dir, "gate");
  });
  afterEach(function () {
    if (this.currentTest.state === "failed") console.log(agents.log);
  });
  after(() => {
    agents?.stop();
    stopFinishingJobs?.();
    // A hook outlives an agent that is killed.
    if (gateFile && existsSync(`${gateFile}.reached`)) writeFileSync(gateFile, "");
    return pools?.shutdown();
  });

  const test = story("is adopted, rolled, controlled from outside and let go");

  test.step("is installed from the printed manifests, with one replica active", async () => {
    const { OS_CLOUD: cloud, OS_CLIENT_CONFIG_FILE: clouds } = outside;
    const hooks = {
      preDrain: [{ run: ["./note.sh", hookLog], env: { TOKEN: SECRET } }],
      postDrain: [{ job: { image: "sandbox.test/flush", onNode: true } }],
      nodeReady: [{ shell: `test "$NODE_ROLLOUT_IMAGE_ID" != ${broken}` }],
    };
    const nova = { userData: "#!/bin/sh\njoin {{ secrets.token }}\n", secrets: { token: SECRET } };
    const gate = {
      nodeReady: [
        { shell: `touch ${gateFile}.reached; until test -e ${gateFile}; do sleep 0.2; done`, timeout: "10m" },
      ],
    };
    const spec = { cluster: "prod", cloud, pools: { workers: { hooks }, extra: { nova, hooks: gate } } };
    writeFileSync(join(rig.stack.folder, "agent.yaml"), stringify(spec));
    writeFileSync(join(rig.stack.folder, "note.sh"), '#!/bin/sh\necho "$NODE_ROLLOUT_NODE" >> "$1"\n');
    const flags = ["--image", "node-rollout:test", "--clouds", clouds, "--file", "note.sh"];
    const { code, stdout, stderr } = await command("agent", "--spec", "agent.yaml", "--manifests", ...flags);
    assert.equal(code, 0, stderr);

    const enforced = { "pod-security.kubernetes.io/enforce": "restricted" };
    const [namespace, ...rest] = parseAllDocuments(stdout).map((document) => document.toJS());
    Object.assign(namespace.metadata.labels, enforced);
    await agents.install([namespace, ...rest]);

    assert.equal(new Set(agents.running.map(({ node }) => node)).size, 2);
    await untilMetric(/^node_rollout_agent_active 1$/m);
    const active = (await agents.metrics()).map((text) => /^node_rollout_agent_active (\d)$/m.exec(text)[1]);
    assert.deepEqual(active.sort(), ["0", "1"]);
    for (const { url } of agents.running) assert.equal((await fetch(`${url}/healthz`)).status, 200);
  });

  test.step("adopts the pool with no kubeconfig on Pulumi's side", async () => {
    assertUntouched((await rig.up(workers(rig.scenario.imageId))).record);
    assert.deepEqual(await rig.nodeNamesOf("workers"), rig.scenario.nodes["default-worker"].toSorted());
  });

  test.step("rolls the nodes from under itself, and runs only its own hooks", async () => {
    const old = agents.running;
    current = rig.sandbox.cloud.addImage({ name: "new" });
    const { output, record } = await rig.up(workers(current), { limits: LIMITS });
    assert.match(output, /\d\/2 old drained/);
    // The controllers may still be starting again, which the next step waits for.
    const unparked = Object.entries(record.workloads).filter(([id]) => !id.startsWith(`${AUTOSCALER.namespace}/`));
    assertWhole({ workloads: Object.fromEntries(unparked) });
    await rig.assertSettled("workers", current, SIZE);
    const { imageId, nodes, lastRollout } = (await rig.outputs()).workers;
    assert.deepEqual([imageId, nodes, lastRollout.outcome], [current, await rig.nodeNamesOf("workers"), "completed"]);

    const evicted = record.evictions.map(({ pod }) => pod);
    for (const { pod, exitCode } of old)
      assert.deepEqual([evicted.includes(`node-rollout/${pod}`), exitCode], [true, 0]);
    assert.match(agents.log, /workers: Going on with the rollout that an earlier run began/);
    assert.doesNotMatch(agents.log, /answered 403|failed:/);
    const drained = new Set(readFileSync(hookLog, "utf8").trim().split("\n"));
    assert.deepEqual(drained, new Set(rig.scenario.nodes["default-worker"]));
    assert.match(JSON.stringify(mailbox()["workers:ask"]), /"settings":\{\}.*"encrypted":/);
    assert.doesNotMatch(JSON.stringify(mailbox()) + agents.log, new RegExp(SECRET));
    assert.doesNotMatch(JSON.stringify(mailbox()), /note\.sh/);
  });

  test.step("ran a Job on each old node with both controllers parked, under its own Role", async () => {
    const seen = [...jobs.values()];
    assert.deepEqual(new Set(seen.map(({ node }) => node)), new Set(rig.scenario.nodes["default-worker"]));
    assert.deepEqual(
      seen.flatMap((job) => job.controllers),
      [],
    );
    await until("both controllers to be back", () => new Set(controllers()).size === 2, PATIENCE_MS);
    assert.deepEqual(await rig.sandbox.cluster.api.list("Job"), []);
  });

  test.step("keeps that rollout's history and report for those who have a kubeconfig", async () => {
    writeFileSync(join(rig.stack.folder, "pools.yaml"), stringify({ cluster: "prod", pools: workers(current) }));
    assert.match((await command("history", "--spec", "pools.yaml")).stderr, /this command needs a kubeconfig/);
    const options = { cwd: rig.stack.folder, env: { ...inheritedVariables(), ...rig.sandbox.env } };
    await promisify(execFile)("node-rollout", ["history", "--cluster", "prod", "--report", "past.html"], options);
    assert.match(readFileSync(join(rig.stack.folder, "past.html"), "utf8"), /run by the agent.*Run 2.*completed/s);
  });

  test.step("lets pulumi up return early, takes commands from outside, and reports a rollback to a later update", async () => {
    await agents.untilWhole();
    const image = rig.sandbox.cloud.addImage({ name: "doubtful" });
    const config = workers(image, { agent: { wait: false }, approval: true });
    assert.match(
      (await rig.up(config, { limits: { allowLeftovers: true } })).output,
      /The agent is rolling pool workers/,
    );
    await untilMetric(/^node_rollout_pool_phase\{pool="workers",phase="paused"\} 1$/m);

    writeFileSync(join(rig.stack.folder, "pools.yaml"), stringify({ cluster: "prod", pools: config }));
    const isAtGate = ({ job, view } = {}) =>
      job?.progress?.phase === "paused" && view.journal.includes('"granted":false');
    await until("the gate to be reported", () => isAtGate(mailbox()["workers:report"]), PATIENCE_MS);
    const [status] = JSON.parse((await command("status", "--json", "--spec", "pools.yaml")).stdout).pools;
    assert.deepEqual([status.state, status.progress.newNodes], ["awaitingApproval", { proven: SIZE, total: SIZE }]);
    assert.match((await command("abort", "--spec", "pools.yaml")).stdout, /workers is told to roll back/);
    await untilMetric(/^node_rollout_pool_failed\{pool="workers"\} 1$/m);
    await assertSafe({ maxServers: 2 * SIZE, minReadyNodes: SIZE });
    await rig.assertSettled("workers", current, SIZE);

    assert.match((await rig.run(["refresh", "--yes", "--skip-preview"])).output, /warning: The agent's last rollout/);
    const { output, record } = await rig.run(["up", "--yes"], { fails: true });
    assert.match(output, /last rollout of pool workers failed, and it will not try again by itself/);
    assert.match(output, /error:.*\n?.*aborted by \S+@/);
    assertUntouched(record);
  });

  test.step("reports an image that fails the agent's smoke test, and boots it once", async () => {
    await agents.untilWhole();
    await rig.sandbox.referee.start();
    const { owner } = mailbox()["workers:ask"];
    const { kind, message } = await pools.applyPool({ ...request("workers", workers(broken).workers), owner }, SILENT);
    assert.equal(kind, "rolledBack", message);
    assert.match(message, /nodeReady[^]*was rolled back to workers-/);
    await untilMetric(/^node_rollout_rollouts_total\{pool="workers",outcome="rolledBack"\} [12]$/m);
    const { serversRequested, evictions } = await assertSafe();
    assert.deepEqual([serversRequested, evictions], [SIZE, []]);
    await rig.assertSettled("workers", current, SIZE);
  });

  test.step("makes a Nova pool with its own user data, through a pause and a kill, and deletes it", async () => {
    const settings = pool(current, 1, { agent: {}, nova: { networks: ["private"] } });
    const extra = request("extra", settings);
    await rig.sandbox.referee.start();
    const { fieldErrors } = await pools.applyPool(request("other", settings), SILENT);
    assert.match(fieldErrors[0].message, /does not list pool other/);

    const making = pools.applyPool(extra, SILENT);
    writeFileSync(join(rig.stack.folder, "pools.yaml"), stringify({ cluster: "prod", pools: { extra: settings } }));
    const control = async (kind) => (await command(kind, "--spec", "pools.yaml")).stdout;
    const paused = /^node_rollout_pool_phase\{pool="extra",phase="paused"\} 1$/m;
    await until("the hook to run", () => existsSync(`${gateFile}.reached`), PATIENCE_MS);
    assert.match(await control("pause"), /extra is told to pause/);
    await untilMetric(paused);
    const active = agents.running[(await agents.metrics()).findIndex((text) => paused.test(text))];
    active.child.kill("SIGKILL");
    writeFileSync(gateFile, "");
    await until("the active replica to die", () => active.exitCode !== undefined, PATIENCE_MS);
    await untilMetric(paused);
    assert.match(await control("resume"), /extra is told to go on/);

    const made = await making;
    assert.deepEqual(made.nodes, await rig.nodeNamesOf("extra"), JSON.stringify(made));
    assert.match(rig.sandbox.serverOf(made.nodes[0]).userData, new RegExp(`join ${SECRET}`));
    assert.doesNotMatch(JSON.stringify(mailbox()) + agents.log, new RegExp(SECRET));
    assert.equal((await pools.inspectPool(extra)).upToDate, true);

    assert.equal((await pools.deletePool(extra, SILENT)).kind, "done");
    const { serversRequested, removals } = await assertSafe();
    assert.deepEqual([serversRequested, removals.length], [1, 1]);
    await until("its messages to go", () => !Object.keys(mailbox()).some((slot) => slot.startsWith("extra")));
  });

  test.step("is needed for a drain, and not for letting a pool go", async () => {
    agents.stop();
    const { owner } = mailbox()["workers:ask"];
    const doomed = { ...request("workers", workers(current, { agent: { timeout: "1s" } }).workers), owner };
    await rig.sandbox.referee.start();
    await assert.rejects(pools.deletePool(doomed, SILENT), /withdrawn[^]*set NODE_ROLLOUT_ON_DELETE to force/);
    const env = { ...outside, NODE_ROLLOUT_ON_DELETE: "retain" };
    assert.equal((await pools.deletePool({ ...doomed, env }, SILENT)).kind, "done");
    assert.equal(mailbox()["workers:ask"], undefined);
    assertUntouched(await assertSafe());
  });
});
