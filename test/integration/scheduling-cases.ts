/** Small, crowded clusters as Kubernetes manifests, in which each hard constraint often decides. */
import * as fc from "fast-check";
import { CSI_DRIVER, CSI_ZONE_KEY } from "../sandbox/cluster/volumes.ts";
import { HOST, ZONE } from "../support/objects.ts";

export const NAMESPACES = ["default", "shop"];
export const ZONES = ["a", "b", "c"];
export const ZONELESS_CLAIMS = ["one", "two", "three"];
const APPS = ["web", "db", "api"];
const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const GPU = "example.com/gpu";

const oneOf = fc.constantFrom;
const some = (arbitrary) => fc.array(arbitrary, { minLength: 1, maxLength: 2 });
const oneIn = (times, arbitrary) => fc.oneof({ weight: times - 1, arbitrary: fc.constant(undefined) }, arbitrary);
const is = (key, operator, ...values) => ({ key, operator, values });

const taint = fc.record({
  key: fc.constant("dedicated"),
  value: oneOf("batch", undefined),
  effect: oneOf("NoSchedule", "NoExecute", "PreferNoSchedule"),
});

const node = fc
  .record({
    zone: oneOf(...ZONES, ...ZONES, "a", "b", undefined),
    labels: fc.record({ tier: oneOf("web", "db", undefined), cores: oneOf("2", "8", "16", "many") }),
    taint: oneIn(5, taint),
    unschedulable: oneIn(6, fc.constant(true)),
    allocatable: fc.record({
      cpu: oneOf("2", "3900m", "8"),
      memory: oneOf("4Gi", "7.5Gi", "16G"),
      pods: oneOf("3", "110", "110"),
      [GPU]: oneOf("2", undefined),
    }),
  })
  .map(({ zone, labels, taint: only, unschedulable, allocatable }) => (name) => ({
    kind: "Node",
    metadata: { name, labels: { [HOST]: name, [ZONE]: zone, [CSI_ZONE_KEY]: zone, ...labels } },
    spec: { taints: only && [only], unschedulable },
    status: { capacity: allocatable, allocatable, conditions: [{ type: "Ready", status: "True" }] },
  }));

const toleration = oneOf(
  { operator: "Exists" },
  { operator: "Exists", effect: "NoSchedule" },
  { key: "dedicated", operator: "Exists" },
  { key: "dedicated", value: "batch" },
  { key: "dedicated", effect: "NoExecute" },
  { key: "node.kubernetes.io/unschedulable", operator: "Exists" },
);

const nodeRequirement = oneOf(
  is(ZONE, "In", "a", "b"),
  is(ZONE, "NotIn", "a"),
  is("tier", "Exists"),
  is("tier", "DoesNotExist"),
  is("cores", "Gt", "2"),
  is("cores", "Lt", "10"),
);
const nodeTerm = fc.oneof(
  { weight: 5, arbitrary: fc.record({ matchExpressions: some(nodeRequirement) }) },
  oneOf(
    {},
    { matchFields: [is("metadata.name", "In", "FIRST")] },
    { matchFields: [is("metadata.name", "NotIn", "FIRST")] },
  ),
);

const selectorFor = (app) =>
  fc.oneof(
    { weight: 4, arbitrary: fc.constant({ matchLabels: { app } }) },
    { weight: 2, arbitrary: oneOf(...APPS.map((other) => ({ matchLabels: { app: other } }))) },
    oneOf(
      {},
      undefined,
      { matchExpressions: [is("app", "NotIn", "db")] },
      { matchExpressions: [is("app", "In", "web", "db")] },
    ),
  );

const withLabelKeys = (arbitrary) =>
  fc
    .tuple(arbitrary, oneIn(5, fc.constant(["revision"])))
    .map(([rest, keys]) => ({ ...rest, matchLabelKeys: rest.labelSelector && keys }));

const podTerm = (app) =>
  withLabelKeys(
    fc.record({
      labelSelector: selectorFor(app),
      topologyKey: oneOf(HOST, ZONE),
      namespaces: oneIn(4, oneOf(["shop"], NAMESPACES)),
      namespaceSelector: oneIn(5, oneOf({}, { matchLabels: { "kubernetes.io/metadata.name": "default" } })),
    }),
  );

const spread = (app) =>
  withLabelKeys(
    fc.record({
      labelSelector: selectorFor(app),
      topologyKey: oneOf(HOST, ZONE),
      maxSkew: oneOf(1, 1, 1, 2),
      whenUnsatisfiable: fc.constant("DoNotSchedule"),
      minDomains: oneIn(4, oneOf(2, 3, 4)),
      nodeAffinityPolicy: oneOf(undefined, "Honor", "Ignore"),
      nodeTaintsPolicy: oneOf(undefined, "Honor", "Ignore"),
    }),
  );

const resources = fc.record({
  requests: fc.record({
    cpu: oneOf("10m", "100m", "100m", "0.5", "1"),
    memory: oneOf(undefined, "128Mi", "1G", "1.5Gi"),
  }),
  limits: oneIn(12, fc.constant({ [GPU]: "1" })),
});
const port = fc.record({
  containerPort: fc.constant(80),
  hostPort: oneOf(80, 80, 81),
  protocol: oneOf("TCP", "TCP", "UDP"),
  hostIP: oneOf(undefined, "127.0.0.1", "127.0.0.2"),
});
const containers = (prefix, fields) =>
  some(fc.record({ resources, ...fields })).map((list) =>
    list.map((rest, at) => ({
      name: `${prefix}-${at}`,
      image: "sandbox.test/app",
      ...rest,
      ports: at === 0 && rest.ports ? [rest.ports] : [],
    })),
  );

const required = (times, arbitrary) => oneIn(times, fc.record({ [REQUIRED]: arbitrary }));
const volumesOf = (claims) => claims.map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } }));
const claims = fc.oneof(
  oneOf(...ZONES).map((zone) => [`in-${zone}`]),
  fc.uniqueArray(oneOf(...ZONELESS_CLAIMS), { minLength: 1, maxLength: 2 }),
);

const template = oneOf(...APPS).chain((app) =>
  fc.record({
    namespace: oneOf("default", "default", ...NAMESPACES),
    labels: fc.record({ app: fc.constant(app), revision: oneOf("1", "2") }),
    spec: fc.record({
      containers: containers("main", { ports: oneIn(5, port) }),
      initContainers: oneIn(
        4,
        containers("init", { restartPolicy: oneOf(undefined, "Always"), ports: oneIn(4, port) }),
      ),
      tolerations: oneIn(2, some(toleration)),
      nodeSelector: oneIn(8, oneOf({ tier: "web" }, { [ZONE]: "a" })),
      volumes: oneIn(3, claims.map(volumesOf)),
      topologySpreadConstraints: oneIn(
        2,
        fc.uniqueArray(spread(app), { minLength: 1, maxLength: 2, selector: (s) => s.topologyKey }),
      ),
      affinity: fc.record({
        nodeAffinity: required(4, fc.record({ nodeSelectorTerms: some(nodeTerm) })),
        podAffinity: required(5, some(podTerm(app))),
        podAntiAffinity: required(4, some(podTerm(app))),
      }),
    }),
  }),
);

const story = fc.record({
  nodes: fc.array(node, { minLength: 3, maxLength: 6 }),
  templates: fc.array(template, { minLength: 6, maxLength: 6 }),
  steps: fc.array(fc.record({ pick: fc.nat(), moves: oneOf(false, false, false, true) }), {
    minLength: 30,
    maxLength: 30,
  }),
});

/** Each step adds a pod from a template, or moves one of the pods so far. Node names are unique to the seed. */
export async function storyOf(seed) {
  const [{ nodes, templates, steps }] = await fc.sample(fc.noBias(story), { seed, numRuns: 1 });
  const nameOf = (at) => `node-${seed}-${at}`;
  return {
    nodes: nodes.map((named, at) => named(nameOf(at))),
    templates: JSON.parse(JSON.stringify(templates).replaceAll("FIRST", nameOf(0))),
    steps,
  };
}

export const csiNodeOf = (name, count) => ({
  kind: "CSINode",
  metadata: { name },
  spec: { drivers: [{ name: CSI_DRIVER, nodeID: name, allocatable: count === undefined ? undefined : { count } }] },
});

/** Two in three of a story's nodes have an attach limit. */
export const csiNodesOf = ({ nodes }) => nodes.map(({ metadata }, at) => csiNodeOf(metadata.name, [1, 2][at % 3]));

export const PRIORITY_CLASSES = [
  { metadata: { name: "filler" }, value: -10 },
  { metadata: { name: "low" }, value: -5 },
  { metadata: { name: "patient" }, value: 100, preemptionPolicy: "Never" },
].map((rest) => ({ kind: "PriorityClass", ...rest }));

const asking = (cpu, priorityClassName?, hostPort?) => ({
  priorityClassName,
  containers: [
    {
      name: "main",
      image: "sandbox.test/app",
      resources: { requests: { cpu } },
      ports: hostPort && [{ containerPort: 80, hostPort }],
    },
  ],
});

/** Each has the pods on a node of 4 CPUs, the pod that comes, and the positions of its victims if it gets room. */
export const PREEMPTION_CASES = [
  ["takes the lowest pod", [asking("2", "low"), asking("2", "filler")], asking("2"), [1]],
  ["takes several pods", [asking("1", "low"), asking("1", "filler"), asking("2")], asking("2"), [0, 1]],
  ["spares a lower pod that still fits", [asking("3", "low"), asking("1", "filler")], asking("3"), [0]],
  ["frees a host port", [asking("1", "filler", 80), asking("1", "filler")], asking("1", undefined, 80), [0]],
  ["takes none where all would not do", [asking("1", "filler"), asking("3")], asking("2"), undefined],
  ["takes none of its own priority", [asking("4", "filler")], asking("1", "filler"), undefined],
  ["takes none under preemptionPolicy: Never", [asking("4", "filler")], asking("1", "patient"), undefined],
];

/** Three pods spread over the hosts by this selector, while one of two nodes is cordoned and empty. */
export function storyBesideDrainedNode(name, labelSelector) {
  const allocatable = { cpu: "4", pods: "110" };
  const nodeNamed = (host, unschedulable) => ({
    kind: "Node",
    metadata: { name: host, labels: { [HOST]: host } },
    spec: { unschedulable },
    status: { allocatable, conditions: [{ type: "Ready", status: "True" }] },
  });
  const spec = {
    containers: [{ name: "main", image: "sandbox.test/app", resources: { requests: { cpu: "10m" } } }],
    topologySpreadConstraints: [{ labelSelector, topologyKey: HOST, maxSkew: 1, whenUnsatisfiable: "DoNotSchedule" }],
  };
  return {
    nodes: [nodeNamed(`${name}-blue`, true), nodeNamed(`${name}-green`, false)],
    templates: [{ namespace: "default", labels: { app: "web" }, spec }],
    steps: Array(3).fill({ pick: 0, moves: false }),
  };
}
