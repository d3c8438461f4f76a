import assert from "node:assert/strict";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { adopted, deployment, job, launch, OLD_IMAGE, roll } from "../../../support/model/index.ts";
import { createPod, customOwner, setBudget } from "../../../support/model/operators.ts";
import { planAhead } from "../../../support/model/plans.ts";
import * as make from "../../../support/objects.ts";
import { assertKind, isOld, logCalls, MINUTE, quick, rollCleanly } from "../support.ts";

const HOUR = 60 * MINUTE;
const web = deployment("web", 4, { maxUnavailable: 1 });

/** The pod "step" is on an old node, and nothing makes it again. */
async function withStep(pod, runMs = Infinity) {
  const sim = await adopted({ pools: { workers: 2 }, workloads: [web] });
  const running = { phase: "Running", ready: true, hasStarted: true };
  const own = { owner: customOwner("step"), restartPolicy: "Never", nodeName: "workers-blue-0", ...running, ...pod };
  sim.world.behaviours.set(own.owner?.id ?? "Pod default/step", { runMs, startMs: 30 * HOUR });
  createPod(sim, "step", own);
  sim.resetChecker();
  return sim;
}

function endOf(sim) {
  const end = { phase: undefined, at: undefined };
  const start = sim.clock.now();
  sim.world.store.onPod.push(({ name, phase, deletionDeadline }) => {
    if (name !== "step" || end.phase || (phase !== "Succeeded" && !deletionDeadline)) return;
    Object.assign(end, { phase: deletionDeadline ? "evicted" : phase, at: sim.clock.now() - start });
  });
  return end;
}

describe("work that runs once, on the model", () => {
  const nodeSelector = selectorOf({ [make.HOST]: "workers-blue-0" });
  const pinnedWithDevice = { usesHost: true, wasCreatedBound: false, constraints: make.needs({ nodeSelector }) };
  for (const [what, pod] of [
    ["a workflow's step", {}],
    ["a pod that restarts on failure", { restartPolicy: "OnFailure" }],
    ["a CI runner with no owner", { owner: undefined }],
    ["a step that was given its node", { wasCreatedBound: true }],
    ["a step that selects its node and mounts a device", pinnedWithDevice],
    ["a CI runner that selects its node and mounts a device", { ...pinnedWithDevice, owner: undefined }],
    ["a step whose sidecar crashes", { ready: false, isWorking: true, notRunningReason: "CrashLoopBackOff" }],
    ["a pod whose first steps have ended", { ready: false, isWorking: true }],
  ]) {
    it(`lets ${what} finish, and waits for no successor`, async () => {
      const sim = await withStep(pod, 3 * HOUR);
      const end = endOf(sim);
      const goal = sim.goal("workers", quick());
      const plan = await planAhead(sim, goal);
      assert.match(plan.warnings.join("\n"), /left to finish.*default\/step/);
      await rollCleanly(sim, goal);
      assert.equal(end.phase, "Succeeded");
      assert.ok(sim.checker.record().seconds < (3 * HOUR + 2 * MINUTE) / 1000);
    });
  }

  for (const owner of [customOwner("step"), undefined]) {
    it(`stops for a pod ${owner ? "with an" : "with no"} owner that never ends, with a remedy that works`, async () => {
      const sim = await withStep({ owner });
      assertKind(
        await roll(sim, sim.goal("workers", quick())),
        "stopped",
        /restartPolicy is Never.*safe-to-evict: "true"/,
      );
      const annotations = { "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" };
      sim.world.store.updatePod(sim.pods("step")[0].uid, { annotations });
      await rollCleanly(sim, sim.goal("workers", quick()));
    });
  }

  const notStarted = { phase: "Pending", ready: false, hasStarted: false };
  for (const [what, status, minutes] of [
    ["cannot pull its image", { ...notStarted, notRunningReason: "ImagePullBackOff" }, 1],
    ["lacks a Secret", { ...notStarted, notRunningReason: "CreateContainerConfigError" }, 1],
    ["crash-loops", { ready: false, restarts: 5, notRunningReason: "CrashLoopBackOff" }, 1],
    ["has only a sidecar left", { ready: false, hasOnlySidecarsLeft: true }, 1],
    ["has never started", { ...notStarted, notRunningReason: "ContainerCreating" }, 10],
  ]) {
    for (const owner of [make.owner("step", "Job"), customOwner("step")]) {
      it(`soon evicts a ${owner.kind} pod that ${what}`, async () => {
        const sim = await withStep({ ...status, owner });
        const end = endOf(sim);
        const goal = sim.goal("workers", quick());
        const plan = await planAhead(sim, goal);
        assert.match(plan.warnings.join("\n"), /do no work.*default\/step/);
        await rollCleanly(sim, goal);
        const graceMs = (owner.kind === "Job" ? 1 : minutes) * MINUTE;
        assert.ok(end.at >= graceMs && end.at < graceMs + 2 * MINUTE, `evicted after ${end.at} ms`);
      });
    }
  }

  it("evicts a Job's pod that gets stuck in mid-drain", async () => {
    const sim = await adopted({ pools: { workers: 2 }, workloads: [web, job("batch")] });
    const stuck = { ready: false, hasOnlySidecarsLeft: true };
    sim.clock.scheduleWithFullDelay(2 * HOUR, () => sim.world.store.updatePod("uid-default-batch-0", stuck));
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.equal(Math.floor(sim.checker.record().seconds / 3600), 2);
  });

  it("evicts once a stuck Job that puts its pod back on the same node", async () => {
    const stuck = {
      ...notStarted,
      owner: make.owner("step", "Job"),
      wasCreatedBound: true,
      notRunningReason: "ErrImagePull",
    };
    const sim = await withStep(stuck);
    sim.checker.isExempt = ({ name }) => name === "step";
    sim.world.store.onPod.push(({ name, nodeName }, _, removed) => {
      if (name === "step" && removed && sim.world.store.nodes.has(nodeName))
        sim.clock.schedule(0, () => createPod(sim, name, { ...stuck, nodeName }));
    });
    const evictions = logCalls(sim, "cluster.evict");
    await rollCleanly(sim, sim.goal("workers"));
    assert.equal(evictions.filter(({ subject }) => subject === "default/step").length, 1);
  });

  it("lets a Job's pod finish that the scheduler bound just after the cordon", async () => {
    const sim = await adopted({ pools: { workers: 2 }, workloads: [web] });
    const owner = make.owner("step", "Job");
    sim.world.behaviours.set(owner.id, { runMs: HOUR, startMs: 30_000 });
    const end = endOf(sim);
    const { outcomes } = launch(sim, [sim.goal("workers", quick())]);
    const { nodes } = sim.world.store;
    await sim.clock.until(() => nodes.get("workers-blue-0").cordoned);
    await sim.clock.advance(1000);
    createPod(sim, "step", { owner, restartPolicy: "Never", nodeName: "workers-blue-0" });
    await sim.clock.run(outcomes);
    assert.equal(end.phase, "Succeeded");
  });

  it("gives a step under a budget that allows nothing the whole of workTimeout", async () => {
    const sim = await withStep({}, 3 * HOUR);
    setBudget(sim, make.budget("step", { minAvailable: 9999 }), true);
    const end = endOf(sim);
    assertKind(await roll(sim, sim.goal("workers", quick())), "done");
    assert.equal(end.phase, "Succeeded");
  });

  it("does not wait for a server that has a readiness probe", async () => {
    const sim = await withStep({ hasReadinessProbe: true });
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.ok(sim.checker.record().seconds < 300);
  });

  it("soon stops waiting for an operator that makes no replacement", async () => {
    const sim = await withStep({ restartPolicy: "Always" });
    const { notices } = await roll(sim, sim.goal("workers", quick()));
    assert.match(notices.join("\n"), /default\/step has not replaced an evicted pod/);
    assert.ok(sim.clock.elapsedMs < 5 * MINUTE);
    assert.equal(sim.images()[OLD_IMAGE], undefined);
  });
});

describe("a virtual machine, on the model", () => {
  const launcher = { labels: { app: "step", "kubevirt.io": "virt-launcher" } };

  /** An eviction is denied and starts a migration, as in KubeVirt's pod-eviction-admitter.go. */
  function migrateOnEviction(sim, pod) {
    const { store, clock, disruption } = sim.world;
    let isMigrating = false;
    disruption.webhooks.push(({ name, uid }, isDryRun) => {
      if (name !== "step") return undefined;
      if (!isDryRun && !isMigrating) {
        isMigrating = true;
        sim.world.behaviours.clear();
        clock.schedule(0, () =>
          createPod(sim, "target", { owner: customOwner("step"), restartPolicy: "Never", ...pod }),
        );
        clock.scheduleWithFullDelay(MINUTE, () => store.updatePod(uid, { phase: "Succeeded", ready: false }));
      }
      return "Eviction triggered evacuation";
    });
  }

  for (const [what, pod] of [
    ["KubeVirt's label", launcher],
    ["no sign but its webhook's answer", {}],
  ]) {
    it(`is asked to migrate if it has ${what}`, async () => {
      const sim = await withStep(pod);
      migrateOnEviction(sim, pod);
      await rollCleanly(sim, sim.goal("workers", quick()));
      assert.ok(sim.checker.record().seconds < 150);
      assert.ok(sim.pods().some(({ name, ready, nodeName }) => name === "target" && ready && !isOld(nodeName)));
    });
  }

  it("keeps its server if it cannot migrate, and the stop quotes why", async () => {
    const sim = await withStep(launcher);
    sim.world.disruption.webhooks.push(({ name }) => (name === "step" ? "is not live-migratable" : undefined));
    const deletions = logCalls(sim, "cluster.deletePod");
    assertKind(
      await roll(sim, sim.goal("workers", quick())),
      "stopped",
      /for 1h.*not live-migratable.*restart the pod/,
    );
    assert.deepEqual([sim.images()[OLD_IMAGE], deletions], [1, []]);
  });
});
