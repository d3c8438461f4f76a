import assert from "node:assert/strict";
import { mayDiscard } from "../../../../src/engine/model/local-data.ts";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import {
  adopted,
  daemonSet,
  deployment,
  job,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  planAhead,
  roll,
  statefulSet,
} from "../../../support/model/index.ts";
import { changeOf, HOST, volume, ZONE } from "../../../support/objects.ts";
import {
  assertKind,
  assertRefused,
  isOld,
  logCalls,
  lowestReady,
  nodes,
  quick,
  rollCleanly,
  serverIds,
} from "../support.ts";

const TOPOLVM = "topology.topolvm.io/node";
const FIRST = "workers-blue-0";
const web = deployment("web", 4, { maxUnavailable: 1 });
const store = (localBy, rest = {}) =>
  statefulSet("db", 3, { maxUnavailable: 1, volumes: 1, onePerNode: true, localBy, ...rest });
const pool = (workloads = [], rest = {}) => adopted({ pools: { workers: 3 }, workloads: [web, ...workloads], ...rest });
const bind = (sim, name, rest) => sim.world.store.apply(changeOf(volume(name, rest)));
const onNode = (name) => ({ nodeAffinity: [selectorOf({ [HOST]: name })], onHost: true });
const rebuild = { inPlace: { method: "rebuild" } };
const writer = (kind, rest = {}) => kind("files", 1, { on: [FIRST], pod: { hostDirectories: ["/data"] }, ...rest });

describe("local data, on the model", () => {
  for (const key of [TOPOLVM, "openebs.io/nodename", HOST]) {
    for (const [how, config] of Object.entries({
      "a surge of 1": quick({ maxSurge: 1 }),
      "a rebuild": quick({}, rebuild),
    })) {
      it(`refuses ${how} over volumes tied by ${key}, and names the claims`, async () => {
        const sim = await pool([store(key)]);
        const pattern = /^(?=[^]*default\/data-0-db-0)(?=[^]*default\/data-0-db-2)[^]*Move the data, or add/;
        await assertRefused(sim, sim.goal("workers", config), pattern);
      });
    }
  }

  it("refuses a rollout over what a Job that has finished wrote to its host", async () => {
    const sim = await pool([writer(job, { runMs: 1000 })]);
    await sim.clock.advance(60_000);
    assert.deepEqual(
      sim.pods("files").map(({ phase }) => phase),
      ["Succeeded"],
    );
    await assertRefused(sim, sim.goal("workers"), /the host directory \/data of Job default\/files/);
  });

  const holders = {
    "a claim that no pod uses": (sim) => bind(sim, "idle", onNode(FIRST)),
    "the claim of a running Job": (sim) => sim.deploy(job("idle", 1, { volumes: 1, localBy: HOST })),
    "a hostPath volume with no affinity": (sim) => bind(sim, "idle", { onHost: true }),
    "a label that was set by hand on some nodes": (sim) => {
      for (const { name, labels } of nodes(sim).slice(0, 2))
        sim.world.store.updateNode(name, { labels: { ...labels, rack: "a" } });
      bind(sim, "idle", { nodeAffinity: [selectorOf({ rack: "a" })] });
    },
  };
  for (const [what, prepare] of Object.entries(holders)) {
    it(`refuses a rollout over ${what}`, async () => {
      const sim = await pool();
      prepare(sim);
      await sim.clock.advance(60_000);
      await assertRefused(
        sim,
        sim.goal("workers"),
        /rollout.discardLocalData: node workers-blue-\d alone holds claim default\/.*idle/,
      );
    });
  }

  it("refuses a rollout over a host directory, unless a DaemonSet writes it", async () => {
    const sim = await pool([writer(statefulSet)]);
    await assertRefused(
      sim,
      sim.goal("workers"),
      /the host directory \/data of StatefulSet default\/files.*add default\/files to/,
    );
    const agents = await pool([daemonSet("files", { pod: { hostDirectories: ["/data"] } })]);
    await rollCleanly(agents, agents.goal("workers", quick()));
  });

  it("refuses a delete, a drain for a guard and a replacement, even of a server that is off", async () => {
    const sim = await pool([], { pools: { workers: 3, others: 3 } });
    bind(sim, "idle", onNode(FIRST));
    const { serverId } = sim.world.store.nodes.get(FIRST);
    sim.world.servers.stop(FIRST);
    const replace = { serverIds: [serverId], mayStop: true };
    for (const rest of [{ kind: "delete" }, { kind: "drain" }, { replace }]) {
      await assertRefused(sim, sim.goal("workers", { image: OLD_IMAGE }, rest), /alone holds claim default\/idle/);
    }
  });

  it("is not held up by a server whose disk is gone", async () => {
    const sim = await pool([], { cloud: { knowsVacancies: true } });
    bind(sim, "idle", onNode(FIRST));
    sim.world.servers.discard(FIRST);
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
  });

  it("shrinks by the servers that hold none, and refuses to shrink further", async () => {
    const sim = await pool();
    for (const name of ["workers-blue-0", "workers-blue-1"]) bind(sim, name, onNode(name));
    await rollCleanly(sim, sim.adoption("workers", { size: 2 }));
    assert.deepEqual(
      nodes(sim).map(({ name }) => name),
      ["workers-blue-0", "workers-blue-1"],
    );
    await assertRefused(sim, sim.adoption("workers", { size: 1 }), /alone holds/);
  });

  it("rolls over zonal and ephemeral volumes, and those that every node of the pool reaches", async () => {
    const cloud = { zones: ["a"], nodeTemplate: () => ({ labels: { "san.example.com/access": "true" } }) };
    const scratch = deployment("scratch", 2, { pod: { ephemeralClaims: ["scratch"] } });
    const sim = await pool([scratch], { cloud });
    bind(sim, "zonal", { nodeAffinity: [selectorOf({ [ZONE]: "a" })] });
    bind(sim, "san", { nodeAffinity: [selectorOf({ "san.example.com/access": "true" })] });
    bind(sim, "scratch", onNode(FIRST));
    await rollCleanly(sim, sim.goal("workers", quick({ maxSurge: 0, maxUnavailable: 1 })));
  });

  it("leaves local volumes alone in an update by hooks, which keeps the disks", async () => {
    const sim = await pool([store(HOST)]);
    sim.world.hooks.script = ({ serverId }) =>
      void sim.world.servers.restart(serverId, { reports: { osImage: "9.2" } });
    const inPlace = { method: "hook", version: "9.2" };
    const before = [...sim.world.store.volumes.keys()];
    await rollCleanly(sim, sim.adoption("workers", quick({}, { inPlace, hooks: { update: [{ run: ["true"] }] } })));
    assert.deepEqual([...sim.world.store.volumes.keys()], before);
  });

  describe("that appears in the middle of a rollout", () => {
    async function assertKept(sim, goal, trigger) {
      let isBound = false;
      const stop = sim.world.calls.intercept(
        ({ kind }) => {
          if (kind !== trigger || isBound) return;
          isBound = true;
          bind(sim, "late", onNode(nodes(sim).find(({ name, cordoned }) => isOld(name) && cordoned).name));
        },
        { reads: true },
      );
      const outcome = await roll(sim, goal);
      stop();
      assertKind(outcome, "stopped", /A server has to stay, as node workers-blue-\d alone holds claim default\/late/);
      const [holder] = sim.world.store.volumes.get("late").nodeAffinity[0][0].values;
      const { serverId, cordoned } = sim.world.store.nodes.get(holder);
      assert.deepEqual([sim.world.servers.all.get(serverId).imageId, cordoned], [OLD_IMAGE, false]);
    }

    it("keeps its server, says why, and goes on once it is named", async () => {
      const sim = await pool();
      await assertKept(sim, sim.goal("workers", quick()), "cluster.evict");
      assert.deepEqual(sim.images(), { [OLD_IMAGE]: 1, [NEW_IMAGE]: 3 });
      const { notices } = await rollCleanly(sim, sim.goal("workers", quick({ discardLocalData: ["default/late"] })));
      assert.match(notices.join(), /This data goes with its servers.*default\/late.*No pod uses these claims/);
    });

    for (const [step, rest] of Object.entries({ removal: {}, rebuild })) {
      it(`is found by the fresh read before a ${step}, while the watch lags`, async () => {
        const sim = await pool([], { timing: { watchLagByKind: { volume: 20_000 } } });
        await assertKept(sim, sim.goal("workers", quick({}, rest)), "cluster.listNodes");
      });
    }

    it("keeps a pod with a host directory where it is", async () => {
      const sim = await pool();
      const { outcomes } = launch(sim, [sim.goal("workers", quick({ onDrainTimeout: "force" }))]);
      await sim.clock.advance(5000);
      sim.deploy(writer(deployment));
      assertKind((await sim.clock.run(outcomes))[0], "stopped", /host directory \/data of Deployment default\/files/);
      assert.deepEqual(
        sim.pods("files").map(({ nodeName, ready }) => [nodeName, ready]),
        [[FIRST, true]],
      );
    });

    it("keeps a new server through a rollback, and still moves its other pods back", async () => {
      const sim = await pool([], { images: { [NEW_IMAGE]: { crashes: ["web"] } } });
      const { outcomes } = launch(sim, [sim.goal("workers")]);
      await sim.clock.until(() => sim.pods("web").some(({ restarts }) => restarts > 0));
      bind(sim, "late", onNode(sim.pods("web").find(({ restarts }) => restarts > 0).nodeName));
      assertKind(
        (await sim.clock.run(outcomes))[0],
        "stopped",
        /The rollback then stopped.*alone holds claim default\/late/,
      );
      assert.deepEqual([sim.images(), sim.checker.record().short], [{ [OLD_IMAGE]: 3, [NEW_IMAGE]: 1 }, []]);
    });
  });

  describe("that the config gives up", () => {
    const consent = { discardLocalData: ["default/data-*-db-*"] };
    const isWhole = (sim) =>
      sim.pods("db").every((pod) => {
        const [{ nodeAffinity }] = sim.world.store.index.volumesOf(pod);
        return pod.ready && nodeAffinity[0][0].values[0] === pod.nodeName;
      });
    const ways = {
      "a full surge": [{}],
      "a surge of 1": [{ maxSurge: 1 }],
      "no surge": [{ maxSurge: 0, maxUnavailable: 1 }],
      "a rebuild": [{}, rebuild],
    };
    for (const [how, [rollout, rest]] of Object.entries(ways)) {
      for (const key of [TOPOLVM, HOST]) {
        it(`moves one replica at a time whatever its budget, with ${how} and volumes tied by ${key}`, async () => {
          const sim = await pool([store(key, { maxUnavailable: 3, parallel: true, startMs: 60_000 })]);
          const before = new Set(sim.world.store.volumes.keys());
          const lowest = lowestReady(sim, "db");
          await rollCleanly(sim, sim.goal("workers", { rollout: { ...rollout, ...consent }, ...rest }));
          const kept = before.intersection(new Set(sim.world.store.volumes.keys()));
          assert.deepEqual([lowest.count, isWhole(sim), kept.size, sim.images()], [2, true, 0, { [NEW_IMAGE]: 3 }]);
        });
      }
    }

    it("goes on from a kill at any write", async () => {
      for (let killAt = 1, wasKilled = true; wasKilled; killAt++) {
        const sim = await pool([store(TOPOLVM)]);
        const lowest = lowestReady(sim, "db");
        const goal = sim.goal("workers", quick({ maxSurge: 1, ...consent }));
        const { outcomes, signal } = launch(sim, [goal], { killAt });
        await sim.clock.run(outcomes).catch(() => undefined);
        wasKilled = signal.aborted;
        await rollCleanly(sim, goal);
        assert.deepEqual([killAt, lowest.count, isWhole(sim)], [killAt, 2, true]);
      }
    });

    const readyStores = (sim) => sim.pods("db").filter(({ ready }) => ready).length;

    it("lets a replica that restarts at the approval gate back onto its node", async () => {
      const sim = await pool([store(TOPOLVM)]);
      const before = [...sim.world.store.volumes.keys()];
      const { observer } = launch(sim, [sim.goal("workers", quick({ approval: true, ...consent }))]);
      await sim.clock.until(() => observer.reports.at(-1)?.phase === "paused");
      for (const { uid } of sim.pods("db")) sim.world.store.deletePod(uid);
      await sim.clock.advance(180_000);
      assert.deepEqual([readyStores(sim), [...sim.world.store.volumes.keys()]], [3, before]);
    });

    it("lets an evicted replica back onto its node when the run is interrupted", async () => {
      const sim = await pool([store(TOPOLVM)]);
      const goal = sim.goal("workers", quick(consent));
      const { outcomes, kill } = launch(sim, [goal], { graceful: true });
      await sim.clock.until(() => sim.pods("db").some(({ deletionDeadline }) => deletionDeadline));
      kill();
      await assert.rejects(sim.clock.run(outcomes), /was interrupted/);
      await sim.clock.advance(180_000);
      assert.equal(readyStores(sim), 3);
      await rollCleanly(sim, goal);
    });

    it("leaves no replica's node cordoned after a stop", async () => {
      const sim = await pool([store(TOPOLVM, { maxUnavailable: 3, parallel: true })]);
      for (const { uid } of sim.pods("db").slice(0, 2)) sim.world.store.updatePod(uid, { ready: false });
      sim.world.store.budgets.forEach((object) => sim.world.store.apply({ kind: "budget", object, removed: true }));
      assertKind(await roll(sim, sim.goal("workers", quick(consent))), "stopped", /its local data would go/);
      assert.deepEqual(
        nodes(sim).filter(({ cordoned }) => cordoned),
        [],
      );
    });

    it("warns of a workload with no other replica, and of a name that matches nothing", async () => {
      const sim = await pool([store(TOPOLVM), statefulSet("db-solo", 1, { volumes: 1, localBy: TOPOLVM })]);
      const discardLocalData = [...consent.discardLocalData, "default/db"];
      const { warnings, lostLabels } = await planAhead(sim, sim.goal("workers", quick({ discardLocalData })));
      assert.match(warnings.join("\n"), /will start empty: StatefulSet default\/db-solo\./);
      assert.match(warnings.join("\n"), /match no claim .*: default\/db\./);
      assert.deepEqual(lostLabels, []);
    });

    it("gives up one replica's data to a bad image, and no more", async () => {
      const sim = await pool([store(TOPOLVM)], { images: { [NEW_IMAGE]: { crashes: ["db"] } } });
      const before = new Set(sim.world.store.volumes.keys());
      assertKind(await roll(sim, sim.goal("workers", { rollout: consent })), "rolledBack", /default\/db/);
      assert.deepEqual([before.intersection(new Set(sim.world.store.volumes.keys())).size, isWhole(sim)], [2, true]);
    });

    it("gives up none while a replica is not Ready for a reason of its own", async () => {
      const sim = await pool([store(TOPOLVM, { maxUnavailable: 3, parallel: true })]);
      for (const { uid } of sim.pods("db").slice(0, 2)) sim.world.store.updatePod(uid, { ready: false });
      sim.world.store.budgets.forEach((budget) =>
        sim.world.store.apply({ kind: "budget", object: budget, removed: true }),
      );
      const replacements = logCalls(sim, "cluster.replaceClaims");
      assertKind(
        await roll(sim, sim.goal("workers", quick(consent))),
        "stopped",
        /default\/db has only 1 of 3 pods Ready/,
      );
      assert.deepEqual(replacements, []);
    });

    it("gives the replica of a server that is off a new volume", async () => {
      const sim = await pool([store(TOPOLVM)]);
      const { serverId } = sim.world.store.nodes.get(FIRST);
      sim.world.servers.stop(FIRST);
      await sim.clock.advance(60_000);
      const replace = { serverIds: [serverId], mayStop: false };
      assertKind(await roll(sim, sim.goal("workers", quick(consent, { image: OLD_IMAGE }), { replace })), "done");
      await sim.clock.advance(60_000);
      assert.deepEqual([serverIds(sim).includes(serverId), sim.pods("db").length, isWhole(sim)], [false, 3, true]);
    });

    it("moves a workload with a host directory", async () => {
      const sim = await pool([writer(statefulSet, { on: undefined })]);
      await rollCleanly(sim, sim.goal("workers", quick({ discardLocalData: ["default/files"] })));
    });
  });

  const patterns = [
    ["shop/data-db-0", "shop/data-db-0", true],
    ["shop/data-db", "shop/data-db-0", false],
    ["shop/data-*", "shop/data-db-0", true],
    ["shop/data-*", "workshop/data-db-0", false],
    ["*/data-*-0", "shop/data-db-0", true],
    ["shop/a*a", "shop/a", false],
    ["shop/a.b", "shop/a-b", false],
    ["*", "shop/data", true],
  ];
  for (const [pattern, name, fits] of patterns) {
    it(`takes ${pattern} ${fits ? "for" : "not for"} ${name}`, () => {
      assert.equal(mayDiscard({ discardLocalData: [pattern] }, { name }), fits);
    });
  }
});
