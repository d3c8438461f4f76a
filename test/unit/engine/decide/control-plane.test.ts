import assert from "node:assert/strict";
import { RolloutError } from "../../../../src/lib/errors.ts";
import {
  adopted,
  asControlPlane,
  deployment,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  roll,
} from "../../../support/model/index.ts";
import { assertKind, assertRefused, logCalls, nodes, quick, rollCleanly, serverIds } from "../support.ts";

async function cluster(rest = {}) {
  const sim = await adopted({
    pools: { masters: 3 },
    workloads: [deployment("dns", 2, { maxUnavailable: 1 })],
    ...rest,
  });
  sim.world.etcd.runOn("masters", ["masters-blue"]);
  return sim;
}

const masters = (sim, config = {}, rest = {}) => asControlPlane(sim.goal("masters", { ...quick(), ...config }, rest));

function assertEtcdIsWhole({ world }, size = 3) {
  const { members } = world.etcd.read();
  assert.equal(world.etcd.lostQuorum, false);
  assert.deepEqual(
    members.filter(({ unhealthyReason }) => unhealthyReason),
    [],
  );
  assert.deepEqual(
    members.map(({ name }) => name).sort(),
    nodes({ world })
      .map(({ name }) => name)
      .filter((name) => name.startsWith("masters"))
      .sort(),
  );
  assert.equal(members.length, size);
}

const WAYS = {
  "with a surge": {},
  "with no surge": quick({ maxSurge: 0, maxUnavailable: 3 }),
  "by rebuild": { inPlace: { method: "rebuild" } },
};

describe("a control plane, on the model", () => {
  for (const [way, config] of Object.entries(WAYS)) {
    it(`rolls one node at a time ${way}`, async () => {
      const sim = await cluster();
      let most = 0;
      sim.world.store.onNode.push(() => {
        const draining = nodes(sim).filter(
          ({ cordoned, annotations }) => cordoned && /drain/.test(annotations["node-rollout/mark"]),
        );
        most = Math.max(most, draining.length);
      });
      await rollCleanly(sim, masters(sim, config));
      assert.deepEqual([sim.images(), most], [{ [NEW_IMAGE]: 3 }, 1]);
      assert.ok(sim.checker.record().peakServers <= 4);
      assertEtcdIsWhole(sim);
    });

    for (const traits of [{ breaksEtcd: true }, { breaksEtcd: true, node: "neverRegisters" }]) {
      it(`stops an image with ${Object.keys(traits)} at the first node ${way}`, async () => {
        const sim = await cluster({ images: { [NEW_IMAGE]: traits } });
        let most = 0;
        sim.world.servers.onChange.push(() => (most = Math.max(most, sim.images()[NEW_IMAGE] ?? 0)));
        assertKind(await roll(sim, masters(sim, config)), "rolledBack", /was not proven/);
        assert.deepEqual([sim.images(), most], [{ [OLD_IMAGE]: 3 }, 1]);
        assertEtcdIsWhole(sim);
      });
    }
  }

  it("keeps the members of nodes that an update hook restarts", async () => {
    const sim = await cluster();
    const before = [...sim.world.etcd.members.keys()];
    sim.world.hooks.script = ({ serverId }) => sim.world.servers.restart(serverId, { reports: { osImage: "os-2" } });
    const config = {
      image: OLD_IMAGE,
      inPlace: { method: "hook", version: "os-2" },
      hooks: { update: [{ run: ["true"] }] },
    };
    await rollCleanly(sim, masters(sim, config));
    assert.deepEqual([...sim.world.etcd.members.keys()], before);
    assertEtcdIsWhole(sim);
  });

  it("changes no node whose drain a budget blocks", async () => {
    const sim = await cluster({ workloads: [] });
    const writes = logCalls(sim);
    const run = launch(sim, [masters(sim)]);
    await sim.clock.advance(2000);
    sim.deploy(deployment("pinned", 6, { maxUnavailable: 0 }));
    const [outcome] = await sim.clock.run(run.outcomes);
    assertKind(outcome, "stopped", /budget/);
    assert.deepEqual(
      writes.filter(({ kind }) => /etcd|remove|empty|rebuild/.test(kind)),
      [],
    );
  });

  it("removes each member while its server still runs", async () => {
    const sim = await cluster();
    const writes = logCalls(sim);
    await rollCleanly(sim, masters(sim));
    const steps = writes.flatMap(({ kind }) => /^(etcd|driver)\.(remove|empty)$/.exec(kind)?.[1] ?? []);
    assert.deepEqual(steps, ["etcd", "driver", "etcd", "driver", "etcd", "driver"]);
  });

  it("takes no further node once a member has gone down", async () => {
    const sim = await cluster();
    const [first] = sim.world.etcd.members.keys();
    const run = launch(sim, [masters(sim)]);
    await sim.clock.advance(10_000);
    const joined = [...sim.world.etcd.members.keys()];
    sim.world.etcd.broken.add(first);
    sim.world.calls.intercept(({ kind, subject }) => {
      if (kind === "etcd.remove" && subject !== first) assert.ok(!sim.world.etcd.members.has(first));
    });
    await sim.clock.run(run.outcomes);
    assert.deepEqual([joined.length, sim.world.etcd.lostQuorum], [4, false]);
  });

  it("refuses while a member is down, and replaces its node when asked", async () => {
    const sim = await cluster();
    const [id] = serverIds(sim);
    sim.world.servers.stop(id);
    await sim.clock.advance(60_000);
    await assertRefused(
      sim,
      masters(sim),
      /etcd member masters-blue-0 does not answer.*node-rollout replace masters-blue-0/,
    );
    await rollCleanly(sim, masters(sim, { image: OLD_IMAGE }));
    await rollCleanly(sim, masters(sim, { image: OLD_IMAGE }, { replace: { serverIds: [id], mayStop: false } }));
    assertEtcdIsWhole(sim);
  });

  for (const reapNodesAfterMs of [undefined, 5000]) {
    it(`removes the member of a server that was deleted by hand, with its Node ${reapNodesAfterMs ? "gone" : "left"}`, async () => {
      const sim = await cluster();
      await rollCleanly(sim, masters(sim, { image: OLD_IMAGE }));
      sim.world.servers.reapNodesAfterMs = reapNodesAfterMs;
      sim.world.servers.discard("masters-blue-1");
      await sim.clock.advance(60_000);
      await rollCleanly(sim, masters(sim, { image: OLD_IMAGE }));
      assertEtcdIsWhole(sim);
    });
  }

  it("takes no second member away for a Node that is briefly not Ready", async () => {
    const sim = await cluster({ workloads: [], images: { [NEW_IMAGE]: { bootMs: 100_000 } } });
    const { outcomes } = launch(sim, [masters(sim, WAYS["with no surge"])]);
    await sim.clock.until(() => sim.images()[NEW_IMAGE] === 1);
    const { name } = nodes(sim).find(({ serverId }) => sim.world.servers.all.has(serverId));
    sim.world.store.updateNode(name, { ready: false, badConditions: ["Ready=False: PLEG is not healthy"] });
    await sim.clock.advance(10_000);
    assert.equal(sim.images()[OLD_IMAGE], 2);
    sim.world.store.updateNode(name, { ready: true, badConditions: [] });
    assertKind((await sim.clock.run(outcomes))[0], "done");
  });

  it("keeps a drain through a lapse in reading etcd", async () => {
    const sim = await cluster({ workloads: [deployment("dns", 6, { maxUnavailable: 1 })] });
    const hooks = { preDrain: [{ run: ["true"] }], nodeRestored: [{ run: ["true"] }] };
    const { outcomes } = launch(sim, [masters(sim, { rollout: { soak: "3m" }, hooks })]);
    await sim.clock.advance(150_000);
    sim.world.etcd.read = () => ({ error: "it does not answer" });
    await sim.clock.advance(3000);
    delete sim.world.etcd.read;
    assertKind((await sim.clock.run(outcomes))[0], "done");
    assert.deepEqual(
      sim.world.hooks.runs.map(({ event }) => event),
      ["preDrain", "preDrain", "preDrain"],
    );
  });

  it("does not call it a rollback while a node has lost its member", async () => {
    const sim = await cluster();
    const allow = sim.world.calls.intercept(({ kind, subject }) => {
      if (kind === "driver.rebuildServer")
        throw new RolloutError("CloudError", `Nova refuses the rebuild of ${subject}.`);
    });
    assertKind(await roll(sim, masters(sim, WAYS["by rebuild"])), "stopped", /Nova refuses/);
    allow();
    await rollCleanly(sim, masters(sim, { ...WAYS["by rebuild"], image: OLD_IMAGE }));
    assertEtcdIsWhole(sim);
  });

  it("goes on once the server that an update broke is deleted", async () => {
    const sim = await cluster();
    const config = {
      image: OLD_IMAGE,
      inPlace: { method: "hook", version: "os-2" },
      hooks: { update: [{ run: ["true"] }] },
    };
    sim.world.hooks.script = ({ serverId }) => sim.world.servers.makeUnreachable(serverId);
    assertKind(await roll(sim, masters(sim, config)), "stopped");
    sim.world.servers.discard(sim.world.hooks.runs[0].serverId);
    sim.world.hooks.script = ({ serverId }) => sim.world.servers.restart(serverId, { reports: { osImage: "os-2" } });
    assertKind(await roll(sim, masters(sim, config)), "done");
    assertEtcdIsWhole(sim);
  });

  it("proves the successor of a node that is not Ready first, where no etcd tells what it still does", async () => {
    const sim = await adopted({ pools: { masters: 1 } });
    sim.world.store.updateNode("masters-blue-0", { ready: false, badConditions: ["Ready=False: no network plugin"] });
    const goal = masters(sim, { image: OLD_IMAGE }, { replace: { serverIds: serverIds(sim), mayStop: false } });
    sim.world.servers.images.set(OLD_IMAGE, { node: "neverReady" });
    await roll(sim, { ...goal, spec: { ...goal.spec, controlPlane: { externalEtcd: true } } });
    assert.deepEqual(serverIds(sim), goal.replace.serverIds);
  });

  it("keeps workers off an image that it has just rolled back from", async () => {
    const sim = await cluster({ pools: { masters: 3, workers: 2 }, images: { [NEW_IMAGE]: { breaksEtcd: true } } });
    const [workers] = await sim.clock.run(launch(sim, [sim.goal("workers", quick()), masters(sim)]).outcomes);
    assertKind(workers, "rolledBack", /pool masters, was rolled back/);
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 5 });
  });

  it("grows and shrinks by one member at a time", async () => {
    const sim = await cluster();
    await rollCleanly(sim, masters(sim, { image: OLD_IMAGE, size: 5 }));
    assertEtcdIsWhole(sim, 5);
    sim.resetChecker();
    await rollCleanly(sim, masters(sim, { image: OLD_IMAGE }));
    assertEtcdIsWhole(sim);
  });

  it("refuses to drain itself away, or to take one of two members away", async () => {
    const sim = await cluster({ pools: { masters: 2, workers: 2 } });
    await assertRefused(sim, masters(sim, WAYS["by rebuild"]), /^size: is too small/);
    await assertRefused(sim, masters(sim, {}, { kind: "delete" }), /^onDelete: cannot be drain/);
  });

  it("rolls before the workers, whose kubelet may then be newer", async () => {
    const sim = await cluster({
      pools: { masters: 3, workers: 2 },
      images: { [NEW_IMAGE]: { kubeletVersion: "v1.35.0" } },
    });
    sim.world.calls.intercept(({ kind, subject }) => {
      if (kind === "driver.empty" && subject === "masters-blue") sim.world.version = "v1.35.0";
      if (kind === "driver.create" && subject.startsWith("workers")) assert.equal(sim.images()[OLD_IMAGE], 2);
    });
    const workers = sim.goal("workers", quick(), { imageKubernetesVersion: "v1.35.0" });
    for (const outcome of await sim.clock.run(launch(sim, [workers, masters(sim)]).outcomes))
      assertKind(outcome, "done");
    assert.deepEqual(sim.images(), { [NEW_IMAGE]: 5 });
  });

  it("keeps workers from rolling while it is stopped halfway", async () => {
    const sim = await cluster({ pools: { masters: 3, workers: 2 } });
    assertKind(await roll(sim, masters(sim, quick({ maxRunTime: "30s" }))), "stopped");
    assertKind(await roll(sim, sim.goal("workers", quick())), "stopped", /control plane, pool masters, is unfinished/);
    assert.equal(sim.world.cloud.serversOf("workers-blue").length, 2);
  });
});
