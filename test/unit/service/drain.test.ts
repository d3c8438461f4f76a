/** Guards on the model, with the real engine, through their provider. */
import assert from "node:assert/strict";
import { UNKNOWN } from "../../../components/provider/pool-inputs.ts";
import { releases, sampleOf } from "../../samples/samples.ts";
import { adopted, daemonSet, deployment, ownerless, recorder } from "../../support/model/index.ts";
import { CLUSTER, controlPlaneOf, ETCD, PLAN, SCOPE, GuardFixture, guardFixture } from "./guard-fixture.ts";

describe("a guard's delete", () => {
  it("drains one server with its hooks, and leaves it cordoned and running", async () => {
    const fixture = guardFixture();
    const calls = [];
    fixture.sim.world.calls.intercept(({ kind, phase }) => void (phase === "after" && calls.push(kind)));
    assert.ok(fixture.podsOn("own-blue-0") > 0);
    await fixture.call("delete", "id", fixture.server("own-blue-0", { hooks: { preDrain: [{ shell: "true" }] } }));
    assert.deepEqual(
      [fixture.podsOn("own-blue-0"), fixture.cordoned, fixture.sim.checker.safetyViolations()],
      [0, ["own-blue-0"], []],
    );
    assert.deepEqual(calls.filter((kind) => /^(driver|hook)/.test(kind)).length, 1, calls.join());
    assert.deepEqual([fixture.sim.world.servers.all.size, fixture.sim.world.journals.texts.size], [4, 0]);
  });

  it("drains a whole node group", async () => {
    const fixture = guardFixture();
    await fixture.call("delete", "id", fixture.group("own-blue"));
    assert.deepEqual(
      [fixture.podsOn("own"), fixture.cordoned, fixture.sim.checker.safetyViolations()],
      [0, ["own-blue-0", "own-blue-1"], []],
    );
  });

  for (const delayMs of [0, 1500, 600_000]) {
    it(`drains a server whose turn comes ${delayMs} ms after another's`, async () => {
      const fixture = guardFixture();
      const first = fixture.provider.delete("a", fixture.server("own-blue-0"));
      await fixture.sim.clock.advance(delayMs);
      await fixture.sim.clock.run(Promise.all([first, fixture.provider.delete("b", fixture.server("own-blue-1"))]));
      assert.deepEqual([fixture.podsOn("own"), fixture.sim.checker.safetyViolations()], [0, []]);
      assert.equal(fixture.loops, delayMs < 600_000 ? 1 : 2);
    });
  }

  it("drains a server that two guards name", async () => {
    const fixture = guardFixture();
    await fixture.sim.clock.run(
      Promise.all(["a", "b"].map((id) => fixture.provider.delete(id, fixture.server("own-blue-0")))),
    );
    assert.equal(fixture.podsOn("own-blue-0"), 0);
  });

  for (const [what, access, loops] of [
    ["shares a loop with a pool of the Magnum cluster that it names", { cluster: "prod" }, 1],
    ["has a pool wait for the lock if it names no Magnum cluster", {}, 2],
  ]) {
    it(what, async () => {
      const fixture = new GuardFixture(await adopted({ ...PLAN, pools: { own: 2, other: 2, rest: 2 } }));
      const guard = fixture.provider.delete("id", fixture.server("own-blue-0", {}, access));
      await fixture.sim.clock.advance(1500);
      const { spec, owner } = fixture.sim.goal("other", { rollout: { soak: "0" } });
      const pool = fixture.service.deletePool(
        { spec, owner, access: { cluster: "prod" }, env: {}, cwd: "/" },
        recorder(),
      );
      const [, outcome] = await fixture.sim.clock.run(Promise.all([guard, pool]));
      assert.deepEqual(
        [outcome.kind, fixture.podsOn("own-blue-0"), fixture.podsOn("other"), fixture.loops],
        ["done", 0, 0, loops],
      );
    });
  }

  it("refuses, with nothing changed, where a pod cannot move", async () => {
    const fixture = guardFixture({ workloads: [ownerless("pet", 1, { on: ["own-blue-0"] })] });
    await assert.rejects(fixture.call("delete", "id", fixture.server("own-blue-0")), {
      message: /^DrainGuard "own", argument rollout.evictOwnerless: .*pet/,
    });
    fixture.assertNoTrace();
  });

  it("follows the guard's present rollout settings, but its own onDelete", async () => {
    const fixture = guardFixture({ workloads: [ownerless("pet", 1, { on: ["own-blue-0"] })] });
    fixture.provider.check({}, fixture.server("own-blue-1", { onDelete: "retain", rollout: { evictOwnerless: true } }));
    await fixture.call("delete", "id", fixture.server("own-blue-0"));
    assert.equal(fixture.podsOn("own-blue-0"), 0);
  });

  it("refuses a kubeconfig whose cluster does not have the server", async () => {
    const fixture = guardFixture();
    const state = fixture.server("own-blue-0");
    fixture.sim.world.store.apply({ kind: "node", object: fixture.nodes[0], removed: true });
    await assert.rejects(fixture.call("delete", "id", state), {
      message: /argument kubeconfig: its cluster has no node/,
    });
  });

  it("refuses credentials that cannot see a server whose Node stays Ready", async () => {
    const fixture = Object.assign(guardFixture(), { seesServers: false });
    await assert.rejects(fixture.call("delete", "id", fixture.server("own-blue-0")), {
      message: /is Ready. Check the region/,
    });
  });

  it("refuses credentials that cannot see the cluster of a group whose nodes are Ready", async () => {
    const fixture = Object.assign(guardFixture(), { clusters: [] });
    await assert.rejects(fixture.call("delete", "id", fixture.group("own-blue")), {
      message: /argument cloud: this project has no cluster uuid-1, yet node own-blue-\d .* is Ready. Check the region/,
    });
  });

  it("refuses credentials that see neither a Ready server nor the cluster that it names", async () => {
    const fixture = Object.assign(guardFixture(), { clusters: [], seesServers: false });
    await assert.rejects(fixture.call("delete", "id", fixture.server("own-blue-0", {}, { cluster: "prod" })), {
      message: /is Ready. Check the region/,
    });
  });

  it("refuses another project's credentials where no Node can tell", async () => {
    const fixture = guardFixture();
    const { id, outs } = await fixture.call("create", fixture.server("own-blue-0"));
    Object.assign(fixture, { seesServers: false, isReachable: false, scope: { ...SCOPE, projectId: "other" } });
    await assert.rejects(fixture.call("delete", id, outs), { message: /last seen in project shop/ });
    await assert.rejects(fixture.call("delete", id, fixture.server("own-blue-0")), {
      message: /no record says.*to force/,
    });
  });

  it("drains a server though Magnum does not know the cluster that it names", async () => {
    const fixture = guardFixture();
    await fixture.call("delete", "id", fixture.server("own-blue-0", {}, { cluster: "prdo" }));
    assert.deepEqual([fixture.podsOn("own-blue-0"), fixture.cordoned], [0, ["own-blue-0"]]);
  });

  it("refuses while Kubernetes is out of reach, and names the way out", async () => {
    const fixture = Object.assign(guardFixture(), { isReachable: false });
    await assert.rejects(fixture.call("delete", "id", fixture.server("own-blue-0")), {
      message: /NODE_ROLLOUT_ON_DELETE to force/,
    });
    fixture.newUpdate({ NODE_ROLLOUT_ON_DELETE: "force" });
    await fixture.call("delete", "id", fixture.server("own-blue-0"));
    assert.match(fixture.lines.join("\n"), /changes onDelete from drain to force/);
  });

  for (const [reason, prepare] of [
    ["KubernetesUnreachable", (fixture) => (fixture.isReachable = false)],
    ["ClusterMismatch", (fixture) => fixture.sim.world.store.nodes.delete("own-blue-0")],
    ["PodUnschedulable", ({ sim }) => sim.deploy(deployment("large", 1, { cpu: 64_000, on: ["own-blue-0"] }))],
  ]) {
    it(`does not advise force for ${reason} if the caller cannot force a drain`, async () => {
      const fixture = guardFixture();
      const request = { ...fixture.request("own-blue-0"), cannotBeForced: true };
      prepare(fixture);
      const observer = { progress: () => undefined, notice: () => undefined };
      const { fieldErrors } = await fixture.sim.clock.run(fixture.service.guards.drain(request, observer));
      assert.equal(fieldErrors[0].reason, reason);
      assert.doesNotMatch(JSON.stringify(fieldErrors), /force/);
    });
  }

  for (const [what, prepare] of [
    ["onDelete is retain", (fixture) => fixture.server("own-blue-0", { onDelete: "retain" })],
    ["onDelete is force", (fixture) => fixture.group("own-blue", { onDelete: "force" })],
    ["Pulumi retains the server", (fixture) => ({ ...fixture.server("own-blue-0"), retained: true })],
    ["the group is gone", (fixture) => fixture.group("no-such-group")],
    [
      "the cluster is gone",
      (fixture) => ({
        ...Object.assign(fixture, { clusters: [], isReachable: false }).group("own-blue"),
        seenIn: SCOPE,
      }),
    ],
    [
      "the cluster is gone, and no node is the group's",
      (fixture) => Object.assign(fixture, { clusters: [] }).group("past"),
    ],
    [
      "the server and Kubernetes are gone",
      (fixture) => ({
        ...Object.assign(fixture, { seesServers: false, isReachable: false }).server("own-blue-0"),
        seenIn: SCOPE,
      }),
    ],
    [
      "the server has just gone",
      (fixture) => {
        const state = fixture.server("own-blue-0");
        fixture.sim.world.servers.discard(state.resourceId);
        return state;
      },
    ],
  ]) {
    it(`drains nothing if ${what}`, async () => {
      const fixture = guardFixture();
      await fixture.call("delete", "id", prepare(fixture));
      assert.deepEqual([fixture.loops, fixture.cordoned], [0, []]);
    });
  }

  it("leaves a group to the pool that has adopted it", async () => {
    const fixture = new GuardFixture(await adopted(PLAN));
    await fixture.call("delete", "id", fixture.group("own-blue"));
    assert.deepEqual(
      [fixture.loops, fixture.lines],
      [0, ["Pool own now owns node group own-blue, so the guard leaves it alone."]],
    );
    await assert.rejects(fixture.call("create", fixture.group("own-blue")), {
      message: /Pool own owns node group own-blue/,
    });
  });

  it("drains nothing once this update has made another guard for the same server", async () => {
    const fixture = guardFixture();
    const { id, outs } = await fixture.call("create", fixture.server("own-blue-0"));
    await fixture.call("delete", "former", outs);
    assert.deepEqual(fixture.cordoned, []);
    await fixture.call("delete", id, outs);
    assert.deepEqual(fixture.cordoned, ["own-blue-0"]);
  });
});

describe("a guard's call whose signal aborts", () => {
  const INTERRUPTED = { reason: "Interrupted" };
  const slowOn = (node) => deployment(`slow-${node}`, 4, { maxUnavailable: 1, startMs: 120_000, on: [node] });

  /** Starts a call, and returns the function that aborts it and resolves once it has been rejected as interrupted. */
  function start(fixture, method, request) {
    const controller = new AbortController();
    const rejected = assert.rejects(
      fixture.service.guards[method](request, recorder(), controller.signal),
      INTERRUPTED,
    );
    return async () => {
      const abortedAt = fixture.sim.clock.now();
      controller.abort();
      await fixture.sim.clock.run(rejected);
      assert.ok(fixture.sim.clock.now() - abortedAt < 5000);
    };
  }

  it("stops that drain and no other, and a later call finishes it", async () => {
    const fixture = guardFixture({ workloads: [slowOn("own-blue-0"), slowOn("own-blue-1")] });
    const abort = start(fixture, "drain", fixture.request("own-blue-0"));
    const other = fixture.service.guards.drain(fixture.request("own-blue-1"), recorder());
    await fixture.sim.clock.advance(30_000);
    await abort();
    assert.equal((await fixture.sim.clock.run(other)).kind, "done");
    assert.deepEqual([fixture.podsOn("own-blue-0") > 0, fixture.podsOn("own-blue-1"), fixture.loops], [true, 0, 1]);
    await fixture.call("delete", "id", fixture.server("own-blue-0"));
    assert.equal(fixture.podsOn("own"), 0);
  });

  it("changes nothing if it had aborted before", async () => {
    const fixture = guardFixture();
    const drain = fixture.service.guards.drain(fixture.request("own-blue-0"), recorder(), AbortSignal.abort());
    await assert.rejects(fixture.sim.clock.run(drain), INTERRUPTED);
    fixture.assertNoTrace();
  });

  it("stops waiting for an earlier drain of the same server, which goes on", async () => {
    const fixture = guardFixture({ workloads: [slowOn("own-blue-0")] });
    const first = fixture.service.guards.drain(fixture.request("own-blue-0"), recorder());
    await fixture.sim.clock.advance(5000);
    const abort = start(fixture, "drain", fixture.request("own-blue-0"));
    await fixture.sim.clock.advance(5000);
    await abort();
    assert.equal((await fixture.sim.clock.run(first)).kind, "done");
  });

  it("stops waiting for a Node to be Ready", async () => {
    const fixture = guardFixture();
    fixture.sim.world.servers.makeUnreachable(fixture.server("own-blue-0").resourceId);
    await fixture.sim.clock.advance(120_000);
    const abort = start(fixture, "ensureTargetReady", fixture.request("own-blue-0"));
    await fixture.sim.clock.advance(300_000);
    await abort();
  });
});

describe("a guard's other steps", () => {
  it("is replaced by a new or unknown id, and by nothing else", async () => {
    const fixture = guardFixture();
    const olds = fixture.server("own-blue-0");
    for (const resourceId of ["another", UNKNOWN]) {
      assert.deepEqual((await fixture.call("diff", "id", olds, { ...olds, resourceId })).replaces, ["resourceId"]);
    }
    assert.deepEqual(await fixture.call("diff", "id", olds, olds), { changes: false });
    const news = fixture.server("own-blue-0", { rollout: { drainTimeout: "2h" } });
    assert.deepEqual(await fixture.call("diff", "id", olds, news), { changes: true });
    assert.deepEqual(await fixture.call("update", "id", olds, news), { outs: news });
    assert.equal(fixture.loops, 0);
  });

  it("undoes a drain that stopped, once the server is to stay after all", async () => {
    const fixture = guardFixture({
      workloads: [deployment("slow", 4, { maxUnavailable: 1, startMs: 120_000, on: ["own-blue-0"] })],
    });
    const state = fixture.server("own-blue-0", { rollout: { maxRunTime: "30s" } });
    await assert.rejects(fixture.call("delete", "id", state), { message: /maxRunTime/ });
    fixture.newUpdate();
    assert.deepEqual(await fixture.call("diff", "id", state, state), { changes: true });
    await fixture.call("update", "id", state, state);
    fixture.assertNoTrace();
  });

  it("uncordons a drained server when it is guarded again", async () => {
    const fixture = guardFixture();
    await fixture.call("delete", "id", fixture.server("own-blue-0"));
    fixture.newUpdate();
    await fixture.call("create", fixture.server("own-blue-0"));
    fixture.assertNoTrace();
  });

  it("is not created while its Node is not Ready, and says what it waits for", async () => {
    const fixture = guardFixture();
    const inputs = fixture.server("own-blue-0");
    fixture.sim.world.servers.makeUnreachable(inputs.resourceId);
    await fixture.sim.clock.advance(120_000);
    await assert.rejects(fixture.call("create", inputs), { message: /Waited 20m for own-blue-0 to be a Ready node/ });
    const creating = fixture.provider.create(inputs);
    await fixture.sim.clock.advance(60_000);
    fixture.sim.world.servers.recover(inputs.resourceId);
    assert.deepEqual((await fixture.sim.clock.run(creating)).outs, { ...inputs, seenIn: SCOPE });
  });

  it("is not created while its Node has any start-up taint of Kubernetes", async () => {
    const fixture = guardFixture();
    const taints = [{ key: "node.kubernetes.io/network-unavailable", effect: "NoSchedule" }];
    fixture.sim.world.store.updateNode("own-blue-0", { taints });
    await assert.rejects(fixture.call("create", fixture.server("own-blue-0")), {
      message: /taint .*network-unavailable/,
    });
  });

  it("is not created while a DaemonSet's pod is Ready only on other nodes", async () => {
    const fixture = guardFixture({ workloads: [daemonSet("cni")] });
    const { uid } = fixture.sim.pods().find(({ nodeName }) => nodeName === "own-blue-0");
    fixture.sim.world.store.updatePod(uid, { ready: false });
    await assert.rejects(fixture.call("create", fixture.server("own-blue-0")), {
      message: /default\/cni is not Ready/,
    });
    assert.match(fixture.lines.join("\n"), /Waiting for .*\[NodeAddonsNotReady\]/);
  });

  it("is not created for a server that the credentials cannot see", async () => {
    const fixture = Object.assign(guardFixture(), { seesServers: false });
    await assert.rejects(fixture.call("create", fixture.server("own-blue-0")), {
      message: /argument cloud: this project has no server/,
    });
  });

  it("reports every bad argument, even beside unknown ones", () => {
    const fixture = guardFixture();
    const settings = { onDelet: "drain", rollout: { drainTimeout: "15", readyTimeout: UNKNOWN } };
    const [{ reason }] = fixture.provider.check(
      {},
      { ...fixture.server("own-blue-0", settings), resourceId: UNKNOWN },
    ).failures;
    assert.match(
      reason,
      /^DrainGuard "own", argument rollout.drainTimeout: .*no unit.*\n.*onDelet: .*Did you mean "onDelete"\?$/,
    );
  });
});

for (const release of releases()) {
  describe(`a guard's state from release ${release}`, () => {
    const stored = (name) => sampleOf(release, "guard").find(({ urn }) => urn.endsWith(`::${name}`));

    it("has nothing to change for a server, and drains it on a delete", async () => {
      const fixture = guardFixture();
      const { id, inputs, outputs } = stored("server");
      const { resourceId } = fixture.server("own-blue-0");
      const state = { ...outputs, resourceId };
      assert.deepEqual(await fixture.call("diff", id, state, { ...inputs, resourceId }), { changes: false });
      await fixture.call("delete", id, state);
      assert.deepEqual([fixture.podsOn("own-blue-0"), fixture.cordoned], [0, ["own-blue-0"]]);
    });

    it("keeps a control-plane server until an update, which replaces nothing, gives it controlPlane", async () => {
      const { fixture } = controlPlaneOf(3);
      const { id, inputs, outputs } = stored("server");
      const { resourceId } = fixture.server("own-blue-0");
      const state = { ...outputs, resourceId };
      await assert.rejects(fixture.call("delete", id, state), { message: /Set controlPlane\.etcd/ });
      const news = { ...inputs, resourceId, settings: { ...inputs.settings, ...ETCD } };
      assert.deepEqual(await fixture.call("diff", id, state, news), { changes: true });
      await fixture.call("delete", id, (await fixture.call("update", id, state, news)).outs);
      assert.deepEqual(fixture.cordoned, ["own-blue-0"]);
    });

    it("drains a group on a delete", async () => {
      const fixture = guardFixture({ pools: { extra: 2, other: 2 } });
      const { id, outputs } = stored("extra");
      fixture.clusters = [{ ...CLUSTER, uuid: outputs.access.cluster }];
      assert.equal(outputs.nodeGroup, "extra");
      await fixture.call("delete", id, { ...outputs, nodeGroup: "extra-blue" });
      assert.deepEqual([fixture.podsOn("extra"), fixture.cordoned], [0, ["extra-blue-0", "extra-blue-1"]]);
    });
  });
}
