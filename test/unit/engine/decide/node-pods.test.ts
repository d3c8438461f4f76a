import assert from "node:assert/strict";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { NODE_POD_LABEL } from "../../../support/model/availability-tracker.ts";
import { adopted, deployment, launch, OLD_IMAGE, roll, statefulSet } from "../../../support/model/index.ts";
import { runNodeAgents, runReplicatedStorage, setBudget } from "../../../support/model/operators.ts";
import { planAhead } from "../../../support/model/plans.ts";
import * as make from "../../../support/objects.ts";
import {
  assertKind,
  assertRefused,
  isOld,
  logCalls,
  lowestReady,
  MINUTE,
  nodes,
  quick,
  rollCleanly,
} from "../support.ts";

const web = deployment("web", 6, { maxUnavailable: 2 });
const pool = (workloads = [web], size = 3) => adopted({ pools: { workers: size }, workloads });
const longhorn = () => ({ restartPolicy: "Never", usesHost: true });
const evictionsOf = (calls, prefix) => calls.filter(({ subject }) => subject.startsWith(`default/${prefix}`));
const warningsOf = (plan) => plan.warnings.join("\n");

describe("an operator's pod for each node, on the model", () => {
  const shapes = {
    "is bound by nodeName": () => ({}),
    "never restarts and mounts the host": longhorn,
    "never restarts, and has nothing but its budget": () => ({ restartPolicy: "Never" }),
    "has no owner": () => ({ owner: undefined, usesHost: true }),
    "selects its hostname": ({ name }) => ({
      wasCreatedBound: false,
      usesHost: true,
      constraints: make.needs({ nodeSelector: selectorOf({ [make.HOST]: name }) }),
    }),
  };
  for (const [shape, pod] of Object.entries(shapes)) {
    it(`is evicted once and not waited for, if it ${shape}`, async () => {
      const sim = await pool();
      runNodeAgents(sim, { isGuarded: ({ cordoned }) => !cordoned, pod });
      const goal = sim.goal("workers", quick());
      assert.match(warningsOf(await planAhead(sim, goal)), /those nodes drain one at a time: .*agent-1/);
      const evictions = logCalls(sim, "cluster.evict");
      await rollCleanly(sim, goal);
      assert.ok(sim.checker.record().seconds < 300);
      assert.equal(new Set(evictionsOf(evictions, "agent").map(({ subject }) => subject)).size, 3);
    });
  }

  it("leaves its node after the other pods", async () => {
    const sim = await pool([statefulSet("db", 3, { volumes: 1, maxUnavailable: 1 })]);
    runNodeAgents(sim, { pod: longhorn });
    const leftBehind = [];
    sim.world.disruption.webhooks.push(({ labels, nodeName }) => {
      if (NODE_POD_LABEL in labels) leftBehind.push(sim.pods("db").filter((pod) => pod.nodeName === nodeName).length);
    });
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(leftBehind, [0, 0, 0]);
  });

  for (const maxSurge of ["100%", 1]) {
    it(`goes with its server once it has been put back, with a surge of ${maxSurge}`, async () => {
      const sim = await pool();
      runNodeAgents(sim, { ignoresCordons: true });
      const evictions = logCalls(sim, "cluster.evict");
      await rollCleanly(sim, sim.goal("workers", { rollout: { maxSurge } }));
      assert.equal(evictionsOf(evictions, "agent").length, 3);
    });
  }

  it("goes with its server only when a budget over all of them can spare it", async () => {
    const sim = await pool();
    const selector = selectorOf({ [NODE_POD_LABEL]: "" });
    setBudget(sim, make.budget("agents", { selector, minAvailable: 5 }), true);
    runNodeAgents(sim, { ignoresCordons: true });
    assertKind(await roll(sim, sim.goal("workers", quick())), "stopped", /default\/agent-/);
    assert.equal(sim.images()[OLD_IMAGE], 2);
  });

  it("keeps its server if it is put back under a budget", async () => {
    const sim = await pool([web], 1);
    let hasLeft = false;
    sim.world.store.onPod.push(({ labels }, _, removed) => (hasLeft ||= removed && NODE_POD_LABEL in labels));
    runNodeAgents(sim, { ignoresCordons: true, isGuarded: ({ cordoned }) => !cordoned || hasLeft });
    assertKind(
      await roll(sim, sim.goal("workers")),
      "stopped",
      /default\/agent-1 allows no eviction until an operator/,
    );
    assert.equal(sim.images()[OLD_IMAGE], 1);
  });
});

describe("storage that frees a node only while a copy is on an uncordoned one, on the model", () => {
  for (const rollout of [{}, { maxSurge: 1 }, { maxSurge: 0, maxUnavailable: 1 }]) {
    it(`rolls with ${JSON.stringify(rollout)}, and always keeps a copy`, async () => {
      const sim = await pool();
      const storage = runReplicatedStorage(sim, longhorn);
      const goal = sim.goal("workers", { rollout });
      assert.equal((await planAhead(sim, goal)).verdict, "ready");
      await rollCleanly(sim, goal);
      assert.ok(storage.fewestCopies >= 1);
    });
  }

  it("drains one node at a time across pools", async () => {
    const sim = await adopted({ pools: { a: 1, b: 1 }, workloads: [web] });
    runReplicatedStorage(sim, longhorn);
    const outcomes = await sim.clock.run(launch(sim, [sim.goal("a"), sim.goal("b")]).outcomes);
    for (const outcome of outcomes) assertKind(outcome, "done");
  });

  it("undoes the cordons of a run that drained all nodes at once", async () => {
    const sim = await pool();
    runReplicatedStorage(sim, longhorn);
    assertKind(await roll(sim, sim.goal("workers", quick({ maxDraining: 3 }))), "stopped", /until an operator/);
    assert.equal(nodes(sim).filter(({ cordoned }) => cordoned).length, 3);
    await rollCleanly(sim, sim.goal("workers", quick()));
  });
});

describe("a Deployment that is pinned to a node, on the model", () => {
  const NAME = "helper-workers-blue-0";
  async function pinned({ isOperators = true, name = NAME, ...options } = {}) {
    const pod = { labels: { [NODE_POD_LABEL]: "" }, ...options.pod };
    const helper = deployment(name, 1, { nodeSelector: { [make.HOST]: "workers-blue-0" }, ...options, pod });
    const sim = await pool([web, helper]);
    const { store } = sim.world;
    const object = { ...store.workloads.get(`Deployment default/${name}`), operatorManaged: isOperators };
    store.apply({ kind: "workload", object });
    return { sim, remove: () => store.apply({ kind: "workload", object, removed: true }) };
  }

  for (const exclusive of [false, true]) {
    it(`is not waited for if it is an operator's helper${exclusive ? " that cannot run twice" : ""}`, async () => {
      const { sim } = await pinned({ exclusive });
      const goal = sim.goal("workers", quick());
      const plan = await planAhead(sim, goal);
      assert.match(warningsOf(plan), /belong to their nodes.*helper-workers-blue-0/);
      assert.equal(plan.verdict, "ready");
      await rollCleanly(sim, goal);
      assert.ok(sim.checker.record().seconds < 150);
    });
  }

  // Rook deletes a helper's Deployment as the node empties, and its Pending pod lingers until it is garbage collected.
  for (const [state, workload, isUncordoned] of [
    ["is somebody's", { replicas: 1 }, true],
    ["is scaled to zero", { replicas: 0 }, false],
    ["has been deleted", undefined, false],
  ]) {
    it(`${isUncordoned ? "gets" : "does not get"} the node uncordoned for its Pending pod if it ${state}`, async () => {
      const sim = await pool([deployment("web", 6, { maxUnavailable: 1, startMs: MINUTE })]);
      const { store } = sim.world;
      launch(sim, [sim.goal("workers", quick())]);
      await sim.clock.until(() => sim.checker.record().moves > 0);
      const { name } = nodes(sim).find((node) => isOld(node.name) && node.cordoned);
      const uncordoned = [];
      store.onNode.push((node, previous) => previous?.cordoned && !node.cordoned && uncordoned.push(node.name));
      if (workload) store.apply({ kind: "workload", object: make.workload("helper", workload) });
      const constraints = make.needs({ nodeSelector: selectorOf({ [make.HOST]: name }) });
      store.apply({ kind: "pod", object: make.pod("helper-0", { constraints, createdAt: sim.clock.now() }) });
      await sim.clock.advance(10_000);
      assert.deepEqual(uncordoned, isUncordoned ? [name] : []);
    });
  }

  for (const [what, options, remedy] of [
    ["holds data", { pod: { hostDirectories: ["/var/lib/rook/mon-a"] } }, /remove Deployment .* through its operator/],
    ["has a budget", { maxUnavailable: 1 }, /Have its operator remove it/],
    ["has nothing to do with its node", { name: "dashboard" }, /Have its operator remove it/],
    ["has no operator", { isOperators: false }, /Select node-rollout\/pool=workers/],
  ]) {
    it(`is refused if it ${what}, until it is removed`, async () => {
      const { sim, remove } = await pinned(options);
      await assertRefused(sim, sim.goal("workers"), remedy);
      remove();
      await sim.clock.advance(MINUTE);
      await rollCleanly(sim, sim.goal("workers", quick()));
    });
  }
});

describe("a pod that tolerates taints, on the model", () => {
  const coreDns = [
    { operator: "Exists", effect: "NoSchedule" },
    { operator: "Exists", effect: "NoExecute" },
  ];
  const everything = [{ operator: "Exists" }];

  /** Binds the app's next pods to the draining nodes, as a scheduler that favours them would. */
  function returnToOldNodes(sim, app, times, pick = (open) => open[0]) {
    const { store, clock } = sim.world;
    store.onPod.push((pod, previous) => {
      const open = nodes(sim).filter(({ name, cordoned }) => isOld(name) && cordoned);
      if (previous || pod.labels.app !== app || open.length === 0 || times-- <= 0) return;
      clock.schedule(0, () => store.updatePod(pod.uid, { nodeName: pick(open).name }));
    });
  }

  for (const replicas of [1, 2]) {
    for (const maxSurge of ["100%", 1]) {
      it(`moves once if its ${replicas} tolerate every NoSchedule taint, with a surge of ${maxSurge}`, async () => {
        const sim = await pool([web, deployment("dns", replicas, { needs: { tolerations: coreDns } })]);
        await rollCleanly(sim, sim.goal("workers", { rollout: { maxSurge } }));
        assert.equal(sim.checker.record().movesPerPod, 1);
      });

      it(`is never down if its ${replicas} tolerate everything, with a surge of ${maxSurge}`, async () => {
        const sim = await pool([web, deployment("dns", replicas, { needs: { tolerations: everything } })]);
        sim.checker.isExempt = ({ labels }) => labels.app === "dns" && replicas > 1;
        const goal = sim.goal("workers", { rollout: { maxSurge } });
        assert.equal((await planAhead(sim, goal)).verdict, "ready");
        await rollCleanly(sim, goal);
        assert.equal(sim.checker.record().lowestReady["Deployment default/dns"], 1);
      });
    }
  }

  it("keeps a single replica until a successor runs on a new node", async () => {
    const sim = await pool([web, deployment("dns", 1, { needs: { tolerations: everything } })]);
    returnToOldNodes(sim, "dns", 5);
    const evicted = [];
    sim.world.disruption.webhooks.push(({ labels }) => {
      if (labels.app === "dns") evicted.push(sim.pods("dns").some(({ ready, nodeName }) => ready && !isOld(nodeName)));
    });
    await rollCleanly(sim, sim.goal("workers"));
    assert.deepEqual(evicted, Array(6).fill(true));
    assert.equal(sim.pods("dns").length, 1);
  });

  it("stops before it takes down a single replica that always returns", async () => {
    const sim = await pool([web, deployment("dns", 1, { needs: { tolerations: everything } })]);
    returnToOldNodes(sim, "dns", Infinity);
    const lowest = lowestReady(sim, "dns");
    assertKind(await roll(sim, sim.goal("workers")), "stopped", /keeps returning.*a key or an effect/);
    assert.equal(lowest.count, 1);
  });

  for (const budget of [{}, { minAvailable: 2 }]) {
    it(`lets replicas that always return go with their servers one at a time, under ${JSON.stringify(budget)}`, async () => {
      const dns = deployment("dns", 3, { needs: { tolerations: everything }, onePerNode: true, ...budget });
      const sim = await pool([web, dns]);
      const isFree = ({ name, serverId }) =>
        sim.world.servers.all.get(serverId)?.status === "running" &&
        !sim.pods("dns").some(({ nodeName, deletionDeadline }) => nodeName === name && !deletionDeadline);
      returnToOldNodes(sim, "dns", Infinity, (open) => open.find(isFree) ?? {});
      sim.checker.isExempt = ({ labels }) => labels.app === "dns";
      await rollCleanly(sim, sim.goal("workers"));
      assert.equal(sim.checker.record().lowestReady["Deployment default/dns"], 2);
    });
  }
});
