import assert from "node:assert/strict";
import { watchHeat } from "../../src/agent/heat/index.ts";
import { heatSchema } from "../../src/config/schema/heat.ts";
import { startEtcd } from "../sandbox/etcd/index.ts";
import { startHeat } from "../sandbox/heat/index.ts";
import { NodeStack } from "../sandbox/heat/stack.ts";
import { startSandbox } from "../sandbox/index.ts";
import { violations } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { story } from "../support/independence.ts";

const PATIENCE_MS = 120_000;
const LEDGER = { namespace: "kube-system", name: "node-rollout.heat" };
const WORKERS = ["worker-0", "worker-1"];
const MASTERS = ["kube-master-0", "kube-master-1", "kube-master-2"];

/** Every server is a resource of the stack itself. A new script replaces it under a new name, and a new image rebuilds it. */
const templateOf = (names) => ({
  heat_template_version: "queens",
  parameters: { image: { type: "string", default: "old" }, script: { type: "string", default: "a" } },
  resources: Object.fromEntries(
    names.map((name) => {
      const properties = {
        ...{ name: { list_join: ["-", [name, { get_param: "script" }]] }, user_data: { get_param: "script" } },
        ...{ image: { get_param: "image" }, flavor: "m1.large", networks: [{ allocate_network: "none" }] },
        user_data_format: "RAW",
      };
      return [name, { type: "OS::Nova::Server", properties }];
    }),
  ),
});

describe("the watch of stacks that hold their servers directly, beside the real Heat", function () {
  this.timeout(400_000);
  let sandbox, heat, etcd, watch, state;
  let log = "";

  async function createStack(name, servers) {
    const resources = Object.fromEntries(servers.map((server) => [server, { hooks: ["pre-update", "pre-delete"] }]));
    const body = { stack_name: name, template: templateOf(servers), environment: { resource_registry: { resources } } };
    const stack = new NodeStack(heat, `stacks/${name}/${(await heat.call("POST", "stacks", body)).stack.id}`);
    await stack.untilComplete();
    await until("its nodes", async () => {
      const nodes = await sandbox.cluster.api.list("Node");
      return servers.every((server) => nodes.some(({ metadata }) => metadata.name === `${server}-a`));
    });
    return stack;
  }

  async function stopWatch() {
    watch?.stopping.abort();
    await watch?.done;
  }

  async function startWatch(settings) {
    await stopWatch();
    const stopping = new AbortController();
    const done = watchHeat({
      ...{ access: { cluster: "" }, env: sandbox.env, cwd: sandbox.dir, signal: stopping.signal },
      settings: heatSchema.parse({ pollInterval: "1s", ...settings }),
      observer: { progress: () => undefined, notice: (_, text) => (log += `${text}\n`) },
      onState: (latest) => (state = latest),
    });
    watch = { stopping, done };
  }

  const explained = (work) => work.catch((error) => assert.fail(`${error.message}\n${log}`));
  const logged = (pattern) => explained(until(`the log to have ${pattern}`, () => pattern.test(log), PATIENCE_MS));
  const ledger = () => sandbox.cluster.api.get("ConfigMap", LEDGER);
  const noTurnLeft = () => explained(until("the last turn to end", async () => !(await ledger()), PATIENCE_MS));
  const rebuilds = async () => (await sandbox.referee.record()).interruptions.map(({ node }) => node).sort();

  async function judge(stack) {
    await explained(stack.untilComplete());
    await noTurnLeft();
    const record = await sandbox.referee.record();
    assert.deepEqual(violations(record, { minReadyNodes: 1 }), [], log);
    return record;
  }

  before(async () => {
    sandbox = await startSandbox({ magnum: false });
    heat = await startHeat(sandbox);
    await sandbox.novaScenario({ joinToken: "", timing: { bootMs: 200, podStartMs: 100, podStopMs: 50 } });
    sandbox.cloud.addImage({ name: "new" });
  });

  after(async () => {
    await stopWatch();
    await etcd?.stop();
    await heat?.stop();
    await sandbox?.stop();
  });

  describe("with more workers than maxUnavailable", () => {
    let stack;

    before(async () => {
      stack = await createStack("flat", WORKERS);
      await sandbox.deploy([deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })]);
      await startWatch({ stacks: ["deleted", "flat"] });
    });

    const test = story("rebuilds and then replaces them in turn", { beforeStep: () => sandbox.referee.start() });

    test.step("rebuilds one after the other, though another of the stacks is missing", async () => {
      await stack.update({ image: "new" });
      await judge(stack);
      assert.deepEqual(await rebuilds(), ["worker-0-a", "worker-1-a"]);
      assert.match(log, /Draining node (\S+),.*Node \1 is back.*Draining node/s);
      assert.match(state.error, /no stack deleted/);
    });

    test.step("replaces one after the other, though Heat deletes the old servers last", async () => {
      await stack.update({ script: "b" });
      const { removals } = await judge(stack);
      assert.deepEqual(removals.map(({ node }) => node).sort(), ["worker-0-a", "worker-1-a"]);
    });
  });

  describe("with three masters and their real etcd members", () => {
    let stack;

    before(async () => {
      // If the test above has failed, its watcher and its ledger may still be there.
      await stopWatch();
      await sandbox.cluster.api.delete("ConfigMap", LEDGER);
      stack = await createStack("plane", MASTERS);
      const hostsMember = ({ name }) => name.startsWith("kube-master");
      etcd = await startEtcd({ dir: sandbox.dir, servers: sandbox.servers, hostsMember });
      // Only these labels tell the watcher which other nodes are masters.
      const metadata = { labels: { "node-role.kubernetes.io/control-plane": "" } };
      for (const name of MASTERS) await sandbox.cluster.api.patch("Node", { name: `${name}-a` }, { metadata });
      await sandbox.referee.start(() => true);
    });

    const test = story("lets no rebuild endanger etcd's quorum");

    test.step("lets Heat rebuild none while it cannot read etcd", async () => {
      await startWatch({ stacks: ["plane"] });
      await stack.update({ image: "new" });
      for (const name of MASTERS) await logged(new RegExp(`Master ${name}-a keeps its hook, as etcd's quorum cannot`));
      assert.deepEqual([await rebuilds(), await ledger()], [[], undefined]);
    });

    test.step("stops after the first, whose Node is Ready again though its member is lost", async () => {
      await startWatch({ stacks: ["plane"], controlPlane: { etcd: etcd.access } });
      await logged(/Node (kube-master-\d-a) is back.*(Master \S+ keeps its hook, as etcd member \1 .*){2}/s);
      assert.equal((await rebuilds()).length, 1);
      assert.deepEqual((await etcd.record()).losses, []);
    });
  });
});
