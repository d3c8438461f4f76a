/** Steps that cannot be undone are refused, or named before they are taken. */
import assert from "node:assert/strict";
import {
  adopted,
  asControlPlane,
  deployment,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  roll,
} from "../../../support/model/index.ts";
import { planOf } from "../forecast/support.ts";
import { assertKind, assertRefused, groupSizes, nodes, quick, rollCleanly } from "../support.ts";

describe("a pool whose old image no longer boots", () => {
  const RETIRED = { rollbackBlockedReason: "the cloud no longer boots image image-old" };
  const workloads = [deployment("web", 6, { maxUnavailable: 2 })];

  it("is told in its plan that there is no way back", async () => {
    const sim = await adopted({ pools: { workers: { size: 3, image: "missing" } } });
    const [{ verdict, warnings }] = (await planOf(sim, [sim.goal("workers", quick({ maxSurge: 1 }))])).pools;
    assert.equal(verdict, "ready");
    assert.match(warnings.join(), /no way back .* no longer boots image missing/);
  });

  it("still has its update hooks bring a node that lags up to date", async () => {
    const sim = await adopted({ pools: { workers: 2 } });
    sim.world.hooks.script = ({ serverId }) => sim.world.servers.restart(serverId, { reports: { osImage: "os-2" } });
    const inPlace = { method: "hook", version: "os-2" };
    const goal = sim.goal(
      "workers",
      quick({}, { image: OLD_IMAGE, inPlace, hooks: { update: [{ run: ["true"] }] } }),
      RETIRED,
    );
    assertKind(await roll(sim, goal), "done");
    sim.world.store.updateNode("workers-blue-0", { osImage: "os-1" });
    assertKind(await roll(sim, goal), "done");
    assert.equal(sim.world.hooks.runs.length, 3);
  });

  it("still rolls back while all its old servers stand", async () => {
    const sim = await adopted({ pools: { workers: 3 }, workloads, images: { [NEW_IMAGE]: { node: "neverReady" } } });
    const outcome = await roll(sim, sim.goal("workers", quick({ maxSurge: 1 }), RETIRED));
    assertKind(outcome, "rolledBack");
    assert.match(outcome.notices.join(), /warning: There is no way back once/);
    assert.deepEqual(groupSizes(sim), { "workers-blue": 3 });
  });

  it("stops whole once one has gone, refuses the old config, and goes on to a third image", async () => {
    const sim = await adopted({ pools: { workers: 3 }, workloads });
    const goal = (image) => sim.goal("workers", quick({ maxSurge: 1 }, { image }), RETIRED);
    const run = launch(sim, [goal(NEW_IMAGE)]);
    await sim.clock.until(() => groupSizes(sim)["workers-blue"] === 2);
    sim.world.servers.images.set(NEW_IMAGE, { node: "neverReady" });
    const [outcome] = await sim.clock.run(run.outcomes);
    assertKind(outcome, "stopped", /was not proven[^]*There is no way back, as the cloud no longer boots/);
    assert.equal(nodes(sim).filter(({ ready, cordoned }) => ready && !cordoned).length, 3);
    assert.equal(groupSizes(sim)["workers-blue"], 2);

    await assertRefused(sim, goal(OLD_IMAGE), /^image: needs servers for node group workers-blue/);
    assertKind(await roll(sim, goal("image-third")), "done");
    assert.deepEqual(sim.images(), { "image-third": 3 });
  });
});

describe("a rebuild that the node could not rejoin from", () => {
  it("is refused, while the pool can still be adopted with that setting and rolled without it", async () => {
    const sim = await adopted({ pools: { workers: 2 }, cloud: { rebuildBlockedReason: "its token has expired" } });
    const inPlace = { method: "rebuild" };
    assertKind(await roll(sim, sim.goal("workers", { image: OLD_IMAGE, inPlace })), "done");
    await assertRefused(sim, sim.goal("workers", { inPlace }), /^inPlace.method: .*as its token has expired/);
    await rollCleanly(sim, sim.goal("workers", quick()));
  });
});

describe("a control plane's quorum", () => {
  const masters = (sim, config = {}, rest = {}, pool = "masters") =>
    asControlPlane(sim.goal(pool, { ...quick(), image: OLD_IMAGE, ...config }, rest));

  async function cluster(pools) {
    const sim = await adopted({ pools });
    sim.world.etcd.runOn(
      "masters",
      Object.keys(pools).map((pool) => `${pool}-blue`),
    );
    for (const pool of Object.keys(pools)) assertKind(await roll(sim, masters(sim, {}, {}, pool)), "done");
    return sim;
  }

  it("is not staked on the successor of a lone member, and that member may grow to three", async () => {
    const sim = await cluster({ masters: 1 });
    const replace = { serverIds: [nodes(sim)[0].serverId], mayStop: false };
    for (const goal of [
      masters(sim, { image: NEW_IMAGE }),
      masters(sim, { image: NEW_IMAGE, size: 3 }),
      masters(sim, {}, { replace }),
    ]) {
      await assertRefused(sim, goal, /^size: is too small: etcd has one member/);
    }
    assertKind(await roll(sim, masters(sim, { size: 3 })), "done");
    assertKind(await roll(sim, masters(sim, { size: 3, image: NEW_IMAGE })), "done");
    assert.equal(sim.world.etcd.members.size, 3);
  });

  it("keeps a lone member from growing where the second would join as a voter", async () => {
    const sim = await cluster({ masters: 1 });
    sim.world.store.updateNode("masters-blue-0", { kubeletVersion: "v1.28.9" });
    await assertRefused(sim, masters(sim, { size: 3 }), /^size: cannot grow from one etcd member/);
  });

  it("keeps the only API server from going first", async () => {
    const sim = await adopted({ pools: { masters: 1 } });
    const goal = masters(sim, quick({ maxSurge: 0, maxUnavailable: 1 }, { image: NEW_IMAGE }));
    const external = { ...goal, spec: { ...goal.spec, controlPlane: { externalEtcd: true } } };
    await assertRefused(sim, external, /the only API server would go/);
  });

  it("refuses to force a part of the control plane out, and drains it member by member", async () => {
    const sim = await cluster({ masters: 2, rest: 1 });
    const deleted = (onDelete) => masters(sim, { onDelete }, { kind: "delete" });
    await assertRefused(sim, deleted("force"), /^onDelete: cannot be force while node rest-blue-0 stays/);
    assertKind(await roll(sim, deleted("drain")), "done");
    const { members, lostQuorum } = sim.world.etcd;
    assert.deepEqual([members.size, lostQuorum, sim.world.servers.all.size], [1, false, 1]);
  });

  it("lets the whole control plane be forced out", async () => {
    const sim = await cluster({ masters: 2, rest: 1 });
    const goals = ["masters", "rest"].map((pool) => masters(sim, { onDelete: "force" }, { kind: "delete" }, pool));
    for (const outcome of await sim.clock.run(launch(sim, goals).outcomes)) assertKind(outcome, "done");
    assert.equal(sim.world.servers.all.size, 0);
  });
});
