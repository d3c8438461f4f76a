import assert from "node:assert/strict";
import * as fc from "fast-check";
import { renderPlan } from "../../../../src/reports/plan/index.ts";
import { simulateRun } from "../../../../src/engine/forecast/forecast.ts";
import { blockerOf } from "../../../../src/engine/forecast/plan.ts";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import {
  adopted,
  deployment,
  launch,
  NEW_IMAGE,
  OLD_IMAGE,
  ownerless,
  randomMix,
  randomRollout,
  roll,
} from "../../../support/model/index.ts";
import { propertyOptions } from "../../../support/model/property-options.ts";
import { HOST } from "../../../support/objects.ts";
import { assertKind, assertRefused, logCalls, nodes, quick } from "../support.ts";
import { blockedOf, planOf, rollWithDryRun } from "./support.ts";

const web = deployment("web", 4, { maxUnavailable: 1 });
const strict = (options = {}) => deployment("strict", 2, { minAvailable: 2, ...options });
const dryRunNotices = ({ notices }) => notices.filter((text) => /dry run/.test(text));

/** One node gets a label by hand, and a workload selects it. */
async function addLicensed(sim) {
  const [{ name, labels }] = nodes(sim);
  sim.world.store.updateNode(name, { labels: { ...labels, licence: "a" } });
  sim.deploy(deployment("picky", 1, { cpu: 10, nodeSelector: { licence: "a" } }));
  await sim.clock.advance(60_000);
}

/**
 * Old nodes count as domains with no pod, so the skew soon keeps every further pod off the new ones. The rollout cannot
 * bind these pods itself, because of their ephemeral volumes.
 */
async function addHardSpread(sim) {
  const spread = { selector: selectorOf({ app: "spread" }), topologyKey: HOST, maxSkew: 1, minDomains: 1 };
  const needs = { spread: [{ ...spread, honoursNodeAffinity: true, honoursTaints: false }] };
  const options = { cpu: 10, maxUnavailable: 1, needs, pod: { ephemeralClaims: ["scratch"] } };
  sim.deploy(deployment("spread", 3 * nodes(sim).length, options));
  await sim.clock.advance(60_000);
}

function scaleAwaySpread({ world: { store } }) {
  store.apply({ kind: "workload", object: { ...store.workloads.get("Deployment default/spread"), replicas: 0 } });
}

describe("what only a dry run runs into", () => {
  it("is the same warning in the plan and in the run", async () => {
    const sim = await adopted({ pools: { workers: 3 }, workloads: [web] });
    await addHardSpread(sim);
    const plan = await planOf(sim, [sim.goal("workers")]);
    const [{ blockers, mayFail, warnings }] = plan.pools;
    assert.deepEqual([plan.verdict, plan.estimatedSeconds, blockers], ["ready", null, []]);
    assert.match(mayFail[0], /stopped midway, and the rollout may too\. .*spread.*no other node.*nodeTaintsPolicy/);
    assert.equal(warnings[0], mayFail[0]);
    assert.match(renderPlan(plan, "text"), /^Ready: .*, but workers may fail\./);
    assert.equal(renderPlan(plan, "text").match(/Warning +A dry run/g).length, 1);
    assert.match(renderPlan(plan, "markdown"), /Look out for.*A dry run.*<details>/s);

    const outcome = await rollWithDryRun(sim, sim.goal("workers"));
    assertKind(outcome, "stopped", /spread/);
    assert.deepEqual(dryRunNotices(outcome), [`warning: ${mayFail[0]}`]);
  });

  it("does not stop a cluster that does better than its model", async () => {
    const sim = await adopted({ pools: { workers: 3 }, workloads: [web] });
    await addHardSpread(sim);
    sim.clock.after(10_000, () => scaleAwaySpread(sim));
    const outcome = await rollWithDryRun(sim, sim.goal("workers"));
    assertKind(outcome, "done");
    assert.equal(dryRunNotices(outcome).length, 1);
  });

  it("refuses neither the run that goes on nor the one that goes back", async () => {
    const sim = await adopted({ pools: { workers: 3 }, workloads: [web] });
    await addHardSpread(sim);
    assertKind(await roll(sim, sim.goal("workers")), "stopped");
    assert.equal((await planOf(sim, [sim.goal("workers")])).verdict, "ready");
    assertKind(await rollWithDryRun(sim, sim.goal("workers")), "stopped");
    sim.clock.after(10_000, () => scaleAwaySpread(sim));
    assertKind(await rollWithDryRun(sim, sim.adoption("workers")), "done");
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 3 });
  });

  it("does not call a rollback that was cut short blocked, since the run finishes it", async () => {
    const sim = await adopted({ pools: { workers: 3 }, workloads: [web], images: { [NEW_IMAGE]: { crashes: true } } });
    const { observer, kill } = launch(sim, [sim.goal("workers")]);
    await sim.clock.until(() => observer.reports.at(-1)?.rollingBack);
    kill();
    const [{ verdict, action, mayFail }] = (await planOf(sim, [sim.goal("workers")])).pools;
    assert.deepEqual([verdict, action], ["ready", "rollBack"]);
    assert.match(mayFail[0], /^The run finishes the rollback that is under way/);
    const outcome = await rollWithDryRun(sim, sim.goal("workers"));
    assertKind(outcome, "rolledBack");
    assert.ok(outcome.notices.includes(`warning: ${mayFail[0]}`), outcome.notices.join("\n"));
  });

  it("is left unsaid if the dry run is aborted", async () => {
    const sim = await adopted({ pools: { workers: 3 }, workloads: [web] });
    const outcome = await rollWithDryRun(sim, sim.goal("workers"), (snapshot, requests) => {
      const ending = new AbortController();
      const dryRun = simulateRun(snapshot, requests, ending.signal);
      ending.abort(new Error("It was ended."));
      return dryRun;
    });
    assert.match(dryRunNotices(outcome)[0], /without a dry run\. It was ended/);
  });

  it("costs the run nothing but a warning if the dry run itself fails", async () => {
    const sim = await adopted({ pools: { workers: 3 }, workloads: [web] });
    const outcome = await rollWithDryRun(sim, sim.goal("workers"), () => Promise.reject(new Error("No model.")));
    assertKind(outcome, "done");
    assert.deepEqual(dryRunNotices(outcome), ["warning: The rollout goes on without a dry run. No model."]);
  });
});

describe("a plan of several pools", () => {
  const twoPools = () => adopted({ pools: { a: 2, b: 2 }, workloads: [web, strict({ on: ["b-blue-0", "b-blue-1"] })] });

  it("has the blockers for which a run refuses them all", async () => {
    const sim = await twoPools();
    const goals = [sim.goal("a"), sim.goal("b")];
    for (const options of [{}, { dependsOn: { b: ["a"] } }]) {
      const [a, b] = (await planOf(sim, goals, options)).pools;
      assert.deepEqual([a.verdict, b.verdict], ["ready", "blocked"]);
      const blocked = await blockedOf(sim, goals, options);
      assert.deepEqual(
        blocked.map(({ name, blockers }) => [name, blockers.map(blockerOf)]),
        [["b", b.blockers]],
      );
    }
  });

  it("holds no pool back while one is under way, or for a pool that does not change", async () => {
    const sim = await twoPools();
    assert.deepEqual(await blockedOf(sim, [sim.goal("a"), sim.adoption("b")]), []);
    assertKind(await roll(sim, sim.goal("a", quick({ maxRunTime: "10s" }))), "stopped");
    for (const a of [sim.goal("a"), sim.adoption("a")]) assert.deepEqual(await blockedOf(sim, [a, sim.goal("b")]), []);
  });

  it("counts on the room that a new pool makes for one that waits for it", async () => {
    const sim = await adopted({ pools: { old: 3 }, workloads: [deployment("big", 3, { cpu: 3000 })] });
    const [shrink, create] = [sim.adoption("old", { size: 1 }), sim.goal("fresh", { size: 2 })];
    const inOrder = { dependsOn: { old: ["fresh"] } };
    assert.equal((await planOf(sim, [shrink])).verdict, "blocked");
    assert.equal((await planOf(sim, [sim.goal("fresh", { size: 1 }), shrink], inOrder)).verdict, "blocked");
    const plan = await planOf(sim, [create, shrink], inOrder);
    assert.deepEqual([plan.verdict, plan.pools.flatMap(({ mayFail }) => mayFail)], ["ready", []]);
    assert.deepEqual(await blockedOf(sim, [create, shrink], inOrder), []);
    for (const goal of [create, shrink]) assertKind(await roll(sim, goal), "done");
  });

  it("does not refuse on behalf of a pool that waits for one it knows nothing of", async () => {
    const sim = await twoPools();
    assert.deepEqual(await blockedOf(sim, [sim.goal("a"), sim.goal("b")], { dependsOn: { b: ["unknown"] } }), []);
  });

  it("only warns of a removal, whose own onDelete it cannot know", async () => {
    const sim = await twoPools();
    const plan = await planOf(sim, [sim.adoption("a")], { scope: "test" });
    assert.deepEqual([plan.verdict, plan.pools[1].action], ["ready", "remove"]);
    assert.match(plan.pools[1].mayFail[0], /removal will be refused, unless .*default\/strict/);
    assertKind(await roll(sim, sim.goal("b", { onDelete: "retain" }, { kind: "delete" })), "done");
    assert.equal((await planOf(sim, [], { scope: "test", keepsUndeclared: true })).verdict, "unchanged");
  });

  it("knows the pools of a stack that was renamed by their owners' ids, as the run does", async () => {
    const sim = await adopted({ pools: { workers: 2 }, workloads: [web] });
    const owner = { id: "owner-of-workers", name: "renamed", scope: "renamed" };
    const goal = sim.goal("workers", {}, { owner });
    assert.equal(
      (await planOf(sim, [goal], { scope: "renamed", owners: new Map([["workers", owner]]) })).verdict,
      "ready",
    );
    assertKind(await roll(sim, goal), "done");
  });
});

describe("autoscalers and healers in a plan", () => {
  async function autoscaled() {
    const sim = await adopted({ pools: { workers: 2 }, workloads: [web] });
    sim.world.autoscalers.installed = true;
    return sim;
  }

  it("are named where a run would park them", async () => {
    const sim = await autoscaled();
    const plan = await planOf(sim, [sim.goal("workers")]);
    assert.deepEqual([plan.pools[0].parks, plan.parked], [["the autoscaler"], []]);
    assert.match(renderPlan(plan, "text"), /Parks +the autoscaler/);
    assert.deepEqual((await planOf(sim, [sim.adoption("workers", { nodeLabels: { a: "b" } })])).pools[0].parks, []);
  });

  it("are named while they are parked, even if no pool changes", async () => {
    const sim = await autoscaled();
    sim.world.autoscalers.holders.add("workers");
    const plan = await planOf(sim, [sim.adoption("workers")]);
    assert.deepEqual([plan.verdict, plan.parked[0].pools], ["unchanged", ["workers"]]);
    for (const format of ["text", "markdown"]) assert.match(renderPlan(plan, format), /Parked now.*the autoscaler/s);
  });

  it("block the plan and the run alike if they cannot be handed a new generation", async () => {
    const sim = await autoscaled();
    sim.world.autoscalers.configError = "It gives a node group by its uuid.";
    const [{ blockers }] = (await planOf(sim, [sim.goal("workers")])).pools;
    assert.deepEqual(blockers, [
      { path: "", message: sim.world.autoscalers.configError, reason: "AutoscalerConflict" },
    ]);
    await assertRefused(sim, sim.goal("workers"), /by its uuid/);
  });
});

describe("the plan and the run, on random clusters", function () {
  this.timeout(Math.max(600_000, propertyOptions.numRuns * 10_000));

  const COMPLICATIONS = {
    none: () => undefined,
    spentBudget: (sim) => sim.deploy(strict({ cpu: 10 })),
    noOwner: (sim) => sim.deploy(ownerless("stray", { cpu: 10 })),
    handSetLabel: addLicensed,
    neverReady: (sim) => sim.deploy(deployment("ill", 3, { cpu: 10, neverReady: true, maxUnavailable: 1 })),
    everyNode: (sim) => sim.deploy(deployment("wide", nodes(sim).length, { cpu: 10, onePerNode: true })),
    hardSpread: addHardSpread,
    noQuota: (sim) => (sim.world.servers.quota = { ...sim.world.servers.quota, instances: 0 }),
  };
  const CHANGES = { image: {}, flavor: { flavor: "m1.medium" }, shrink: { image: OLD_IMAGE, size: 1 } };

  it("agree on what is refused, and on what is only a warning", async () => {
    const seen = new Set();
    await fc.assert(
      fc.asyncProperty(
        fc.noBias(fc.integer({ min: 1, max: 1_000_000 })),
        fc.noBias(fc.constantFrom(...Object.keys(COMPLICATIONS))),
        fc.noBias(fc.constantFrom("image", ...Object.keys(CHANGES))),
        async (seed, complication, change) => {
          const sim = await adopted(randomMix(seed));
          await COMPLICATIONS[complication](sim);
          await sim.clock.advance(600_000);
          const goal = sim.goal("workers", { ...CHANGES[change], rollout: randomRollout(seed) });
          const [{ verdict, blockers, mayFail }] = (await planOf(sim, [goal])).pools;
          const writes = logCalls(sim);
          const outcome = await rollWithDryRun(sim, goal);
          assert.deepEqual(outcome.fieldErrors?.map(blockerOf) ?? [], blockers);
          assert.equal(verdict, outcome.kind === "refused" ? "blocked" : "ready");
          assert.equal(
            writes.every(({ kind }) => kind.startsWith("lock.")),
            verdict === "blocked",
          );
          assert.deepEqual(
            dryRunNotices(outcome),
            mayFail.map((text) => `warning: ${text}`),
          );
          seen.add(mayFail.length > 0 ? "warned" : verdict);
        },
      ),
      {
        ...propertyOptions,
        examples: [
          [1, "none", "image"],
          [1, "noOwner", "image"],
          [1, "hardSpread", "image"],
        ],
      },
    );
    assert.deepEqual([...seen].sort(), ["blocked", "ready", "warned"]);
  });
});
