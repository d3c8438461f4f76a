import assert from "node:assert/strict";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { adopted, deployment, job, operatorManaged, roll, statefulSet } from "../../../support/model/index.ts";
import { runOperator, runPrimaryElection, setBudget } from "../../../support/model/operators.ts";
import { planAhead } from "../../../support/model/plans.ts";
import * as make from "../../../support/objects.ts";
import {
  assertKind,
  assertRefused,
  isOld,
  lowestReady,
  MINUTE,
  quick,
  rollCleanly,
  startWithControl,
} from "../support.ts";

const web = deployment("web", 4, { maxUnavailable: 1 });
const pool = (workloads, rest = {}) => adopted({ pools: { workers: 3 }, workloads: [web, ...workloads], ...rest });

function changeWorkload({ world: { store } }, id, changes) {
  store.apply({ kind: "workload", object: { ...store.workloads.get(id), ...changes } });
}

/** The checker takes one pod's labels for those of its whole workload, so it cannot judge a budget on a role. */
async function rollWithRoles(sim, goal) {
  assert.equal((await planAhead(sim, goal)).verdict, "ready");
  assertKind(await roll(sim, goal), "done");
  assert.deepEqual(sim.checker.record().undrained, []);
}

describe("a budget on a primary, on the model", () => {
  async function database(replicas, primary) {
    const sim = await pool([statefulSet("db", replicas, { volumes: 1, onePerNode: true, startMs: MINUTE })]);
    changeWorkload(sim, "StatefulSet default/db", { templateLabels: { app: "db" } });
    runPrimaryElection(sim, "db", primary);
    return sim;
  }

  for (const [replicas, primary] of [
    [2, 0],
    [2, 1],
    [3, 0],
    [3, 2],
  ]) {
    for (const maxSurge of ["100%", 1, 2]) {
      it(`rolls ${replicas} instances with primary ${primary} and no owner references, with a surge of ${maxSurge}`, async () => {
        const sim = await database(replicas, primary);
        const lowest = lowestReady(sim, "db");
        await rollWithRoles(sim, sim.goal("workers", { rollout: { maxSurge } }));
        assert.equal(lowest.count, replicas - 1);
      });
    }
  }

  it("does not cordon the primary's node while its only replica is moving", async () => {
    // The Jobs stall the first drain, which lets the second begin at once.
    const on = ["workers-blue-0", "workers-blue-1"];
    const workloads = [statefulSet("db", 2, { on, startMs: MINUTE }), job("batch", 2, { on, runMs: 30 * MINUTE })];
    const sim = await adopted({ pools: { workers: 2 }, workloads });
    changeWorkload(sim, "StatefulSet default/db", { templateLabels: { app: "db" } });
    runPrimaryElection(sim, "db", 0);
    const { store } = sim.world;
    const readyAtCordon = [];
    store.onNode.push(({ name, cordoned }, previous) => {
      const primary = sim.pods("db").find(({ labels }) => labels.role === "primary");
      if (cordoned && previous?.cordoned === false && name === primary.nodeName)
        readyAtCordon.push(sim.pods("db").filter(({ ready, deletionDeadline }) => ready && !deletionDeadline).length);
    });
    await rollWithRoles(sim, sim.goal("workers", quick({ maxSurge: 1 })));
    assert.deepEqual(new Set(readyAtCordon), new Set([2]));
  });

  for (const [joinMs, seconds] of [
    [40_000, 40],
    [undefined, 120],
  ]) {
    const replica = joinMs ? "that starts its database after it is Ready" : "that never gets a role";
    it(`cordons the primary's node after ${seconds} s, with a replica ${replica}`, async () => {
      // The canary is a stateless pod, so the node with the replica drains first.
      const on = ["workers-blue-0", "workers-blue-1"];
      const workloads = [statefulSet("db", 2, { on }), deployment("web", 2, { on: [on[1]] })];
      const sim = await adopted({ pools: { workers: 2 }, workloads });
      changeWorkload(sim, "StatefulSet default/db", { templateLabels: { app: "db" } });
      runPrimaryElection(sim, "db", 0, joinMs);
      const { store, clock } = sim.world;
      let waitedMs;
      store.onNode.push(({ name, cordoned }) => {
        const { readyChangedAt } = sim.pods("db").find(({ labels }) => labels.role !== "primary") ?? {};
        if (cordoned && name === on[0]) waitedMs ??= clock.now() - readyChangedAt;
      });
      await rollWithRoles(sim, sim.goal("workers", quick({ maxSurge: 1 })));
      assert.equal(Math.round(waitedMs / 1000), seconds);
    });
  }

  it("evicts no replica while the primary is down, though the replicas' own budget allows it", async () => {
    const sim = await pool(
      [
        operatorManaged("pg", 3, {
          on: ["other-blue-0", "workers-blue-0", "workers-blue-1"],
          pod: { labels: { role: "replica" } },
        }),
      ],
      {
        pools: { workers: 3, other: 1 },
      },
    );
    const { store } = sim.world;
    const primary = sim.pods("pg").find(({ nodeName }) => nodeName === "other-blue-0");
    store.updatePod(primary.uid, { labels: { app: "pg", role: "primary" } });
    setBudget(sim, make.budget("pg", { selector: selectorOf({ role: "replica" }), minAvailable: 1 }), true);
    sim.clock.scheduleWithFullDelay(10_000, () => store.updatePod(primary.uid, { ready: false }));
    sim.clock.scheduleWithFullDelay(5 * MINUTE, () => store.updatePod(primary.uid, { ready: true }));
    const lowest = lowestReady(sim, "pg");
    await rollWithRoles(sim, sim.goal("workers", quick()));
    assert.equal(lowest.count, 2);
  });

  it("does not evict a primary that has just turned unready", async () => {
    const sim = await database(1, 0);
    const [primary] = sim.pods("db");
    sim.clock.scheduleWithFullDelay(10 * MINUTE, () => sim.world.store.updatePod(primary.uid, { ready: false }));
    sim.world.timing.budgetLagMs = 30_000;
    await roll(sim, sim.goal("workers", quick()));
    assert.equal(sim.pods("db")[0].uid, primary.uid);
  });

  it("stops for a primary with no replica, with a remedy that works", async () => {
    const sim = await database(1, 0);
    assertKind(
      await roll(sim, sim.goal("workers", quick())),
      "stopped",
      /db-primary .* a second healthy replica.*uncordon/,
    );
    changeWorkload(sim, "StatefulSet default/db", { replicas: 2 });
    await sim.clock.advance(5 * MINUTE);
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
  });

  function recordCordons({ world: { store, clock } }, nodeName) {
    const times = [];
    store.onNode.push(({ name, cordoned }, previous) => {
      if (name === nodeName && cordoned && !previous?.cordoned) times.push(clock.now());
    });
    return times;
  }

  it("cordons the primary's node again, two minutes after a replica that was down at the cordon is back", async () => {
    const on = ["workers-blue-0", "other-blue-0"];
    const sim = await pool([statefulSet("db", 2, { on })], { pools: { workers: 3, other: 1 } });
    changeWorkload(sim, "StatefulSet default/db", { templateLabels: { app: "db" } });
    runPrimaryElection(sim, "db", 0);
    const { store, clock } = sim.world;
    const replica = sim.pods("db")[1];
    const cordons = recordCordons(sim, on[0]);
    const backAt = clock.now() + 10 * MINUTE;
    clock.scheduleWithFullDelay(1000, () => store.updatePod(replica.uid, { ready: false }));
    clock.scheduleWithFullDelay(10 * MINUTE, () => store.updatePod(replica.uid, { ready: true }));
    await rollWithRoles(sim, sim.goal("workers", quick()));
    assert.deepEqual(
      cordons.slice(1).map((at) => Math.round((at - backAt) / MINUTE)),
      [2],
    );
  });

  /** Two instances whose operator does nothing, unless the test gives the role to a pod. */
  async function databaseWithoutElection(others = []) {
    const sim = await pool([statefulSet("db", 2, { on: ["workers-blue-0", "workers-blue-1"] }), ...others]);
    changeWorkload(sim, "StatefulSet default/db", { templateLabels: { app: "db" } });
    const promote = (name) => {
      for (const pod of sim.pods("db"))
        sim.world.store.updatePod(pod.uid, { labels: { app: "db", role: pod.name === name ? "primary" : "replica" } });
    };
    promote("db-0");
    setBudget(sim, make.budget("db", { minAvailable: 1, selector: selectorOf({ role: "primary" }) }), true);
    return { sim, promote };
  }

  it("finishes a rollback that cordons a new node just before a switchover makes its replica the primary", async () => {
    const { sim, promote } = await databaseWithoutElection();
    const { outcome, sendCommand } = startWithControl(sim, sim.goal("workers", quick()));
    const movedReplica = () => sim.pods("db").find(({ nodeName, ready }) => ready && !isOld(nodeName));
    while (!movedReplica()) await sim.clock.advance(1000);
    const { nodeName } = movedReplica();
    const nextPrimaries = ["db-1", "db-0"];
    sim.world.store.onNode.push(({ name, cordoned }, previous) => {
      if (name === nodeName && cordoned && !previous.cordoned) promote(nextPrimaries.shift());
    });
    sendCommand("abort");
    assertKind(await sim.clock.run(outcome), "rolledBack");
    assert.deepEqual(nextPrimaries, []);
  });

  it("cordons again only once for an operator that does nothing, and then stops", async () => {
    const { sim } = await databaseWithoutElection();
    const cordons = recordCordons(sim, sim.pods("db")[0].nodeName);
    assertKind(await roll(sim, sim.goal("workers", quick())), "stopped", /until an operator changes it/);
    assert.equal(cordons.length, 2);
  });

  it("cordons again only after a single replica on that node has its successor", async () => {
    const { sim } = await databaseWithoutElection([
      deployment("slow", 1, { on: ["workers-blue-0"], startMs: 5 * MINUTE }),
    ]);
    const cordons = recordCordons(sim, "workers-blue-0");
    const created = new Set();
    sim.world.store.onPod.push(({ uid, labels }, previous) => labels.app === "slow" && !previous && created.add(uid));
    await roll(sim, sim.goal("workers", quick()));
    assert.deepEqual([cordons.length, created.size], [2, 1]);
  });

  for (const [phase, vacantMs] of [
    ["the old primary has the role", 0],
    ["no pod has the role", 19_000],
  ]) {
    it(`evicts no replica that a switchover may be promoting, while ${phase}`, async () => {
      const { sim, promote } = await databaseWithoutElection();
      const { store, clock } = sim.world;
      const [, replica] = sim.pods("db");
      let wasThereToPromote;
      store.onNode.push(({ name, cordoned }, previous) => {
        if (name !== replica.nodeName || !cordoned || previous.cordoned || wasThereToPromote !== undefined) return;
        clock.scheduleWithFullDelay(20_000 - vacantMs, () => promote(undefined));
        clock.scheduleWithFullDelay(20_001, () => {
          wasThereToPromote = sim
            .pods("db")
            .some(({ uid, deletionDeadline }) => uid === replica.uid && !deletionDeadline);
          promote(replica.name);
        });
      });
      await roll(sim, sim.goal("workers", quick()));
      assert.equal(wasThereToPromote, true);
    });
  }

  it("refuses a budget that a person put on a pod of a StatefulSet", async () => {
    const key = "statefulset.kubernetes.io/pod-name";
    const sim = await pool([statefulSet("db", 1, { pod: { labels: { [key]: "db-0" } } })], {
      budgets: [make.budget("db", { minAvailable: 1, selector: selectorOf({ app: "db", [key]: "db-0" }) })],
    });
    changeWorkload(sim, "StatefulSet default/db", { templateLabels: { app: "db" } });
    await assertRefused(sim, sim.goal("workers"), /Add a replica/);
  });
});

describe("budgets that open for one failure domain at a time, on the model", () => {
  const names = ["osd-0", "osd-1", "osd-2"];
  const budgetOf = (name, labels, maxUnavailable) =>
    make.budget(name, { selector: selectorOf(labels), maxUnavailable, operatorManaged: true });

  /** While an OSD is down and for five minutes after, the others may not go, as in Rook's clusterdisruption/osd.go. */
  async function ceph() {
    const osd = (name, at) =>
      deployment(name, 1, {
        exclusive: true,
        volumes: 1,
        on: [`workers-blue-${at}`],
        pod: { labels: { ceph: "osd" } },
      });
    const sim = await pool(names.map(osd));
    const downAt = [];
    let down;
    let cleanAt = 0;
    const isUp = (name) => sim.pods(name).some(({ ready, deletionDeadline }) => ready && !deletionDeadline);
    const trigger = runOperator(sim, () => {
      const missing = names.find((name) => !isUp(name));
      if (missing && missing !== down) downAt.push(sim.clock.now());
      if (missing) [down, cleanAt] = [missing, sim.clock.now() + 5 * MINUTE];
      if (sim.clock.now() >= cleanAt) down = undefined;
      else sim.clock.scheduleWithFullDelay(15_000, () => trigger());
      for (const name of names) setBudget(sim, budgetOf(name, { app: name }, 0), down !== undefined && name !== down);
      setBudget(sim, budgetOf("osd", { ceph: "osd" }, 1), down === undefined);
    });
    return { sim, downAt };
  }

  it("moves the next daemon only once the data is clean", async () => {
    const { sim, downAt } = await ceph();
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(
      downAt.slice(1).map((at, index) => at - downAt[index] > 5 * MINUTE),
      [true, true],
    );
  });

  it("does not refuse a pod that its operator has under two budgets for a moment", async () => {
    const { sim } = await ceph();
    const second = budgetOf("second", { app: "osd-0" }, 0);
    setBudget(sim, second, true);
    const goal = sim.goal("workers", quick());
    assert.equal((await planAhead(sim, goal)).verdict, "ready");
    sim.clock.scheduleWithFullDelay(MINUTE, () => setBudget(sim, second, false));
    await rollCleanly(sim, goal);
  });
});

describe("an operator that moves its pods itself when they are evicted, on the model", () => {
  for (const [mode, minAvailable, answer] of [
    ["denies the eviction", 5, "will be rolled"],
    ["leaves it to the budget", 6, undefined],
  ]) {
    it(`gets drainTimeout afresh for each pod if its webhook ${mode}`, async () => {
      const sim = await pool([operatorManaged("kafka", 6, { minAvailable })]);
      const { store, clock, disruption } = sim.world;
      const marked = new Set();
      const rollNext = () => {
        const pod = sim.pods("kafka").find(({ uid }) => marked.has(uid));
        if (pod) store.deletePod(pod.uid);
        clock.scheduleWithFullDelay(25 * MINUTE, rollNext);
      };
      clock.scheduleWithFullDelay(25 * MINUTE, rollNext);
      disruption.webhooks.push(({ labels, uid }) => (labels.app === "kafka" && marked.add(uid) ? answer : undefined));
      const lowest = lowestReady(sim, "kafka");
      await rollCleanly(sim, sim.goal("workers", quick()));
      assert.equal(lowest.count, 5);
    });
  }

  it("is asked again if the API server turned the first eviction away", async () => {
    const sim = await pool([operatorManaged("kafka", 3, { minAvailable: 3 })]);
    const { store, clock, disruption } = sim.world;
    const evict = disruption.evict.bind(disruption);
    const asked = new Set();
    disruption.evict = (pod) => {
      if (pod.labels.app !== "kafka") return evict(pod);
      if (asked.has(pod.uid)) clock.scheduleWithFullDelay(1000, () => store.deletePod(pod.uid));
      const reply = asked.has(pod.uid) ? evict(pod) : { kind: "refused", by: "server", message: "Too many requests" };
      asked.add(pod.uid);
      return reply;
    };
    await rollCleanly(sim, sim.goal("workers", quick()));
  });
});

describe("a budget whose sync fails, on the model", () => {
  const syncError = "things.example.com does not implement the scale subresource";
  const broken = make.budget("thing", { maxUnavailable: 1, syncError, observed: false, allowed: 0 });

  it("is refused with its cause, and a remedy that works", async () => {
    const sim = await pool([operatorManaged("thing", 3)], { budgets: [broken] });
    await assertRefused(sim, sim.goal("workers"), /scale subresource\. Give it a whole number as minAvailable/);
    sim.world.store.apply({ kind: "budget", object: make.budget("thing", { minAvailable: 2, observed: false }) });
    await sim.clock.advance(MINUTE);
    await rollCleanly(sim, sim.goal("workers", quick()));
  });

  it("stops the drain with its cause if it appears in mid-rollout", async () => {
    const sim = await pool([operatorManaged("thing", 3)]);
    sim.clock.scheduleWithFullDelay(10_000, () => setBudget(sim, broken, true));
    assertKind(
      await roll(sim, sim.goal("workers", quick())),
      "stopped",
      /cannot work out its status.*scale subresource/,
    );
  });
});
