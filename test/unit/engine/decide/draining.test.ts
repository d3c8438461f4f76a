import assert from "node:assert/strict";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import {
  adopted,
  daemonSet,
  deployment,
  job,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  ownerless,
  roll,
  standardMix,
  statefulSet,
} from "../../../support/model/index.ts";
import * as make from "../../../support/objects.ts";
import { assertKind, assertRefused, logCalls, newServers, nodes, quick, rollCleanly, shop } from "../support.ts";

const pool = (workloads, rest = {}) => adopted({ pools: { workers: 4 }, workloads, ...rest });
const blue = (...indexes) => indexes.map((index) => `workers-blue-${index}`);
const lowest = (sim, id) => sim.checker.record().lowestReady[id];
const names = (calls) => calls.map(({ subject }) => subject.replace("default/", ""));

describe("draining, on the model", () => {
  it("widens as pods prove healthy, with spare replicas first and the longest chain early", async () => {
    const sim = await adopted(standardMix());
    const evictions = logCalls(sim, "cluster.evict");
    await rollCleanly(sim, sim.goal("workers", quick()));
    const rounds = [...Map.groupBy(evictions, ({ at }) => Math.floor((at - evictions[0].at + 1) / 5)).values()];
    assert.deepEqual(
      rounds.slice(0, 2).map(({ length }) => length),
      [1, 2],
    );
    assert.match(names(rounds[0]).join(), /^api-/);
    assert.ok(names(rounds[1]).includes("queue-4"));
    assert.equal(sim.checker.record().movesPerPod, 1);
  });

  it("moves a StatefulSet from its highest ordinal down", async () => {
    const sim = await pool([statefulSet("db", 4, { maxUnavailable: 2, volumes: 1 })]);
    const evictions = logCalls(sim, "cluster.evict");
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(names(evictions), ["db-3", "db-2", "db-1", "db-0"]);
  });

  it("moves an unready pod before its healthy siblings", async () => {
    const sim = await pool([deployment("web", 4, { maxUnavailable: 1 })]);
    sim.world.store.updatePod("uid-default-web-2", { ready: false });
    const evictions = logCalls(sim, "cluster.evict");
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.equal(names(evictions)[0], "web-2");
  });

  it("paces a workload with no budget by quarters", async () => {
    const sim = await pool([
      deployment("big", 12),
      deployment("pair", 2),
      deployment("lead", 8, { maxUnavailable: 4 }),
    ]);
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual([lowest(sim, "Deployment default/big"), lowest(sim, "Deployment default/pair")], [9, 1]);
  });

  it("refuses certain blockers together, but only on the nodes that go", async () => {
    const workloads = [
      ownerless("bare", { on: blue(0) }),
      deployment("tight", 2, { minAvailable: 2, on: blue(0, 1) }),
      deployment("sick", 3, { neverReady: true, maxUnavailable: "25%", on: blue(1) }),
      deployment("twice", 3, { maxUnavailable: 1, on: blue(2) }),
      deployment("pinned", 1, { nodeSelector: { "magnum.openstack.org/nodegroup": "workers-blue" } }),
      ownerless("elsewhere", { on: ["other-blue-0"] }),
    ];
    const budgets = [make.budget("second", { selector: selectorOf({ app: "twice" }), maxUnavailable: 1 })];
    const sim = await pool(workloads, { pools: { workers: 4, other: 1 }, budgets });
    const patterns = [
      /evictOwnerless: pod default\/bare/,
      /default\/tight requires 2 of 2/,
      /default\/sick-.*AlwaysAllow/,
      /default\/twice and default\/second|default\/second and default\/twice/,
      /nodegroup=workers-blue.*node-rollout\/pool=workers/,
      /^(?![^]*elsewhere)/,
    ];
    for (const pattern of patterns) await assertRefused(sim, sim.goal("workers"), pattern);
  });

  it("refuses a shrink or a flavor that the pods would not fit", async () => {
    const sim = await pool([deployment("fat", 4, { cpu: 3000 })]);
    await assertRefused(sim, sim.adoption("workers", { size: 3 }), /no node could run it \(3 nodes lack cpu\)/);
    await assertRefused(sim, sim.goal("workers", { flavor: "m1.medium" }), /no node could run it \(4 nodes lack cpu\)/);
  });

  it("warns of outages, lost data and what it cannot check", async () => {
    const odd = deployment("odd", 2, { needs: { unmodelled: ["scheduler volcano"] }, pod: { emptyDirs: ["cache"] } });
    const sim = await pool([deployment("one", 1, { exclusive: true }), odd]);
    const notices = (await rollCleanly(sim, sim.goal("workers", quick()))).notices.join("\n");
    for (const pattern of [/one replica.*default\/one/, /emptyDir.*default\/odd/, /scheduler volcano.*default\/odd/])
      assert.match(notices, pattern);
  });

  for (const maxSurge of ["100%", 1]) {
    it(`lets a Job hold up only its own node, with a surge of ${maxSurge}`, async () => {
      const sim = await pool([...shop(), job("batch", 1, { runMs: 5 * 3600_000, on: blue(0) })]);
      const goal = sim.goal("workers", quick({ maxSurge }));
      const { outcomes, observer } = launch(sim, [goal]);
      await sim.clock.advance(3 * 3600_000);
      assert.equal(sim.images()[OLD_IMAGE], 1);
      assert.match(observer.reports.at(-1).waitingFor[0], /default\/batch-0 on node workers-blue-0 to finish/);
      assertKind((await sim.clock.run(outcomes))[0], "done");
      assert.deepEqual(sim.checker.violations(goal), []);
    });
  }

  it("stops for work that outlasts workTimeout, or evicts it if told to", async () => {
    const annotations = { "karpenter.sh/do-not-disrupt": "true" };
    const sim = await pool([deployment("precious", 2, { pod: { annotations } })]);
    assertKind(
      await roll(sim, sim.goal("workers", quick({ workTimeout: "2h" }))),
      "stopped",
      /Waited 2h .*do-not-disrupt/,
    );
    await rollCleanly(sim, sim.goal("workers", quick({ workTimeout: "2h", onWorkTimeout: "evict" })));
  });

  it("follows drain rules", async () => {
    const sim = await pool(["late", "early", "agent"].map((name) => deployment(name, 1, { on: blue(0) })));
    sim.checker.isExempt = ({ labels }) => labels.app === "agent";
    const evictions = logCalls(sim, "cluster.evict");
    const drainRules = [
      { labels: { app: "late" }, order: 5 },
      { labels: { app: "agent" }, action: "skip" },
    ];
    await rollCleanly(sim, sim.goal("workers", quick({ drainRules })));
    assert.deepEqual(names(evictions), ["early-0", "late-0"]);
  });

  for (const budget of [{}, { minAvailable: 1 }]) {
    it(`moves a singleton with no downtime, under ${JSON.stringify(budget)}`, async () => {
      const sim = await pool([deployment("one", 1, { startMs: 60_000, ...budget })]);
      await rollCleanly(sim, sim.goal("workers", quick({ surgeSingletons: true })));
      assert.deepEqual([lowest(sim, "Deployment default/one"), sim.pods("one").length], [1, 1]);
    });
  }

  it("stops at drainTimeout with the cause, keeps its progress, and forces only if told to", async () => {
    const sim = await pool([...shop(), deployment("guarded", 1, { on: blue(0) })]);
    sim.world.disruption.webhooks.push(({ labels }) =>
      labels.app === "guarded" ? "admission webhook says no" : undefined,
    );
    assertKind(
      await roll(sim, sim.goal("workers", quick())),
      "stopped",
      /no progress for 1h.*default\/guarded-0.*says no/,
    );
    assert.deepEqual([sim.images()[OLD_IMAGE], sim.checker.safetyViolations()], [1, []]);
    await rollCleanly(sim, sim.goal("workers", quick({ onDrainTimeout: "force" })));
  });

  it("stops cleanly at maxRunTime, for the next run to go on", async () => {
    const sim = await pool(shop());
    const goal = sim.goal("workers", quick({ maxSurge: 1, maxRunTime: "50s" }));
    const kinds = [];
    while (kinds.at(-1) !== "done" && kinds.length < 10) {
      kinds.push((await roll(sim, goal)).kind);
      assert.ok(
        !nodes(sim).some(
          ({ cordoned, taints }) =>
            !cordoned && taints.some(({ key, effect }) => key === "node-rollout/leaving" && effect === "NoSchedule"),
        ),
      );
    }
    assert.deepEqual([new Set(kinds), sim.checker.violations(goal)], [new Set(["stopped", "done"]), []]);
  });

  it("soaks the first wave only", async () => {
    const sim = await pool(shop());
    const removals = logCalls(sim, "cluster.deleteNode");
    await rollCleanly(sim, sim.goal("workers", { rollout: { maxSurge: 1, soak: "1h" } }));
    assert.deepEqual(
      removals.map(({ at }) => Math.floor(at / 3600)),
      [1, 1, 1, 1],
    );
  });

  it("lowers the surge to fit the quota, and refuses where there is none", async () => {
    const sim = await pool(shop(), { quota: { instances: 1 } });
    assert.match(
      (await rollCleanly(sim, sim.goal("workers", quick()))).notices.join("\n"),
      /surge is lowered from 4 to 1/,
    );
    const full = await pool(shop(), { quota: { instances: 0 } });
    await assertRefused(full, full.goal("workers"), /quota has no room.*maxUnavailable/);
    await rollCleanly(full, full.goal("workers", quick({ maxUnavailable: 1 })));
  });

  it("with no surge, proves the first new node before it touches a second", async () => {
    const sim = await pool(shop(), { images: { [NEW_IMAGE]: { node: "neverReady" } } });
    assertKind(await roll(sim, sim.goal("workers", quick({ maxSurge: 0, maxUnavailable: 3 }))), "rolledBack");
    assert.equal(sim.checker.record().lowestReadyNodes.workers, 3);
  });

  it("with no surge, moves pods that need a node each", async () => {
    const sim = await pool([deployment("each", 4, { onePerNode: true, maxUnavailable: 1 })]);
    await rollCleanly(sim, sim.goal("workers", quick({ maxSurge: 0, maxUnavailable: 1 })));
    assert.deepEqual([newServers(sim), lowest(sim, "Deployment default/each")], [4, 3]);
  });

  it("empties one node at a time where there is little room", async () => {
    const workloads = ["a", "b"].map((name) => deployment(name, 2, { cpu: 1800, maxUnavailable: 1, on: blue(0, 1) }));
    const sim = await pool(workloads, { pools: { workers: 2 } });
    await rollCleanly(sim, sim.goal("workers", quick({ maxSurge: 1 })));
    assert.equal(sim.checker.record().moves, 4);
  });

  it("opens an old node to somebody else's pod that fits nowhere else", async () => {
    const sim = await pool([deployment("slow", 8, { maxUnavailable: 1, startMs: 300_000 })]);
    const goal = sim.goal("workers", quick({ maxSurge: 1 }));
    const { outcomes } = launch(sim, [goal]);
    await sim.clock.until(() => sim.checker.record().moves > 0);
    await sim.clock.advance(1000);
    sim.deploy(deployment("newcomer", 3, { cpu: 3000 }));
    await sim.clock.advance(15_000);
    assert.ok(sim.pods("newcomer").every(({ ready }) => ready));
    assertKind((await sim.clock.run(outcomes))[0], "done");
  });

  it("holds a pod whose zone has no new node, and says so", async () => {
    const sim = await pool([statefulSet("db", 3, { volumes: 1, onePerNode: true, maxUnavailable: 1 })], {
      pools: { workers: 3 },
      cloud: { zones: ["a", "b", "c"] },
    });
    sim.world.cloud.traits.zones = ["a", "b"];
    assertKind(await roll(sim, sim.goal("workers", quick())), "stopped", /fits on no other node .*zone of volume/);
    assert.deepEqual([sim.checker.record().short, sim.checker.safetyViolations()], [[], []]);
  });

  it("waits for volumes to detach", async () => {
    const sim = await pool([daemonSet("network"), statefulSet("db", 1, { volumes: 10, detachMs: 200_000 })]);
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.ok(sim.checker.record().seconds > 200);
  });

  it("releases the pods of a server that is off, and never forces one that is only unreachable", async () => {
    for (const [fault, kind] of [
      ["stop", "done"],
      ["makeUnreachable", "stopped"],
    ]) {
      const sim = await pool([statefulSet("one", 1, { minAvailable: 1, on: blue(0) }), deployment("web", 4)]);
      sim.world.servers[fault]("workers-blue-0");
      await sim.clock.advance(60_000);
      sim.resetChecker();
      assertKind(await roll(sim, sim.goal("workers", quick())), kind);
      assert.deepEqual(
        [sim.images()[OLD_IMAGE], sim.checker.safetyViolations()],
        [kind === "done" ? undefined : 1, []],
      );
    }
  });

  it("moves a webhook's only pod while nothing else moves", async () => {
    const sim = await pool([...shop(), deployment("webhook", 1, { on: blue(0) })]);
    sim.world.store.apply({
      kind: "webhooks",
      backends: [{ webhook: "w", namespace: "default", selector: selectorOf({ app: "webhook" }) }],
    });
    const unguarded = [];
    sim.world.disruption.webhooks.push((pod) => {
      if (!sim.pods("webhook").some(({ ready, deletionDeadline }) => ready && !deletionDeadline))
        unguarded.push(pod.name);
    });
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(unguarded, []);
  });
});

describe("several pools, on the model", () => {
  const pools = { a: 3, b: 3, c: 3 };
  const together = async (sim, goals) => {
    const outcomes = await sim.clock.run(launch(sim, goals).outcomes);
    await sim.clock.advance(60_000);
    assert.deepEqual(sim.checker.violations(...goals), []);
    return outcomes.map(({ kind }) => kind);
  };

  for (const quota of [{}, { instances: 2 }]) {
    it(`roll together and move each pod once, with a quota of ${JSON.stringify(quota)}`, async () => {
      const sim = await adopted({ ...standardMix({ pools }), quota });
      assert.deepEqual(
        await together(
          sim,
          ["a", "b", "c"].map((name) => sim.goal(name, quick())),
        ),
        ["done", "done", "done"],
      );
      assert.equal(sim.checker.record().movesPerPod, 1);
    });
  }

  it("roll back only the one whose image is broken", async () => {
    const sim = await adopted({ pools, workloads: shop(), images: { bad: { node: "neverReady" } } });
    assert.deepEqual(await together(sim, [sim.goal("a", quick()), sim.goal("b", quick({}, { image: "bad" }))]), [
      "done",
      "rolledBack",
    ]);
  });

  it("keep pods off a pool that rolls later", async () => {
    const sim = await adopted({ pools: { a: 3, b: 3 }, workloads: shop() });
    await rollCleanly(sim, sim.goal("a", quick({ maxSurge: 1 }), { avoid: ["b"] }));
    await rollCleanly(sim, sim.goal("b", quick()));
    assert.equal(sim.checker.record().movesPerPod, 1);
  });
});
