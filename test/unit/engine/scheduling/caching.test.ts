/** A Scheduler remembers counts, failures and capacity bounds between calls. None of that may change an answer. */
import assert from "node:assert/strict";
import * as fc from "fast-check";
import { Scheduler } from "../../../../src/engine/scheduling/scheduler.ts";
import { selectorOf } from "../../../../src/engine/model/selectors.ts";
import { HOST, indexOf, needs, node, pod, volume, ZONE } from "../../../support/objects.ts";

const APPS = ["web", "db", "api"];
const oneOf = fc.constantFrom;
const seldom = (arbitrary) =>
  fc.oneof({ weight: 2, arbitrary: fc.constant([]) }, fc.array(arbitrary, { minLength: 1, maxLength: 2 }));

const selector = oneOf(
  ...APPS.map((app) => selectorOf({ app })),
  [],
  [{ key: "app", operator: "NotIn", values: ["db"] }],
);
const topologyKey = oneOf(HOST, ZONE);
const term = fc.record({ selector, topologyKey, namespaces: oneOf(["default"], ["default", "shop"], "all") });
const spread = fc.record({
  selector,
  topologyKey,
  maxSkew: oneOf(1, 1, 2),
  minDomains: oneOf(1, 1, 3),
  honoursNodeAffinity: fc.boolean(),
  honoursTaints: fc.boolean(),
});
const SHARED_TERMS = APPS.map((app) => [{ selector: selectorOf({ app }), topologyKey: HOST, namespaces: ["default"] }]);
const template = fc.record({
  labels: fc.record({ app: oneOf(...APPS) }),
  namespace: oneOf("default", "default", "shop"),
  constraints: fc
    .record({
      requests: fc.record({ cpu: oneOf(0, 1000, 2000, 3000), memory: oneOf(0, 1, 3) }),
      nodeSelector: oneOf([], [], [], selectorOf({ [ZONE]: "a" })),
      tolerations: oneOf([], [{ operator: "Exists" }], [{ key: "gpu", operator: "Exists" }]),
      hostPorts: oneOf([], [], [], [{ port: 80, protocol: "TCP", address: "0.0.0.0" }]),
      affinity: fc.oneof(fc.constant([]), seldom(term)),
      antiAffinity: fc.oneof(seldom(term), oneOf(...SHARED_TERMS)),
      spread: seldom(spread),
    })
    .map(needs),
});
const host = fc.record({
  labels: oneOf({ [ZONE]: "a" }, { [ZONE]: "a" }, { [ZONE]: "b" }, { [ZONE]: "b" }, {}),
  allocatable: fc.record({ cpu: oneOf(2000, 4000, 8000), memory: oneOf(4, 8) }),
  taints: oneOf([], [], [], [{ key: "gpu", effect: "NoSchedule" }]),
  cordoned: oneOf(false, false, false, true),
  role: oneOf("open", "open", "open", "closed", "closed", "booting", "absent"),
});
const replica = fc.record({
  template: fc.nat(),
  host: fc.nat(),
  state: oneOf("running", "running", "running", "running", "pending", "terminating", "evicted"),
  claims: oneOf([], [], [], ["disk"]),
  hasOwnLabel: fc.boolean(),
});
const story = fc.record({
  hosts: fc.array(host, { minLength: 2, maxLength: 6 }),
  templates: fc.array(template, { minLength: 1, maxLength: 3 }),
  replicas: fc.array(replica, { minLength: 2, maxLength: 8 }),
  questions: fc.array(fc.tuple(oneOf("reserve", "reserve", "find", "explain"), fc.nat()), {
    minLength: 10,
    maxLength: 20,
  }),
});

function setUp({ hosts, templates, replicas }) {
  const nodes = hosts.map(({ role, ...rest }, at) => ({ ...node(`n${at}`, rest), role }));
  const having = (...roles) => nodes.filter(({ role }) => roles.includes(role));
  const pods = replicas.map(({ state, claims, hasOwnLabel, ...picks }, at) => {
    const { labels, ...shared } = templates[picks.template % templates.length];
    const { name, role } = nodes[picks.host % nodes.length];
    return pod(`${state}-${at}`, {
      ...shared,
      labels: hasOwnLabel ? { ...labels, ordinal: String(at) } : labels,
      claims,
      nodeName: state === "pending" || role === "booting" ? undefined : name,
      deletionDeadline: state === "terminating" ? 1 : undefined,
    });
  });
  const fixed = [
    ...having("open", "closed", "absent"),
    volume("disk", { nodeAffinity: [selectorOf({ [ZONE]: "b" })] }),
  ];
  const options = {
    candidates: having("open", "booting"),
    absent: new Set(having("absent").map(({ name }) => name)),
    isEvicted: ({ name }) => name.startsWith("evicted"),
  };
  return { pods, fixed, booting: having("booting"), options };
}

describe("Scheduler's caches", () => {
  it("answers as a new Scheduler would on a cluster where every reservation has come true", async () => {
    const outcomes = { placed: 0, refused: 0 };
    const property = fc.property(story, (told) => {
      const { pods, fixed, booting, options } = setUp(told);
      const scheduler = new Scheduler(indexOf([...fixed, ...pods]), options);
      const future = indexOf([...fixed, ...booting, ...pods]);
      const onlyOn = (name) => options.candidates.map((n) => (n.name === name ? n : { ...n, allocatable: {} }));
      for (const [at, [question, pick]] of told.questions.entries()) {
        const mover = pods[pick % pods.length];
        if (question === "explain") {
          assert.equal(scheduler.explain(mover), new Scheduler(future, options).explain(mover));
          continue;
        }
        const nodeName = scheduler[question](mover)?.name;
        const open = nodeName ? onlyOn(nodeName) : options.candidates;
        assert.equal(new Scheduler(future, { ...options, candidates: open }).find(mover)?.name, nodeName);
        outcomes[nodeName ? "placed" : "refused"]++;
        if (!nodeName || question === "find") continue;
        future.apply({ kind: "pod", object: mover, removed: true });
        const successor = { ...mover, uid: `new-${at}`, name: "new", nodeName, deletionDeadline: undefined };
        future.apply({ kind: "pod", object: successor });
      }
    });
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.PROPERTY_RUNS ?? 1000) });
    assert.ok(outcomes.placed > 500 && outcomes.refused > 500, `the cases are one-sided: ${JSON.stringify(outcomes)}`);
  });
});
