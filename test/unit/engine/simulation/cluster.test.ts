import assert from "node:assert/strict";
import { World } from "../../../../src/engine/simulation/world.ts";
import { daemonSet, deployment, flavorNamed, job, ownerless, statefulSet } from "../../../support/model/index.ts";
import { budget, spread, ZONE } from "../../../support/objects.ts";
import { operate } from "./operator.ts";

const [FIRST, SECOND] = ["workers-blue-0", "workers-blue-1"];
const withWorkloads = (...workloads) => operate({ pools: { workers: 3 }, workloads });

describe("the model's cluster", () => {
  it("replaces a Deployment's pod while it terminates, and frees the budget once that is Ready", async () => {
    const { sim, clock, evict, budget } = withWorkloads(deployment("web", 3, { maxUnavailable: 1, stopMs: 20_000 }));
    const [first, second] = sim.pods("web");
    assert.equal(await evict(first), "accepted");
    assert.deepEqual([budget("web").allowed, budget("web").healthy, budget("web").disrupted], [0, 3, [first.name]]);
    assert.equal(await evict(second), "budget");
    await clock.until(() => budget("web").allowed === 1);
    assert.equal(Math.floor(clock.elapsedMs / 1000), 5);
    assert.equal(sim.pods("web").length, 4);
  });

  it("brings StatefulSet pods back under their names, once gone, and in order", async () => {
    const { sim, clock, evict } = withWorkloads(statefulSet("db", 2));
    const before = sim.pods("db");
    for (const pod of before) await evict(pod);
    await clock.settle();
    const after = sim.pods("db");
    assert.deepEqual(
      after.map(({ name }) => name),
      ["db-0", "db-1"],
    );
    assert.ok(after[0].createdAt >= before[0].createdAt + 2000 && after[0].uid !== before[0].uid);
    assert.ok(after[1].createdAt >= after[0].readyChangedAt);
  });

  it("spends a successor's budget on a stale eviction, for two minutes", async () => {
    const { sim, clock, evict, budget } = withWorkloads(statefulSet("db", 3, { maxUnavailable: 1 }));
    const [pod] = sim.pods("db");
    await evict(pod);
    await clock.settle();
    await evict(pod);
    await clock.advance(119_000);
    assert.deepEqual([budget("db").allowed, sim.pods("db")[0].deletionDeadline], [0, undefined]);
    await clock.advance(2000);
    assert.equal(budget("db").allowed, 1);
  });

  const evictions = [
    ["rounds a percentage up", deployment("app", 1, { maxUnavailable: "10%" }), "accepted"],
    ["rounds minAvailable up too", deployment("app", 2, { minAvailable: "51%" }), "budget"],
    ["holds an unready pod", deployment("app", 1, { maxUnavailable: 1, neverReady: true }), "budget"],
    ["obeys AlwaysAllow", deployment("app", 3, { minAvailable: 2, neverReady: true, alwaysAllow: true }), "accepted"],
    ["lets a Pending pod go", deployment("app", 1, { maxUnavailable: 0, cpu: 9000 }), "accepted"],
    ["cannot scale a Job's budget", job("app", 2, { maxUnavailable: 1 }), "budget"],
  ];
  for (const [behaviour, workload, reply] of evictions) {
    it(`${behaviour} when asked to evict`, async () => {
      const { sim, evict } = withWorkloads(workload);
      assert.equal(await evict(sim.pods("app")[0]), reply);
    });
  }

  it("refuses a pod under two budgets", async () => {
    const workloads = [deployment("web", 3, { maxUnavailable: 1 })];
    const { sim, evict } = operate({ pools: { workers: 1 }, workloads, budgets: [budget("all", { selector: [] })] });
    assert.equal(await evict(sim.pods("web")[0]), "overlap");
  });

  it("replaces neither an ownerless pod nor a Job's pod that has succeeded", async () => {
    const { sim, clock, evict } = withWorkloads(ownerless("debug"), job("report", 1, { runMs: 60_000 }));
    await evict(sim.pods("debug")[0]);
    await clock.settle();
    assert.deepEqual(
      sim.pods().map(({ name, phase }) => [name, phase]),
      [["report-0", "Succeeded"]],
    );
    assert.equal(Math.floor(clock.elapsedMs / 1000), 60);
  });

  it("leaves a pod unschedulable until a node that suits it opens", async () => {
    const { sim, clock, evict, patch } = withWorkloads(deployment("web", 3, { onePerNode: true }));
    const [pod] = sim.pods("web");
    await patch(pod.nodeName, { cordoned: true });
    await evict(pod);
    await clock.settle();
    assert.equal(sim.pods("web").filter(({ unschedulable }) => unschedulable).length, 1);
    await patch(pod.nodeName, { cordoned: false });
    await clock.settle();
    assert.equal(new Set(sim.pods("web").flatMap(({ ready, nodeName }) => (ready ? nodeName : []))).size, 3);
  });

  it("uses a PreferNoSchedule node only when the others are full", async () => {
    const { sim, clock, patch } = withWorkloads();
    await patch(FIRST, { taints: [{ key: "old", effect: "PreferNoSchedule" }] });
    sim.deploy(deployment("web", 9, { cpu: 1000 }));
    await clock.settle();
    assert.equal(sim.pods("web").filter(({ nodeName }) => nodeName === FIRST).length, 1);
  });

  it("counts a cordoned node as a domain of a topology spread", async () => {
    const { sim, clock, patch } = withWorkloads();
    await patch(FIRST, { cordoned: true });
    sim.deploy(deployment("web", 4, { needs: { spread: [spread("web", "kubernetes.io/hostname")] } }));
    await clock.settle();
    assert.equal(sim.pods("web").filter(({ ready }) => ready).length, 2);
  });

  it("keeps a pod in its volume's zone, and starts it only after the volume has detached", async () => {
    const { sim, clock, node, evict, patch } = operate({
      pools: { workers: 4 },
      cloud: { zones: ["a", "b"] },
      workloads: [statefulSet("db", 1, { volumes: 2, detachMs: 60_000, on: [SECOND] })],
    });
    await patch(SECOND, { cordoned: true });
    await evict(sim.pods("db")[0]);
    await clock.advance(50_000);
    assert.deepEqual([node(SECOND).attachedVolumes.length, sim.pods("db")[0].ready], [2, false]);
    await clock.settle();
    const { labels, attachedVolumes } = node(sim.pods("db")[0].nodeName);
    assert.deepEqual([labels[ZONE], attachedVolumes.length, node(SECOND).attachedVolumes], ["b", 2, []]);
  });

  it("patches only the version of a node that it was given", async () => {
    const { ports, run, node, patch } = withWorkloads();
    const stale = node(FIRST);
    await patch(FIRST, { labels: { a: "1" } });
    const { labels } = await run(ports.cluster.patchNode(stale, { labels: { b: "1" } }));
    assert.deepEqual([labels.a, labels.b], ["1", undefined]);
  });

  it("starts a successor for a released pod, and gives up the newer of the two once it is returned", async () => {
    const { sim, world, clock, ports, run } = withWorkloads(deployment("solo"));
    const [original] = sim.pods("solo");
    await run(ports.cluster.releasePod(original, world.store.workloads.get(original.owner.id), "workers"));
    await clock.settle();
    assert.equal(sim.pods("solo").filter(({ ready }) => ready).length, 2);
    await run(ports.cluster.returnPod(original));
    await clock.settle();
    assert.deepEqual(sim.pods("solo"), [original]);
  });

  const releases = {
    "put out of service": ({ node, patch }) =>
      patch(FIRST, {
        taints: [...node(FIRST).taints, { key: "node.kubernetes.io/out-of-service", effect: "NoExecute" }],
      }),
    deleted: ({ node, ports, run }) => run(ports.cluster.deleteNode(node(FIRST))),
  };
  for (const [how, release] of Object.entries(releases)) {
    it(`keeps a stopped server's pods terminating until its Node is ${how}`, async () => {
      const operator = withWorkloads(statefulSet("db", 1, { on: [FIRST] }));
      const { sim, world, clock, node } = operator;
      world.servers.stop(FIRST);
      await clock.advance(45_000);
      assert.equal(node(FIRST).ready, true);
      await clock.settle();
      assert.equal(node(FIRST).ready, false);
      assert.notEqual(sim.pods("db")[0].deletionDeadline, undefined);
      await release(operator);
      await clock.settle();
      assert.ok(sim.pods("db")[0].ready && sim.pods("db")[0].nodeName !== FIRST);
    });
  }

  it("carries on from the plain objects of another cluster", async () => {
    const source = withWorkloads(daemonSet("network"), deployment("web", 3, { maxUnavailable: 1 }));
    const groups = [{ group: await source.group("workers-blue"), flavor: flavorNamed() }];
    const world = new World().seed({ objects: source.world.store.allObjects(), groups });
    const { cluster, driver } = world.portsFor(new AbortController().signal);
    await world.clock.run(Promise.all([cluster.evict(source.sim.pods("web")[0]), driver.grow(groups[0].group, 4)]));
    await world.clock.settle();
    assert.equal(world.store.nodes.size, 4);
    assert.equal([...world.store.pods.values()].filter(({ ready }) => ready).length, 7);
  });
});
