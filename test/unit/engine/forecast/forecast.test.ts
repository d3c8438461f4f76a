import assert from "node:assert/strict";
import { blockerOf } from "../../../../src/engine/forecast/plan.ts";
import { RolloutError } from "../../../../src/lib/errors.ts";
import {
  adopted,
  daemonSet,
  deployment,
  job,
  launch,
  operatorManaged,
  ownerless,
  roll,
  scenario,
  statefulSet,
} from "../../../support/model/index.ts";
import { planOf } from "./support.ts";

const web = deployment("web", 4, { maxUnavailable: 1 });
const small = (workloads = [web], rest = {}) => adopted({ pools: { workers: 3 }, workloads, ...rest });
const bump = (sim, config = {}, options = {}) => planOf(sim, [sim.goal("workers", config)], options);

describe("a plan", () => {
  it("names the images, the waves, the quota, the pods and the pace, and touches nothing", async () => {
    const sim = await small([web, statefulSet("db", 3, { maxUnavailable: 1, volumes: 1 }), daemonSet("network")], {
      quota: { instances: 5, vcpus: 8 },
    });
    const before = JSON.stringify([...sim.world.store.allObjects(), ...sim.world.journals.texts]);
    const { verdict, pools } = await bump(sim);
    const [{ action, from, to, waves, quota, podsToMove, pace, warnings }] = pools;
    assert.deepEqual([verdict, action, podsToMove], ["ready", "replace", 7]);
    assert.deepEqual([from.imageName, to.imageName], ["name of image-old", "name of image-new"]);
    assert.deepEqual(
      waves.map(({ servers }) => servers),
      [2, 1],
    );
    assert.deepEqual([quota.needed.vcpus, quota.free], [12, { instances: 5, vcpus: 8, ramMiB: null }]);
    assert.deepEqual([pace.workload, pace.budget], ["StatefulSet default/db", "default/db"]);
    assert.match(warnings.join("\n"), /surge is lowered from 3 to 2/);
    assert.equal(JSON.stringify([...sim.world.store.allObjects(), ...sim.world.journals.texts]), before);
  });

  it("is unchanged for a pool at rest", async () => {
    const sim = await small();
    const { verdict, estimatedSeconds } = await planOf(sim, [sim.adoption("workers")]);
    assert.deepEqual([verdict, estimatedSeconds], ["unchanged", 0]);
  });

  const actions = [
    ["resize", { image: "image-old", size: 2 }, 0],
    ["resize", { image: "image-old", size: 5 }, 2],
    ["update", { image: "image-old", nodeLabels: { tier: "general" } }, 0],
    ["replace", { flavor: "m1.xlarge" }, 3],
  ];
  for (const [action, config, servers] of actions) {
    it(`forecasts ${JSON.stringify(config)} as ${action}`, async () => {
      const [pool] = (await bump(await small(), config)).pools;
      assert.deepEqual([pool.verdict, pool.action, pool.waves[0]?.servers ?? 0], ["ready", action, servers]);
    });
  }

  it("forecasts an adoption and a new pool together", async () => {
    const sim = scenario({
      pools: { workers: 2 },
      workloads: [web, daemonSet("gpu", { nodeSelector: { gpu: "yes" } })],
    });
    const { pools } = await planOf(sim, [
      sim.adoption("workers"),
      sim.goal("gpus", { size: 1, nodeLabels: { gpu: "yes" } }),
    ]);
    assert.deepEqual(
      pools.map(({ action, verdict, podsToMove }) => [action, verdict, podsToMove]),
      [
        ["adopt", "ready", 0],
        ["create", "ready", 0],
      ],
    );
  });

  it("has the refusals of a real run as its blockers", async () => {
    const sim = await small([deployment("strict", 2, { minAvailable: 2 }), ownerless("stray")]);
    const { verdict, estimatedSeconds, pools } = await bump(sim);
    assert.deepEqual([verdict, estimatedSeconds, pools[0].blockers.length], ["blocked", null, 2]);
    assert.deepEqual(pools[0].blockers, (await roll(sim, sim.goal("workers"))).fieldErrors.map(blockerOf));
  });

  it("is blocked by a missing image, and by a pool of another stack", async () => {
    const sim = await small();
    const [blocker] = (await bump(sim, { image: "missing" })).pools[0].blockers;
    assert.deepEqual([blocker.path, blocker.reason], ["image", "InvalidConfig"]);
    assert.match((await bump(sim, {}, { scope: "other" })).pools[0].blockers[0].message, /already belongs to/);
  });

  it("tells what will be down, what loses data, and which taints nothing will set again", async () => {
    const sim = await small([web, deployment("solo"), deployment("cache", 2, { pod: { emptyDirs: ["data"] } })]);
    const taints = [{ key: "spot", value: "yes", effect: "PreferNoSchedule" }];
    sim.world.store.updateNode("workers-blue-1", { taints });
    const flagged = ({ workloads }, flag) => workloads.filter((each) => each[flag]).map(({ id }) => id);
    const [plain] = (await bump(sim, { rollout: { surgeSingletons: false } })).pools;
    assert.deepEqual(flagged(plain, "down"), ["Deployment default/solo"]);
    assert.deepEqual(flagged(plain, "losesEmptyDir"), ["Deployment default/cache"]);
    assert.deepEqual(plain.lostTaints, [{ taint: "spot=yes:PreferNoSchedule", nodes: 1 }]);
    const [careful] = (await bump(sim, { taints })).pools;
    assert.deepEqual([careful.verdict, flagged(careful, "down"), careful.lostTaints], ["ready", [], []]);
  });

  it("tells that a workload will be down if its budget lets its only Ready pod go", async () => {
    const sim = await small([deployment("loose", 2, { minAvailable: 0 })]);
    assert.equal((await bump(sim)).pools[0].workloads[0].down, false);
    sim.world.store.updatePod(sim.pods("loose")[0].uid, { ready: false, restarts: 5 });
    await sim.clock.advance(60_000);
    const [{ workloads, warnings }] = (await bump(sim)).pools;
    assert.equal(workloads[0].down, true);
    assert.match(warnings.join("\n"), /one Ready pod, and will be down.*default\/loose/);
  });

  it("tells that the image has failed here before", async () => {
    const sim = await small([web], { images: { "image-new": { node: "neverReady" } } });
    assert.equal((await roll(sim, sim.goal("workers", { rollout: { bootTimeout: "1m" } }))).kind, "rolledBack");
    const [again] = (await bump(sim)).pools;
    assert.deepEqual([again.verdict, again.imageFailures.length], ["ready", 1]);
    assert.match(again.imageFailures[0].cause, /was not proven within 1m/);
    assert.deepEqual((await bump(sim, { image: "another" })).pools[0].imageFailures, []);
  });

  it("lists the pools that a scope or the last deployment has, and the config no longer", async () => {
    const sim = await adopted({ pools: { workers: 2, batch: 2 }, workloads: [web] });
    for (const [options, actions] of [
      [{}, ["none"]],
      [{ scope: "test" }, ["none", "remove"]],
      [{ deployed: ["workers", "batch"] }, ["none", "remove"]],
    ]) {
      const { pools } = await planOf(sim, [sim.adoption("workers")], options);
      assert.deepEqual(
        pools.map(({ action }) => action),
        actions,
      );
      assert.equal(pools.at(-1).podsToMove, actions.length === 2 ? 2 : 0);
    }
  });

  it("runs pools side by side, unless one depends on another", async () => {
    const sim = await adopted({ pools: { a: 2, b: 2 }, workloads: [web] });
    const goals = [sim.goal("b"), sim.goal("a")];
    assert.ok((await planOf(sim, goals)).pools[0].timeline[0].startSeconds < 1);
    const [b, a] = (await planOf(sim, goals, { dependsOn: { b: ["a"] } })).pools;
    assert.ok(b.timeline[0].startSeconds >= a.estimatedSeconds && a.estimatedSeconds > 0);
  });

  it("names the waits that it cannot time, and does not count them", async () => {
    const sim = await small([
      web,
      job("backup", 1, { volumes: 1 }),
      operatorManaged("primary", 1, { minAvailable: 1 }),
    ]);
    const windows = [{ start: "0 22 * * *", duration: "2h", timeZone: "UTC" }];
    const plan = await bump(sim, { rollout: { approval: true, windows, maxRunTime: "5m" } });
    assert.equal(plan.verdict, "ready");
    assert.ok(plan.estimatedSeconds < 900, `${plan.estimatedSeconds}`);
    assert.match(plan.notCounted.join("\n"), /resume workers.*Job default\/backup.*default\/primary.*windows/s);
    assert.match(plan.pools[0].warnings.join("\n"), /maxRunTime at 5m, this takes 3 runs/);
    const canaryAt = Date.parse(plan.createdAt) / 1000 + plan.pools[0].timeline[1].startSeconds;
    assert.ok(Math.abs(canaryAt + plan.windowWaitSeconds - Date.UTC(2026, 0, 1, 22) / 1000) < 1);
  });

  it("assumes no boot that bootTimeout would not allow", async () => {
    const plan = await bump(await small(), { rollout: { bootTimeout: "90s" } });
    assert.deepEqual(plan.pools[0].mayFail, []);
    assert.match(plan.assumptions[0], /boots in 45s, a default/);
  });

  it("counts a long soak in full", async () => {
    const sim = await small();
    const { pools } = await bump(sim, { rollout: { soak: "2d" } });
    const soak = pools[0].timeline.find(({ phase }) => phase === "soaking");
    assert.ok(Math.abs(soak.endSeconds - soak.startSeconds - 2 * 86_400) < 2);
    assert.equal(pools[0].timeline.at(-1).endSeconds, pools[0].estimatedSeconds);
  });

  it("says where each time comes from", async () => {
    const sim = await small();
    const { store } = sim.world;
    for (const { uid, createdAt } of sim.pods("web")) store.updatePod(uid, { readyChangedAt: createdAt + 40_000 });
    const first = (await bump(sim)).assumptions.join("\n");
    assert.match(first, /boots in 3m, a default.*starts in 40s, going by the cluster's pods/s);
    await roll(sim, sim.goal("workers"));
    assert.match((await bump(sim, { image: "next" })).assumptions[0], /boots in 20(\.\d)?s, as in an earlier rollout/);
  });

  it("forecasts going back from a rollout that was killed", async () => {
    const sim = await small();
    const { observer, kill } = launch(sim, [sim.goal("workers")]);
    await sim.clock.until(() => observer.reports.at(-1)?.phase === "soaking");
    kill();
    const [{ action, verdict, from, to, podsToMove }] = (await planOf(sim, [sim.adoption("workers")])).pools;
    assert.deepEqual(
      [action, verdict, from.imageId, to.imageId, podsToMove],
      ["rollBack", "ready", "image-new", "image-old", 4],
    );
  });

  it("is partial, and says why, for a cluster out of reach and for an unknown input", async () => {
    const sim = await small();
    const kubernetesError = new RolloutError("KubernetesUnreachable", "Kubernetes did not answer.", {
      transient: true,
    });
    const unreachable = await bump(sim, {}, { kubernetesError });
    assert.deepEqual([unreachable.verdict, unreachable.estimatedSeconds], ["partial", null]);
    assert.match(unreachable.gaps[0], /could not be read.*Kubernetes did not answer/);
    assert.equal(unreachable.pools[0].to.imageName, "name of image-new");
    const unknown = await bump(sim, {}, { unknown: ["later"] });
    assert.deepEqual(
      [unknown.verdict, ...unknown.pools.map(({ verdict }) => verdict)],
      ["partial", "ready", "partial"],
    );
    assert.match(unknown.gaps[0], /later has an input that is not known/);
    assert.deepEqual(
      [unreachable, unknown].map(({ gapDetails }) => gapDetails.map(({ reason }) => reason)),
      [["KubernetesUnreachable"], ["PlanIncomplete"]],
    );
  });
});
