import assert from "node:assert/strict";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { HOST, needs, node, owner, pod, spread, term, workload, ZONE } from "../../../support/objects.ts";
import { inZone, schedulerOn, podWith, reserveAll } from "./support.ts";

/** They share one `Needs`, as the replicas of a real workload do. */
function replicas(app, wants, hosts) {
  const shared = needs(wants);
  return hosts.map((nodeName, at) => pod(`${app}-${at}`, { constraints: shared, nodeName }));
}

describe("Scheduler, by the pods around", () => {
  describe("anti-affinity", () => {
    it("needs one new node for each replica", () => {
      const web = replicas("web", { antiAffinity: [term("web")] }, ["blue1", "blue2", "blue3"]);
      const scheduler = schedulerOn([...["blue1", "blue2", "blue3", "g1", "g2"].map((name) => node(name)), ...web]);
      assert.deepEqual(reserveAll(scheduler, web), ["g1", "g2", "-"]);
    });

    it("lets a replica stay in the zone that it leaves, but not enter a sibling's", () => {
      const web = replicas("web", { antiAffinity: [term("web", ZONE)] }, ["blue-a", "blue-b"]);
      const scheduler = schedulerOn([inZone("blue-a", "a"), inZone("blue-b", "b"), inZone("green-b", "b"), ...web]);
      assert.deepEqual(reserveAll(scheduler, web), ["-", "green-b"]);
    });

    it("honours the terms of a pod that is already there", () => {
      const scheduler = schedulerOn([node("green"), podWith("db-1", { antiAffinity: [term("web")] }, "green")]);
      assert.deepEqual(reserveAll(scheduler, [pod("web-1"), pod("api-1")]), ["-", "green"]);
    });

    it("honours a term that it shares with a pod that the term does not match", () => {
      const wants = { antiAffinity: [term("web")] };
      assert.equal(
        schedulerOn([node("green"), podWith("db-1", wants, "green")]).find(podWith("web-1", wants)),
        undefined,
      );
    });

    it("honours the terms of a pod that is promised", () => {
      const scheduler = schedulerOn([node("green")]);
      assert.ok(scheduler.find(pod("web-1")));
      const movers = [podWith("db-1", { antiAffinity: [term("web")] }), pod("web-1")];
      assert.deepEqual(reserveAll(scheduler, movers), ["green", "-"]);
    });

    it("gives the same reason whichever pod came first", () => {
      const antiAffinePods = [HOST, ZONE].map((key, at) =>
        podWith(`db-${at}`, { antiAffinity: [term("web", key)] }, "green"),
      );
      const reason = (pods) => schedulerOn([inZone("green", "a"), ...pods]).explain(pod("web-1"));
      assert.equal(reason(antiAffinePods), reason(antiAffinePods.toReversed()));
    });

    it("looks only in the term's namespaces", () => {
      const scheduler = schedulerOn([node("green"), pod("db-1", { namespace: "shop", nodeName: "green" })]);
      const avoiding = (namespaces) => podWith("web-1", { antiAffinity: [term("db", HOST, { namespaces })] });
      const movers = [avoiding("all"), avoiding(["shop"]), avoiding(["default"])];
      assert.deepEqual(reserveAll(scheduler, movers), ["-", "-", "green"]);
    });

    it("does not apply on a node without the topology label", () => {
      const mover = podWith("web-1", { antiAffinity: [term("web", ZONE)] });
      assert.deepEqual(reserveAll(schedulerOn([node("green")]), [mover, mover]), ["green", "green"]);
    });

    it("looks past pods that are terminating, evicted or on a removed node", () => {
      const wants = { antiAffinity: [term("web", ZONE)] };
      const fits = (rest, options) =>
        schedulerOn([inZone("blue", "a"), inZone("green", "a"), podWith("web-1", wants, "blue", rest)], options).find(
          podWith("web-2", wants),
        );
      assert.equal(fits({}, {}), undefined);
      assert.ok(fits({ deletionDeadline: 1 }, {}));
      assert.ok(fits({}, { isEvicted: ({ name }) => name === "web-1" }));
      assert.ok(fits({}, { absent: new Set(["blue"]) }));
    });
  });

  describe("affinity", () => {
    it("holds a pod until the one that it follows has a new place", () => {
      const [cache, web] = [
        pod("cache-1", { nodeName: "blue" }),
        podWith("web-1", { affinity: [term("cache")] }, "blue"),
      ];
      const scheduler = schedulerOn([node("blue"), node("g1"), node("g2"), cache, web]);
      assert.deepEqual(reserveAll(scheduler, [web, cache, web]), ["-", "g1", "g1"]);
    });

    it("lets the first of a group that attracts itself go anywhere, and the rest follow", () => {
      const mover = podWith("web-1", { affinity: [term("web")], requests: { cpu: 2000 } });
      assert.deepEqual(reserveAll(schedulerOn([node("g1"), node("g2")]), [mover, mover, mover]), ["g1", "g1", "-"]);
    });

    it("needs the topology label even for the first", () => {
      assert.equal(schedulerOn([node("green")]).find(podWith("web-1", { affinity: [term("web", ZONE)] })), undefined);
    });

    it("counts only a pod that matches every term", () => {
      const mover = podWith("web-1", {
        affinity: [term("db"), term("db", HOST, { selector: selectorOf({ a: "b" }) })],
      });
      const beside = (...labels) =>
        schedulerOn([node("green"), ...labels.map((set, at) => pod(`x-${at}`, { nodeName: "green", labels: set }))]);
      assert.equal(beside({ app: "db" }, { a: "b" }).find(mover), undefined);
      assert.ok(beside({ app: "db", a: "b" }).find(mover));
    });

    it("foresees the DaemonSet pod of a node yet to boot", () => {
      const agent = pod("agent-1", { nodeName: "blue", owner: owner("agent", "DaemonSet") });
      const scheduler = schedulerOn([node("blue"), workload("agent", { kind: "DaemonSet" }), agent], {
        candidates: [node("next")],
      });
      const movers = [podWith("a-1", { antiAffinity: [term("agent")] }), podWith("b-1", { affinity: [term("agent")] })];
      assert.deepEqual(reserveAll(scheduler, movers), ["-", "next"]);
    });
  });

  describe("topology spread", () => {
    const nodeFor = (objects, constraint, times, { absent, ...wants } = {}) =>
      reserveAll(
        schedulerOn(objects, { absent }),
        Array(times).fill(podWith("web-x", { spread: [constraint], ...wants })),
      );
    const drained = [node("blue", { cordoned: true }), node("green")];

    it("keeps within maxSkew of the emptiest zone", () => {
      const zones = [inZone("a1", "a"), inZone("b1", "b", { allocatable: { pods: 1 } })];
      assert.deepEqual(nodeFor(zones, spread("web"), 4).sort(), ["-", "a1", "a1", "b1"]);
      assert.deepEqual(nodeFor(zones, spread("web", ZONE, { maxSkew: 2 }), 5).sort(), ["-", "a1", "a1", "a1", "b1"]);
    });

    it("is held back by a drained node, until that node is removed", () => {
      assert.deepEqual(nodeFor(drained, spread("web", HOST), 2), ["green", "-"]);
      assert.deepEqual(nodeFor(drained, spread("web", HOST), 2, { absent: new Set(["blue"]) }), ["green", "green"]);
    });

    it("leaves out a cordoned node if it honours taints", () => {
      assert.deepEqual(nodeFor(drained, spread("web", HOST, { honoursTaints: true }), 2), ["green", "green"]);
    });

    it("leaves out the nodes that the pod does not select, unless told otherwise", () => {
      const wants = { nodeSelector: selectorOf({ [HOST]: "green" }) };
      assert.deepEqual(nodeFor(drained, spread("web", HOST), 2, wants), ["green", "green"]);
      assert.deepEqual(nodeFor(drained, spread("web", HOST, { honoursNodeAffinity: false }), 2, wants), ["green", "-"]);
    });

    it("takes the minimum as zero below minDomains", () => {
      assert.deepEqual(nodeFor([inZone("a1", "a")], spread("web", ZONE, { minDomains: 2 }), 2), ["a1", "-"]);
    });

    it("refuses a node without the label, and does not count it as a domain", () => {
      assert.deepEqual(nodeFor([node("bare"), inZone("a1", "a")], spread("web"), 3), ["a1", "a1", "a1"]);
    });

    it("counts no pod for an empty selector, or in another namespace", () => {
      assert.deepEqual(nodeFor(drained, spread("web", HOST, { selector: [] }), 2), ["green", "green"]);
      const stranger = pod("web-1", { namespace: "shop", nodeName: "green" });
      assert.deepEqual(nodeFor([...drained, stranger], spread("web", HOST), 1), ["green"]);
    });

    it("does not count the pod that leaves", () => {
      const web = replicas("web", { spread: [spread("web")] }, ["blue-a", "blue-b"]);
      const scheduler = schedulerOn([inZone("blue-a", "a"), inZone("blue-b", "b"), inZone("green-b", "b"), ...web]);
      assert.deepEqual(reserveAll(scheduler, web), ["-", "green-b"]);
    });
  });
});
