/** Guards on the model, with the real engine, through their provider. */
import assert from "node:assert/strict";
import { UNKNOWN } from "../../../components/provider/pool-inputs.ts";
import { releases, sampleOf } from "../../samples/samples.ts";
import { adopted, daemonSet, deployment, ownerless, recorder } from "../../support/model/index.ts";
import { CLUSTER, controlPlaneOf, ETCD, PLAN, SCOPE, Site, siteOf } from "./guard-site.ts";

describe("a guard's delete", () => {
  it("drains one server with its hooks, and leaves it cordoned and running", async () => {
    const site = siteOf();
    const calls = [];
    site.sim.world.calls.intercept(({ kind, phase }) => void (phase === "after" && calls.push(kind)));
    assert.ok(site.podsOn("own-blue-0") > 0);
    await site.call("delete", "id", site.server("own-blue-0", { hooks: { preDrain: [{ shell: "true" }] } }));
    assert.deepEqual(
      [site.podsOn("own-blue-0"), site.cordoned, site.sim.checker.safetyViolations()],
      [0, ["own-blue-0"], []],
    );
    assert.deepEqual(calls.filter((kind) => /^(driver|hook)/.test(kind)).length, 1, calls.join());
    assert.deepEqual([site.sim.world.servers.all.size, site.sim.world.journals.texts.size], [4, 0]);
  });

  it("drains a whole node group", async () => {
    const site = siteOf();
    await site.call("delete", "id", site.group("own-blue"));
    assert.deepEqual(
      [site.podsOn("own"), site.cordoned, site.sim.checker.safetyViolations()],
      [0, ["own-blue-0", "own-blue-1"], []],
    );
  });

  for (const delayMs of [0, 1500, 600_000]) {
    it(`drains a server whose turn comes ${delayMs} ms after another's`, async () => {
      const site = siteOf();
      const first = site.provider.delete("a", site.server("own-blue-0"));
      await site.sim.clock.advance(delayMs);
      await site.sim.clock.run(Promise.all([first, site.provider.delete("b", site.server("own-blue-1"))]));
      assert.deepEqual([site.podsOn("own"), site.sim.checker.safetyViolations()], [0, []]);
      assert.equal(site.loops, delayMs < 600_000 ? 1 : 2);
    });
  }

  it("drains a server that two guards name", async () => {
    const site = siteOf();
    await site.sim.clock.run(Promise.all(["a", "b"].map((id) => site.provider.delete(id, site.server("own-blue-0")))));
    assert.equal(site.podsOn("own-blue-0"), 0);
  });

  for (const [what, access, loops] of [
    ["shares a loop with a pool of the Magnum cluster that it names", { cluster: "prod" }, 1],
    ["has a pool wait for the lock if it names no Magnum cluster", {}, 2],
  ]) {
    it(what, async () => {
      const site = new Site(await adopted({ ...PLAN, pools: { own: 2, other: 2, rest: 2 } }));
      const guard = site.provider.delete("id", site.server("own-blue-0", {}, access));
      await site.sim.clock.advance(1500);
      const { spec, owner } = site.sim.goal("other", { rollout: { soak: "0" } });
      const pool = site.connector.deletePool(
        { spec, owner, access: { cluster: "prod" }, env: {}, cwd: "/" },
        recorder(),
      );
      const [, outcome] = await site.sim.clock.run(Promise.all([guard, pool]));
      assert.deepEqual(
        [outcome.kind, site.podsOn("own-blue-0"), site.podsOn("other"), site.loops],
        ["done", 0, 0, loops],
      );
    });
  }

  it("refuses, with nothing changed, where a pod cannot move", async () => {
    const site = siteOf({ workloads: [ownerless("pet", 1, { on: ["own-blue-0"] })] });
    await assert.rejects(site.call("delete", "id", site.server("own-blue-0")), {
      message: /^DrainGuard "own", argument rollout.evictOwnerless: .*pet/,
    });
    site.assertNoTrace();
  });

  it("follows the guard's present rollout settings, but its own onDelete", async () => {
    const site = siteOf({ workloads: [ownerless("pet", 1, { on: ["own-blue-0"] })] });
    site.provider.check({}, site.server("own-blue-1", { onDelete: "retain", rollout: { evictOwnerless: true } }));
    await site.call("delete", "id", site.server("own-blue-0"));
    assert.equal(site.podsOn("own-blue-0"), 0);
  });

  it("refuses a kubeconfig whose cluster does not have the server", async () => {
    const site = siteOf();
    const state = site.server("own-blue-0");
    site.sim.world.store.apply({ kind: "node", object: site.nodes[0], removed: true });
    await assert.rejects(site.call("delete", "id", state), { message: /argument kubeconfig: its cluster has no node/ });
  });

  it("refuses credentials that cannot see a server whose Node stays Ready", async () => {
    const site = Object.assign(siteOf(), { seesServers: false });
    await assert.rejects(site.call("delete", "id", site.server("own-blue-0")), {
      message: /is Ready. Check the region/,
    });
  });

  it("refuses credentials that cannot see the cluster of a group whose nodes are Ready", async () => {
    const site = Object.assign(siteOf(), { clusters: [] });
    await assert.rejects(site.call("delete", "id", site.group("own-blue")), {
      message: /argument cloud: this project has no cluster uuid-1, yet node own-blue-\d .* is Ready. Check the region/,
    });
  });

  it("refuses credentials that see neither a Ready server nor the cluster that it names", async () => {
    const site = Object.assign(siteOf(), { clusters: [], seesServers: false });
    await assert.rejects(site.call("delete", "id", site.server("own-blue-0", {}, { cluster: "prod" })), {
      message: /is Ready. Check the region/,
    });
  });

  it("refuses another project's credentials where no Node can tell", async () => {
    const site = siteOf();
    const { id, outs } = await site.call("create", site.server("own-blue-0"));
    Object.assign(site, { seesServers: false, isReachable: false, scope: { ...SCOPE, projectId: "other" } });
    await assert.rejects(site.call("delete", id, outs), { message: /last seen in project shop/ });
    await assert.rejects(site.call("delete", id, site.server("own-blue-0")), { message: /no record says.*to force/ });
  });

  it("drains a server though Magnum does not know the cluster that it names", async () => {
    const site = siteOf();
    await site.call("delete", "id", site.server("own-blue-0", {}, { cluster: "prdo" }));
    assert.deepEqual([site.podsOn("own-blue-0"), site.cordoned], [0, ["own-blue-0"]]);
  });

  it("refuses while Kubernetes is out of reach, and names the way out", async () => {
    const site = Object.assign(siteOf(), { isReachable: false });
    await assert.rejects(site.call("delete", "id", site.server("own-blue-0")), {
      message: /NODE_ROLLOUT_ON_DELETE to force/,
    });
    site.newUpdate({ NODE_ROLLOUT_ON_DELETE: "force" });
    await site.call("delete", "id", site.server("own-blue-0"));
    assert.match(site.lines.join("\n"), /changes onDelete from drain to force/);
  });

  for (const [what, prepare] of [
    ["onDelete is retain", (site) => site.server("own-blue-0", { onDelete: "retain" })],
    ["onDelete is force", (site) => site.group("own-blue", { onDelete: "force" })],
    ["Pulumi retains the server", (site) => ({ ...site.server("own-blue-0"), retained: true })],
    ["the group is gone", (site) => site.group("no-such-group")],
    [
      "the cluster is gone",
      (site) => ({ ...Object.assign(site, { clusters: [], isReachable: false }).group("own-blue"), seenIn: SCOPE }),
    ],
    ["the cluster is gone, and no node is the group's", (site) => Object.assign(site, { clusters: [] }).group("past")],
    [
      "the server and Kubernetes are gone",
      (site) => ({
        ...Object.assign(site, { seesServers: false, isReachable: false }).server("own-blue-0"),
        seenIn: SCOPE,
      }),
    ],
    [
      "the server has just gone",
      (site) => {
        const state = site.server("own-blue-0");
        site.sim.world.servers.discard(state.resourceId);
        return state;
      },
    ],
  ]) {
    it(`drains nothing if ${what}`, async () => {
      const site = siteOf();
      await site.call("delete", "id", prepare(site));
      assert.deepEqual([site.loops, site.cordoned], [0, []]);
    });
  }

  it("leaves a group to the pool that has adopted it", async () => {
    const site = new Site(await adopted(PLAN));
    await site.call("delete", "id", site.group("own-blue"));
    assert.deepEqual(
      [site.loops, site.lines],
      [0, ["Pool own now owns node group own-blue, so the guard leaves it alone."]],
    );
    await assert.rejects(site.call("create", site.group("own-blue")), { message: /Pool own owns node group own-blue/ });
  });

  it("drains nothing once this update has made another guard for the same server", async () => {
    const site = siteOf();
    const { id, outs } = await site.call("create", site.server("own-blue-0"));
    await site.call("delete", "former", outs);
    assert.deepEqual(site.cordoned, []);
    await site.call("delete", id, outs);
    assert.deepEqual(site.cordoned, ["own-blue-0"]);
  });
});

describe("a guard's call whose signal aborts", () => {
  const INTERRUPTED = { reason: "Interrupted" };
  const slowOn = (node) => deployment(`slow-${node}`, 4, { maxUnavailable: 1, startMs: 120_000, on: [node] });

  /** Starts a call, and returns the function that aborts it and resolves once it has been rejected as interrupted. */
  function start(site, method, request) {
    const controller = new AbortController();
    const rejected = assert.rejects(site.connector.guards[method](request, recorder(), controller.signal), INTERRUPTED);
    return async () => {
      const abortedAt = site.sim.clock.now();
      controller.abort();
      await site.sim.clock.run(rejected);
      assert.ok(site.sim.clock.now() - abortedAt < 5000);
    };
  }

  it("stops that drain and no other, and a later call finishes it", async () => {
    const site = siteOf({ workloads: [slowOn("own-blue-0"), slowOn("own-blue-1")] });
    const abort = start(site, "drain", site.request("own-blue-0"));
    const other = site.connector.guards.drain(site.request("own-blue-1"), recorder());
    await site.sim.clock.advance(30_000);
    await abort();
    assert.equal((await site.sim.clock.run(other)).kind, "done");
    assert.deepEqual([site.podsOn("own-blue-0") > 0, site.podsOn("own-blue-1"), site.loops], [true, 0, 1]);
    await site.call("delete", "id", site.server("own-blue-0"));
    assert.equal(site.podsOn("own"), 0);
  });

  it("changes nothing if it had aborted before", async () => {
    const site = siteOf();
    const drain = site.connector.guards.drain(site.request("own-blue-0"), recorder(), AbortSignal.abort());
    await assert.rejects(site.sim.clock.run(drain), INTERRUPTED);
    site.assertNoTrace();
  });

  it("stops waiting for an earlier drain of the same server, which goes on", async () => {
    const site = siteOf({ workloads: [slowOn("own-blue-0")] });
    const first = site.connector.guards.drain(site.request("own-blue-0"), recorder());
    await site.sim.clock.advance(5000);
    const abort = start(site, "drain", site.request("own-blue-0"));
    await site.sim.clock.advance(5000);
    await abort();
    assert.equal((await site.sim.clock.run(first)).kind, "done");
  });

  it("stops waiting for a Node to be Ready", async () => {
    const site = siteOf();
    site.sim.world.servers.makeUnreachable(site.server("own-blue-0").resourceId);
    await site.sim.clock.advance(120_000);
    const abort = start(site, "ensureTargetReady", site.request("own-blue-0"));
    await site.sim.clock.advance(300_000);
    await abort();
  });
});

describe("a guard's other steps", () => {
  it("is replaced by a new or unknown id, and by nothing else", async () => {
    const site = siteOf();
    const olds = site.server("own-blue-0");
    for (const resourceId of ["another", UNKNOWN]) {
      assert.deepEqual((await site.call("diff", "id", olds, { ...olds, resourceId })).replaces, ["resourceId"]);
    }
    assert.deepEqual(await site.call("diff", "id", olds, olds), { changes: false });
    const news = site.server("own-blue-0", { rollout: { drainTimeout: "2h" } });
    assert.deepEqual(await site.call("diff", "id", olds, news), { changes: true });
    assert.deepEqual(await site.call("update", "id", olds, news), { outs: news });
    assert.equal(site.loops, 0);
  });

  it("undoes a drain that stopped, once the server is to stay after all", async () => {
    const site = siteOf({
      workloads: [deployment("slow", 4, { maxUnavailable: 1, startMs: 120_000, on: ["own-blue-0"] })],
    });
    const state = site.server("own-blue-0", { rollout: { maxRunTime: "30s" } });
    await assert.rejects(site.call("delete", "id", state), { message: /maxRunTime/ });
    site.newUpdate();
    assert.deepEqual(await site.call("diff", "id", state, state), { changes: true });
    await site.call("update", "id", state, state);
    site.assertNoTrace();
  });

  it("uncordons a drained server when it is guarded again", async () => {
    const site = siteOf();
    await site.call("delete", "id", site.server("own-blue-0"));
    site.newUpdate();
    await site.call("create", site.server("own-blue-0"));
    site.assertNoTrace();
  });

  it("is not created while its Node is not Ready, and says what it waits for", async () => {
    const site = siteOf();
    const inputs = site.server("own-blue-0");
    site.sim.world.servers.makeUnreachable(inputs.resourceId);
    await site.sim.clock.advance(120_000);
    await assert.rejects(site.call("create", inputs), { message: /Waited 20m for own-blue-0 to be a Ready node/ });
    const creating = site.provider.create(inputs);
    await site.sim.clock.advance(60_000);
    site.sim.world.servers.recover(inputs.resourceId);
    assert.deepEqual((await site.sim.clock.run(creating)).outs, { ...inputs, seenIn: SCOPE });
  });

  it("is not created while its Node has any start-up taint of Kubernetes", async () => {
    const site = siteOf();
    const taints = [{ key: "node.kubernetes.io/network-unavailable", effect: "NoSchedule" }];
    site.sim.world.store.updateNode("own-blue-0", { taints });
    await assert.rejects(site.call("create", site.server("own-blue-0")), { message: /taint .*network-unavailable/ });
  });

  it("is not created while a DaemonSet's pod is Ready only on other nodes", async () => {
    const site = siteOf({ workloads: [daemonSet("cni")] });
    const { uid } = site.sim.pods().find(({ nodeName }) => nodeName === "own-blue-0");
    site.sim.world.store.updatePod(uid, { ready: false });
    await assert.rejects(site.call("create", site.server("own-blue-0")), { message: /default\/cni is not Ready/ });
  });

  it("is not created for a server that the credentials cannot see", async () => {
    const site = Object.assign(siteOf(), { seesServers: false });
    await assert.rejects(site.call("create", site.server("own-blue-0")), {
      message: /argument cloud: this project has no server/,
    });
  });

  it("reports every bad argument, even beside unknown ones", () => {
    const site = siteOf();
    const settings = { onDelet: "drain", rollout: { drainTimeout: "15", readyTimeout: UNKNOWN } };
    const [{ reason }] = site.provider.check(
      {},
      { ...site.server("own-blue-0", settings), resourceId: UNKNOWN },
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
      const site = siteOf();
      const { id, inputs, outputs } = stored("server");
      const { resourceId } = site.server("own-blue-0");
      const state = { ...outputs, resourceId };
      assert.deepEqual(await site.call("diff", id, state, { ...inputs, resourceId }), { changes: false });
      await site.call("delete", id, state);
      assert.deepEqual([site.podsOn("own-blue-0"), site.cordoned], [0, ["own-blue-0"]]);
    });

    it("keeps a control-plane server until an update, which replaces nothing, gives it controlPlane", async () => {
      const { site } = controlPlaneOf(3);
      const { id, inputs, outputs } = stored("server");
      const { resourceId } = site.server("own-blue-0");
      const state = { ...outputs, resourceId };
      await assert.rejects(site.call("delete", id, state), { message: /Set controlPlane\.etcd/ });
      const news = { ...inputs, resourceId, settings: { ...inputs.settings, ...ETCD } };
      assert.deepEqual(await site.call("diff", id, state, news), { changes: true });
      await site.call("delete", id, (await site.call("update", id, state, news)).outs);
      assert.deepEqual(site.cordoned, ["own-blue-0"]);
    });

    it("drains a group on a delete", async () => {
      const site = siteOf({ pools: { extra: 2, other: 2 } });
      const { id, outputs } = stored("extra");
      site.clusters = [{ ...CLUSTER, uuid: outputs.access.cluster }];
      assert.equal(outputs.nodeGroup, "extra");
      await site.call("delete", id, { ...outputs, nodeGroup: "extra-blue" });
      assert.deepEqual([site.podsOn("extra"), site.cordoned], [0, ["extra-blue-0", "extra-blue-1"]]);
    });
  });
}
