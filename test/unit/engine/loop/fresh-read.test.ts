/** Something changes between a decision and its action, where no watch or poll can have shown it yet. */
import assert from "node:assert/strict";
import { memberLossBlockedReason } from "../../../../src/engine/model/etcd-quorum.ts";
import {
  adopted,
  asControlPlane,
  deployment,
  job,
  launch,
  OLD_IMAGE,
  ownerless,
  roll,
  statefulSet,
  NO_REMOVE_BY_NAME,
} from "../../../support/model/index.ts";
import { assertKind, journalOf, logCalls, quick, rollCleanly } from "../support.ts";

const FIRST = "workers-blue-0";
const pool = (size = 1, rest = {}) => adopted({ pools: { workers: size }, workloads: [], ...rest });

/** Runs `change` just before the first such call, and keeps what it does from the watches. */
function unseenBefore(sim, kind, change, applies = () => true) {
  const stop = sim.world.calls.intercept(
    (call) => {
      if (call.kind !== kind || call.phase !== "before" || !applies()) return;
      stop();
      sim.world.timing.watchLagMs = 3_600_000;
      change();
    },
    { reads: true },
  );
}

/** The calls of this kind within the first minutes of a run. */
async function callsDuring(sim, goal, kind) {
  const calls = logCalls(sim, kind);
  launch(sim, [goal]);
  await sim.clock.advance(120_000);
  return calls;
}

function strayPodOn(sim, nodeName) {
  const object = { ...sim.pods()[0], uid: "stray", name: "stray", nodeName, deletionDeadline: undefined };
  sim.world.store.apply({ kind: "pod", object });
}

const cordonedNode = (sim) =>
  [...sim.world.store.nodes.values()].find(({ name, cordoned }) => cordoned && name.includes("blue"));
const withPods = (size) => pool(size, { workloads: [deployment("web", 2, { startMs: 100, stopMs: 100 })] });

describe("the fresh read before a server goes", () => {
  const changes = {
    "a pod": (sim) => strayPodOn(sim, FIRST),
    "a volume": ({ world }) => world.store.updateNode(FIRST, { attachedVolumes: ["late"] }),
    "its cordon lifted": ({ world }) => world.store.updateNode(FIRST, { cordoned: false }),
    "lost its Node": ({ world: { store } }) =>
      store.apply({ kind: "node", object: store.nodes.get(FIRST), removed: true }),
    "lost its lock": ({ world }) => world.lock.force("paused"),
  };

  it("lets a server go that is as it was seen", async () => {
    const sim = await withPods(1);
    assert.equal((await callsDuring(sim, sim.goal("workers", quick()), "driver.empty")).length, 1);
  });

  for (const [what, change] of Object.entries(changes)) {
    it(`removes no server that has ${what}`, async () => {
      const sim = await withPods(1);
      unseenBefore(sim, "cluster.listNodes", () => change(sim));
      assert.deepEqual(await callsDuring(sim, sim.goal("workers", quick()), "driver.empty"), []);
    });
  }

  it("rebuilds no server that has a pod", async () => {
    const sim = await withPods(2);
    unseenBefore(sim, "cluster.listNodes", () => strayPodOn(sim, cordonedNode(sim).name));
    const goal = sim.goal("workers", quick({}, { inPlace: { method: "rebuild" } }));
    assert.deepEqual(await callsDuring(sim, goal, "driver.rebuildServer"), []);
  });

  for (const [what, change] of Object.entries({
    "its node has a pod": (sim) => strayPodOn(sim, cordonedNode(sim).name),
    "another has gone down": (sim) => sim.world.etcd.broken.add([...sim.world.etcd.members.keys()].at(-1)),
  })) {
    it(`removes no etcd member if ${what}`, async () => {
      const sim = await withPods(3);
      sim.world.etcd.runOn("workers", ["workers-blue"]);
      unseenBefore(sim, "cluster.listNodes", () => change(sim));
      assert.deepEqual(await callsDuring(sim, asControlPlane(sim.goal("workers", quick())), "etcd.remove"), []);
    });
  }

  it("removes no server whose Node bears only its name", async () => {
    const sim = await withPods(1);
    sim.world.store.onNode.push(({ name, serverId }) => {
      if (name !== FIRST && serverId !== "elsewhere") sim.world.store.updateNode(name, { serverId: "elsewhere" });
    });
    sim.world.cloud.observe = (
      (observe) => () =>
        observe([])
    )(sim.world.cloud.observe.bind(sim.world.cloud));
    assertKind(await roll(sim, sim.goal("workers", quick())), "stopped", /Set that Node's providerID/);
    assert.equal(sim.world.servers.all.size, 2);
  });

  it("stops no server whose node is back", async () => {
    const sim = await withPods(1);
    const serverIds = [...sim.world.servers.all.keys()];
    sim.world.servers.makeUnreachable(FIRST);
    await sim.clock.advance(60_000);
    unseenBefore(sim, "cluster.listNodes", () => sim.world.servers.recover(FIRST));
    const goal = sim.goal("workers", { image: OLD_IMAGE }, { replace: { serverIds, mayStop: true } });
    assert.deepEqual(await callsDuring(sim, goal, "driver.stopServer"), []);
  });

  it("rebuilds no server that has just lost power, as it would stay off", async () => {
    const sim = await pool(2);
    const cordoned = () => [...sim.world.store.nodes.values()].find((node) => node.cordoned);
    unseenBefore(sim, "cluster.readNodes", () => sim.world.servers.stop(cordoned().name), cordoned);
    const goal = sim.goal("workers", quick({}, { inPlace: { method: "rebuild" } }));
    assert.deepEqual(await callsDuring(sim, goal, "driver.rebuildServer"), []);
  });

  it("evicts no pod before the journal says that pods are moving", async () => {
    const sim = await withPods(1);
    const isJournalled = [];
    sim.world.calls.intercept(({ kind, phase }) => {
      if (kind === "cluster.evict" && phase === "before")
        isJournalled.push("evictingUntil" in journalOf(sim).operation);
    });
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(new Set(isJournalled), new Set([true]));
  });

  it("puts no node out of service whose server has started again", async () => {
    const sim = await withPods(1);
    const [id] = sim.world.servers.all.keys();
    sim.world.servers.stop(FIRST);
    await sim.clock.advance(60_000);
    const { cloud } = sim.world;
    const observe = cloud.observe.bind(cloud);
    const [off] = observe([]).groups.get("workers-blue").members;
    sim.world.servers.recover(id);
    cloud.observe = (nodes) => {
      const view = observe(nodes);
      return {
        ...view,
        groups: new Map(view.groups).set("workers-blue", { ...view.groups.get("workers-blue"), members: [off] }),
      };
    };
    await callsDuring(sim, sim.goal("workers", quick()), "cluster.patchNode");
    assert.deepEqual(sim.checker.record().undrained, []);
  });

  it("deletes no Node whose server a list has only missed", async () => {
    const sim = await withPods(2);
    const { cloud, store } = sim.world;
    const observe = cloud.observe.bind(cloud);
    cloud.observe = (nodes) => {
      const view = observe(nodes);
      const blue = view.groups.get("workers-blue");
      const groups = new Map(view.groups).set(blue.name, {
        ...blue,
        members: blue.members.slice(1),
        staleNodes: [FIRST],
      });
      return { ...view, groups };
    };
    await callsDuring(sim, sim.goal("workers", quick()), "cluster.deleteNode");
    assert.ok(store.nodes.has(FIRST));
  });
});

describe("what the checks up front cannot have seen", () => {
  it("keeps a pod with no owner that came since", async () => {
    const sim = await pool();
    const { outcomes } = launch(sim, [sim.goal("workers", quick({ drainTimeout: "1m" }))]);
    await sim.clock.advance(1000);
    sim.deploy(ownerless("late"));
    assertKind((await sim.clock.run(outcomes))[0], "stopped", /late/);
    assert.equal(sim.checker.record().moves, 0);
  });

  it("keeps the last replica of a workload whose budget would allow both to go", async () => {
    const workloads = [deployment("web", 2, { maxUnavailable: "100%", startMs: 60_000 })];
    const sim = await pool(1, { pools: { workers: 1, other: 0 }, workloads });
    await roll(sim, sim.adoption("other", { size: 1 }));
    sim.resetChecker();
    assertKind(await roll(sim, sim.goal("workers", quick(), { kind: "delete" })), "done");
    assert.equal(sim.checker.record().lowestReady["Deployment default/web"], 1);
  });

  it("removes no drained node ahead of a busy one where the driver would pick the victim", async () => {
    const sim = await pool(3, {
      cloud: NO_REMOVE_BY_NAME,
      workloads: [deployment("web", 3), job("batch", 1, { runMs: 600_000 })],
    });
    const shrinks = logCalls(sim, "driver.remove");
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(shrinks, []);
  });

  it("charges a budget for pods whose server is gone, before Kubernetes does", async () => {
    const workloads = [deployment("web", 4, { maxUnavailable: 1, onePerNode: true })];
    const sim = await pool(4, { workloads, timing: { bootMs: 5000 } });
    const { outcomes } = launch(sim, [sim.goal("workers", quick())]);
    await sim.clock.advance(1000);
    sim.world.servers.discard(FIRST);
    assertKind((await sim.clock.run(outcomes))[0], "done");
    assert.deepEqual(sim.checker.record().budgetsBroken, []);
  });

  it("keeps a dead node until Kubernetes has freed its volumes, which takes minutes once the Node is gone", async () => {
    const sim = await pool(1, { workloads: [statefulSet("db", 1, { volumes: 1 })] });
    sim.world.servers.stop(FIRST);
    await sim.clock.advance(60_000);
    launch(sim, [sim.goal("workers", quick())]);
    await sim.clock.advance(90_000);
    assert.deepEqual([sim.pods("db").map(({ ready }) => ready), sim.images()[OLD_IMAGE]], [[true], undefined]);
  });

  it("runs the postDrain hooks only once the volumes have detached", async () => {
    const workloads = [statefulSet("db", 1, { volumes: 1, detachMs: 20 * 60_000 })];
    const sim = await pool(1, { workloads });
    const start = sim.clock.now();
    await rollCleanly(
      sim,
      sim.goal("workers", quick({ readyTimeout: "1h" }, { hooks: { postDrain: [{ run: ["true"] }] } })),
    );
    assert.ok(sim.world.hooks.runs[0].startedAt - start > 20 * 60_000);
  });
});

describe("a Nova pool that gives up a zone", () => {
  it("is refused while a pod's volume is there", async () => {
    const sim = await pool(2, {
      cloud: { zones: ["a", "b"] },
      workloads: [statefulSet("db", 2, { volumes: 1, onePerNode: true })],
    });
    const inZones = (zones) =>
      sim.goal("workers", quick({}, { adopt: undefined, nova: { networks: ["private"], zones } }));
    assertKind(await roll(sim, inZones(["a", "c"])), "refused", /default\/db-. cannot be moved.*no node could run it/);
    assertKind(await roll(sim, inZones(["b", "a"])), "done");
  });
});

describe("memberLossBlockedReason", () => {
  const etcd = (states) =>
    [...states].map((state, index) => ({
      id: `${index}`,
      name: `m${index}`,
      hosts: [],
      leader: false,
      learner: state === "l",
      unhealthyReason: state === "x" ? "is down" : undefined,
    }));
  for (const [states, leaves, expected] of [
    ["ooo", true, undefined],
    ["ooo", false, undefined],
    ["oo", true, undefined],
    ["xoo", true, undefined],
    ["oo", false, /left with 1 healthy members, and needs 2/],
    ["o", true, /left with 0/],
    ["xxo", true, /left with 1 healthy members, and needs 2/],
    ["oooox", true, /m4 is down/],
    ["oool", true, /m3 is still a learner/],
  ]) {
    it(`${expected ? "objects" : "agrees"} to ${leaves ? "removing" : "restarting"} the first of ${states}`, () => {
      const members = etcd(states);
      const reason = memberLossBlockedReason(members, members.slice(0, 1), leaves);
      if (expected) assert.match(reason, expected);
      else assert.equal(reason, undefined);
    });
  }
});
