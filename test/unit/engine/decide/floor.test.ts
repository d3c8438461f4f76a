import assert from "node:assert/strict";
import { adopted, deployment, launch } from "../../../support/model/index.ts";
import { quick, rollCleanly } from "../support.ts";

describe("a rollout with no surge", () => {
  for (const maxUnavailable of [1, 2]) {
    it(`has ${maxUnavailable} of its nodes out at most, though all are empty`, async () => {
      const sim = await adopted({ pools: { workers: 6 }, cloud: { knowsVacancies: true }, workloads: [] });
      const counts = [];
      sim.world.calls.intercept(() => {
        const { servers, store } = sim.world;
        // A removal that is decided and then held back is written to the journal again and again, with no end.
        assert.ok(counts.length < 2000, "The rollout makes no progress.");
        counts.push(
          [...store.nodes.values()].filter(({ ready, serverId }) => ready && servers.all.has(serverId)).length,
        );
      });
      await rollCleanly(sim, sim.goal("workers", quick({ maxSurge: 0, maxUnavailable })));
      assert.equal(Math.min(...counts), 6 - maxUnavailable);
    });
  }
});

describe("a node that is lost between a journal entry and its request", () => {
  for (const [request, inPlace] of [
    ["driver.remove", undefined],
    ["driver.rebuildServer", { method: "rebuild" }],
  ]) {
    it(`holds ${request} back until the pool can spare a node again`, async () => {
      const sim = await adopted({
        pools: { workers: 4 },
        cloud: { knowsVacancies: true },
        workloads: [deployment("web", 2, { maxUnavailable: 1 })],
      });
      const goal = sim.goal("workers", quick({ maxSurge: 0, maxUnavailable: 1 }, { inPlace }));
      const { outcomes, kill } = launch(sim, [goal]);
      const stop = sim.world.calls.intercept(
        ({ kind, phase }) => void (kind === request && phase === "before" && kill()),
      );
      await assert.rejects(sim.clock.run(outcomes));
      stop();

      const { servers, store } = sim.world;
      const { serverId } = [...store.nodes.values()].find(({ cordoned }) => !cordoned);
      servers.discard(serverId);
      await sim.clock.advance(60_000);
      const old = new Set(servers.all.keys());
      const isNewcomer = (id) => servers.all.has(id) && !old.has(id);
      const readyAtRequests = [];
      sim.world.calls.intercept(({ kind, phase, subject }) => {
        // A server that takes the lost one's place is rebuilt before it is Ready.
        if (kind === request && phase === "before" && !isNewcomer(subject))
          readyAtRequests.push([...store.nodes.values()].filter(({ ready }) => ready).length);
      });
      await rollCleanly(sim, goal);
      assert.deepEqual(new Set(readyAtRequests), new Set([4]));
    });
  }
});
