import assert from "node:assert/strict";
import { transformNode } from "../../../../src/clients/kubernetes/transform/node.ts";
import { transformPod } from "../../../../src/clients/kubernetes/transform/pod.ts";
import { transformCsiNode, transformVolume } from "../../../../src/clients/kubernetes/transform/storage.ts";
import { transformWebhooks } from "../../../../src/clients/kubernetes/transform/webhooks.ts";
import {
  transformBudget,
  transformDaemonSet,
  transformDeployment,
} from "../../../../src/clients/kubernetes/transform/workloads.ts";
import { withServerId } from "../../../../src/service/connection/kubernetes.ts";

const CREATED = "2026-01-01T00:00:00Z";
const meta = (rest = {}) => ({ name: "web-0", namespace: "shop", uid: "u", creationTimestamp: CREATED, ...rest });
const pod = ({ metadata = {}, spec = {}, status = {} }) => transformPod({ metadata: meta(metadata), spec, status });
const asking = (cpu, rest = {}) => ({ name: cpu, resources: { requests: { cpu } }, ...rest });
const sidecar = (cpu) => asking(cpu, { restartPolicy: "Always" });
const is = (key, value) => ({ key, operator: "In", values: [value] });
const ended = (name, exitCode) => ({ name, state: { terminated: { exitCode } } });
const running = (name) => ({ name, state: { running: {} } });
const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";

describe("trimming a pod", () => {
  const requests = [
    ["adds up containers and overhead", { containers: [asking("1"), asking("2")], overhead: { cpu: "50m" } }, 3050],
    [
      "takes the largest init container",
      { containers: [asking("1")], initContainers: [asking("3"), asking("2")] },
      3000,
    ],
    ["adds sidecars to the containers", { containers: [asking("2")], initContainers: [sidecar("1")] }, 3000],
    [
      "adds only earlier sidecars to an init container",
      { initContainers: [sidecar("1"), asking("4"), sidecar("2")] },
      5000,
    ],
    ["prefers the pod's own request", { containers: [asking("1")], resources: { requests: { cpu: "2" } } }, 2000],
  ];
  for (const [behaviour, spec, cpu] of requests) {
    it(behaviour, () => assert.deepEqual(pod({ spec }).constraints.requests, { cpu, pods: 1 }));
  }

  it("counts the old share of a container that is being shrunk", () => {
    const status = { containerStatuses: [{ ...asking("3"), name: "1", restartCount: 0 }] };
    assert.equal(pod({ spec: { containers: [asking("1")] }, status }).constraints.requests.cpu, 3000);
  });

  const owners = [
    ["apps/v1", "ReplicaSet", "web-abc", "Deployment", "Deployment shop/web"],
    ["apps/v1", "ReplicaSet", "plain", "ReplicaSet", "ReplicaSet shop/plain"],
    ["batch/v1", "Job", "report", "Job", "Job shop/report"],
    ["v1", "ReplicationController", "old", "ReplicationController", "ReplicationController shop/old"],
    ["apps.kruise.io/v1", "DaemonSet", "agent", "Custom", "DaemonSet.apps.kruise.io shop/agent"],
    ["v1", "Pod", "driver", "Custom", "Pod.core shop/driver"],
  ];
  for (const [apiVersion, kind, name, ownerKind, id] of owners) {
    it(`names the owner ${id}`, () => {
      const ownerReferences = [{ apiVersion, kind, name, controller: true }];
      const { owner } = pod({ metadata: { ownerReferences, labels: { "pod-template-hash": "abc" } } });
      assert.deepEqual(owner, { kind: ownerKind, id });
    });
  }

  it("gives a mirror pod no owner, and keeps only the annotations about draining", () => {
    const kept = { "karpenter.sh/do-not-disrupt": "1h" };
    const ownerReferences = [{ apiVersion: "v1", kind: "Node", name: "one", controller: true }];
    const transformed = pod({
      metadata: { annotations: { ...kept, "kubernetes.io/config.mirror": "x" }, ownerReferences },
    });
    assert.deepEqual([transformed.mirror, transformed.owner, transformed.annotations], [true, undefined, kept]);
  });

  it("shares one Needs among equal constraints only", () => {
    const needs = (cpu, nodeName) => pod({ spec: { containers: [asking(cpu)], nodeName } }).constraints;
    assert.equal(needs("1", "a"), needs("1000m", "b"));
    assert.notEqual(needs("1", "a"), needs("2", "a"));
  });

  it("drops an empty node term, which matches no node", () => {
    const nodeSelectorTerms = [{}, { matchFields: [is("metadata.name", "one")] }];
    const { constraints } = pod({ spec: { affinity: { nodeAffinity: { [REQUIRED]: { nodeSelectorTerms } } } } });
    assert.deepEqual(constraints.nodeAffinity, [[is("metadata.name", "one")]]);
  });

  const byLabel = { namespaceSelector: { matchLabels: { team: "a" } } };
  const namespaces = [
    [{}, ["shop"], ["shop"]],
    [{ namespaceSelector: {} }, "all", "all"],
    [
      { namespaces: ["a"], namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": "b" } } },
      ["a", "b"],
      ["a", "b"],
    ],
    [byLabel, "all", []],
  ];
  for (const [term, attracting, repelling] of namespaces) {
    it(`reads the namespaces of the term ${JSON.stringify(term)}`, () => {
      const terms = { [REQUIRED]: [{ ...term, labelSelector: {}, topologyKey: "zone" }] };
      const { constraints } = pod({ spec: { affinity: { podAffinity: terms, podAntiAffinity: terms } } });
      assert.deepEqual(
        [constraints.affinity[0].namespaces, constraints.antiAffinity[0].namespaces],
        [attracting, repelling],
      );
      assert.equal(constraints.unmodelled.length, term === byLabel ? 1 : 0);
    });
  }

  it("keeps hard spread constraints, with their label keys folded in", () => {
    const hard = { topologyKey: "zone", maxSkew: 1, whenUnsatisfiable: "DoNotSchedule", labelSelector: {} };
    const topologySpreadConstraints = [
      { ...hard, matchLabelKeys: ["rev", "absent"] },
      { ...hard, whenUnsatisfiable: "ScheduleAnyway" },
    ];
    const { constraints } = pod({ metadata: { labels: { rev: "7" } }, spec: { topologySpreadConstraints } });
    const defaults = { minDomains: 1, honoursNodeAffinity: true, honoursTaints: false };
    assert.deepEqual(constraints.spread, [
      { selector: [is("rev", "7")], topologyKey: "zone", maxSkew: 1, ...defaults },
    ]);
  });

  it("says what it does not model", () => {
    const { constraints } = pod({ spec: { schedulerName: "volcano", resourceClaims: [{ name: "gpu" }] } });
    assert.deepEqual(constraints.unmodelled, ["scheduler volcano", "resource claim gpu"]);
  });

  it("lists claims and disk-backed scratch volumes", () => {
    const volumes = [
      { name: "data", persistentVolumeClaim: { claimName: "data-0" } },
      { name: "generic", ephemeral: {} },
      { name: "disk", emptyDir: {} },
      { name: "ram", emptyDir: { medium: "Memory" } },
    ];
    const { claims, emptyDirs } = pod({ spec: { volumes } });
    assert.deepEqual([claims, emptyDirs], [["data-0"], ["disk"]]);
  });

  it("tells whether a pod has ever started", () => {
    const started = (container) => pod({ status: { initContainerStatuses: [container] } }).hasStarted;
    const waiting = { state: { waiting: { reason: "ImagePullBackOff" } } };
    const containers = [waiting, { state: { running: {} } }, { ...waiting, lastState: { terminated: {} } }];
    assert.deepEqual(containers.map(started), [false, true, true]);
  });

  for (const [restartPolicy, exitCode, expected] of [
    ["Never", 1, true],
    ["OnFailure", 0, true],
    ["OnFailure", 1, false],
    ["Always", 0, false],
  ]) {
    it(`knows whether exit code ${exitCode} is final under the restart policy ${restartPolicy}`, () => {
      const status = { containerStatuses: [ended("main", exitCode), running("istio-proxy")] };
      const spec = { restartPolicy, containers: [{ name: "main" }, { name: "istio-proxy" }] };
      assert.equal(pod({ spec, status }).hasOnlySidecarsLeft, expected);
    });
  }

  for (const [name, isWorking] of [
    ["cloud-sql-proxy", false],
    ["wait", true],
    ["step-build-proxy", true],
  ]) {
    it(`takes a container named ${name} for ${isWorking ? "work" : "a sidecar"}`, () => {
      const spec = { restartPolicy: "Never", containers: [{ name: "main" }, { name }] };
      const read = pod({ spec, status: { containerStatuses: [ended("main", 0), running(name)] } });
      assert.deepEqual([read.isWorking, read.hasOnlySidecarsLeft], [isWorking, !isWorking]);
    });
  }

  it("does not count the readiness probe of a sidecar", () => {
    const isProbed = (...containers) => pod({ spec: { containers } }).hasReadinessProbe;
    const [server, proxy] = ["server", "istio-proxy"].map((name) => ({ name, readinessProbe: {} }));
    assert.deepEqual(
      [isProbed(server), isProbed({ name: "build" }, proxy), isProbed(server, proxy)],
      [true, false, true],
    );
  });

  it("tells a pod that was created on its node from one that the scheduler bound", () => {
    const bound = (fields) =>
      pod({ metadata: { managedFields: [{ fieldsV1: { "f:spec": fields } }] } }).wasCreatedBound;
    assert.deepEqual([bound({ "f:nodeName": {} }), bound({ "f:containers": {} })], [true, false]);
  });

  it("does not tie a pod to its node by the time zone, the certificates or Docker's socket", () => {
    const usesHost = (path) => pod({ spec: { volumes: [{ name: "host", hostPath: { path } }] } }).usesHost;
    const borrowed = ["/etc/localtime", "/usr/share/zoneinfo/UTC", "/etc/ssl/certs/", "/var/run/docker.sock"];
    assert.deepEqual([...borrowed, "/", "/dev", "/var/log"].filter(usesHost), ["/", "/dev", "/var/log"]);
  });

  it("sees no data in the host directories of a Ceph OSD on a block claim", () => {
    const paths = ["exporter", "rook-ceph/log", "rook-ceph/crash", "rook-ceph/set1-data-0"].map(
      (path) => `/var/lib/rook/${path}`,
    );
    const volumes = [
      ...paths.map((path) => ({ name: path, hostPath: { path } })),
      { name: "disk", persistentVolumeClaim: { claimName: "set1-data-0" } },
    ];
    const containers = [{ name: "osd", volumeMounts: paths.map((name) => ({ name })) }];
    const initContainers = [{ name: "mapper", volumeDevices: [{ name: "disk" }] }];
    assert.deepEqual(pod({ spec: { volumes, containers, initContainers } }).hostDirectories, []);
    assert.deepEqual(pod({ spec: { volumes, containers } }).hostDirectories, paths.slice(-1));
  });

  it("says why a pod does not run", () => {
    const unplaced = { type: "PodScheduled", status: "False", reason: "Unschedulable", message: "0/3 nodes" };
    const pending = pod({ status: { conditions: [unplaced] } });
    assert.deepEqual(
      [pending.unschedulable, pending.notRunningReason, pending.readyChangedAt],
      [true, "0/3 nodes", Date.parse(CREATED)],
    );
    const crashing = pod({
      status: {
        initContainerStatuses: [{ restartCount: 1, state: { terminated: { exitCode: 0, reason: "Completed" } } }],
        containerStatuses: [{ restartCount: 3, state: { waiting: { reason: "CrashLoopBackOff" } } }],
      },
    });
    assert.deepEqual([crashing.notRunningReason, crashing.restarts], ["CrashLoopBackOff", 4]);
  });
});

describe("trimming a node", () => {
  const ids = [
    ["openstack:///ABC", "abc"],
    ["openstack://RegionOne/abc", "abc"],
    ["k3s://one", "def"],
    [undefined, "def"],
  ];
  for (const [providerID, serverId] of ids) {
    it(`finds the server from the providerID ${providerID}`, () => {
      const node = transformNode({
        metadata: meta(),
        spec: { providerID },
        status: { nodeInfo: { systemUUID: "DEF" } },
      });
      assert.deepEqual([withServerId(node).serverId, node.machineId], [serverId, "def"]);
    });
  }

  it("drops the cordon's taint from a node that is no longer cordoned", () => {
    const taints = [{ key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" }];
    const taintsOf = (unschedulable) => transformNode({ metadata: meta(), spec: { taints, unschedulable } }).taints;
    assert.deepEqual([taintsOf(true), taintsOf(false)], [taints, []]);
  });

  it("lists unhealthy conditions", () => {
    const conditions = [
      { type: "Ready", status: "Unknown", message: "silent" },
      { type: "DiskPressure", status: "True", message: "full" },
      { type: "MemoryPressure", status: "False" },
    ];
    const { ready, unreachable, badConditions } = transformNode({ metadata: meta(), status: { conditions } });
    assert.equal(unreachable, true);
    assert.deepEqual([ready, badConditions], [false, ["Ready=Unknown: silent", "DiskPressure=True: full"]]);
  });
});

describe("trimming other objects", () => {
  it("applies to a DaemonSet's template the defaults that its pods will get", () => {
    const containers = [{ resources: { limits: { cpu: "1" } }, ports: [{ containerPort: 53, protocol: "UDP" }] }];
    const { daemonConstraints } = transformDaemonSet({
      metadata: meta(),
      spec: { template: { spec: { hostNetwork: true, containers } } },
    });
    assert.deepEqual(daemonConstraints.requests, { cpu: 1000, pods: 1 });
    assert.deepEqual(daemonConstraints.hostPorts, [{ port: 53, protocol: "UDP", address: "0.0.0.0" }]);
    assert.ok(daemonConstraints.tolerations.some(({ key }) => key === "node.kubernetes.io/network-unavailable"));
  });

  it("leaves out a workload that is being deleted", () => {
    assert.equal(
      transformDeployment({ metadata: meta({ deletionTimestamp: CREATED }), spec: { template: {} } }),
      undefined,
    );
  });

  it("tells a budget's empty selector from a missing one, and a stale status from a current one", () => {
    const transform = (spec, observedGeneration) =>
      transformBudget({ metadata: meta({ generation: 2 }), spec, status: { observedGeneration } });
    assert.deepEqual([transform({ selector: {} }).selector, transform({}).selector], [[], undefined]);
    assert.deepEqual([transform({}, 1).observed, transform({}, 2).observed], [false, true]);
  });

  it("reads why a budget's sync failed", () => {
    const errorFor = (reason) => {
      const conditions = [{ type: "DisruptionAllowed", status: "False", reason, message: "no scale" }];
      return transformBudget({ metadata: meta(), status: { conditions } }).syncError;
    };
    assert.deepEqual([errorFor("SyncFailed"), errorFor("InsufficientPods")], ["no scale", undefined]);
  });

  it("forgets the claim of a released volume", () => {
    const spec = { claimRef: { namespace: "shop", name: "data" }, cinder: { volumeID: "v" } };
    const transform = (phase) => transformVolume({ metadata: meta(), spec, status: { phase } });
    assert.deepEqual([transform("Bound").claim, transform("Released").claim], ["shop/data", undefined]);
    assert.equal(transform("Bound").attachedAs, "kubernetes.io/csi/cinder.csi.openstack.org^v");
  });

  it("reads a CSINode with no drivers", () => {
    assert.deepEqual(transformCsiNode({ metadata: meta(), spec: { drivers: null } }).drivers, []);
  });

  it("keeps only webhooks behind a Service that see pods being created or evicted", () => {
    const served = { service: { namespace: "system", name: "guard" } };
    const webhook = (name, operation, resource, clientConfig = served) => ({
      name,
      clientConfig,
      rules: [{ operations: [operation], apiGroups: [""], resources: [resource] }],
    });
    const webhooks = [
      webhook("evictions", "CREATE", "pods/eviction"),
      webhook("everything", "*", "*"),
      webhook("updates", "UPDATE", "pods"),
      webhook("secrets", "CREATE", "secrets"),
      webhook("outside", "CREATE", "pods", { url: "https://guard.test" }),
    ];
    assert.deepEqual(
      transformWebhooks({ webhooks }).map((each) => each.webhook),
      ["evictions", "everything"],
    );
  });
});
