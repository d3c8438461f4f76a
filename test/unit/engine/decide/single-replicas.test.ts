import assert from "node:assert/strict";
import { adopted, deployment, launch, NEW_IMAGE, OLD_IMAGE, roll, statefulSet } from "../../../support/model/index.ts";
import { term, ZONE } from "../../../support/objects.ts";
import {
  assertKind,
  assertRefused,
  changeWorkload,
  isOld,
  logCalls,
  lowestReady,
  MINUTE,
  quick,
  rollCleanly,
  startWithControl,
} from "../support.ts";

const pool = (workloads, rest = {}) => adopted({ pools: { workers: 3 }, workloads, ...rest });
const podStates = (sim, app) =>
  sim.pods(app).map(({ ready, nodeName, releasedFor }) => [ready, isOld(nodeName), releasedFor]);

function slowDown(sim, kind, latencyMs) {
  const { calls } = sim.world;
  const make = calls.make.bind(calls);
  calls.make = (options, effect) => make(options.kind === kind ? { ...options, latencyMs } : options, effect);
}

describe("a single replica, on the model", () => {
  const budgets = [{}, { minAvailable: 1 }, { minAvailable: "80%" }, { maxUnavailable: 1 }, { onePerNode: true }];
  for (const options of budgets) {
    for (const rollout of [{}, { maxSurge: 1 }, { maxSurge: 0, maxUnavailable: 1 }]) {
      it(`stays up under ${JSON.stringify({ ...options, ...rollout })}, and its Deployment is not changed`, async () => {
        const sim = await pool([deployment("solo", 1, options)]);
        const lowest = lowestReady(sim, "solo");
        sim.world.store.onWorkload.push(() => assert.fail("The Deployment was changed."));
        await rollCleanly(sim, sim.goal("workers", { rollout }));
        assert.deepEqual([lowest.count, podStates(sim, "solo")], [1, [[true, false, undefined]]]);
      });
    }
  }

  for (const budget of [{ maxUnavailable: 0 }, { minAvailable: "100%" }]) {
    it(`is refused under ${JSON.stringify(budget)}, which means never`, async () => {
      const sim = await pool([deployment("solo", 1, budget)]);
      await assertRefused(sim, sim.goal("workers"), /allows no eviction/);
    });
  }

  it("is refused under minAvailable: 1 with surgeSingletons off, which the message names", async () => {
    const sim = await pool([deployment("solo", 1, { minAvailable: 1 })]);
    await assertRefused(sim, sim.goal("workers", { rollout: { surgeSingletons: false } }), /rollout.surgeSingletons/);
  });

  for (const crashAfterMs of [undefined, MINUTE]) {
    it(`stays up on an image that crashes it ${crashAfterMs ? "late" : "at once"}`, async () => {
      const images = { [NEW_IMAGE]: { crashes: ["solo"], crashAfterMs } };
      const sim = await pool([deployment("web", 4), deployment("solo")], { images });
      const lowest = lowestReady(sim, "solo");
      assertKind(await roll(sim, sim.goal("workers")), "rolledBack", /default\/solo/);
      assert.deepEqual([lowest.count, podStates(sim, "solo")], [1, [[true, true, undefined]]]);
    });
  }

  it("keeps serving when no new pod is admitted, and the run names the quota", async () => {
    const names = ["one", "two", "three"];
    const sim = await pool(names.map((name) => deployment(name)));
    for (const name of names)
      changeWorkload(sim, `Deployment default/${name}`, {
        createError: "forbidden: failed quota: limits: must specify cpu",
      });
    const evictions = logCalls(sim, "cluster.evict");
    assertKind(await roll(sim, sim.goal("workers")), "stopped", /failed quota: limits/);
    assert.deepEqual(
      [evictions, names.flatMap((name) => podStates(sim, name))],
      [[], Array(3).fill([true, true, undefined])],
    );
    assert.ok(sim.images()[OLD_IMAGE] >= new Set(sim.pods().map(({ nodeName }) => nodeName)).size);
  });

  it("that cannot run twice, and gets no new pod, stops every run until it has one", async () => {
    const names = ["one", "two", "three"];
    const sim = await pool(names.map((name) => deployment(name, 1, { exclusive: true })));
    for (const name of names)
      changeWorkload(sim, `Deployment default/${name}`, { createError: "forbidden: failed quota: limits" });
    for (let run = 0; run < 3; run++) {
      assertKind(await roll(sim, sim.goal("workers")), "stopped", /failed quota: limits/);
      assert.equal(sim.pods().filter(({ labels }) => names.includes(labels.app)).length, 2);
    }
    for (const name of names) changeWorkload(sim, `Deployment default/${name}`, { createError: undefined });
    assertKind(await roll(sim, sim.goal("workers")), "done");
    assert.deepEqual(
      names.flatMap((name) => podStates(sim, name)),
      Array(3).fill([true, false, undefined]),
    );
  });

  it("that had no pod before the rollout holds up no run", async () => {
    const sim = await pool([deployment("web", 4), deployment("solo")]);
    changeWorkload(sim, "Deployment default/solo", { createError: "forbidden: failed quota: limits" });
    sim.world.store.deletePod(sim.pods("solo")[0].uid);
    await sim.clock.advance(MINUTE);
    assertKind(await roll(sim, sim.goal("workers", { rollout: { maxRunTime: "4m" } })), "stopped", /maxRunTime/);
    assertKind(await roll(sim, sim.goal("workers")), "done");
  });

  it("stays up through a kill at any write, whether the next run goes on or back", async () => {
    for (const image of [NEW_IMAGE, OLD_IMAGE]) {
      for (let killAt = 1, wasKilled = true; wasKilled; killAt++) {
        const sim = await pool([deployment("solo", 1, { minAvailable: 1 })]);
        const lowest = lowestReady(sim, "solo");
        const { outcomes, signal } = launch(sim, [sim.goal("workers", { rollout: { soak: "1m" } })], { killAt });
        await sim.clock.run(outcomes).catch(() => undefined);
        wasKilled = signal.aborted;
        await rollCleanly(sim, sim.goal("workers", { rollout: { soak: "1m" }, image }));
        assert.deepEqual(
          [killAt, lowest.count, sim.pods("solo").map(({ releasedFor }) => releasedFor)],
          [killAt, 1, [undefined]],
        );
      }
    }
  });

  it("has a surge annotation undone, and stays up", async () => {
    const sim = await pool([deployment("solo")]);
    changeWorkload(sim, "Deployment default/solo", { replicas: 2, surgedFor: "workers" });
    await sim.clock.advance(MINUTE);
    const lowest = lowestReady(sim, "solo");
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
    const { replicas, surgedFor } = sim.world.store.workloads.get("Deployment default/solo");
    assert.deepEqual([lowest.count, replicas, surgedFor], [1, 1, undefined]);
  });

  // In both cases the ReplicaSet is about to delete one of the two pods, and it may pick the one that is not evicted.
  it("is not evicted while its Deployment is being scaled back", async () => {
    const sim = await pool([deployment("solo")]);
    changeWorkload(sim, "Deployment default/solo", { replicas: 2, surgedFor: "workers" });
    await sim.clock.advance(MINUTE);
    slowDown(sim, "cluster.restoreReplicas", 20 * MINUTE);
    const calls = logCalls(sim);
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
    assert.deepEqual(
      calls.map(({ kind }) => kind).filter((kind) => /restoreReplicas|releasePod|evict/.test(kind)),
      ["cluster.restoreReplicas", "cluster.releasePod", "cluster.evict"],
    );
  });

  it("is not evicted while it is being returned to its ReplicaSet", async () => {
    const sim = await pool([deployment("solo", 1, { startMs: 10_000 })]);
    slowDown(sim, "cluster.returnPod", 2 * MINUTE);
    const calls = logCalls(sim);
    const { outcome, sendCommand } = startWithControl(sim, sim.goal("workers", quick()));
    await sim.clock.until(() => sim.pods("solo").length === 2);
    sendCommand("pause");
    await sim.clock.advance(1000);
    sendCommand("resume");
    assertKind(await sim.clock.run(outcome), "done");
    assert.deepEqual(
      calls.map(({ kind }) => kind).filter((kind) => /returnPod|releasePod|evict/.test(kind)),
      ["cluster.releasePod", "cluster.returnPod", "cluster.releasePod", "cluster.evict"],
    );
  });

  it("is not left released at the approval gate", async () => {
    const sim = await pool([deployment("solo"), deployment("other")]);
    const { observer } = launch(sim, [sim.goal("workers", { rollout: { approval: true } })]);
    await sim.clock.advance(60 * MINUTE);
    assert.match(observer.reports.at(-1).waitingFor[0], /approval/);
    assert.deepEqual(podStates(sim).sort(), [
      [true, false, undefined],
      [true, true, undefined],
    ]);
  });

  describe("that cannot run twice", () => {
    const kinds = {
      "the strategy Recreate": deployment("solo", 1, { exclusive: true }),
      "a volume of its own": deployment("solo", 1, { volumes: 1 }),
      "a StatefulSet": statefulSet("solo", 1),
      "an anti-affinity over the only zone": deployment("solo", 1, { needs: { antiAffinity: [term("solo", ZONE)] } }),
    };
    for (const [what, solo] of Object.entries(kinds)) {
      it(`is named, and moves only after the canary has soaked, with ${what}`, async () => {
        const sim = await pool([solo, deployment("web", 4)], { cloud: { zones: ["a"] } });
        const evictions = logCalls(sim, "cluster.evict");
        const { notices } = await rollCleanly(sim, sim.goal("workers"));
        assert.match(notices.join("\n"), /will be down while it moves, as they cannot run twice: \w+ default\/solo\./);
        assert.match(evictions[0].subject, /web/);
        assert.ok(evictions.find(({ subject }) => subject.includes("solo")).at >= evictions[0].at + 120);
      });
    }

    it("never moves to an image that fails late, if any other pod can try it", async () => {
      const images = { [NEW_IMAGE]: { crashes: true, crashAfterMs: MINUTE } };
      const sim = await pool([statefulSet("solo", 1), deployment("other")], { images });
      const lowest = lowestReady(sim, "solo");
      assertKind(await roll(sim, sim.goal("workers")), "rolledBack");
      assert.equal(lowest.count, 1);
    });

    it("is not on the node that goes first where there is no surge", async () => {
      const others = deployment("web", 12, { on: ["workers-blue-1", "workers-blue-2"] });
      const solo = deployment("solo", 1, { exclusive: true, on: ["workers-blue-0"] });
      const sim = await pool([solo, others], { images: { [NEW_IMAGE]: { node: "neverReady" } } });
      const lowest = lowestReady(sim, "solo");
      assertKind(await roll(sim, sim.goal("workers", { rollout: { maxSurge: 0, maxUnavailable: 1 } })), "rolledBack");
      assert.equal(lowest.count, 1);
    });

    it("waits for the new nodes themselves to soak, if none can", async () => {
      const sim = await pool([statefulSet("solo", 1)]);
      const evictions = logCalls(sim, "cluster.evict");
      await rollCleanly(sim, sim.goal("workers"));
      assert.ok(evictions[0].at >= 120 + sim.world.timing.bootMs / 1000);
    });
  });
});
