import assert from "node:assert/strict";
import { RolloutError } from "../../../../src/lib/errors.ts";
import { adopted, deployment, goalOf, launch, NEW_IMAGE, OLD_IMAGE, roll } from "../../../support/model/index.ts";
import {
  assertKind,
  groupSizes,
  logCalls,
  newServers,
  nodes,
  quick,
  rollCleanly,
  serverIds,
  shop,
} from "../support.ts";

const pool = (image, rest = {}) =>
  adopted({ pools: { workers: 4 }, workloads: shop(), images: { [NEW_IMAGE]: image }, ...rest });

async function assertRolledBack(sim, goal, pattern) {
  const outcome = await roll(sim, goal);
  assertKind(outcome, "rolledBack", pattern);
  await sim.clock.advance(60_000);
  assert.deepEqual([sim.checker.violations(goal), sim.checker.record().short], [[], []]);
  assert.deepEqual(groupSizes(sim), { "workers-blue": 4 });
  assert.doesNotMatch(outcome.notices.join(), /still short/);
  return outcome;
}

describe("failures, on the model", () => {
  const unproven = [
    ["never joins", { node: "neverRegisters" }, /has not joined the cluster/],
    ["never gets Ready", { node: "neverReady" }, /not Ready \(Ready=False/],
    ["never starts its DaemonSet pod", { daemonDelayMs: Infinity }, /of DaemonSet default\/network is not Ready/],
    ["has a kubelet newer than the API server", { kubeletVersion: "v1.35.0" }, /kubelet v1.35.0/],
  ];
  for (const [fault, image, pattern] of unproven) {
    it(`evicts nothing for a node that ${fault}, and saves the diagnostics`, async () => {
      const sim = await pool(image);
      const before = serverIds(sim);
      const outcome = await assertRolledBack(sim, sim.goal("workers"), pattern);
      assert.deepEqual([sim.checker.record().moves, serverIds(sim)], [0, before]);
      const [[name, text]] = sim.world.diagnostics;
      assert.ok(outcome.message.includes(name));
      assert.match(text, /Console log of server/);
    });
  }

  it("deletes the Nodes that joined while its watches were stalled", async () => {
    const sim = await pool({ node: "neverReady" });
    sim.world.calls.intercept(({ kind }) => void (kind === "driver.create" && sim.world.watches.stall()));
    await assertRolledBack(sim, sim.goal("workers"), /has not joined/);
    assert.equal(sim.world.store.nodes.size, 4);
  });

  it("masks what looks secret in a console log", async () => {
    const sim = await pool({ node: "neverRegisters" });
    const portsFor = sim.world.portsFor.bind(sim.world);
    sim.world.portsFor = (signal) => {
      const ports = portsFor(signal);
      return { ...ports, driver: { ...ports.driver, consoleLog: async () => "+ TRUSTEE_PASSWORD=hunter22" } };
    };
    await assertRolledBack(sim, sim.goal("workers"), /has not joined/);
    const [[, text]] = sim.world.diagnostics;
    assert.match(text, /^\+ TRUSTEE_PASSWORD=\[secret\]$/m);
  });

  it("risks one pod on an image that breaks them all", async () => {
    const sim = await pool({ crashes: true });
    const before = serverIds(sim);
    await assertRolledBack(sim, sim.goal("workers", quick()), /did not recover on the new nodes/);
    assert.deepEqual([sim.checker.record().moves, serverIds(sim)], [2, before]);
  });

  for (const rollout of [{}, { maxSurge: 1 }, { maxSurge: 0, maxUnavailable: 1 }]) {
    it(`comes back from an image that breaks one workload, with ${JSON.stringify(rollout)}`, async () => {
      const sim = await pool({ crashes: ["db"] });
      await assertRolledBack(sim, sim.goal("workers", quick(rollout)), /StatefulSet default\/db did not recover/);
      assert.equal(sim.checker.record().lowestReady["StatefulSet default/db"], 2);
    });
  }

  it("needs no boot to undo pods that break during the soak", async () => {
    const sim = await pool({ crashes: ["web"], crashAfterMs: 120_000 });
    const before = serverIds(sim);
    assertKind(await roll(sim, sim.goal("workers")), "rolledBack", /Deployment default\/web/);
    assert.deepEqual([serverIds(sim), sim.checker.leftovers(), sim.checker.record().short], [before, [], []]);
  });

  it("deletes a moved pod that its budget would keep on the broken nodes", async () => {
    const sim = await pool(
      { crashes: true },
      { workloads: [deployment("one", 1, { maxUnavailable: 1, exclusive: true })] },
    );
    const deletes = logCalls(sim, "cluster.deletePod");
    await assertRolledBack(sim, sim.goal("workers", quick()), /Deployment default\/one/);
    assert.equal(deletes.length, 1);
  });

  it("is not rolled back by a workload that was broken before", async () => {
    const sim = await pool({}, { workloads: [...shop(), deployment("sick", 3, { neverReady: true })] });
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.equal(newServers(sim), 4);
  });

  it("rolls back at once when the servers boot another image, even under pause", async () => {
    const sim = await pool({});
    sim.world.calls.intercept(({ kind }) => {
      if (kind === "driver.create") sim.world.cloud.traits.forcedImageId = OLD_IMAGE;
    });
    await assertRolledBack(
      sim,
      sim.goal("workers", quick({ onFailure: "pause" })),
      /takes its image from the cluster template/,
    );
  });

  it("pauses with both generations in place, and goes back when the config does", async () => {
    const sim = await pool({ crashes: true });
    assertKind(await roll(sim, sim.goal("workers", quick({ onFailure: "pause" }))), "stopped", /did not recover/);
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 4, [NEW_IMAGE]: 4 });
    const { journal } = await rollCleanly(sim, sim.adoption("workers"));
    assert.deepEqual([groupSizes(sim), journal.last.outcome], [{ "workers-blue": 4 }, "rolledBack"]);
  });

  it("goes from a paused broken image straight to a third", async () => {
    const sim = await pool({ crashes: ["web"] });
    assertKind(await roll(sim, sim.goal("workers", quick({ onFailure: "pause" }))), "stopped");
    await rollCleanly(sim, sim.goal("workers", quick({}, { image: "image-third" })));
    assert.deepEqual([sim.images(), sim.checker.record().short], [{ "image-third": 4 }, []]);
  });

  it("retries failed servers, but only so often", async () => {
    const lucky = await pool({});
    lucky.world.servers.failingBoots = 2;
    await rollCleanly(lucky, lucky.goal("workers", quick()));
    const unlucky = await pool({});
    unlucky.world.servers.failingBoots = Infinity;
    await assertRolledBack(
      unlucky,
      unlucky.goal("workers", quick()),
      /No valid host was found\. Gave up after 4 attempts/,
    );
  });

  it("leaves nothing of a pool whose creation fails", async () => {
    const sim = await pool({ node: "neverReady" });
    const outcome = await roll(sim, goalOf("extra", { size: 2 }));
    assertKind(outcome, "rolledBack", /new servers were removed/);
    assert.deepEqual([outcome.journal, groupSizes(sim), nodes(sim).length], [undefined, { "workers-blue": 4 }, 4]);
  });

  it("leaves somebody else's cordon in place", async () => {
    const sim = await pool({ crashes: true });
    sim.world.store.updateNode("workers-blue-1", { cordoned: true });
    await assertRolledBack(sim, sim.goal("workers", quick()), /did not recover/);
    assert.deepEqual(
      nodes(sim)
        .filter(({ cordoned }) => cordoned)
        .map(({ name }) => name),
      ["workers-blue-1"],
    );
  });

  it("changes nothing while its lock cannot be renewed or its watch is down, and stops once the lock is lost", async () => {
    const sim = await pool({});
    const { outcomes } = launch(sim, [sim.goal("workers", quick())]);
    await sim.clock.until(() => sim.checker.record().moves > 0);
    const outages = [
      [() => sim.world.lock.force("paused"), () => sim.world.lock.force("held")],
      [() => sim.world.watches.interrupt(), () => sim.world.watches.restore()],
    ];
    for (const [begin, end] of outages) {
      begin();
      await sim.clock.advance(1000);
      const { writes } = sim.world.calls;
      await sim.clock.advance(11 * 60_000);
      assert.equal(sim.world.calls.writes, writes);
      end();
      await sim.clock.until(() => sim.world.calls.writes > writes);
    }
    sim.world.lock.force("lost");
    await assert.rejects(sim.clock.run(outcomes), /Another runner has taken over/);
    await rollCleanly(sim, sim.goal("workers", quick()));
  });

  it("rides out writes that fail or lose their replies", async () => {
    const sim = await pool({});
    sim.world.calls.intercept(({ kind, number, phase }) => {
      const isHit = number % 3 === 0 && (phase === "before") === (number % 2 === 0);
      if (isHit && !kind.startsWith("lock."))
        throw new RolloutError("CloudUnreachable", "The gateway timed out.", { transient: true });
    });
    await rollCleanly(sim, sim.goal("workers", quick({ maxSurge: 2 })));
    assert.equal(newServers(sim), 4);
  });

  it("removes no server on which a fresh read finds a pod that the watch has missed", async () => {
    const sim = await pool({}, { timing: { watchLagByKind: { pod: 3000 } } });
    let hasStrayed = false;
    sim.world.calls.intercept(
      ({ kind }) => {
        if (kind !== "cluster.listNodes" || hasStrayed) return;
        hasStrayed = true;
        sim.deploy(deployment("stray", 1, { on: ["workers-blue-0"] }));
      },
      { reads: true },
    );
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.ok(hasStrayed && !sim.pods("stray")[0].nodeName.startsWith("workers-blue"));
  });

  it("does not blame the image for pods that were unready before, and are Ready for a while after each start", async () => {
    const fading = { crashes: ["web"], crashAfterMs: 50_000, failsBy: "probe" };
    const images = { [OLD_IMAGE]: fading, [NEW_IMAGE]: fading };
    const sim = await pool(fading, { workloads: [deployment("web", 4), deployment("api", 4)], images });
    await sim.clock.advance(120_000);
    assert.ok(sim.pods("web").every(({ ready }) => !ready));
    assertKind(await roll(sim, sim.goal("workers", { rollout: { maxSurge: 1, soak: "2m" } })), "done");
  });
});
