import assert from "node:assert/strict";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { adopted, deployment, job, operatorManaged, roll, statefulSet } from "../../../support/model/index.ts";
import { runPrimaryElection, setBudget } from "../../../support/model/operators.ts";
import { planAhead } from "../../../support/model/plans.ts";
import * as make from "../../../support/objects.ts";
import {
  assertKind,
  assertRefused,
  changeWorkload,
  isOld,
  lowestReady,
  MINUTE,
  quick,
  startWithControl,
} from "../support.ts";

const web = deployment("web", 4, { maxUnavailable: 1 });
const pool = (workloads, rest = {}) => adopted({ pools: { workers: 3 }, workloads: [web, ...workloads], ...rest });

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

  /** Kubernetes last counted the budget while both pods had the role, and does not notice that one has left it. */
  async function databaseAfterSwitchover() {
    const { sim, promote } = await databaseWithoutElection();
    const { store } = sim.world;
    setBudget(sim, make.budget("replicas", { minAvailable: 0, selector: selectorOf({ role: "replica" }) }), true);
    store.updatePod(sim.pods("db")[1].uid, { labels: { app: "db", role: "primary" } });
    await sim.clock.advance(MINUTE);
    store.updatePod(sim.pods("db")[1].uid, { labels: { app: "db", role: "replica" } });
    await sim.clock.advance(MINUTE);
    assert.equal(store.budgets.get("default/db").expected, 2);
    return { sim, promote };
  }

  it("plans with the operator's budget, and an estimate, while its status still counts a former primary", async () => {
    const { sim } = await databaseAfterSwitchover();
    const { warnings, mayFail, estimatedSeconds } = await planAhead(sim, sim.goal("workers"));
    assert.deepEqual(mayFail, []);
    assert.match(warnings.join(), /relies on their operators: StatefulSet default\/db/);
    assert.ok(estimatedSeconds > 0);
  });

  it("cordons again, and keeps the primary, while its budget's status still counts a former primary", async () => {
    const { sim } = await databaseAfterSwitchover();
    const [primary] = sim.pods("db");
    const cordons = recordCordons(sim, primary.nodeName);
    assertKind(await roll(sim, sim.goal("workers", quick())), "stopped", /until an operator changes it/);
    assert.deepEqual([cordons.length, sim.pods("db")[0].uid], [2, primary.uid]);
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

  it("cordons again once more when a replica gets its role only after the second cordon", async () => {
    const { sim, promote } = await databaseWithoutElection();
    const { store, clock } = sim.world;
    const cordons = recordCordons(sim, sim.pods("db")[0].nodeName);
    store.updatePod(sim.pods("db")[1].uid, { labels: { app: "db" } });
    clock.scheduleWithFullDelay(30 * MINUTE, () => promote("db-0"));
    await roll(sim, sim.goal("workers", quick()));
    assert.equal(cordons.length, 3);
  });

  it("keeps a replica for its first minute though the primary's cordon is repeated meanwhile", async () => {
    const { sim, promote } = await databaseWithoutElection();
    const { store, clock } = sim.world;
    promote("db-1");
    const [replica, primary] = sim.pods("db");
    const cordons = recordCordons(sim, primary.nodeName);
    const replicaCordons = recordCordons(sim, replica.nodeName);
    let evictedAt;
    store.onPod.push(
      ({ uid, deletionDeadline }) => uid === replica.uid && deletionDeadline && (evictedAt ??= clock.now()),
    );
    const preDrain = [{ run: ["true"] }];
    sim.world.hooks.script = ({ node }) => ({ durationMs: node === replica.nodeName ? 90_000 : 0 });
    await roll(sim, sim.goal("workers", { ...quick({ maxDraining: 3 }), hooks: { preDrain } }));
    assert.ok(replicaCordons[0] < cordons[1] && cordons[1] < evictedAt, "the cordon was repeated within that minute");
    assert.equal(Math.round((evictedAt - replicaCordons[0]) / 1000), 60);
  });

  it("does not hold a replica whose primary is in another StatefulSet, on a node that stays", async () => {
    const member = (name, node) => statefulSet(name, 1, { on: [node] });
    const sim = await pool([member("east", "workers-blue-0"), member("west", "other-blue-0")], {
      pools: { workers: 3, other: 1 },
    });
    const { store, clock } = sim.world;
    for (const [app, role] of [
      ["east", "replica"],
      ["west", "primary"],
    ]) {
      changeWorkload(sim, `StatefulSet default/${app}`, { templateLabels: { app } });
      store.updatePod(sim.pods(app)[0].uid, { labels: { app, role } });
    }
    setBudget(sim, make.budget("db", { minAvailable: 1, selector: selectorOf({ role: "primary" }) }), true);
    const cordons = recordCordons(sim, "workers-blue-0");
    let evictedAt;
    store.onPod.push(
      ({ labels, deletionDeadline }) => labels.app === "east" && deletionDeadline && (evictedAt ??= clock.now()),
    );
    await rollWithRoles(sim, sim.goal("workers", quick()));
    assert.ok(evictedAt - cordons[0] < MINUTE, `${evictedAt - cordons[0]} ms`);
  });

  for (const [phase, vacantMs, ready] of [
    ["the old primary has the role", 0, true],
    ["no pod has the role", 19_000, true],
    ["that replica is not Ready", 0, false],
  ]) {
    it(`evicts no replica that a switchover may be promoting, while ${phase}`, async () => {
      const { sim, promote } = await databaseWithoutElection();
      const { store, clock } = sim.world;
      const [, replica] = sim.pods("db");
      let wasThereToPromote;
      store.onNode.push(({ name, cordoned }, previous) => {
        if (name !== replica.nodeName || !cordoned || previous.cordoned || wasThereToPromote !== undefined) return;
        clock.scheduleWithFullDelay(5000, () => store.updatePod(replica.uid, { ready }));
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

  for (const [phase, role] of [
    ["its own primary is on a cordoned node", "primary"],
    ["its own StatefulSet has no primary", "replica"],
  ]) {
    it(`keeps a replica whose budget also covers a shard on nodes that stay, while ${phase}`, async () => {
      const shard = (name, poolName) => statefulSet(name, 2, { on: [`${poolName}-blue-0`, `${poolName}-blue-1`] });
      const sim = await pool([shard("east", "workers"), shard("west", "other")], { pools: { workers: 3, other: 2 } });
      const { store, clock } = sim.world;
      for (const app of ["east", "west"]) {
        changeWorkload(sim, `StatefulSet default/${app}`, { templateLabels: { app } });
        for (const { uid, ordinal } of sim.pods(app))
          store.updatePod(uid, { labels: { app, role: ordinal === 0 ? "primary" : "replica" } });
      }
      setBudget(sim, make.budget("db", { minAvailable: 2, selector: selectorOf({ role: "primary" }) }), true);
      const [primary, replica] = sim.pods("east");
      const cordons = recordCordons(sim, replica.nodeName);
      store.onNode.push(({ name, cordoned }, previous) => {
        if (name === replica.nodeName && cordoned && !previous.cordoned)
          store.updatePod(primary.uid, { labels: { app: "east", role } });
      });
      let evictedAt;
      store.onPod.push(
        ({ uid, deletionDeadline }) => uid === replica.uid && deletionDeadline && (evictedAt ??= clock.now()),
      );
      await roll(sim, sim.goal("workers", quick()));
      assert.ok(evictedAt - cordons[0] >= MINUTE - 1000, `${evictedAt - cordons[0]} ms`);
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
