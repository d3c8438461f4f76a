import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { connectOpenStack } from "../../src/clients/openstack/index.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { until } from "../sandbox/until.ts";
import { barePod, deployment } from "../sandbox/workloads.ts";
import { assertUntouched, assertWhole, DESTROY, sorted, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { GUARD_PROGRAM, startStandIn } from "../support/stand-in.ts";
import { MagnumDriver } from "../../src/drivers/magnum/driver.ts";

const NEVER_MS = 3_600_000;
// Only Kubernetes itself, or its cloud controller, removes the Node of a server that Pulumi deletes.
const limits = { allowLeftovers: true };

const onSlot = (slot) => ({ nodeSelector: { slot } });
function preferring(node) {
  const preference = { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }] };
  return {
    affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] } },
  };
}

describe("DrainGuard", () => {
  const rig = useRig();
  let standIn, env, cloud;
  let bootsAtOnce = true;

  /** What the OpenStack provider would do. A server's create returns before its Node has joined. */
  const steps = {
    async "create Instance"({ name, props }) {
      const { flavor, zone } = rig.sandbox.servers.list()[0];
      const request = {
        flavor,
        zone,
        imageId: props.imageId,
        behaviour: {},
        nodeLabels: { slot: name },
        nodeTaints: [],
      };
      return rig.sandbox.servers.create(
        { ...request, name: props.name ?? `${name}-${props.imageId}` },
        bootsAtOnce ? 0 : NEVER_MS,
      ).id;
    },
    async "delete Instance"({ id }) {
      rig.sandbox.servers.remove(id);
      await until("the server to go", () => !rig.sandbox.servers.get(id));
    },
    "create NodeGroup": async ({ props }) => `${props.clusterId}/${props.name}`,
    async "delete NodeGroup"({ props }) {
      const driver = await MagnumDriver.open(cloud.clients, await cloud.findCluster(props.clusterId));
      await driver.delete((await driver.observe([])).groups.get(props.name));
      await until("the group to go", async () => !(props.name in (await rig.sizes())));
    },
  };

  function configure(servers) {
    const kubeconfig = readFileSync(rig.sandbox.env.KUBECONFIG, "utf8");
    return rig.stack.setConfig({ clusterId: rig.scenario.clusterId, kubeconfig, servers });
  }

  async function up(servers) {
    await configure(servers);
    return rig.run(UP, { env, limits });
  }

  const removed = ({ removals }) => sorted(removals.map(({ node }) => node));
  const drained = ({ evictions }) => sorted(new Set(evictions.map(({ node }) => node)));

  before(async () => {
    const groups = ["default-worker", "extra", "apps"].map((name) => ({ name, size: 1 }));
    const timing = { removeMs: 100, podStartMs: 100, podStopMs: 50 };
    rig.scenario = await rig.sandbox.scenario({ groups, timing });
    rig.stack = await Stack.create({ programDir: GUARD_PROGRAM, env: rig.sandbox.env });
    cloud = await connectOpenStack({ env: rig.sandbox.env, cwd: GUARD_PROGRAM, signal: new AbortController().signal });
    standIn = await startStandIn(rig.stack, steps);
    env = standIn.env;
  });
  after(async () => {
    standIn?.close();
    await cloud?.close();
  });

  const test = story("drains each server before Pulumi replaces or deletes it");

  test.step("is declared with no drain, and leaves no code or credentials in the state", async () => {
    const { record } = await up({ a: { imageId: "one" }, b: { imageId: "one", name: "b", guarded: false } });
    assertUntouched({ ...record, serversRequested: 0 });
    const { resources } = (await rig.stack.exportState()).deployment;
    const drains = resources.filter(({ type }) => type.endsWith(":Drain"));
    assert.deepEqual(sorted(drains.map(({ urn }) => urn.split("::").at(-1))), ["a", "extra"]);
    assert.doesNotMatch(
      JSON.stringify(drains.map(({ inputs, outputs }) => [inputs, outputs])),
      /current-context|function|\/dist\//,
    );
  });

  test.step("replaces a server that would be rebuilt, waits for the new Node, and keeps the old if it cannot drain", async () => {
    await rig.sandbox.deploy([
      deployment("only-a", { replicas: 2, budget: { maxUnavailable: 1 }, spec: onSlot("a") }),
      deployment("web", { replicas: 2, spec: preferring("b") }),
      barePod("pet", { spec: onSlot("a") }),
    ]);
    bootsAtOnce = false;
    // Server b moves under the guard in the same update.
    await configure({ a: { imageId: "two" }, b: { imageId: "one", name: "b" } });
    await rig.sandbox.referee.start();
    const command = rig.start(UP, env);
    await command.waitForOutput(/Waiting for a-two to be a Ready node/, 110_000);
    rig.sandbox.servers.endBuild(rig.sandbox.serverOf("a-two").id);
    const { record, output } = await rig.judge(command, { fails: true, limits });
    assert.match(output, /DrainGuard "own", argument rollout.evictOwnerless: .*default\/pet/);
    assert.doesNotMatch(output, /no node could run it/);
    assert.deepEqual([removed(record), drained(record), record.serversRequested], [[], [], 1]);
  });

  test.step("drains and deletes the old server in the next update, once it can", async () => {
    const pet = { namespace: "default", name: "pet" };
    await rig.sandbox.cluster.api.delete("Pod", pet);
    await until("the pod to go", async () => !(await rig.sandbox.cluster.api.get("Pod", pet)));
    const { record } = await rig.run(UP, { env, limits });
    assert.deepEqual([removed(record), drained(record), record.serversRequested], [["a-one"], ["a-one"], 0]);
    assertWhole(record);
  });

  test.step("drains a server that is deleted before it is replaced, and uncordons the Node that its successor takes over", async () => {
    bootsAtOnce = true;
    const { record } = await up({ a: { imageId: "two" }, b: { imageId: "two", name: "b", deleteBeforeReplace: true } });
    assert.deepEqual([removed(record), drained(record)], [["b"], ["b"]]);
    const { metadata, spec } = await rig.sandbox.cluster.api.get("Node", { name: "b" });
    assert.deepEqual([spec.unschedulable, metadata.annotations?.["node-rollout/mark"]], [undefined, undefined]);
  });

  test.step("drains its servers and its group on destroy, beside a pool", async () => {
    await rig.sandbox.cluster.api.delete("Deployment", { namespace: "default", name: "only-a" });
    const doomed = ["a-two", "b", ...rig.scenario.nodes.extra, ...rig.scenario.nodes.apps];
    await rig.sandbox.deploy(
      doomed.map((node, index) => deployment(`resident-${index}`, { replicas: 2, spec: preferring(node) })),
    );
    const { record } = await rig.run(DESTROY, { env, limits });
    assert.deepEqual([removed(record), drained(record)], [sorted(doomed), sorted(doomed)]);
    assert.deepEqual([await rig.journals(), await rig.lease()], [[], undefined]);
  });
});
