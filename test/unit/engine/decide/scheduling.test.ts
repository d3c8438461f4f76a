import assert from "node:assert/strict";
import { RolloutError } from "../../../../src/lib/errors.ts";
import { leavingTaintOf } from "../../../../src/engine/model/node-state.ts";
import {
  adopted,
  daemonSet,
  deployment,
  job,
  launch,
  NEW_IMAGE,
  operatorManaged,
  roll,
  statefulSet,
} from "../../../support/model/index.ts";
import { CSI_DRIVER } from "../../../support/model/workloads.ts";
import * as make from "../../../support/objects.ts";
import { assertNear, planOf, timeRoll } from "../forecast/support.ts";
import { assertKind, assertRefused, isOld, logCalls, lowestReady, MINUTE, nodes, rollCleanly } from "../support.ts";

const { HOST, ZONE } = make;
const SURGES = ["100%", 1];
const pool = (size, workloads, rest = {}) => adopted({ pools: { workers: size }, workloads, ...rest });
const surging = (sim, maxSurge) => sim.goal("workers", { rollout: { maxSurge } });
const readyPods = (sim, app) => sim.pods(app).filter(({ ready }) => ready);
const hostsOf = (sim, app) => [...new Set(readyPods(sim, app).map(({ nodeName }) => nodeName))].sort();
const countsBy = (sim, app, key) =>
  [...Map.groupBy(readyPods(sim, app), ({ nodeName }) => sim.world.store.nodes.get(nodeName).labels[key]).values()]
    .map(({ length }) => length)
    .sort();
const blue = (...indexes) => indexes.map((index) => `workers-blue-${index}`);

const impatient = { rollout: { drainTimeout: "5m" } };

/** An earlier rollout gives the plan its timings. */
async function assertRollsAsPlanned(sim, goal) {
  await timeRoll(sim, sim.goal("workers", { image: "first" }));
  const { verdict, estimatedSeconds } = await planOf(sim, [goal]);
  assert.equal(verdict, "ready");
  assertNear(estimatedSeconds, await timeRoll(sim, goal));
}

describe("pods whose place depends on preemption, on the model", () => {
  const web = (needs = {}) => deployment("web", 4, { cpu: 1000, maxUnavailable: 1, on: blue(0, 1), needs });
  const fillers = (replicas, rest = {}) =>
    deployment("filler", replicas, { cpu: 1000, needs: { priority: -10 }, ...rest });

  /** Checks the promises for every workload but the fillers, which have none. */
  async function rollPastFillers(sim, goal) {
    const outcome = await roll(sim, goal);
    assertKind(outcome, "done");
    await sim.clock.advance(MINUTE);
    assert.deepEqual(
      sim.checker.violations(goal).filter((text) => !text.includes("default/filler")),
      [],
    );
    return outcome;
  }

  for (const maxSurge of SURGES) {
    for (const [kind, preempts] of [
      ["preempt them", true],
      ["never preempt", false],
    ]) {
      it(`rolls past queued fillers with a surge of ${maxSurge}, for pods that ${kind}`, async () => {
        const sim = await pool(2, [web({ preempts }), fillers(40)]);
        const evictions = logCalls(sim, "cluster.evict");
        await rollPastFillers(sim, surging(sim, maxSurge));
        assert.equal(evictions.filter(({ subject }) => subject.includes("web")).length, 4);
        assert.deepEqual([readyPods(sim, "web").length, readyPods(sim, "filler").length], [4, 4]);
      });
    }

    it(`takes back only what a queue of ordinary pods has gained, with a surge of ${maxSurge}`, async () => {
      const sim = await pool(2, [web({ priority: 1000 }), deployment("batch", 40, { cpu: 1000 })]);
      const batch = lowestReady(sim, "batch");
      await rollCleanly(sim, surging(sim, maxSurge));
      assert.ok(batch.count >= 3, `${batch.count} were left`);
      assert.equal(readyPods(sim, "batch").length, 4);
    });
  }

  it("takes no room from a workload of negative priority while new nodes will bring enough", async () => {
    const low = deployment("low", 4, { cpu: 1000, needs: { priority: -1 } });
    const sim = await pool(3, [low, deployment("web", 6, { cpu: 1000, maxUnavailable: 2 })]);
    const lowest = lowestReady(sim, "low");
    await rollCleanly(sim, surging(sim, 1));
    assert.equal(lowest.count, 3);
  });

  it("plans such a rollout as it runs", async () => {
    const sim = await pool(2, [web(), fillers(40)]);
    await assertRollsAsPlanned(sim, sim.goal("workers"));
  });

  it("moves a single replica that has to preempt with no downtime, beside a single filler", async () => {
    const single = deployment("api", 1, { cpu: 3000, on: blue(0) });
    const sim = await pool(1, [
      single,
      deployment("spare", 1, { cpu: 500, needs: { priority: -1 } }),
      fillers(9, { cpu: 500 }),
    ]);
    const api = lowestReady(sim, "api");
    assertKind(await roll(sim, sim.goal("workers")), "done");
    assert.equal(api.count, 1);
  });

  it("counts on no victim that has a budget", async () => {
    const sim = await pool(2, [web(), fillers(40, { minAvailable: 4 })]);
    const evictions = logCalls(sim, "cluster.evict");
    const goal = sim.goal("workers", impatient);
    const filler = lowestReady(sim, "filler");
    await roll(sim, goal);
    assert.equal(filler.count, 4);
    assert.deepEqual(sim.checker.safetyViolations(goal), []);
    assert.deepEqual(
      evictions.filter(({ subject }) => subject.includes("web")),
      [],
    );
  });

  it("counts on no gain while the scheduler could pick another workload's pod instead", async () => {
    const loose = deployment("loose", 2, { cpu: 0 });
    const sim = await pool(2, [web({ priority: 1000 }), loose, deployment("batch", 40, { cpu: 1000 })]);
    assertKind(
      await roll(sim, sim.goal("workers", impatient)),
      "stopped",
      /pod default\/web-\d .* fits on no other node/,
    );
    assert.ok(hostsOf(sim, "web").every(isOld));
  });

  it("shrinks a pool at the cost of its fillers, and says so", async () => {
    const sim = await pool(2, [web(), fillers(4)]);
    const { notices } = await rollPastFillers(sim, sim.adoption("workers", { size: 1 }));
    assert.match(JSON.stringify(notices), /negative priority.*default\/filler/);
    assert.equal(readyPods(sim, "web").length, 4);
  });

  it("still refuses a filler that no new node could run", async () => {
    const sim = await pool(2, [fillers(4, { nodeSelector: { [HOST]: "workers-blue-0" } })]);
    await assertRefused(sim, sim.goal("workers"), /filler-\d cannot be moved: it selects/);
  });
});

describe("Pending pods that will take no room, on the model", () => {
  const held = [
    ["have scheduling gates", {}],
    [
      "wait for another scheduler",
      { constraints: make.needs({ requests: { cpu: 1000 }, unmodelled: ["scheduler x"] }) },
    ],
    ["wait for a claim", { unschedulable: true }],
  ];
  for (const [cause, pod] of held) {
    it(`rolls past 500 pods that ${cause}`, async () => {
      const sim = await pool(2, [deployment("web", 4, { cpu: 1000, maxUnavailable: 1 })]);
      const isGated = cause.includes("gates");
      const { store } = sim.world;
      sim.deploy(job("held", 500, { cpu: 1000, pod: { ...pod, isGated: true } }));
      await sim.clock.advance(MINUTE);
      // The model's scheduler keeps them gated, while the runner sees them as the real one would leave them.
      const shown = (change) =>
        change.kind === "pod" && change.object.isGated ? { ...change, object: { ...change.object, isGated } } : change;
      const all = store.allObjects.bind(store);
      store.allObjects = () => all().map(shown);
      await rollCleanly(sim, sim.goal("workers"));
      assert.equal(sim.pods("held").filter(({ nodeName }) => nodeName === undefined).length, 500);
    });
  }
});

describe("a workload that had unschedulable pods before the rollout, on the model", () => {
  it("keeps its only replica while the surge pod of a stuck deploy is Pending", async () => {
    const sim = await pool(2, [deployment("api", 1), deployment("web", 4)]);
    const { store } = sim.world;
    const pending = { nodeName: undefined, phase: "Pending", ready: false, unschedulable: true };
    const constraints = make.needs({ requests: { cpu: 99_000 } });
    const object = { ...sim.pods("api")[0], uid: "next", name: "api-next", revision: "2", ...pending, constraints };
    // The model's Deployments have no rolling update, so only the runner sees this pod.
    const all = store.allObjects.bind(store);
    store.allObjects = () => [...all(), { kind: "pod", object }];
    const api = lowestReady(sim, "api");
    assertKind(await roll(sim, sim.goal("workers")), "done");
    assert.equal(api.count, 1);
  });
});

describe("pods whose place depends on other pods that move, on the model", () => {
  const spreadOver = (key, replicas, rest = {}, options = {}) =>
    deployment("web", replicas, { needs: { spread: [make.spread("web", key, rest)] }, ...options });
  const beside = (name, replicas, other, rest = {}) =>
    deployment(name, replicas, { needs: { affinity: [make.term(other)] }, ...rest });
  const denyBindings = (sim) =>
    sim.world.calls.intercept(({ kind, phase }) => {
      if (kind === "cluster.bindPod" && phase === "before") throw new RolloutError("KubernetesForbidden", "No right.");
    });

  for (const maxSurge of SURGES) {
    for (const [size, replicas, counts] of [
      [2, 6, [3, 3]],
      [3, 7, [2, 2, 3]],
      [4, 20, [5, 5, 5, 5]],
    ]) {
      it(`keeps ${replicas} pods spread over ${size} hosts, with a surge of ${maxSurge}`, async () => {
        const sim = await pool(size, [spreadOver(HOST, replicas, {}, { maxUnavailable: 1 })]);
        await rollCleanly(sim, surging(sim, maxSurge));
        assert.deepEqual(countsBy(sim, "web", HOST), counts);
        assert.equal(sim.checker.record().movesPerPod, 1);
      });
    }

    it(`leaves a spread and an anti-affinity over zones to the scheduler, with a surge of ${maxSurge}`, async () => {
      const apart = statefulSet("db", 3, { volumes: 1, needs: { antiAffinity: [make.term("db", ZONE)] } });
      const sim = await pool(6, [spreadOver(ZONE, 9), apart, deployment("proxy", 6, { onePerNode: true })], {
        cloud: { zones: ["a", "b", "c"] },
      });
      const bindings = logCalls(sim, "cluster.bindPod");
      await rollCleanly(sim, surging(sim, maxSurge));
      assert.deepEqual([countsBy(sim, "web", ZONE), countsBy(sim, "db", ZONE), bindings], [[3, 3, 3], [1, 1, 1], []]);
    });

    it(`moves a chain of affinities from its head, with a surge of ${maxSurge}`, async () => {
      const selecting = { nodeSelector: { tier: "apps" } };
      const chain = [
        deployment("db", 2, { onePerNode: true }),
        beside("api", 2, "db", selecting),
        beside("web", 3, "api"),
      ];
      const sim = await pool({ size: 3, nodeLabels: { tier: "apps" } }, chain);
      await rollCleanly(sim, surging(sim, maxSurge));
      assert.ok(hostsOf(sim, "api").every((host) => hostsOf(sim, "db").includes(host)));
      assert.ok(hostsOf(sim, "web").every((host) => hostsOf(sim, "api").includes(host)));
    });

    for (const replicas of [1, 4]) {
      it(`moves ${replicas} pods that require their own kind to one host, with a surge of ${maxSurge}`, async () => {
        const sim = await pool(3, [beside("web", replicas, "web")]);
        await rollCleanly(sim, surging(sim, maxSurge));
        assert.deepEqual(countsBy(sim, "web", HOST), [replicas]);
      });
    }

    for (const onePerNode of [false, true]) {
      it(`moves two workloads that require each other${onePerNode ? " on each host" : ""}, with a surge of ${maxSurge}`, async () => {
        const placed = { onePerNode, on: onePerNode ? blue(0, 1) : blue(0) };
        const sim = await pool(3, [beside("left", 2, "right", placed), beside("right", 2, "left", placed)]);
        await rollCleanly(sim, surging(sim, maxSurge));
        assert.deepEqual(hostsOf(sim, "left"), hostsOf(sim, "right"));
      });
    }
  }

  it("binds no pod against its spread while a zone's new node has yet to join", async () => {
    const sim = await pool(3, [spreadOver(ZONE, 9)], { cloud: { zones: ["a", "b", "c"] } });
    sim.world.cloud.traits.zones = ["c", "a", "b"];
    const bindings = logCalls(sim, "cluster.bindPod");
    await rollCleanly(sim, surging(sim, 2));
    assert.deepEqual([countsBy(sim, "web", ZONE), bindings], [[3, 3, 3], []]);
  });

  it("plans a spread over hosts as it runs", async () => {
    const sim = await pool(2, [spreadOver(HOST, 6)]);
    await assertRollsAsPlanned(sim, sim.goal("workers"));
  });

  it("rolls a spread back from the middle", async () => {
    const sim = await pool(2, [spreadOver(HOST, 6)]);
    const run = launch(sim, [sim.goal("workers")]);
    await sim.clock.until(() => readyPods(sim, "web").filter(({ nodeName }) => !isOld(nodeName)).length === 5);
    run.kill();
    const web = lowestReady(sim, "web");
    assertKind(await roll(sim, sim.adoption("workers")), "done");
    assert.deepEqual([countsBy(sim, "web", HOST), hostsOf(sim, "web"), web.count], [[3, 3], blue(0, 1), 5]);
  });

  it("without the right to bind, removes drained nodes early where that is enough", async () => {
    const sim = await pool(2, [spreadOver(HOST, 4)]);
    denyBindings(sim);
    const { notices } = await rollCleanly(sim, sim.goal("workers"));
    assert.match(JSON.stringify(notices), /cannot bind.*nodeTaintsPolicy: Honor.*No right/);
  });

  it("removes drained nodes early for a pod that also has a constraint which cannot be checked", async () => {
    const needs = { spread: [make.spread("web", HOST)], unmodelled: ["resource claim gpu"] };
    const sim = await pool(2, [deployment("web", 4, { needs })]);
    await rollCleanly(sim, sim.goal("workers"));
    assert.deepEqual(countsBy(sim, "web", HOST), [2, 2]);
  });

  it("with no surge, stops for a tight spread with a remedy that works", async () => {
    const rollout = { ...impatient.rollout, maxSurge: 0, maxUnavailable: 1 };
    const tight = await pool(2, [spreadOver(HOST, 6)]);
    assertKind(await roll(tight, tight.goal("workers", { rollout })), "stopped", /nodeTaintsPolicy: Honor/);
    const honouring = await pool(2, [spreadOver(HOST, 6, { honoursTaints: true })]);
    await rollCleanly(honouring, honouring.goal("workers", { rollout }));
  });

  it("needs no binding under nodeTaintsPolicy: Honor", async () => {
    const sim = await pool(2, [spreadOver(HOST, 6, { honoursTaints: true })]);
    denyBindings(sim);
    const { notices } = await rollCleanly(sim, sim.goal("workers"));
    assert.doesNotMatch(JSON.stringify(notices), /cannot bind/);
  });
});

describe("a volume attach limit, on the model", () => {
  const cloud = { nodeTemplate: () => ({ drivers: [CSI_DRIVER], attachLimits: { [CSI_DRIVER]: 2 } }) };
  const limited = () => pool(3, [statefulSet("db", 6, { volumes: 1, parallel: true, maxUnavailable: 3 })], { cloud });

  it("evicts no pod before a new node can attach its volume, as planned", async () => {
    const sim = await limited();
    sim.world.store.onPod.push((pod) => assert.equal(pod.unschedulable, false, pod.name));
    await assertRollsAsPlanned(sim, surging(sim, 1));
    assert.deepEqual(countsBy(sim, "db", HOST), [2, 2, 2]);
  });

  it("plans an operator's pods that each keep their own volume", async () => {
    const sim = await pool(3, [operatorManaged("pg", 3, { volumes: 1, onePerNode: true })], { cloud });
    await assertRollsAsPlanned(sim, sim.goal("workers"));
    assert.equal(new Set(sim.pods("pg").flatMap(({ claims }) => claims)).size, 3);
  });

  it("refuses fewer nodes than the volumes need", async () => {
    const sim = await limited();
    await assertRefused(sim, sim.goal("workers", { size: 2 }), /2 nodes are at the volume attach limit of cinder/);
  });
});

describe("DaemonSets and taints in a rollout, on the model", () => {
  const intolerant = () =>
    daemonSet("logs", { needs: { tolerations: [{ key: "node.kubernetes.io/unschedulable", operator: "Exists" }] } });

  it("lets a DaemonSet with no tolerations replace its pods on every node that still has pods", async () => {
    const sim = await pool(3, [intolerant(), deployment("web", 6, { maxUnavailable: 1, startMs: 2 * MINUTE })]);
    const goal = surging(sim, 1);
    const run = launch(sim, [goal]);
    const old = () => nodes(sim).filter(({ name }) => isOld(name));
    await sim.clock.until(() => old().every(leavingTaintOf) && old().some(({ cordoned }) => cordoned));
    for (const { uid } of sim.pods("logs")) sim.world.store.deletePod(uid);
    await sim.clock.advance(MINUTE);
    assert.deepEqual(
      hostsOf(sim, "logs"),
      nodes(sim)
        .map(({ name }) => name)
        .sort(),
    );
    assert.deepEqual(
      old()
        .filter(({ cordoned }) => !cordoned)
        .map(leavingTaintOf),
      ["hard", "hard"],
    );
    assertKind((await sim.clock.run(run.outcomes))[0], "done");
    assert.equal(sim.checker.record().movesPerPod, 1);
  });

  it("does not wait for a DaemonSet's ephemeral volume to detach", async () => {
    const sim = await pool(1, [daemonSet("cache"), deployment("web", 2)]);
    const { store } = sim.world;
    const [{ uid, nodeName }] = sim.pods("cache");
    store.updatePod(uid, { ephemeralClaims: ["scratch"] });
    store.apply(make.changeOf(make.volume("scratch", { driver: CSI_DRIVER, attachedAs: "scratch" })));
    store.apply({ kind: "attachment", object: { name: "a", nodeName, driver: CSI_DRIVER, volumeName: "scratch" } });
    store.updateNode(nodeName, { attachedVolumes: ["scratch"] });
    assertKind(await roll(sim, sim.goal("workers")), "done");
    assert.deepEqual(sim.images(), { [NEW_IMAGE]: 1 });
  });

  for (const key of ["node.kubernetes.io/dedicated", "example.com/uninitialized"]) {
    it(`rolls a pool whose config sets the lasting taint ${key}`, async () => {
      const taint = { key, effect: "NoSchedule" };
      const web = deployment("web", 2, { needs: { tolerations: [{ key, operator: "Exists" }] } });
      const sim = await pool({ size: 2, taints: [taint] }, [intolerant(), web]);
      await rollCleanly(sim, sim.goal("workers"));
      assert.deepEqual(
        nodes(sim).map(({ taints }) => taints),
        [[taint], [taint]],
      );
    });
  }
});
