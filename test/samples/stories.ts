/** Rollouts on the sandbox, each held in its middle, and settled pools. A story returns its samples by name. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { DRAIN_TYPE } from "../../src/config/resource-types.ts";
import { startEtcd } from "../sandbox/etcd/index.ts";
import { startHeat } from "../sandbox/heat/index.ts";
import { NodeStack } from "../sandbox/heat/stack.ts";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { Octavia } from "../sandbox/routers/octavia.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet } from "../sandbox/workloads.ts";
import { command, writeSpec } from "../support/command.ts";
import { Run } from "../support/draining.ts";
import { pool, type Rig, UP } from "../support/e2e.ts";
import { GUARD_PROGRAM, startStandIn } from "../support/stand-in.ts";
import { PROVIDERS } from "./providers.ts";
import { snapshot } from "./snapshot.ts";
import { SHOP, WEB } from "./workloads.ts";

const PATIENCE_MS = 120_000;
const USER_DATA = "#!/bin/sh\njoin\n";
const TWO_WORKERS = [{ name: "default-worker", size: 2 }];

export const octavia = new Octavia();

/** Keeps moved pods from turning Ready, past the canaries. Returns a wait until one of each app is stuck. */
function holdMoves({ sandbox }: Rig, { apps = ["web"], canaries = 0 } = {}) {
  const passed = new Set<string>();
  const hold = sandbox.cluster.kubelets.holdReady(({ metadata: { uid, labels } }) => {
    if (labels.app === "web" && passed.size < canaries) passed.add(uid);
    return apps.includes(labels.app) && !passed.has(uid);
  });
  const isStuck = (app) => hold.held().some(({ metadata }) => metadata.labels.app === app);
  return () => until("pods to be on the move", () => apps.every(isStuck), PATIENCE_MS);
}

const untilProgressShows = (rig: Rig) =>
  until("progress on the Lease", async () => /podsLeft/.test(JSON.stringify(await rig.lease())), PATIENCE_MS);

const start = ({ sandbox }: Rig, settings) => new Run(settings, { on: sandbox, settings });

async function adoptThreeServers(rig: Rig, more = () => Promise.resolve({})) {
  const servers = ["one", "two", "three"].map((name) => ({ name }));
  await rig.beginNova({ servers, workloads: [WEB], joinToken: "" });
  const nova = { networks: ["private"], userData: USER_DATA, adopt: { servers: rig.nova.serverIds } };
  const settings = pool(rig.nova.imageId, 3, { nova, ...(await more()) });
  await start(rig, settings).ends("done");
  return { ...settings, image: rig.sandbox.cloud.addImage({ name: "new" }) };
}

async function sampleRun(rig: Rig, settings, untilMidway) {
  const run = start(rig, settings);
  await untilMidway().catch((error) => {
    throw new Error(run.transcript.join("\n"), { cause: error });
  });
  const sample = { pools: { workers: settings }, ...(await snapshot(rig.sandbox, rig.scenario?.clusterId)) };
  await run.interrupt();
  return sample;
}

async function withAgent({ sandbox }: Rig, spec: object, work) {
  const file = join(sandbox.dir, "agent.json");
  writeFileSync(file, JSON.stringify(spec));
  const args = [join(CHECKOUT, "dist/cli/main.js"), "agent", "--spec", file, "--listen", "127.0.0.1:0"];
  const agent = spawn(process.execPath, args, { env: sandbox.env, cwd: sandbox.dir, stdio: "inherit" });
  const exited = once(agent, "exit");
  try {
    return await work();
  } finally {
    agent.kill("SIGKILL");
    await exited;
  }
}

const settledBy = (name: keyof typeof PROVIDERS) => async (rig: Rig) => {
  const { clusterId, imageId } = await rig.sandbox.scenario({ groups: TWO_WORKERS });
  const pools = { workers: pool(imageId, 2, { adopt: "default-worker" }) };
  const provider = await PROVIDERS[name](rig.sandbox, pools.workers);
  try {
    await provider.apply();
    return { [name]: { pools, state: await provider.readState(), ...(await snapshot(rig.sandbox, clusterId)) } };
  } finally {
    await provider.close();
  }
};

export const STORIES = {
  plugin: settledBy("plugin"),
  "terraform-provider": settledBy("terraform-provider"),

  async magnum(rig: Rig) {
    await rig.begin({ groups: TWO_WORKERS, workloads: SHOP });
    const hooks = { postDrain: [{ shell: 'test "$WORD" = encrypted', env: { WORD: "encrypted" } }] };
    const on = (image) => ({
      workers: pool(image, 2, { adopt: "default-worker", hooks, rollout: { surgeSingletons: true } }),
    });
    await rig.up(on(rig.scenario.imageId));
    const pools = on(rig.sandbox.cloud.addImage({ name: "new" }));
    await rig.configure(pools);
    const untilMidway = holdMoves(rig, { apps: ["web", "cart"], canaries: 2 });
    const up = rig.start(UP);
    await untilMidway();
    await command(rig, ["pause", ...writeSpec(rig, pools)], { limits: { allowLeftovers: true } });
    await untilProgressShows(rig);
    up.kill("SIGKILL");
    const sample = { pools, ...(await snapshot(rig.sandbox, rig.scenario.clusterId)) };
    await up.done;
    await rig.stack.cancel();
    return { magnum: sample, "magnum-state": await rig.stack.exportState() };
  },

  async nova(rig: Rig) {
    const settings = await adoptThreeServers(rig);
    const members = rig.workers().map(({ address }) => ({ address, protocol_port: 30080, weight: 5 }));
    const balancer = await octavia.addBalancer({ name: "edge", pools: [{ name: "web", monitor: false, members }] });
    await rig.sandbox.deploy([daemonSet("router")]);
    const waitForPods = { namespace: "default", labels: { app: "router" } };
    const hooks = { loadBalancers: [{ pool: "web", waitForPods, drain: "1s" }] };
    let balanced;
    const untilMoving = holdMoves(rig);
    const sample = await sampleRun(rig, { ...settings, hooks }, async () => {
      await untilMoving();
      balanced = balancer.pools[0].members.map(({ address, weight, tags }) => ({ address, weight, tags }));
    });
    return { nova: { ...sample, balancerMembers: balanced } };
  },

  /** One server is done, one is being rebuilt, and one waits. */
  async "in-place"(rig: Rig) {
    const { servers } = rig.sandbox;
    const settings = await adoptThreeServers(rig, () => Promise.resolve({ inPlace: { method: "rebuild" } }));
    const untilMidway = async () => {
      await once(servers, "poweredOn");
      servers.timing.bootMs = PATIENCE_MS;
      await once(servers, "poweredOff");
      const isSent = async () => /\\"sent\\"/.test(JSON.stringify(await rig.sandbox.cluster.api.list("ConfigMap")));
      await until("the rebuild to be journalled", isSent, PATIENCE_MS);
    };
    return { "in-place": await sampleRun(rig, settings, untilMidway) };
  },

  async "control-plane"(rig: Rig) {
    const { dir, servers } = rig.sandbox;
    let etcd;
    try {
      const settings = await adoptThreeServers(rig, async () => {
        etcd = await startEtcd({ dir, servers, hostsMember: () => true });
        return { controlPlane: { etcd: etcd.access } };
      });
      const sample = await sampleRun(rig, settings, holdMoves(rig));
      const controlPlane = { etcd: { ca: "ca.pem", cert: "cert.pem", key: "key.pem" } };
      return { "control-plane": { ...sample, pools: { workers: { ...settings, controlPlane } } } };
    } finally {
      await etcd?.stop();
    }
  },

  async agent(rig: Rig) {
    await rig.begin({ groups: TWO_WORKERS, workloads: [WEB] });
    const on = (image) => pool(image, 2, { adopt: "default-worker", agent: {} });
    const hasHeartbeat = ({ sandbox: { servers, cloud } }) =>
      servers.list().some((server) => /:agent:0/.test(Object.keys(cloud.compute.placement(server).metadata).join()));
    return withAgent(rig, { cluster: "prod", pools: { workers: {} } }, async () => {
      await until("the agent's heartbeat", () => hasHeartbeat(rig), PATIENCE_MS);
      await start(rig, on(rig.scenario.imageId)).ends("done");
      return { agent: await sampleRun(rig, on(rig.sandbox.cloud.addImage({ name: "new" })), holdMoves(rig)) };
    });
  },

  /** The drains in the state of a stack with a guarded server and a guarded group. */
  async guard(rig: Rig) {
    const groups = ["default-worker", "extra", "apps"].map((name) => ({ name, size: 1 }));
    const { clusterId, nodes } = await rig.sandbox.scenario({ groups });
    const stack = await Stack.create({ programDir: GUARD_PROGRAM, env: rig.sandbox.env });
    const standIn = await startStandIn(stack, {
      "create Instance": async () => rig.sandbox.serverOf(nodes["default-worker"][0]).id,
      "create NodeGroup": async ({ props }) => `${props.clusterId}/${props.name}`,
    });
    try {
      await stack.setConfig({ clusterId, servers: { server: { imageId: "old" } } });
      const { code, output } = await stack.run(UP, { env: standIn.env });
      if (code !== 0) throw new Error(output);
      const { resources } = (await stack.exportState()).deployment;
      const drains = resources.filter(({ type }) => type === DRAIN_TYPE);
      return { guard: drains.map(({ urn, type, id, inputs, outputs }) => ({ urn, type, id, inputs, outputs })) };
    } finally {
      standIn.close();
      await stack.dispose();
    }
  },

  async heat(rig: Rig) {
    const heat = await startHeat(rig.sandbox);
    try {
      await rig.beginNova({ joinToken: "" });
      rig.sandbox.cloud.addImage({ name: "new" });
      const stack = await NodeStack.create(heat, "edge", { number_of_minions: 3, minion_image: "old" });
      await rig.sandbox.deploy([WEB]);
      const spec = { heat: { stacks: ["edge"], stackHooks: "install", pollInterval: "1s" } };
      return await withAgent(rig, spec, async () => {
        const isUpdated = async () => (await stack.status()).stack_status === "UPDATE_COMPLETE";
        await until("the hooks to be installed", isUpdated, PATIENCE_MS);
        const untilMidway = holdMoves(rig);
        await stack.update({ minion_image: "new" });
        await untilMidway();
        return { heat: await snapshot(rig.sandbox) };
      });
    } finally {
      await heat.stop();
    }
  },
};
