import assert from "node:assert/strict";
import { expectedDaemonSets } from "../../../../src/engine/scheduling/daemonsets.ts";
import { Scheduler } from "../../../../src/engine/scheduling/scheduler.ts";
import { NODE_NAME_FIELD } from "../../../../src/engine/model/cluster.ts";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { GIB, indexOf, needs, node, pod, volume, workload, ZONE } from "../../../support/objects.ts";
import { inZone, schedulerOn, podWith, reserveAll } from "./support.ts";

const port = (number, rest = {}) => ({ port: number, protocol: "TCP", address: "0.0.0.0", ...rest });
const is = (key, operator, ...values) => ({ key, operator, values });
const daemonSet = (name, wants, rest = {}) =>
  workload(name, { kind: "DaemonSet", daemonConstraints: needs(wants), ...rest });

describe("Scheduler, by what a node offers", () => {
  describe("labels", () => {
    const green = node("green", { labels: { tier: "web", cores: "8", version: "1.5" } });
    const cases = [
      ["a selector that matches", { nodeSelector: selectorOf({ tier: "web" }) }, true],
      ["a selector that matches in part", { nodeSelector: selectorOf({ tier: "web", cores: "4" }) }, false],
      ["one term of two", { nodeAffinity: [[is("tier", "In", "db")], [is("cores", "Exists")]] }, true],
      ["half a term", { nodeAffinity: [[is("tier", "In", "db"), is("cores", "Exists")]] }, false],
      ["an empty list of terms", { nodeAffinity: [] }, false],
      ["NotIn on a missing label", { nodeAffinity: [[is("gpu", "NotIn", "yes")]] }, true],
      ["DoesNotExist on a present label", { nodeAffinity: [[is("tier", "DoesNotExist")]] }, false],
      ["Gt, which compares numbers", { nodeAffinity: [[is("cores", "Gt", "10")]] }, false],
      ["Lt, which compares numbers", { nodeAffinity: [[is("cores", "Lt", "10")]] }, true],
      ["Gt on a label that is no integer", { nodeAffinity: [[is("version", "Gt", "1")]] }, false],
      ["its own name", { nodeAffinity: [[is(NODE_NAME_FIELD, "In", "green")]] }, true],
      ["another node's name", { nodeAffinity: [[is(NODE_NAME_FIELD, "In", "blue")]] }, false],
      ["a label named like a property of all objects", { nodeAffinity: [[is("constructor", "Exists")]] }, false],
      ["affinity alone", { nodeSelector: selectorOf({ tier: "db" }), nodeAffinity: [[is("tier", "Exists")]] }, false],
    ];
    for (const [what, wants, fits] of cases) {
      it(`${fits ? "accepts" : "refuses"} ${what}`, () => {
        assert.equal(schedulerOn([node("blue"), green]).find(podWith("web-1", wants)), fits ? green : undefined);
      });
    }
  });

  describe("taints", () => {
    const tainted = (effect) => ({ taints: [{ key: "gpu", value: "yes", effect }] });
    const hard = tainted("NoSchedule");
    const cases = [
      ["NoSchedule", hard, undefined, false],
      ["NoExecute", tainted("NoExecute"), undefined, false],
      ["PreferNoSchedule", tainted("PreferNoSchedule"), undefined, true],
      ["a tolerated value", hard, { key: "gpu", operator: "Equal", value: "yes" }, true],
      ["a toleration of another value", hard, { key: "gpu", operator: "Equal", value: "no" }, false],
      ["a toleration of another effect", hard, { key: "gpu", operator: "Exists", effect: "NoExecute" }, false],
      ["a toleration of everything", hard, { operator: "Exists" }, true],
      ["a cordon", { cordoned: true }, undefined, false],
      ["a tolerated cordon", { cordoned: true }, { key: "node.kubernetes.io/unschedulable", operator: "Exists" }, true],
    ];
    for (const [what, state, toleration, fits] of cases) {
      it(`${fits ? "accepts" : "refuses"} a node with ${what}`, () => {
        const mover = podWith("web-1", { tolerations: toleration ? [toleration] : [] });
        assert.equal(schedulerOn([node("green", state)]).find(mover)?.name, fits ? "green" : undefined);
      });
    }
  });

  describe("resources", () => {
    const resident = (rest = {}) => podWith("db-1", { requests: { cpu: 3000 } }, "green", rest);
    const cases = [
      ["exactly what is left", resident(), { cpu: 1000 }, true],
      ["one millicore more", resident(), { cpu: 1001 }, false],
      ["what a terminating pod still holds", resident({ deletionDeadline: 1 }), { cpu: 2000 }, false],
      ["what a mirror pod holds", resident({ mirror: true }), { cpu: 2000 }, false],
      ["what a finished pod held", resident({ phase: "Succeeded" }), { cpu: 4000 }, true],
      ["a resource that the node lacks", resident(), { "nvidia.com/gpu": 1 }, false],
      ["no cpu on an overcommitted node", podWith("db-1", { requests: { cpu: 5000 } }, "green"), { cpu: 0 }, true],
    ];
    for (const [what, other, requests, fits] of cases) {
      it(`${fits ? "grants" : "refuses"} ${what}`, () => {
        const scheduler = schedulerOn([node("green"), other]);
        assert.equal(scheduler.find(podWith("web-1", { requests }))?.name, fits ? "green" : undefined);
      });
    }

    it("keeps to the pod limit", () => {
      const scheduler = schedulerOn([node("green", { allocatable: { pods: 2 } }), pod("db-1", { nodeName: "green" })]);
      assert.deepEqual(reserveAll(scheduler, [pod("web-1"), pod("web-2")]), ["green", "-"]);
    });

    it("needs all resources on one node", () => {
      const scheduler = schedulerOn([
        node("cpu", { allocatable: { cpu: 8000, memory: GIB } }),
        node("ram", { allocatable: { cpu: 1000, memory: 8 * GIB } }),
      ]);
      const sized = (cpu, gib) => podWith("web-1", { requests: { cpu, memory: gib * GIB } });
      assert.deepEqual(reserveAll(scheduler, [sized(2000, 2), sized(2000, 1), sized(1000, 2)]), ["-", "cpu", "ram"]);
    });

    it("prefers the emptier node, as the scheduler does", () => {
      const scheduler = schedulerOn([node("green"), node("empty"), resident()]);
      assert.equal(scheduler.find(podWith("web-1", { requests: { cpu: 100 } })).name, "empty");
    });

    it("uses up the last place among hundreds of unlike nodes", () => {
      const sizes = Array.from({ length: 300 }, (_, at) => ({ cpu: 1 + at, memory: 300 - at }));
      const scheduler = schedulerOn(sizes.map((allocatable, at) => node(`n${at}`, { allocatable })));
      assert.equal(scheduler.find(podWith("web-1", { requests: { cpu: 200, memory: 200 } })), undefined);
      const movers = sizes.toReversed().map((requests) => podWith("web-1", { requests }));
      assert.deepEqual(reserveAll(scheduler, movers), sizes.map((_, at) => `n${at}`).toReversed());
    });
  });

  describe("host ports", () => {
    const cases = [
      ["the same port", port(80), port(80), false],
      ["another port", port(80), port(81), true],
      ["another protocol", port(53), port(53, { protocol: "UDP" }), true],
      ["another address", port(80, { address: "127.0.0.1" }), port(80, { address: "127.0.0.2" }), true],
      ["one address of a port that is taken on all", port(80), port(80, { address: "127.0.0.1" }), false],
      ["all addresses of a port that is taken on one", port(80, { address: "127.0.0.1" }), port(80), false],
    ];
    for (const [what, taken, wanted, fits] of cases) {
      it(`${fits ? "grants" : "refuses"} ${what}`, () => {
        const scheduler = schedulerOn([node("green"), podWith("proxy-1", { hostPorts: [taken] }, "green")]);
        assert.equal(scheduler.find(podWith("web-1", { hostPorts: [wanted] }))?.name, fits ? "green" : undefined);
      });
    }
  });

  describe("volumes", () => {
    const zonal = (name, zone) => volume(name, { nodeAffinity: [selectorOf({ [ZONE]: zone })] });
    const scheduler = () => schedulerOn([inZone("a1", "a"), inZone("b1", "b"), ...[..."abc"].map((z) => zonal(z, z))]);

    it("sends each replica to the zone of its own volume", () => {
      const movers = [..."bca"].map((claim) => pod(`db-${claim}`, { claims: [claim] }));
      assert.deepEqual(reserveAll(scheduler(), movers), ["b1", "-", "a1"]);
    });

    it("finds no place for volumes in two zones", () => {
      assert.equal(scheduler().find(pod("db-1", { claims: ["a", "b"] })), undefined);
    });

    it("does not confuse claims of one name in two namespaces", () => {
      assert.ok(scheduler().find(pod("db-1", { namespace: "shop", claims: ["c"] })));
    });
  });

  describe("nodes yet to boot", () => {
    const agent = daemonSet("agent", { requests: { cpu: 1000 }, hostPorts: [port(9100)] });

    it("gives their DaemonSet pods resources and ports first", () => {
      const scheduler = schedulerOn([agent], { candidates: [node("next")] });
      const wants = [{ requests: { cpu: 3001 } }, { hostPorts: [port(9100)] }, { requests: { cpu: 3000 } }];
      const movers = wants.map((want) => podWith("web-1", want));
      assert.deepEqual(reserveAll(scheduler, movers), ["-", "-", "next"]);
    });

    it("starts afresh under the name of a removed node", () => {
      const objects = [node("one"), agent, podWith("db-1", { requests: { cpu: 4000 } }, "one")];
      const scheduler = schedulerOn(objects, { absent: new Set(["one"]) });
      assert.deepEqual(reserveAll(scheduler, [objects[2], podWith("web-1", { requests: { cpu: 3000 } })]), [
        "-",
        "one",
      ]);
    });

    it("lets an open node stand in for the indexed one, and keep its pods", () => {
      const objects = [node("one", { cordoned: true }), podWith("db-1", { requests: { cpu: 3000 } }, "one")];
      const mover = podWith("web-1", { requests: { cpu: 1000 } });
      assert.deepEqual(reserveAll(schedulerOn(objects, { candidates: [node("one")] }), [mover, mover]), ["one", "-"]);
    });
  });

  it("reads nothing until it is asked", () => {
    const untouchable = new Proxy({}, { get: () => assert.fail("read too early") });
    const scheduler = new Scheduler(untouchable, untouchable);
    assert.throws(() => scheduler.find(pod("web-1")), /read too early/);
  });
});

describe("expectedDaemonSets", () => {
  const cluster = indexOf([
    workload("web"),
    daemonSet("logs", {}),
    daemonSet("network", { tolerations: [{ operator: "Exists" }] }),
    daemonSet("gpu", { nodeSelector: selectorOf({ gpu: "yes" }) }),
    daemonSet("pinned", {}, { pinnedTo: "special" }),
  ]);
  const taints = (...keys) => ({ taints: keys.map((key) => ({ key, effect: "NoSchedule" })) });
  const passing = ["node.kubernetes.io/not-ready", "node.cloudprovider.kubernetes.io/uninitialized", "node-rollout/x"];
  const cases = [
    ["leaves out those for other nodes", node("n"), ["logs", "network"]],
    ["follows node selectors", node("n", { labels: { gpu: "yes" } }), ["logs", "network", "gpu"]],
    ["follows a template's nodeName", node("special"), ["logs", "network", "pinned"]],
    ["honours a lasting taint", node("n", taints("dedicated")), ["network"]],
    ["looks past the taints of a node that is starting", node("n", taints(...passing)), ["logs", "network"]],
  ];
  for (const [behaviour, host, names] of cases) {
    it(behaviour, () => {
      assert.deepEqual(
        expectedDaemonSets(cluster, host).map(({ name }) => name),
        names,
      );
    });
  }
});
