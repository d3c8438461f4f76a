import assert from "node:assert/strict";
import { transientError } from "../../../../src/lib/errors.ts";
import { adopted, deployment, launch, roll } from "../../../support/model/index.ts";

const rollout = { maxSurge: "100%", soak: "0s", canarySoak: "0s" };
const isEviction = ({ kind, phase }) => kind === "cluster.evict" && phase === "after";

describe("an eviction whose reply is lost", () => {
  for (const failedReads of [0, 3]) {
    it(`counts until the watch shows it, though ${failedReads} reads of its pod fail`, async () => {
      const workloads = [deployment("web", 2), deployment("other", 6)];
      const sim = await adopted({ pools: { workers: 2 }, workloads, timing: { watchLagByKind: { pod: 5000 } } });
      let [replies, reads] = [1, failedReads];
      const lose = (call) => {
        if (!call.subject.includes("web")) return;
        if ((isEviction(call) && replies-- > 0) || (call.kind === "cluster.readPod" && reads-- > 0))
          throw transientError("KubernetesUnreachable", "The connection was reset.");
      };
      sim.world.calls.intercept(lose, { reads: true });
      const goal = sim.goal("workers", { rollout });
      assert.equal((await roll(sim, goal)).kind, "done");
      assert.equal(sim.world.calls.counts["cluster.evict"], 8);
      assert.equal(sim.checker.record().lowestReady["Deployment default/web"], 1);
      assert.deepEqual(sim.checker.violations(goal), []);
    });
  }
});

describe("evictions that wait in their budget's queue", () => {
  const LOSSES = {
    "another pod of the workload fails": ({ store }, pods) => {
      for (const { uid } of pods) store.updatePod(uid, { ready: false });
    },
    "the server of another pod is stopped": ({ store, servers }, [pod]) =>
      servers.stop(store.nodes.get(pod.nodeName).serverId),
  };
  for (const [loss, lose] of Object.entries(LOSSES)) {
    it(`are withdrawn when ${loss}, which the budget does not show yet`, async () => {
      const workloads = [deployment("web", 24, { maxUnavailable: 12 })];
      const timing = { callMs: 2000, budgetLagMs: 60_000 };
      const sim = await adopted({ pools: { workers: 2 }, workloads, timing });
      // A server that is off must not lose its pods meanwhile, or that loss would withdraw the evictions.
      sim.world.calls.intercept(({ kind }) => {
        if (kind === "cluster.patchNode" && evictions > 0) throw transientError("KubernetesUnreachable", "It is busy.");
      });
      let evictions = 0;
      const { promise: isLost, resolve } = Promise.withResolvers();
      sim.world.calls.intercept((call) => {
        if (!isEviction(call) || ++evictions > 1) return;
        const others = sim.pods("web").filter(({ nodeName }) => !sim.world.store.nodes.get(nodeName)?.cordoned);
        sim.clock.schedule(1, () => resolve(lose(sim.world, others)));
      });
      const inPlace = { method: "reboot" };
      const { kill } = launch(sim, [sim.adoption("workers", { revision: "2", inPlace })]);
      await sim.clock.run(isLost);
      await sim.clock.advance(40_000);
      kill();
      assert.ok(evictions <= 2, `${evictions} of 12 were sent`);
    });
  }
});
