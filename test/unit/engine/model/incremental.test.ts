import assert from "node:assert/strict";
import * as fc from "fast-check";
import { ClusterIndex } from "../../../../src/engine/model/index/cluster-index.ts";
import { isFinished, isHealthy } from "../../../../src/engine/model/pods.ts";
import { matches, selectorOf } from "../../../../src/engine/model/selectors.ts";
import { budget, HOST, needs, node, owner, pod, volume, workload } from "../../../support/objects.ts";

const oneOf = fc.constantFrom;
const NODES = ["a", "b", "c"];
const SERVERS = ["s1", "s2"];
const SCOPES = [["default"], ["shop", "default", "shop"], [], "all"];
const SELECTORS = [
  undefined,
  [],
  selectorOf({ app: "web" }),
  selectorOf({ tier: "", app: "db" }),
  [{ key: "app", operator: "In", values: ["web", "db", "web"] }],
  [{ key: "app", operator: "NotIn", values: ["web"] }],
  [{ key: "tier", operator: "Exists", values: [] }, ...selectorOf({ app: "web" })],
];
const selector = oneOf(...SELECTORS);
const namespace = oneOf("default", "shop");
const term = fc.record({ selector, namespaces: oneOf(...SCOPES), topologyKey: fc.constant(HOST) });

const named = (build, names, fields) =>
  fc.tuple(oneOf(...names), fc.record(fields)).map(([name, rest]) => build(name, rest));
const pods = named(pod, ["p1", "p2", "p3"], {
  namespace,
  labels: oneOf({}, { app: "web" }, { app: "web", tier: "x" }, { app: "db", tier: "" }),
  nodeName: oneOf(undefined, ...NODES),
  phase: oneOf("Running", "Running", "Running", "Pending", "Succeeded"),
  ready: fc.boolean(),
  deletionDeadline: oneOf(undefined, undefined, 1),
  owner: oneOf(undefined, owner("web"), owner("db"), owner("agent", "DaemonSet")),
  claims: oneOf([], ["data"]),
  constraints: fc
    .record({ requests: oneOf({}, { cpu: 100 }, { gpu: 1 }), antiAffinity: fc.array(term, { maxLength: 2 }) })
    .map(needs),
});
const OBJECTS = {
  pod: pods,
  node: named(node, NODES, { serverId: oneOf(undefined, ...SERVERS), ready: fc.boolean() }),
  budget: named(budget, ["b1", "b2"], { namespace, selector, allowed: fc.nat(1) }),
  workload: named(workload, ["web"], { kind: oneOf("Deployment", "DaemonSet"), surgedFor: oneOf(undefined, "pool") }),
  volume: named(volume, ["v1", "v2"], { claim: oneOf(undefined, "default/data", "shop/data") }),
  attachment: fc.record({ name: oneOf("t1", "t2"), nodeName: oneOf(...NODES) }),
  drivers: fc.record({ nodeName: oneOf(...NODES), drivers: oneOf([], ["cinder"]) }),
};
const change = fc.oneof(
  ...Object.entries(OBJECTS).map(([kind, object]) => ({
    weight: { pod: 6, budget: 2 }[kind] ?? 1,
    arbitrary: fc.record({ kind: fc.constant(kind), object, removed: oneOf(false, false, false, true) }),
  })),
);
const history = fc
  .array(change, { minLength: 20, maxLength: 60 })
  .map((changes) => changes.map((c, at) => ({ ...c, object: { ...c.object, resourceVersion: String(at) } })));

const idOf = (object) => object.uid ?? object.id ?? object.name ?? object.nodeName;
const versions = (objects) => [...objects].map((object) => `${idOf(object)}@${object.resourceVersion}`).sort();

function indexAfter(changes) {
  const index = new ClusterIndex();
  for (const each of changes) index.apply(each);
  return index;
}

const survivors = (changes) =>
  [...new Map(changes.map((each) => [`${each.kind} ${idOf(each.object)}`, each])).values()].filter((c) => !c.removed);

const objectsOf = (kind, changes) => survivors(changes).flatMap((each) => (each.kind === kind ? [each.object] : []));

/** All that the index can be asked, in an order of its own. */
function answersOf(index, changes) {
  const describeReplicas = ({ id, pods: members, live, healthy }) => [id, versions(members), live, healthy].join();
  return {
    lists: ["nodes", "pods", "unscheduled", "workloads", "daemonSets", "surged"].map((list) =>
      versions(index[list].values()),
    ),
    replicas: [...index.replicas.values()].map(describeReplicas).sort(),
    servers: SERVERS.map((id) => index.nodeOfServer(id)),
    nodes: NODES.map((name) => {
      const { movable, nodeBound, requested, healthy } = index.loadOf(name);
      const amounts = Object.entries(requested).filter(([, amount]) => amount !== 0);
      const moving = [...movable].map(([{ uid }, replicas]) => `${uid} ${describeReplicas(replicas)}`).sort();
      return [
        moving,
        versions(nodeBound),
        amounts.sort(),
        healthy,
        versions(index.attachmentsOn(name)),
        index.csiDriversOn(name),
      ];
    }),
    pods: objectsOf("pod", changes).map((member) => [
      versions(index.budgetsOf(member)),
      versions(index.volumesOf(member)),
      index
        .termsAgainst(member)
        .map(({ id, pods: podsWithTerm, unmatchedOwners }) => [id, versions(podsWithTerm), unmatchedOwners])
        .sort(),
    ]),
    budgets: objectsOf("budget", changes).map((each) => index.healthyUnder(each)),
  };
}

const settings = { seed: 1, numRuns: Number(process.env.PROPERTY_RUNS ?? 300) };

describe("ClusterIndex, after any history", () => {
  it("answers as one built from the final objects, in either order", async () => {
    const property = fc.property(history, (changes) => {
      const incremental = answersOf(indexAfter(changes), changes);
      assert.deepEqual(incremental, answersOf(indexAfter(survivors(changes)), changes));
      assert.deepEqual(incremental, answersOf(indexAfter(survivors(changes).toReversed()), changes));
    });
    await fc.assert(property, settings);
  });

  it("matches labels as a scan of all pods does", async () => {
    const property = fc.property(history, (changes) => {
      const index = indexAfter(changes);
      const all = objectsOf("pod", changes).filter((member) => !isFinished(member));
      const scan = (scope, wanted) =>
        all.filter((member) => (scope === "all" || scope.includes(member.namespace)) && matches(wanted, member.labels));
      for (const scope of SCOPES) {
        for (const wanted of SELECTORS)
          assert.deepEqual(versions(index.podsMatching(scope, wanted)), versions(scan(scope, wanted)));
      }
      for (const pdb of objectsOf("budget", changes)) {
        const covered = scan([pdb.namespace], pdb.selector);
        assert.deepEqual(
          all.filter((member) => index.budgetsOf(member).includes(pdb)),
          covered,
        );
        assert.equal(index.healthyUnder(pdb), covered.filter(isHealthy).length);
      }
      for (const target of all) {
        const repels = (against) => scan(against.namespaces, against.selector).includes(target);
        const podsWithTerm = all.filter((member) => member.nodeName && member.constraints.antiAffinity.some(repels));
        assert.deepEqual(new Set(index.antiAffinitiesAgainst(target).map((found) => found.pod)), new Set(podsWithTerm));
      }
    });
    await fc.assert(property, settings);
  });
});
