import assert from "node:assert/strict";
import { adopted, deployment, launch } from "../../../support/model/index.ts";
import { planOf } from "../forecast/support.ts";
import { assertKind, assertRefused, quick, rollCleanly } from "../support.ts";

const UNLIMITED = { instances: Infinity, vcpus: Infinity, ramMiB: Infinity };

/** `usage` is what new groups take, and `old` what the pools' present groups do. */
async function cluster({ pools = { workers: 3 } as object, free, usage, old = usage }) {
  const sim = await adopted({ pools, workloads: [deployment("web", 4, { maxUnavailable: 1 })] });
  const { cloud, servers } = sim.world;
  for (const group of [...cloud.groups.values()]) {
    cloud.groups.set(group.name, { ...group, quotaUsage: old });
    for (const server of cloud.serversOf(group.name)) servers.adopt({ ...server, quotaAmounts: old.perServer });
  }
  cloud.traits.quotaUsageOf = () => usage;
  servers.quota = { ...UNLIMITED, others: free };
  return sim;
}

describe("a quota that a driver names", () => {
  const ports = { perServer: { ports: 2 } };
  const grouped = { perServer: {}, perGroup: { "server groups": 1 } };

  it("lowers the surge, so that no request fails", async () => {
    const sim = await cluster({ free: { ports: 3 }, usage: ports });
    const { notices } = await rollCleanly(sim, sim.goal("workers", quick()));
    assert.match(notices.join(), /surge is lowered from 3 to 1: .*ports: 6 needed, 3 free/);
    assert.doesNotMatch(notices.join(), /Asking again/);
  });

  it("refuses a rollout with no room for one server, and the remedy works", async () => {
    const sim = await cluster({ free: { ports: 1 }, usage: ports });
    await assertRefused(sim, sim.goal("workers", quick()), /ports: 2 needed, 1 free.*maxUnavailable to 1/);
    await rollCleanly(sim, sim.goal("workers", quick({ maxUnavailable: 1 })));
  });

  it("refuses a rollout that would run out at a later step, as the old servers give none back", async () => {
    const sim = await cluster({ free: { volumes: 2 }, usage: { perServer: { volumes: 1 } }, old: { perServer: {} } });
    await assertRefused(sim, sim.goal("workers", quick()), /all 3 servers .*volumes: 3 needed, 2 free.*lower the size/);
  });

  it("refuses a larger flavor whose first server fits, and whose last does not", async () => {
    const sim = await adopted({ pools: { workers: 3 } });
    const goal = sim.goal("workers", quick());
    const flavor = { ...goal.template.flavor, name: "double", vcpus: 2 * goal.template.flavor.vcpus };
    const larger = { ...goal, template: { ...goal.template, flavor } };
    sim.world.servers.quota = { ...UNLIMITED, vcpus: 2 * flavor.vcpus - 1 };
    await assertRefused(sim, larger, new RegExp(`all 3 servers .*cores: ${2 * flavor.vcpus} needed`));
    sim.world.servers.quota = { ...UNLIMITED, vcpus: 2 * flavor.vcpus };
    await rollCleanly(sim, larger);
  });

  it("refuses a group that has more servers than one may", async () => {
    const usage = { perServer: {}, maxServers: { name: "members of a server group", limit: 3 } };
    const sim = await cluster({ free: {}, usage });
    await assertRefused(sim, sim.goal("workers", quick({}, { size: 4 })), /4 servers.* server group is 3/);
    await rollCleanly(sim, sim.goal("workers", quick()));
  });

  it("is summed over the pools of a plan", async () => {
    const sim = await cluster({ pools: { a: 1, b: 1, c: 1 }, free: { "server groups": 2 }, usage: grouped });
    const goals = ["a", "b", "c"].map((name) => sim.goal(name, quick()));
    const { pools } = await planOf(sim, goals);
    assert.deepEqual(
      pools.map(({ verdict }) => verdict),
      ["ready", "ready", "blocked"],
    );
    assert.match(pools[2].blockers[0].message, /server groups: 1 needed, 0 free\) beside what pool a.* b will take/);
  });

  it("lets pools take turns with the last server group, as each deletes its older spare", async () => {
    const sim = await cluster({ pools: { a: 1, b: 1 }, free: { "server groups": 3 }, usage: grouped });
    for (const image of ["image-2", "image-3"]) {
      const goals = ["a", "b"].map((name) => sim.goal(name, quick({}, { image })));
      assert.equal((await planOf(sim, goals)).verdict, "ready");
      for (const outcome of await sim.clock.run(launch(sim, goals).outcomes)) assertKind(outcome, "done");
      assert.equal(sim.world.servers.quota.others["server groups"], 1);
    }
  });

  it("names the spare group that holds the last of a quota", async () => {
    const sim = await cluster({ free: { "server groups": 1 }, usage: grouped });
    await rollCleanly(sim, sim.goal("workers", quick()));
    await assertRefused(sim, sim.goal("workers", quick({}, { image: "image-3" })), /empty node group workers-blue/);
  });
});
