import assert from "node:assert/strict";
import {
  adopted,
  deployment,
  job,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  operatorManaged,
  roll,
  standardMix,
  statefulSet,
} from "../../../support/model/index.ts";
import { assertKind, isOld, logCalls, lowestReady, MINUTE, rollCleanly, serverIds } from "../support.ts";

const pool = (workloads, image = {}, rest = {}) =>
  adopted({ pools: { workers: 3 }, workloads, images: { [NEW_IMAGE]: image }, ...rest });
const web = deployment("web", 6, { maxUnavailable: 2 });
const breakPod = (sim, { uid }) =>
  sim.world.store.updatePod(uid, { ready: false, restarts: 5, notRunningReason: "CrashLoopBackOff" });

/** Rolls, and returns how long after the first crash on a new node the rollback began. */
async function assertRolledBack(sim, goal, pattern, meanwhile = async () => undefined) {
  let crashedAt;
  sim.world.store.onPod.push(
    (pod) => void (pod.restarts > 0 && !isOld(pod.nodeName) && (crashedAt ??= sim.clock.now())),
  );
  const { outcomes, observer } = launch(sim, [goal]);
  outcomes.then(() => observer.reports.push({ rollingBack: true }), assert.fail);
  await meanwhile(observer);
  await sim.clock.until(() => observer.reports.at(-1)?.rollingBack);
  const tookMs = sim.clock.now() - crashedAt;
  assertKind((await sim.clock.run(outcomes))[0], "rolledBack", pattern);
  await sim.clock.advance(MINUTE);
  assert.deepEqual([sim.images()[NEW_IMAGE], sim.checker.leftovers()], [undefined, []]);
  return tookMs;
}

const untilPhase = (sim, wanted) => (observer) => sim.clock.until(() => observer.reports.at(-1)?.phase === wanted);

describe("a bad image, on the model", () => {
  it("is caught by the canary if pods crash a minute after they are Ready", async () => {
    const sim = await adopted({ ...standardMix(), images: { [NEW_IMAGE]: { crashes: true, crashAfterMs: MINUTE } } });
    const before = serverIds(sim);
    assert.ok((await assertRolledBack(sim, sim.goal("workers"), /did not recover/)) < MINUTE);
    assert.deepEqual([sim.checker.record().moves, serverIds(sim)], [2, before]);
  });

  for (const node of ["neverRegisters", "neverReady"]) {
    it(`is rolled back though a health check keeps replacing each node that ${node}`, async () => {
      const sim = await pool([web], { node });
      const { clock, cloud, servers } = sim.world;
      const [before, startedAt] = [serverIds(sim), clock.now()];
      let replaced = 0;
      const heal = () => {
        for (const { id, group } of [...servers.all.values()].filter(({ imageId }) => imageId === NEW_IMAGE)) {
          servers.discard(id);
          cloud.fill(group);
          replaced += 1;
        }
      };
      for (let minutes = 9; minutes < 120; minutes += 9) clock.schedule(minutes * MINUTE, heal);
      assertKind(await roll(sim, sim.goal("workers")), "rolledBack", /within 40m, and its servers keep being replaced/);
      assert.deepEqual([replaced, serverIds(sim)], [12, before]);
      assert.ok(clock.now() - startedAt < 45 * MINUTE);
    });
  }

  it("costs a workload one pod if it fails late for that workload alone", async () => {
    const sim = await pool([web, statefulSet("db", 3)], { crashes: ["db"], crashAfterMs: MINUTE });
    const lowest = lowestReady(sim, "db");
    await assertRolledBack(sim, sim.goal("workers"), /default\/db/);
    assert.equal(lowest.count, 2);
  });

  it("is rolled back within a minute of crashes that begin during the soak", async () => {
    const sim = await pool([web], { crashes: true, crashAfterMs: 4 * MINUTE });
    const before = serverIds(sim);
    assert.ok((await assertRolledBack(sim, sim.goal("workers"), /default\/web/, untilPhase(sim, "soaking"))) < MINUTE);
    assert.deepEqual([serverIds(sim), sim.checker.record().short], [before, []]);
  });

  for (const rollout of [{}, { maxSurge: 1 }]) {
    it(`is not excused by a pod that was unready before, with ${JSON.stringify(rollout)}`, async () => {
      const sim = await pool([deployment("web", 6, { minAvailable: 1 }), deployment("other", 2)], { crashes: ["web"] });
      breakPod(sim, sim.pods("web")[0]);
      const lowest = lowestReady(sim, "web");
      await assertRolledBack(sim, sim.goal("workers", { rollout }), /default\/web/);
      assert.equal(lowest.count, 4);
    });
  }

  it("is not blamed for a replica that was crashing before, and crashes wherever it goes", async () => {
    const sim = await pool([statefulSet("db", 3, { parallel: true, startMs: 2 * MINUTE })]);
    breakPod(sim, sim.pods("db")[0]);
    sim.world.store.onPod.push((pod) => {
      if (pod.name === "db-0" && pod.ready) sim.clock.schedule(0, () => breakPod(sim, pod));
    });
    assertKind(await roll(sim, sim.goal("workers")), "done");
  });

  it("keeps the last old node until the last pods have soaked", async () => {
    const last = statefulSet("last", 1, { on: ["workers-blue-2"] });
    const sim = await pool([web, last], { crashes: ["last"], crashAfterMs: 10_000 });
    await assertRolledBack(sim, sim.goal("workers", { rollout: { maxSurge: 1 } }), /default\/last/);
    assert.deepEqual([sim.world.store.nodes.has("workers-blue-2"), sim.checker.record().short], [true, []]);
  });

  for (const [flaps, crashAfterMs, recoverAfterMs] of [
    ["30 s up and 240 s down", 30_000, 240_000],
    ["every 10 s", 10_000, 10_000],
  ]) {
    it(`is rolled back if readiness flaps ${flaps}`, async () => {
      const sim = await pool([web], { crashes: true, failsBy: "probe", crashAfterMs, recoverAfterMs });
      await assertRolledBack(sim, sim.goal("workers"), /default\/web.*lost its readiness/);
      assert.equal(sim.checker.record().lowestReady["Deployment default/web"], 5);
    });
  }

  it("is not done while a redeployed single replica crashes on it", async () => {
    const sim = await pool([deployment("solo", 1, { exclusive: true })]);
    await assertRolledBack(sim, sim.goal("workers"), /default\/solo/, async (observer) => {
      await untilPhase(sim, "soaking")(observer);
      sim.world.servers.images.get(NEW_IMAGE).crashes = true;
      sim.world.controllers.updateTemplate("Deployment default/solo", { revision: "2" });
      sim.world.store.deletePod(sim.pods("solo")[0].uid);
    });
    assert.deepEqual(sim.checker.record().short, []);
  });

  for (const failsBy of [undefined, "exit"]) {
    it(`is rolled back in a pool of Jobs whose pods ${failsBy ? "fail" : "restart"}`, async () => {
      const sim = await pool([job("build-0", 3, { runMs: 2 * MINUTE })], { crashes: true, failsBy });
      for (let number = 1; number <= 5; number++) {
        sim.clock.schedule(number * MINUTE, () => sim.deploy(job(`build-${number}`, 1, { runMs: MINUTE })));
      }
      await assertRolledBack(sim, sim.goal("workers"), /Job default\/build-/);
    });
  }

  it("is rolled back if the one pod that ever ran on it has failed", async () => {
    const sim = await pool([], { crashes: true, failsBy: "exit" });
    sim.world.store.onPod.push(
      ({ phase, owner }) => phase === "Failed" && sim.world.behaviours.set(owner.id, { startMs: 60 * MINUTE }),
    );
    sim.clock.schedule(2 * MINUTE, () => sim.deploy(job("nightly", 1, { runMs: MINUTE })));
    await assertRolledBack(sim, sim.goal("workers"), /1 pod failed on the new nodes/);
  });

  it("is not blamed for a Job whose last run failed on the old nodes too", async () => {
    const sim = await pool([web, job("cron-0", 1)], { crashes: ["cron-1"], failsBy: "exit" });
    sim.world.behaviours.set("Job default/cron-0", { runMs: 1000 });
    sim.world.store.updatePod(sim.pods("cron-0")[0].uid, { phase: "Failed", ready: false });
    await sim.clock.advance(MINUTE);
    const [pod] = sim.pods("cron-0");
    const ended = { phase: "Failed", ready: false, readyChangedAt: sim.clock.now() };
    sim.world.store.apply({ kind: "pod", object: { ...pod, ...ended, uid: "last", name: "cron-0-last" } });
    sim.clock.schedule(MINUTE, () => sim.deploy(job("cron-1", 1, { runMs: 1000 })));
    sim.clock.schedule(MINUTE + 30_000, () => (sim.world.servers.images.get(NEW_IMAGE).crashes = []));
    assertKind(await roll(sim, sim.goal("workers")), "done");
  });

  const leaveFailedPod = (sim, app) => {
    const [pod] = sim.pods(app);
    const ended = { phase: "Failed", ready: false, readyChangedAt: pod.createdAt - 60 * MINUTE };
    sim.world.store.apply({ kind: "pod", object: { ...pod, ...ended, uid: "failed", name: `${app}-failed` } });
  };

  it("is not excused by a Job that once failed on an old node, and has succeeded since", async () => {
    const names = ["cron-1", "cron-2", "cron-3"];
    const sim = await pool([web], { crashes: names, failsBy: "exit" });
    sim.deploy(job("cron-0", 1, { runMs: 1000 }));
    await sim.clock.advance(MINUTE);
    leaveFailedPod(sim, "cron-0");
    names.forEach((name, at) =>
      sim.clock.schedule((at + 1) * MINUTE, () => sim.deploy(job(name, 1, { runMs: 20_000 }))),
    );
    await assertRolledBack(sim, sim.goal("workers"), /Job default\/cron-/);
  });

  it("is not excused by a Failed pod that an operator has left beside a healthy one", async () => {
    const sim = await pool([web, operatorManaged("kafka", 1)], { crashes: ["kafka"] });
    leaveFailedPod(sim, "kafka");
    await assertRolledBack(sim, sim.goal("workers"), /default\/kafka/);
  });

  it("is not excused by crashes that the move of a dependency had caused on the old nodes", async () => {
    const client = deployment("client", 4, {
      maxUnavailable: 1,
      dependsOn: "StatefulSet default/db",
      on: ["workers-blue-0"],
    });
    const first = [
      deployment("web", 2, { on: ["workers-blue-0"] }),
      statefulSet("db", 1, { on: ["workers-blue-0"], startMs: MINUTE }),
    ];
    const sim = await pool([...first, client], { crashes: ["client"], crashAfterMs: 35_000 });
    let restartedOnOld = false;
    sim.world.store.onPod.push(({ nodeName, restarts }) => void (restartedOnOld ||= isOld(nodeName) && restarts > 0));
    const drainRules = [{ labels: { app: "client" }, order: 10 }];
    const outcome = await roll(sim, sim.goal("workers", { rollout: { drainRules } }));
    assertKind(outcome, "rolledBack", /default\/client/);
    assert.ok(restartedOnOld);
  });

  it("is judged by pods that others put on the new nodes", async () => {
    const elsewhere = deployment("api", 2, { on: ["others-blue-0"] });
    const sim = await pool([web, elsewhere], { crashes: ["api"] }, { pools: { workers: 3, others: 1 } });
    await assertRolledBack(sim, sim.goal("workers"), /default\/api/, async (observer) => {
      await untilPhase(sim, "canary")(observer);
      const api = sim.world.store.workloads.get("Deployment default/api");
      sim.world.store.apply({ kind: "workload", object: { ...api, replicas: 4 } });
    });
  });

  it("is judged by what is deployed at the approval gate", async () => {
    const sim = await pool([web], { crashes: ["trial"] });
    await assertRolledBack(
      sim,
      sim.goal("workers", { rollout: { approval: true } }),
      /default\/trial/,
      async (observer) => {
        await untilPhase(sim, "paused")(observer);
        sim.deploy(deployment("trial", 2));
      },
    );
  });
});

describe("a good image, on the model", () => {
  for (const startMs of [20_000, 4 * MINUTE]) {
    for (const rollout of [{}, { maxSurge: 1 }]) {
      it(`is not blamed while a database takes ${startMs / 1000} s to move, with ${JSON.stringify(rollout)}`, async () => {
        const app = deployment("app", 4, { dependsOn: "StatefulSet default/db" });
        const sim = await pool([statefulSet("db", 1, { startMs, volumes: 1 }), app]);
        assertKind(await roll(sim, sim.goal("workers", { rollout })), "done");
        assert.deepEqual(
          [sim.pods("app").some(({ restarts }) => restarts > 0), sim.checker.record().short],
          [true, []],
        );
      });
    }
  }

  for (const [earlier, kind] of [
    [20, "done"],
    [0, "rolledBack"],
  ]) {
    it(`is ${kind} if a slow single replica restarts once, after ${earlier} restarts on the old image`, async () => {
      const sim = await pool([web, deployment("jvm")]);
      const restart = () => {
        const [{ uid, restarts }] = sim.pods("jvm");
        sim.world.store.updatePod(uid, { ready: false, restarts: restarts + 1 });
        sim.clock.schedule(
          MINUTE,
          () => sim.world.store.pods.has(uid) && sim.world.store.updatePod(uid, { ready: true }),
        );
      };
      for (let count = 0; count < earlier; count++) {
        restart();
        await sim.clock.advance(20 * MINUTE);
      }
      const { outcomes, observer } = launch(sim, [sim.goal("workers")]);
      await untilPhase(sim, "soaking")(observer);
      restart();
      assertKind((await sim.clock.run(outcomes))[0], kind);
    });
  }

  for (const [workload, failsBy] of [[deployment("typo")], [job("typo", 1, { runMs: 5000 }), "exit"]]) {
    it(`is not blamed for a new ${failsBy ? "Job" : "Deployment"} that fails beside a healthy canary`, async () => {
      const sim = await pool([web], { crashes: ["typo"], failsBy });
      const { outcomes } = launch(sim, [sim.goal("workers")]);
      await sim.clock.until(() => sim.pods("web").some(({ ready, nodeName }) => ready && !isOld(nodeName)));
      sim.deploy(workload);
      assertKind((await sim.clock.run(outcomes))[0], "done");
    });
  }

  it("waits for pods that are merely slow", async () => {
    const sim = await pool([deployment("slow", 2, { startMs: 8 * MINUTE })]);
    await rollCleanly(sim, sim.goal("workers"));
  });

  it("lets canarySoak be set apart from the soak, and be longer than the drain's limit", async () => {
    const sim = await pool([web]);
    const evictions = logCalls(sim, "cluster.evict");
    await rollCleanly(sim, sim.goal("workers", { rollout: { soak: "0", canarySoak: "2h" } }));
    assert.equal(Math.round((evictions[1].at - evictions[0].at) / 3600), 2);
  });

  it("keeps an old node for canarySoak after the last pod has moved, even with no soak", async () => {
    const sim = await pool([web]);
    const calls = logCalls(sim);
    await rollCleanly(sim, sim.goal("workers", { rollout: { soak: "0", canarySoak: "10m" } }));
    const lastOf = (...kinds) => calls.findLast(({ kind }) => kinds.includes(kind)).at;
    const keptFor = lastOf("driver.remove", "driver.empty") - lastOf("cluster.evict");
    assert.equal(Math.round(keptFor / 60), 10);
  });

  it("does not delete a pod that broke on an old node, and that its budget protects", async () => {
    const sim = await pool([deployment("web", 6, { minAvailable: 5 }), deployment("other", 3)]);
    const deletions = logCalls(sim, "cluster.deletePod");
    const { outcomes, observer } = launch(sim, [sim.goal("workers", { rollout: { drainTimeout: "5m" } })]);
    await untilPhase(sim, "booting")(observer);
    const broken = sim.pods("web").slice(0, 2);
    for (const pod of broken) breakPod(sim, pod);
    const [outcome] = await sim.clock.run(outcomes);
    assert.deepEqual([deletions, broken.every(({ uid }) => sim.world.store.pods.has(uid))], [[], true]);
    assertKind(outcome, "stopped", /default\/web/);
  });

  it("is not done while a workload elsewhere has broken, keeps the old nodes, and finishes when asked again", async () => {
    const sim = await pool(
      [web, deployment("api", 2, { on: ["others-blue-0"] })],
      {},
      { pools: { workers: 3, others: 1 } },
    );
    sim.clock.schedule(MINUTE, () => sim.pods("api").forEach((pod) => breakPod(sim, pod)));
    assertKind(
      await roll(sim, sim.goal("workers")),
      "stopped",
      /is not done.*Deployment default\/api \(0 of 2 Ready\)/,
    );
    assert.equal(sim.images()[OLD_IMAGE], 4);
    assertKind(await roll(sim, sim.goal("workers")), "done");
  });
});

describe("a limit, on the model", () => {
  it("is not reset by evicting a pod that its operator binds to the same node again", async () => {
    const sim = await pool([operatorManaged("pinned", 1, { on: ["workers-blue-0"] })]);
    sim.world.store.onPod.push((pod, previous) => {
      if (!previous) sim.clock.schedule(0, () => sim.world.store.updatePod(pod.uid, { nodeName: "workers-blue-0" }));
    });
    const evictions = logCalls(sim, "cluster.evict");
    assertKind(
      await roll(sim, sim.goal("workers", { rollout: { drainTimeout: "2m" } })),
      "stopped",
      /keeps returning to old nodes/,
    );
    assert.ok(evictions.length <= 4);
  });

  it("is not reset by an owner that keeps replacing a pod that never gets Ready", async () => {
    const sim = await pool([web]);
    sim.world.behaviours.set("Deployment default/web", { neverReady: true });
    sim.world.store.onPod.push((pod, previous) => {
      const current = () => sim.world.store.pods.get(pod.uid);
      if (!previous)
        sim.clock.scheduleWithFullDelay(MINUTE, () => isOld(current()?.nodeName) || sim.world.store.deletePod(pod.uid));
    });
    const { outcomes } = launch(sim, [sim.goal("workers", { rollout: { onFailure: "pause" } })]);
    assertKind((await sim.clock.run(outcomes, 15 * MINUTE))[0], "stopped", /default\/web/);
  });
});
