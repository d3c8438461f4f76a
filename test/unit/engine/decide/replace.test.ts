import assert from "node:assert/strict";
import { adopted, OLD_IMAGE, roll, NO_REMOVE_BY_NAME } from "../../../support/model/index.ts";
import {
  assertKind,
  assertRefused,
  groupSizes,
  logCalls,
  nodes,
  quick,
  rollCleanly,
  serverIds,
  shop,
} from "../support.ts";

const pool = (rest = {}) => adopted({ pools: { workers: 3 }, workloads: shop(), ...rest });
const idOf = (sim, index) => sim.world.store.nodes.get(`workers-blue-${index}`).serverId;
const replacing = (sim, ids, { mayStop = false, rollout = {} } = {}) =>
  sim.goal("workers", { image: OLD_IMAGE, ...quick(rollout) }, { replace: { serverIds: ids, mayStop } });
const names = (sim) =>
  nodes(sim)
    .map(({ name }) => name)
    .sort();
const SWAPPED = ["workers-blue-0", "workers-blue-2", "workers-blue-3"];

describe("replacing a node, on the model", () => {
  it("proves the new node, then drains the old one, and keeps the count", async () => {
    const sim = await pool();
    await rollCleanly(sim, replacing(sim, [idOf(sim, 1)]));
    assert.deepEqual(names(sim), SWAPPED);
    assert.deepEqual(groupSizes(sim), { "workers-blue": 3 });
    assert.partialDeepStrictEqual(sim.checker.record(), {
      peakServers: 4,
      lowestReadyNodes: { workers: 3 },
      movesPerPod: 1,
    });
  });

  it("removes first where there is no surge", async () => {
    const sim = await pool();
    await rollCleanly(sim, replacing(sim, [idOf(sim, 1)], { rollout: { maxSurge: 0, maxUnavailable: 1 } }));
    assert.deepEqual(names(sim), SWAPPED);
    assert.equal(sim.checker.record().peakServers, 3);
  });

  it("swaps several within a surge of one", async () => {
    const sim = await pool();
    await rollCleanly(sim, replacing(sim, [idOf(sim, 0), idOf(sim, 1)], { rollout: { maxSurge: 1 } }));
    assert.deepEqual(names(sim), ["workers-blue-2", "workers-blue-3", "workers-blue-4"]);
  });

  it("needs no drain and no consent for a server that is off", async () => {
    const sim = await pool();
    const id = idOf(sim, 1);
    sim.world.servers.stop(id);
    await sim.clock.advance(60_000);
    await rollCleanly(sim, replacing(sim, [id]));
    assert.deepEqual(names(sim), SWAPPED);
  });

  it("stops a server that is unreachable, but only with consent", async () => {
    const sim = await pool();
    const id = idOf(sim, 1);
    sim.world.servers.makeUnreachable(id);
    await sim.clock.advance(60_000);
    await assertRefused(sim, replacing(sim, [id]), /workers-blue-1 is unreachable.*--yes/);
    const stops = logCalls(sim, "driver.stopServer");
    sim.checker.isExempt = ({ nodeName }) => nodeName === "workers-blue-1";
    await rollCleanly(sim, replacing(sim, [id], { mayStop: true }));
    assert.deepEqual(
      stops.map(({ subject }) => subject),
      [id],
    );
    assert.deepEqual(names(sim), SWAPPED);
  });

  it("never stops a server that is alive, even with consent", async () => {
    const sim = await pool();
    const stops = logCalls(sim, "driver.stopServer");
    await rollCleanly(sim, replacing(sim, [idOf(sim, 1)], { mayStop: true }));
    assert.deepEqual(stops, []);
  });

  it("keeps the old node if its successor is never proven", async () => {
    const sim = await pool();
    const before = serverIds(sim);
    sim.world.servers.images.set(OLD_IMAGE, { node: "neverReady" });
    assertKind(await roll(sim, replacing(sim, [idOf(sim, 1)])), "rolledBack", /was not proven/);
    assert.deepEqual(serverIds(sim), before);
    assert.equal(sim.checker.record().moves, 0);
  });

  it("gives up a server that never joined, once the run that stopped for it is resumed", async () => {
    const sim = await pool();
    sim.world.servers.discard("workers-blue-1");
    sim.world.servers.images.set(OLD_IMAGE, { node: "neverRegisters" });
    assertKind(await roll(sim, sim.adoption("workers")), "stopped", /has not joined/);
    sim.world.servers.images.clear();
    assertKind(await roll(sim, sim.adoption("workers")), "done");
    assert.deepEqual(names(sim), ["workers-blue-0", "workers-blue-2", "workers-blue-4"]);
  });

  it("refuses another pool's server, a driver that picks its own victims, and a pool that has moved on", async () => {
    const two = await pool({ pools: { workers: 3, other: 1 } });
    await assertRefused(two, replacing(two, [two.world.store.nodes.get("other-blue-0").serverId]), /does not belong/);
    const whole = await pool({ cloud: NO_REMOVE_BY_NAME });
    await assertRefused(whole, replacing(whole, [idOf(whole, 1)]), /cannot swap one server/);
    const sim = await pool();
    const stale = replacing(sim, [idOf(sim, 1)]);
    await rollCleanly(sim, sim.goal("workers", quick()));
    await assertRefused(sim, stale, /has changed, or is rolling out/);
  });
});
