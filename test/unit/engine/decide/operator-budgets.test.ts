import assert from "node:assert/strict";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { adopted, deployment, operatorManaged, roll } from "../../../support/model/index.ts";
import { runOperator, setBudget } from "../../../support/model/operators.ts";
import { planAhead } from "../../../support/model/plans.ts";
import * as make from "../../../support/objects.ts";
import { assertKind, assertRefused, lowestReady, MINUTE, quick, rollCleanly } from "../support.ts";

const web = deployment("web", 4, { maxUnavailable: 1 });
const pool = (workloads, rest = {}) => adopted({ pools: { workers: 3 }, workloads: [web, ...workloads], ...rest });

describe("budgets that open for one failure domain at a time, on the model", () => {
  const names = ["osd-0", "osd-1", "osd-2"];
  const budgetOf = (name, labels, maxUnavailable) =>
    make.budget(name, { selector: selectorOf(labels), maxUnavailable, operatorManaged: true });

  /** While an OSD is down and for five minutes after, the others may not go, as in Rook's clusterdisruption/osd.go. */
  async function ceph() {
    const osd = (name, at) =>
      deployment(name, 1, {
        exclusive: true,
        volumes: 1,
        on: [`workers-blue-${at}`],
        pod: { labels: { ceph: "osd" } },
      });
    const sim = await pool(names.map(osd));
    const downAt = [];
    let down;
    let cleanAt = 0;
    const isUp = (name) => sim.pods(name).some(({ ready, deletionDeadline }) => ready && !deletionDeadline);
    const trigger = runOperator(sim, () => {
      const missing = names.find((name) => !isUp(name));
      if (missing && missing !== down) downAt.push(sim.clock.now());
      if (missing) [down, cleanAt] = [missing, sim.clock.now() + 5 * MINUTE];
      if (sim.clock.now() >= cleanAt) down = undefined;
      else sim.clock.scheduleWithFullDelay(15_000, () => trigger());
      for (const name of names) setBudget(sim, budgetOf(name, { app: name }, 0), down !== undefined && name !== down);
      setBudget(sim, budgetOf("osd", { ceph: "osd" }, 1), down === undefined);
    });
    return { sim, downAt };
  }

  it("moves the next daemon only once the data is clean", async () => {
    const { sim, downAt } = await ceph();
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(
      downAt.slice(1).map((at, index) => at - downAt[index] > 5 * MINUTE),
      [true, true],
    );
  });

  it("does not refuse a pod that its operator has under two budgets for a moment", async () => {
    const { sim } = await ceph();
    const second = budgetOf("second", { app: "osd-0" }, 0);
    setBudget(sim, second, true);
    const goal = sim.goal("workers", quick());
    assert.equal((await planAhead(sim, goal)).verdict, "ready");
    sim.clock.scheduleWithFullDelay(MINUTE, () => setBudget(sim, second, false));
    await rollCleanly(sim, goal);
  });
});

describe("an operator that moves its pods itself when they are evicted, on the model", () => {
  for (const [mode, minAvailable, answer] of [
    ["denies the eviction", 5, "will be rolled"],
    ["leaves it to the budget", 6, undefined],
  ]) {
    it(`gets drainTimeout afresh for each pod if its webhook ${mode}`, async () => {
      const sim = await pool([operatorManaged("kafka", 6, { minAvailable })]);
      const { store, clock, disruption } = sim.world;
      const marked = new Set();
      const rollNext = () => {
        const pod = sim.pods("kafka").find(({ uid }) => marked.has(uid));
        if (pod) store.deletePod(pod.uid);
        clock.scheduleWithFullDelay(25 * MINUTE, rollNext);
      };
      clock.scheduleWithFullDelay(25 * MINUTE, rollNext);
      disruption.webhooks.push(({ labels, uid }) => (labels.app === "kafka" && marked.add(uid) ? answer : undefined));
      const lowest = lowestReady(sim, "kafka");
      await rollCleanly(sim, sim.goal("workers", quick()));
      assert.equal(lowest.count, 5);
    });
  }

  it("is asked again if the API server turned the first eviction away", async () => {
    const sim = await pool([operatorManaged("kafka", 3, { minAvailable: 3 })]);
    const { store, clock, disruption } = sim.world;
    const evict = disruption.evict.bind(disruption);
    const asked = new Set();
    disruption.evict = (pod) => {
      if (pod.labels.app !== "kafka") return evict(pod);
      if (asked.has(pod.uid)) clock.scheduleWithFullDelay(1000, () => store.deletePod(pod.uid));
      const reply = asked.has(pod.uid) ? evict(pod) : { kind: "refused", by: "server", message: "Too many requests" };
      asked.add(pod.uid);
      return reply;
    };
    await rollCleanly(sim, sim.goal("workers", quick()));
  });
});

describe("a budget whose sync fails, on the model", () => {
  const syncError = "things.example.com does not implement the scale subresource";
  const broken = make.budget("thing", { maxUnavailable: 1, syncError, observed: false, allowed: 0 });

  it("is refused with its cause, and a remedy that works", async () => {
    const sim = await pool([operatorManaged("thing", 3)], { budgets: [broken] });
    await assertRefused(sim, sim.goal("workers"), /scale subresource\. Give it a whole number as minAvailable/);
    sim.world.store.apply({ kind: "budget", object: make.budget("thing", { minAvailable: 2, observed: false }) });
    await sim.clock.advance(MINUTE);
    await rollCleanly(sim, sim.goal("workers", quick()));
  });

  it("stops the drain with its cause if it appears in mid-rollout", async () => {
    const sim = await pool([operatorManaged("thing", 3)]);
    sim.clock.scheduleWithFullDelay(10_000, () => setBudget(sim, broken, true));
    assertKind(
      await roll(sim, sim.goal("workers", quick())),
      "stopped",
      /cannot work out its status.*scale subresource/,
    );
  });
});
