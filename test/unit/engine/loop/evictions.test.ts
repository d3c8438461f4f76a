import assert from "node:assert/strict";
import { transientError } from "../../../../src/lib/errors.ts";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { budget } from "../../../support/objects.ts";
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
    "pods under that budget fail": ({ store }, pods) => {
      for (const { uid } of pods) store.updatePod(uid, { ready: false });
      return () => pods.forEach(({ uid }) => store.updatePod(uid, { ready: true }));
    },
    "such pods leave it by their labels": ({ store }, pods) => {
      for (const { uid, labels } of pods) store.updatePod(uid, { labels: { ...labels, retired: "true" } });
      return () => pods.forEach(({ uid, labels }) => store.updatePod(uid, { labels }));
    },
    "the server of such pods is stopped": ({ store, servers }, [pod]) => {
      const { serverId } = store.nodes.get(pod.nodeName);
      servers.stop(serverId);
      return () => servers.recover(serverId);
    },
  };
  for (const [loss, lose] of Object.entries(LOSSES)) {
    it(`are withdrawn when ${loss}, and go on once those are back`, async () => {
      const sim = await adopted({
        pools: { workers: 2 },
        workloads: [
          deployment("web", 8, { on: ["workers-blue-0"] }),
          deployment("api", 12, { on: ["workers-blue-1"] }),
        ],
        budgets: [
          budget("all", { selector: [{ key: "retired", operator: "DoesNotExist", values: [] }], maxUnavailable: 8 }),
        ],
        timing: { callMs: 2000, budgetLagMs: 60_000 },
      });
      const { promise: lost, resolve } = Promise.withResolvers();
      let evictions = 0;
      sim.world.calls.intercept((call) => {
        if (isEviction(call) && ++evictions === 1)
          sim.clock.schedule(1, () => resolve(lose(sim.world, sim.pods("api"))));
      });
      // A server that is off must not lose its pods to a taint, or that loss would withdraw the evictions.
      const allowPatches = sim.world.calls.intercept(({ kind }) => {
        if (kind === "cluster.patchNode" && evictions > 0) throw transientError("KubernetesUnreachable", "It is busy.");
      });
      const { outcomes } = launch(sim, [sim.adoption("workers", { revision: "2", inPlace: { method: "reboot" } })]);
      const undo = await sim.clock.run(lost);
      await sim.clock.advance(30_000);
      assert.ok(evictions <= 2, `${evictions} of 8 were sent`);
      undo();
      sim.clock.scheduleWithFullDelay(30_000, allowPatches);
      assert.equal((await sim.clock.run(outcomes))[0].kind, "done");
    });
  }

  it("are withdrawn when their own pod takes over a role that another budget protects", async () => {
    const sim = await adopted({
      pools: { workers: 2, others: 1 },
      workloads: [
        deployment("replica", 8, { on: ["workers-blue-0"] }),
        deployment("api", 12, { on: ["workers-blue-1"] }),
        deployment("primary", 1, { on: ["others-blue-0"] }),
      ],
      budgets: [
        budget("primaries", { selector: selectorOf({ role: "primary" }), minAvailable: 1 }),
        budget("replicas", { selector: [{ key: "role", operator: "NotIn", values: ["primary"] }], maxUnavailable: 8 }),
      ],
      timing: { callMs: 2000, budgetLagMs: 5000 },
    });
    const { store, calls } = sim.world;
    const [former] = sim.pods("primary");
    const promoted = sim.pods("replica").find(({ name }) => name === "replica-4");
    const setRole = ({ uid, labels }, role) => store.updatePod(uid, { labels: { ...labels, role } });
    setRole(former, "primary");
    await sim.clock.advance(10_000);
    const { promise: switchedOver, resolve } = Promise.withResolvers();
    let evictions = 0;
    calls.intercept((call) => {
      if (!isEviction(call) || ++evictions > 1) return;
      sim.clock.schedule(1, () => setRole(promoted, "primary"));
      // The budget's status counts two primaries by now, and still does when the promoted pod's turn comes.
      sim.clock.scheduleWithFullDelay(5500, () => resolve(setRole(former, "replica")));
    });
    const { outcomes } = launch(sim, [sim.adoption("workers", { revision: "2", inPlace: { method: "reboot" } })]);
    await sim.clock.run(switchedOver);
    await sim.clock.advance(30_000);
    assert.equal(store.pods.get(promoted.uid)?.ready, true);
    setRole(former, "primary");
    setRole(promoted, "replica");
    assert.equal((await sim.clock.run(outcomes))[0].kind, "done");
  });
});

describe("a node whose pods fit nowhere else, when only some of their evictions arrive", () => {
  const on = (...indexes) => indexes.map((index) => `workers-blue-${index}`);
  const CLUSTERS = {
    "a workload": { size: 2, workloads: [deployment("web", 6, { cpu: 1200, maxUnavailable: 3 })] },
    "a webhook backend": { size: 2, workloads: [deployment("webhook", 6, { cpu: 1200, maxUnavailable: 3 })] },
    "a workload with no pod on a rebuilt node yet": {
      size: 3,
      workloads: [
        deployment("first", 3, { cpu: 1200, maxUnavailable: 2, on: on(0, 0, 2) }),
        deployment("second", 2, { cpu: 1200, maxUnavailable: 1, on: on(0, 2) }),
        deployment("web", 4, { cpu: 1200, maxUnavailable: 3, on: on(1, 1, 1, 2) }),
      ],
    },
  };
  for (const [name, { size, workloads }] of Object.entries(CLUSTERS)) {
    it(`is emptied all the same, for ${name}`, async () => {
      const sim = await adopted({ pools: { workers: size }, workloads });
      const backends = [{ webhook: "w", namespace: "default", selector: selectorOf({ app: "webhook" }) }];
      sim.world.store.apply({ kind: "webhooks", backends });
      let requests = 0;
      sim.world.calls.intercept(({ kind, phase, subject }) => {
        if (kind === "cluster.evict" && phase === "before" && subject.includes("web") && ++requests === 2)
          throw transientError("KubernetesUnreachable", "The connection was reset.");
      });
      const goal = sim.goal("workers", { inPlace: { method: "rebuild" } });
      assert.equal((await roll(sim, goal)).kind, "done");
      assert.deepEqual(sim.checker.violations(goal), []);
    });
  }
});
