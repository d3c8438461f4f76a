import assert from "node:assert/strict";
import { renderPlan } from "../../../../src/reports/plan/index.ts";
import { adopted, asControlPlane, deployment, NEW_IMAGE, OLD_IMAGE, roll } from "../../../support/model/index.ts";
import { planOf } from "./support.ts";

const MINUTE = 60_000;
const pool = (workloads = [deployment("web", 2)]) => adopted({ pools: { workers: 3 }, workloads });
const rows = ({ changes }) => changes.map(({ key, from, to, effect }) => [key, from, to, effect]);
const sameImage = (sim, config) => sim.goal("workers", { image: OLD_IMAGE, ...config });

describe("the changes in a plan", () => {
  it("are each key with its values and its effect, in text and in Markdown", async () => {
    const sim = await pool();
    const config = { size: 4, revision: "2", magnumLabels: { runtime: "crun" }, nodeLabels: { tier: "web" } };
    const plan = await planOf(sim, [sim.goal("workers", config)]);
    assert.deepEqual(rows(plan.pools[0]), [
      ["image", "name of image-old (image-ol)", "name of image-new (image-ne)", "replace"],
      ["revision", null, "2", "replace"],
      ["magnumLabels.runtime", null, "crun", "replace"],
      ["size", "3", "4", "resize"],
      ["nodeLabels.tier", null, "web", "updateNodes"],
    ]);
    for (const format of ["text", "markdown"])
      assert.match(renderPlan(plan, format), /runtime: not set → crun, which replaces every node/);
  });

  it("show a label that may be a credential only as changed", async () => {
    const sim = await pool();
    const magnumLabels = { grafana_admin_passwd: "hunter2", mirror: "https://me:hunter2@example.com" };
    const plan = await planOf(sim, [sameImage(sim, { magnumLabels })]);
    assert.match(renderPlan(plan, "text"), /grafana_admin_passwd: changed, which replaces every node/);
    assert.doesNotMatch(renderPlan(plan, "json"), /hunter2/);
  });

  it("are those of the way back in a rollback", async () => {
    const sim = await pool();
    const goal = sim.goal("workers", { rollout: { approval: true, whenHeld: "return" } });
    assert.equal((await roll(sim, goal)).kind, "held");
    const [plan] = (await planOf(sim, [sameImage(sim)])).pools;
    assert.equal(plan.action, "rollBack");
    assert.deepEqual(rows(plan), [
      ["image", "name of image-new (image-ne)", "name of image-old (image-ol)", "replace"],
    ]);
  });

  it("replace nothing for another Unicode form, even in the middle of a rollout", async () => {
    const sim = await pool();
    const inForm = (form, rollout = {}) =>
      sim.goal("workers", { revision: "é".normalize(form), magnumLabels: { team: "café".normalize(form) }, rollout });
    assert.equal((await roll(sim, inForm("NFD", { approval: true, whenHeld: "return" }))).kind, "held");
    assert.equal((await planOf(sim, [inForm("NFC")])).pools[0].action, "resume");
    assert.equal((await roll(sim, inForm("NFD"))).kind, "done");
    const [plan] = (await planOf(sim, [inForm("NFC")])).pools;
    assert.deepEqual([plan.action, plan.podsToMove, plan.waves], ["update", 0, []]);
    assert.deepEqual(rows(plan), [["magnumLabels.team", null, null, "none"]]);
  });

  it("are none for taints in another order", async () => {
    const sim = await pool();
    const taints = ["a", "b"].map((key) => ({ key, effect: "PreferNoSchedule" }));
    await roll(sim, sameImage(sim, { taints }));
    assert.equal((await planOf(sim, [sameImage(sim, { taints: taints.toReversed() })])).verdict, "unchanged");
  });

  it("are an update in place, although a node is repaired too", async () => {
    const sim = await pool();
    sim.world.servers.makeUnreachable("workers-blue-1");
    sim.checker.isExempt = ({ nodeName }) => nodeName === "workers-blue-1";
    await sim.clock.advance(35 * MINUTE);
    const goal = sim.goal("workers", { inPlace: { method: "rebuild" }, repairAfter: "30m" });
    const [plan] = (await planOf(sim, [goal])).pools;
    assert.deepEqual([plan.verdict, plan.action, plan.changes[0].effect], ["ready", "updateInPlace", "updateInPlace"]);
  });
});

describe("the Kubernetes version in a plan", () => {
  const versionAt = (sim, offset) => `v1.${Number(sim.world.version.split(".")[1]) + offset}.0`;

  for (const [offset, refusal] of [
    [1, /newer than the API server's/],
    [-3, undefined],
    [-4, /more than 3 minor versions behind/],
  ]) {
    it(`is ${refusal ? "refused" : "accepted"} ${offset} minor versions from the API server, as in a run`, async () => {
      const sim = await pool();
      const [to, apiServer] = [versionAt(sim, offset), sim.world.version];
      const plan = await planOf(sim, [sim.goal("workers")], { versions: { [NEW_IMAGE]: to } });
      const [{ kubernetes, blockers }] = plan.pools;
      assert.deepEqual(kubernetes, { apiServer, from: [apiServer], to, downgrade: offset < 0 });
      assert.equal(renderPlan(plan, "text").includes("Downgrade"), offset < 0);
      assert.match(blockers.map(({ message }) => message).join(), refusal ?? /^$/);
      const outcome = await roll(sim, { ...sim.goal("workers"), imageKubernetesVersion: to });
      assert.deepEqual([outcome.kind, outcome.fieldErrors ?? []], [refusal ? "refused" : "done", blockers]);
    });
  }

  it("is unknown for an image that declares none, and stays with the same image", async () => {
    const sim = await pool();
    assert.equal((await planOf(sim, [sim.goal("workers")])).pools[0].kubernetes.to, null);
    assert.equal((await planOf(sim, [sameImage(sim, { revision: "2" })])).pools[0].kubernetes.to, sim.world.version);
  });

  it("warns a control plane that skips a version, and leaves other nodes behind", async () => {
    const sim = await adopted({ pools: { masters: 3, workers: 1 }, workloads: [] });
    sim.world.etcd.runOn("masters", ["masters-blue"]);
    const versions = { [NEW_IMAGE]: versionAt(sim, 4) };
    const [{ warnings }] = (await planOf(sim, [asControlPlane(sim.goal("masters"))], { versions })).pools;
    assert.match(warnings.join("\n"), /only one minor version at a time[^]*workers-blue-0 would be too far behind/);
  });
});

describe("scheduling in a plan", () => {
  it("names the workloads that a taint keeps off, and those with no other node", async () => {
    const sim = await adopted({
      pools: { workers: { size: 2, nodeLabels: { tier: "web" } }, other: 1 },
      workloads: [
        deployment("anywhere", 2),
        deployment("tied", 2, { nodeSelector: { tier: "web" } }),
        deployment("tolerant", 2, { needs: { tolerations: [{ operator: "Exists" }] } }),
      ],
    });
    const plan = await planOf(sim, [sameImage(sim, { taints: [{ key: "gpu", effect: "NoSchedule" }] })]);
    assert.deepEqual(plan.pools[0].scheduling, {
      keptOff: ["Deployment default/anywhere", "Deployment default/tied"],
      leftWithNoNode: ["Deployment default/tied"],
      allowed: [],
    });
    assert.match(renderPlan(plan, "text"), /Left with no node +Deployment default\/tied/);
  });

  it("names the workloads that a label lets on", async () => {
    const sim = await adopted({
      pools: { workers: 1, other: { size: 1, nodeLabels: { tier: "db" } } },
      workloads: [deployment("web", 1), deployment("db", 1, { nodeSelector: { tier: "db" } })],
    });
    const { pools } = await planOf(sim, [sameImage(sim, { nodeLabels: { tier: "db" } })]);
    assert.deepEqual(pools[0].scheduling, { keptOff: [], leftWithNoNode: [], allowed: ["Deployment default/db"] });
  });
});

describe("etcd in a plan", () => {
  async function controlPlane() {
    const sim = await pool();
    sim.world.etcd.runOn("workers", ["workers-blue"]);
    return [sim, asControlPlane(sim.goal("workers"))];
  }

  it("is read and shown", async () => {
    const [sim, goal] = await controlPlane();
    assert.match(renderPlan(await planOf(sim, [goal]), "text"), /^Ready[^]*etcd +3 of 3 members healthy/);
  });

  it("blocks with an unhealthy member, as a run is refused", async () => {
    const [sim, goal] = await controlPlane();
    sim.world.etcd.broken.add([...sim.world.etcd.members.keys()][0]);
    const [{ blockers }] = (await planOf(sim, [goal])).pools;
    assert.equal(blockers[0].reason, "EtcdUnhealthy");
    assert.deepEqual((await roll(sim, goal)).fieldErrors, blockers);
  });

  it("leaves the plan partial if it is out of reach", async () => {
    const [sim, goal] = await controlPlane();
    const { verdict, gapDetails, pools } = await planOf(sim, [goal], { etcd: { error: "no route" } });
    assert.deepEqual([verdict, gapDetails[0].reason, pools[0].etcd], ["partial", "EtcdUnreachable", null]);
  });
});
