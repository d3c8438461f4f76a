/** SCHEDULING_CLUSTERS sets how many clusters are generated, and SCHEDULING_SEED the seed of the first. */
import assert from "node:assert/strict";
import { transformNode } from "../../src/clients/kubernetes/transform/node.ts";
import { transformPod } from "../../src/clients/kubernetes/transform/pod.ts";
import { transformCsiNode, transformVolume } from "../../src/clients/kubernetes/transform/storage.ts";
import { Scheduler } from "../../src/engine/scheduling/scheduler.ts";
import { type BareCluster, startBareCluster } from "../sandbox/cluster/bare.ts";
import { isUsable, pathOf } from "../sandbox/cluster/kinds.ts";
import { until } from "../sandbox/until.ts";
import { barePod, volume } from "../sandbox/workloads.ts";
import { changeOf, indexOf } from "../support/objects.ts";
import {
  csiNodeOf,
  csiNodesOf,
  NAMESPACES,
  PREEMPTION_CASES,
  PRIORITY_CLASSES,
  storyBesideDrainedNode,
  storyOf,
  ZONELESS_CLAIMS,
  ZONES,
} from "./scheduling-cases.ts";

const CLUSTERS = Number(process.env.SCHEDULING_CLUSTERS ?? 24);
const FIRST_SEED = Number(process.env.SCHEDULING_SEED ?? 1);
const AT_ONCE = { gracePeriodSeconds: 0 };

/** A node with no CPU, zone or host name: it takes no generated pod, and is in none of their topology domains. */
const MARKER = "marker";

describe("The scheduling model, against the real kube-scheduler", () => {
  let cluster: BareCluster;
  let volumes;
  let csiNodes;
  let serial = 0;
  const counts = { bound: 0, refused: 0, moves: 0, atLimit: 0 };

  const podWhen = (ref, holds) =>
    new Promise((resolve) => {
      const check = () => {
        const seen = cluster.pods.get(ref);
        if (!seen || !holds(seen)) return;
        unsubscribe();
        resolve(seen);
      };
      const unsubscribe = cluster.pods.subscribe(check);
      check();
    });
  const isBound = (raw) => raw.spec.nodeName !== undefined;
  const isDecided = (raw) => isBound(raw) || transformPod(raw).unschedulable;

  /** The scheduler reads each kind in order, so a pod that needs the newest Node and pod shows that it has read all. */
  async function schedulerCatchesUp(claims = []) {
    const round = `round-${++serial}`;
    const create = (name, spec) =>
      cluster.api.create(
        barePod(name, { cpu: "0", claims, spec: { tolerations: [{ operator: "Exists" }], ...spec } })[0],
      );
    await Promise.all([
      cluster.api.patch("Node", { name: MARKER }, { metadata: { labels: { round } } }),
      create(round, { nodeName: MARKER }),
    ]);
    const beside = { labelSelector: { matchLabels: { app: round } }, topologyKey: "round" };
    const affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [beside] } };
    const probe = await create(`${round}-probe`, { nodeSelector: { round }, affinity });
    await podWhen(probe.metadata, isBound);
  }

  async function createVolumes(manifests) {
    await Promise.all(manifests.map((manifest) => cluster.api.create(manifest)));
    await until("the claims to be bound", async () =>
      (await cluster.api.list("PersistentVolumeClaim")).every(({ status }) => status.phase === "Bound"),
    );
  }

  /** Waits for the node controller, which takes a new Node's taint off and gives a cordoned one its own. */
  async function createNode(manifest) {
    const { metadata } = await cluster.api.create(manifest);
    return until(`node ${metadata.name} to settle`, () => {
      const seen = cluster.nodes.get(metadata);
      const isTainted = seen?.spec.taints?.some(({ key }) => key === "node.kubernetes.io/unschedulable") ?? false;
      return seen && isUsable(seen) && isTainted === Boolean(seen.spec.unschedulable) && transformNode(seen);
    });
  }

  /** The marker's limit comes last, so once it holds a pod back, the scheduler has read all the others. */
  async function createCsiNodes() {
    const stories = await Promise.all(Array.from({ length: CLUSTERS }, (_, at) => storyOf(FIRST_SEED + at)));
    const created = await Promise.all(stories.flatMap(csiNodesOf).map((manifest) => cluster.api.create(manifest)));
    csiNodes = created.map(transformCsiNode);
    await cluster.api.create(csiNodeOf(MARKER, 0));
    await until("the scheduler to know the attach limits", async () => {
      const probe = await cluster.api.create(barePod(`limit-${++serial}`, { cpu: "0", claims: ["beyond-limit"] })[0]);
      const { notRunningReason = "" } = transformPod(await podWhen(probe.metadata, isDecided));
      await cluster.api.delete("Pod", probe.metadata, AT_ONCE);
      await schedulerCatchesUp();
      return notRunningReason.includes("max volume count");
    });
  }

  before(async () => {
    cluster = await startBareCluster();
    await cluster.api.create({ kind: "Namespace", metadata: { name: "shop" } });
    const status = { allocatable: { pods: "1000" }, conditions: [{ type: "Ready", status: "True" }] };
    await createNode({ kind: "Node", metadata: { name: MARKER }, status });
    await createVolumes(
      NAMESPACES.flatMap((namespace) => ZONES.flatMap((zone) => volume(`in-${zone}`, { namespace, zone }))),
    );
    await createVolumes(
      NAMESPACES.flatMap((namespace) => ZONELESS_CLAIMS.flatMap((name) => volume(name, { namespace }))),
    );
    await createVolumes([...volume("last"), ...volume("beyond-limit")]);
    await schedulerCatchesUp(["last"]);
    await createCsiNodes();
    await Promise.all(PRIORITY_CLASSES.map((manifest) => cluster.api.create(manifest)));
    volumes = (await cluster.api.list("PersistentVolume")).map(transformVolume);
  });

  afterEach(async () => {
    const clear = (path) => cluster.api.request("DELETE", path, AT_ONCE);
    await Promise.all(NAMESPACES.map((namespace) => clear(pathOf("Pod", { namespace }))));
    await clear(`${pathOf("Node")}?fieldSelector=metadata.name!=${MARKER}`);
  });

  after(async () => {
    await cluster.stop();
    console.log(
      `    ${counts.bound} pods bound, ${counts.refused} refused; ${counts.moves} of them all were moves, and ${counts.atLimit} met an attach limit`,
    );
  });

  function count({ nodeName, notRunningReason = "" }) {
    counts[nodeName ? "bound" : "refused"]++;
    if (notRunningReason.includes("max volume count")) counts.atLimit++;
  }

  /** Compares the two on each step, and returns how many pods are on nodes at the end. */
  async function play(story) {
    const nodes = await Promise.all(story.nodes.map(createNode));
    await schedulerCatchesUp();
    const index = indexOf([...nodes, ...volumes]);
    for (const object of csiNodes) index.apply({ kind: "csiNodes", object });
    const placed = [];
    for (const { pick, moves } of story.steps) {
      const [evicted] = moves ? placed.splice(pick % placed.length, 1) : [];
      if (evicted) {
        await cluster.api.delete("Pod", evicted.pod, AT_ONCE);
        await schedulerCatchesUp();
        counts.moves++;
      }
      const template = evicted?.template ?? story.templates[pick % story.templates.length];
      const { spec, ...metadata } = template;
      const created = await cluster.api.create({
        kind: "Pod",
        metadata: { name: `pod-${++serial}`, ...metadata },
        spec,
      });
      const pod = transformPod(await podWhen(created.metadata, isDecided));

      // As in a rollout, the model is asked about a pod that moves while it is still on its old node.
      const asked = evicted?.pod ?? transformPod(created);
      const open = pod.nodeName ? [index.nodes.get(pod.nodeName)] : nodes;
      const scheduler = new Scheduler(index, { candidates: open });
      const verdicts = `scheduler: ${pod.nodeName ?? pod.notRunningReason}\nmodel: ${scheduler.explain(asked)}`;
      const details = `${verdicts}\n${JSON.stringify({ template, nodes: story.nodes, placed: placed.map((p) => [p.pod.nodeName, p.template]) })}`;
      assert.equal(scheduler.find(asked)?.name, pod.nodeName, details);
      assert.equal(
        new Scheduler(index, { candidates: nodes }).reserve(asked) !== undefined,
        !pod.unschedulable,
        details,
      );

      count(pod);
      if (evicted) index.apply({ ...changeOf(evicted.pod), removed: true });
      if (pod.nodeName) {
        index.apply(changeOf(pod));
        placed.push({ pod, template });
      } else {
        await cluster.api.delete("Pod", pod, AT_ONCE);
      }
    }
    return placed.length;
  }

  it("agrees that a drained node holds a spread over hosts to one pod a node", async () => {
    assert.equal(await play(storyBesideDrainedNode("held", { matchLabels: { app: "web" } })), 1);
  });

  it("agrees that a spread with an empty selector holds nothing back", async () => {
    assert.equal(await play(storyBesideDrainedNode("free", {})), 3);
  });

  for (const [behaviour, present, spec, expected] of PREEMPTION_CASES) {
    it(`agrees that preemption ${behaviour}`, async () => {
      const status = { allocatable: { cpu: "4", pods: "110" }, conditions: [{ type: "Ready", status: "True" }] };
      const node = await createNode({ kind: "Node", metadata: { name: `full-${++serial}` }, status });
      const create = async (own) => {
        const metadata = { name: `pod-${++serial}`, namespace: "default" };
        return transformPod(await cluster.api.create({ kind: "Pod", metadata, spec: own }));
      };
      const pods = await Promise.all(present.map((own) => create({ ...own, nodeName: node.name })));
      await schedulerCatchesUp();
      const pod = await create(spec);
      const { nominatedNodeName } = (await podWhen(pod, isDecided)).status;
      assert.equal(nominatedNodeName, expected && node.name);
      await Promise.all((expected ?? []).map((at) => podWhen(pods[at], ({ metadata }) => metadata.deletionTimestamp)));

      const scheduler = new Scheduler(indexOf([node, ...pods]), { candidates: [node], preemptible: new Set(pods) });
      const victims = pod.constraints.preempts ? scheduler.place(pod)?.victims : undefined;
      assert.deepEqual(victims?.map((victim) => pods.indexOf(victim)).sort(), expected);
    });
  }

  for (let seed = FIRST_SEED; seed < FIRST_SEED + CLUSTERS; seed++) {
    it(`agrees on every pod of cluster ${seed}`, async () => {
      await play(await storyOf(seed));
    });
  }
});
