import assert from "node:assert/strict";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { GIB, HOST, node, pod, spread, term, volume, ZONE } from "../../../support/objects.ts";
import { inZone, schedulerOn, podWith, reserveAll } from "./support.ts";

const cpu = (millicores) => ({ requests: { cpu: millicores } });
const HTTP = { hostPorts: [{ port: 80, protocol: "TCP", address: "0.0.0.0" }] };

describe("Scheduler's reservations", () => {
  it("promises nothing on find", () => {
    const scheduler = schedulerOn([node("green")]);
    const mover = podWith("web-1", cpu(4000));
    assert.ok(scheduler.find(mover));
    assert.ok(scheduler.reserve(mover));
    assert.equal(scheduler.find(mover), undefined);
  });

  it("promises a host port once", () => {
    const mover = podWith("web-1", HTTP);
    assert.deepEqual(reserveAll(schedulerOn([node("g1"), node("g2")]), [mover, mover, mover]), ["g1", "g2", "-"]);
  });

  it("lets a pod take the room that it leaves, though a sibling found none", () => {
    const resident = podWith("web-1", { ...cpu(4000), ...HTTP }, "green");
    const sibling = { ...resident, uid: "sibling", nodeName: undefined };
    assert.deepEqual(reserveAll(schedulerOn([node("green"), resident]), [sibling, resident, resident]), [
      "-",
      "green",
      "-",
    ]);
  });

  it("frees the room of a pod that is promised elsewhere", () => {
    const resident = podWith("db-1", cpu(1000), "g1");
    const big = podWith("web-1", { ...cpu(4000), nodeSelector: selectorOf({ [HOST]: "g1" }) });
    const scheduler = schedulerOn([node("g1"), node("g2", { allocatable: { cpu: 8000 } }), resident]);
    assert.deepEqual(reserveAll(scheduler, [big, resident, big]), ["-", "g2", "g1"]);
  });

  it("leaves a pod where it is when it fits nowhere", () => {
    const stuck = podWith("db-1", { ...cpu(4000), nodeSelector: selectorOf({ gone: "yes" }) }, "green");
    assert.deepEqual(reserveAll(schedulerOn([node("green"), stuck]), [stuck, podWith("web-1", cpu(1))]), ["-", "-"]);
  });

  it("keeps the resources of an evicted pod taken", () => {
    const scheduler = schedulerOn([node("green"), podWith("db-1", cpu(4000), "green")], { isEvicted: () => true });
    assert.equal(scheduler.find(podWith("web-1", cpu(1))), undefined);
  });
});

describe("Scheduler's explanations", () => {
  const tainted = (key) => node(`n-${key}`, { taints: [{ key, effect: "NoSchedule" }] });
  const on = (name, wants = {}) => podWith(name, wants, "g");
  const cases = [
    [[], {}, "there is no node to take it"],
    [[node("g1"), node("g2"), node("g3", { cordoned: true })], cpu(5000), "2 nodes lack cpu, 1 node is cordoned"],
    [[node("g")], { requests: { cpu: 5000, memory: 17 * GIB } }, "1 node lacks cpu, 1 node lacks memory"],
    [[node("g", { allocatable: { pods: 0 } })], {}, "1 node lacks room for another pod"],
    [[node("g")], { nodeSelector: selectorOf({ a: "b" }) }, "1 node does not match its node selector or affinity"],
    [[node("g"), on("proxy-1", HTTP)], HTTP, "1 node has host port 80 in use"],
    [[node("g")], { spread: [spread("web")] }, `1 node lacks the label ${ZONE}`],
    [
      [node("g"), node("blue"), on("web-2")],
      { spread: [spread("web", HOST)] },
      `1 node would skew its spread over ${HOST}`,
    ],
    [[node("g")], { affinity: [term("db")] }, `1 node has no pod that its affinity requires in the same ${HOST}`],
    [
      [node("g"), on("db-1")],
      { antiAffinity: [term("db")] },
      `1 node has a pod that its anti-affinity avoids in the same ${HOST}`,
    ],
    [
      [node("g"), on("db-1", { antiAffinity: [term("web")] })],
      {},
      `1 node has a pod whose anti-affinity refuses it in the same ${HOST}`,
    ],
    [
      [..."fedcba"].map(tainted),
      {},
      `${[..."abcde"].map((key) => `1 node has the taint ${key}`).join(", ")}, and more`,
    ],
  ];
  for (const [objects, wants, explanation] of cases) {
    it(`says "${explanation}"`, () => {
      assert.equal(schedulerOn(objects).explain(podWith("web-1", wants)), explanation);
    });
  }

  it("names the volume that ties a pod to a zone or a host", () => {
    const tied = (name, labels) => volume(name, { nodeAffinity: [selectorOf(labels)] });
    const scheduler = schedulerOn([
      inZone("green", "a"),
      tied("disk", { [ZONE]: "c" }),
      tied("local", { [HOST]: "blue" }),
    ]);
    assert.equal(scheduler.explain(pod("db-1", { claims: ["disk"] })), "1 node is outside the zone of volume disk");
    assert.equal(scheduler.explain(pod("db-2", { claims: ["local"] })), "1 node is outside the reach of volume local");
  });

  it("follows later promises", () => {
    const scheduler = schedulerOn([node("green")]);
    const mover = podWith("web-1", { requests: { cpu: 1000, memory: 17 * GIB } });
    assert.equal(scheduler.explain(mover), "1 node lacks memory");
    scheduler.reserve(podWith("db-1", cpu(4000)));
    assert.equal(scheduler.explain(mover), "1 node lacks cpu, 1 node lacks memory");
  });
});
