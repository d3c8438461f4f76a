import assert from "node:assert/strict";
import { ClusterIndex } from "../../../../src/engine/model/index/cluster-index.ts";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import {
  budget,
  changeOf,
  HOST,
  indexOf,
  needs,
  node,
  owner,
  pod,
  term,
  volume,
  workload,
} from "../../../support/objects.ts";

const names = (objects) => [...objects].map(({ name }) => name).sort();
const set = (index, object) => index.apply(changeOf(object));
const remove = (index, object) => index.apply({ ...changeOf(object), removed: true });

describe("ClusterIndex", () => {
  describe("nodes", () => {
    it("ignores an older version that arrives late", () => {
      const index = indexOf([
        node("a", { resourceVersion: "10", cordoned: true }),
        node("a", { resourceVersion: "9" }),
      ]);
      assert.equal(index.nodes.get("a").cordoned, true);
    });

    it("does not bring a removed Node back for a late reply to a patch", () => {
      const patched = node("a", { resourceVersion: "2" });
      const index = indexOf([patched]);
      remove(index, patched);
      set(index, patched);
      assert.equal(index.nodes.size, 0);
      assert.equal(index.nodeOfServer("server-a"), undefined);
    });

    it("keeps the Node that reuses a name when its forerunner's removal comes late", () => {
      const index = indexOf([node("a"), node("a", { uid: "second", resourceVersion: "5", serverId: "new" })]);
      remove(index, node("a"));
      assert.equal(index.nodeOfServer("new").uid, "second");
      assert.equal(index.nodeOfServer("server-a"), undefined);
    });

    it("prefers the Ready one of a server's two Nodes, and remembers the other", () => {
      const [live, stale] = [node("z", { serverId: "s" }), node("a", { serverId: "s", ready: false })];
      const index = indexOf([live, stale]);
      assert.equal(index.nodeOfServer("s"), live);
      remove(index, live);
      assert.equal(index.nodeOfServer("s"), stale);
    });
  });

  describe("pods", () => {
    const on = (name, rest = {}) =>
      pod(name, { nodeName: "a", constraints: needs({ requests: { cpu: 100 } }), ...rest });
    const pods = [
      on("web-1"),
      on("web-2", { ready: false }),
      on("web-3", { deletionDeadline: 1 }),
      on("web-4", { phase: "Failed" }),
      pod("web-5"),
      pod("web-6", { deletionDeadline: 1 }),
      on("agent-1", { owner: owner("agent", "DaemonSet") }),
      on("etcd-1", { mirror: true, owner: undefined }),
    ];

    it("tells what a drain must move from what stays, and counts the requests of both", () => {
      const { movable, nodeBound, requested, healthy } = indexOf(pods).loadOf("a");
      assert.deepEqual(names(movable.keys()), ["web-1", "web-2", "web-3"]);
      assert.deepEqual(names(nodeBound), ["agent-1", "etcd-1"]);
      assert.deepEqual([requested, healthy], [{ cpu: 500, pods: 5 }, 1]);
    });

    it("counts live and healthy replicas", () => {
      const { replicas, unscheduled } = indexOf(pods);
      const web = replicas.get("Deployment default/web");
      assert.deepEqual([web.pods.size, web.live, web.healthy], [5, 3, 1]);
      assert.equal(replicas.get("Pod default/etcd-1").live, 1);
      assert.deepEqual(names(unscheduled), ["web-5"]);
    });

    it("forgets a pod once it finishes", () => {
      const index = indexOf([on("job-1"), on("job-1", { phase: "Succeeded" })]);
      assert.deepEqual([index.pods.size, index.replicas.size, index.loadOf("a").movable.size], [0, 0, 0]);
    });

    it("keeps a successor of the same name apart", () => {
      const index = indexOf([on("db-0"), on("db-0", { uid: "second", nodeName: "b" })]);
      remove(index, on("db-0"));
      assert.deepEqual([index.loadOf("a").movable.size, index.loadOf("b").movable.size], [0, 1]);
    });

    it("lists an anti-affinity term once, with the placed pods that bear it", () => {
      const avoiding = () => ({ constraints: needs({ antiAffinity: [term("web")] }) });
      const index = indexOf([on("web-1", avoiding()), on("db-1", avoiding()), pod("web-2", avoiding())]);
      const found = index.termsAgainst(pod("web-9")).map((r) => [r.topologyKey, names(r.pods), r.unmatchedOwners]);
      assert.deepEqual(found, [[HOST, ["db-1", "web-1"], 1]]);
      assert.deepEqual(index.termsAgainst(pod("web-9", { namespace: "shop" })), []);
    });
  });

  describe("budgets", () => {
    const [web, db] = [pod("web-1", { nodeName: "a" }), pod("db-1", { nodeName: "a" })];
    const cases = [
      ["its selector", budget("web"), 1, [web]],
      ["a whole namespace with an empty selector", budget("all", { selector: [] }), 2, [web, db]],
      ["nothing with no selector", budget("web", { selector: undefined }), 0, []],
      ["nothing in another namespace", budget("web", { namespace: "shop" }), 0, []],
    ];
    for (const [what, pdb, healthy, covered] of cases) {
      it(`covers ${what}, whichever comes first`, () => {
        for (const index of [indexOf([pdb, web, db]), indexOf([web, db, pdb])]) {
          assert.equal(index.healthyUnder(pdb), healthy);
          assert.deepEqual(
            [web, db].filter((member) => index.budgetsOf(member).includes(pdb)),
            covered,
          );
        }
      });
    }

    for (const [spec, figures] of [
      [{ minAvailable: 1 }, [1, 1, 0]],
      [{ maxUnavailable: 1 }, [2, 2, 1]],
    ]) {
      it(`reads a budget with ${JSON.stringify(spec)} that a pod has left by its labels as ${figures}`, () => {
        const other = pod("web-2", { nodeName: "a" });
        const index = indexOf([web, other, budget("web", { ...spec, expected: 2, healthy: 2, required: 1 })]);
        const figuresOf = ({ expected, healthy, allowed }) => [expected, healthy, allowed];
        assert.deepEqual(figuresOf(index.budgetsOf(web)[0]), [2, 2, 1]);
        set(index, { ...other, labels: {} });
        assert.deepEqual(figuresOf(index.budgetsOf(web)[0]), figures);
        set(index, other);
        assert.deepEqual(figuresOf(index.budgetsOf(web)[0]), [2, 2, 1]);
      });
    }

    it("follows a new status and a new selector", () => {
      const index = indexOf([web, db, budget("web"), budget("web", { allowed: 0 })]);
      assert.equal(index.budgetsOf(web)[0].allowed, 0);
      set(index, budget("web", { selector: selectorOf({ app: "db" }) }));
      assert.deepEqual([index.budgetsOf(web).length, index.budgetsOf(db).length], [0, 1]);
    });
  });

  it("keeps a claim's new volume when the old one goes", () => {
    const old = volume("old", { claim: "default/data" });
    const index = indexOf([old, volume("new", { claim: "default/data" }), old]);
    remove(index, old);
    assert.deepEqual(names(index.volumesOf(pod("db-0", { claims: ["data", "unbound"] }))), ["new"]);
  });

  it("lists DaemonSets, and workloads while they are surged", () => {
    const index = indexOf([workload("agent", { kind: "DaemonSet" }), workload("web", { surgedFor: "workers" })]);
    assert.deepEqual([names(index.daemonSets.values()), names(index.surged.values())], [["agent"], ["web"]]);
    set(index, workload("web"));
    assert.deepEqual([index.workloads.size, index.surged.size], [2, 0]);
  });

  it("replaces the webhook backends whole", () => {
    const index = new ClusterIndex();
    const backend = (webhook) => ({ webhook, namespace: "default", selector: [] });
    for (const webhook of ["first", "second"]) index.apply({ kind: "webhooks", backends: [backend(webhook)] });
    assert.deepEqual(index.webhooks, [backend("second")]);
  });
});
