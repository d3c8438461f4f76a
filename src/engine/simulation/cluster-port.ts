import type { Labels, Node, Workload, NodePatch } from "../model/cluster.ts";
import { podId } from "../model/pods.ts";
import type { ClusterPort, FreshNodeRead } from "../ports.ts";
import type { Store, SimulationEnv } from "./store.ts";
import type { DisruptionController } from "./disruption.ts";
import type { VolumeProvisioner } from "./volume-provisioner.ts";
import type { Watches } from "./watches.ts";
import type { PortCalls } from "./port-calls.ts";

interface ClusterPortEnv extends SimulationEnv {
  readonly calls: PortCalls;
  readonly disruption: DisruptionController;
  readonly provisioner: VolumeProvisioner;
  readonly watches: Watches;
  readonly version: string;
}

function applyMergePatch(present: Labels, patch: NodePatch["labels"]): Labels {
  if (!patch) return present;
  const entries = Object.entries({ ...present, ...patch });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
}

function patchNode(store: Store, given: Node, patch: NodePatch): Node | undefined {
  const node = store.nodes.get(given.name);
  if (node?.resourceVersion !== given.resourceVersion) return node;
  store.updateNode(node.name, {
    labels: applyMergePatch(node.labels, patch.labels),
    annotations: applyMergePatch(node.annotations, patch.annotations),
    taints: patch.taints ?? node.taints,
    cordoned: patch.cordoned ?? node.cordoned,
  });
  return store.nodes.get(node.name);
}

function deleteNode(store: Store, { name, uid }: Node): void {
  const object = store.nodes.get(name);
  if (object?.uid !== uid) return;
  store.apply({ kind: "node", object, removed: true });
  const csiNode = store.csiNodes.get(name);
  if (csiNode) store.apply({ kind: "csiNodes", object: csiNode, removed: true });
}

const readNode = (store: Store, name: string): FreshNodeRead => ({
  node: store.nodes.get(name),
  pods: store.podsOn(name),
  attachments: [...store.index.attachmentsOn(name)],
});

function restoreReplicas(store: Store, { id }: Workload): Workload | undefined {
  const workload = store.workloads.get(id);
  if (workload?.surgedFor === undefined) return workload;
  const replicas = workload.replicas === 2 ? 1 : workload.replicas;
  store.apply({ kind: "workload", object: { ...workload, replicas, surgedFor: undefined } });
  return store.workloads.get(id);
}

function eventsAbout(store: Store, { kind, namespace, name }: Parameters<ClusterPort["events"]>[0]): string[] {
  if (kind === "Node") return [...(store.nodes.get(name)?.badConditions ?? [])];
  const pod = store.pods.values().find((other) => other.name === name && other.namespace === namespace);
  return pod?.notRunningReason === undefined ? [] : [pod.notRunningReason];
}

export function clusterPort(env: ClusterPortEnv, signal: AbortSignal): ClusterPort {
  const { store } = env;
  const call = <Result>(method: keyof ClusterPort, subject: string, effect: () => Result): Promise<Result> =>
    env.calls.make({ kind: `cluster.${method}`, subject, signal, latencyMs: env.timing.callMs }, effect);
  return {
    version: () => call("version", "", () => env.version),
    listNodes: () => call("listNodes", "", () => [...store.nodes.values()]),
    listVolumes: () => call("listVolumes", "", () => [...store.volumes.values()]),
    listDaemonSets: () => call("listDaemonSets", "", () => [...store.index.daemonSets.values()]),
    watch: (onChange, onHealth) => call("watch", "", () => env.watches.open({ signal, onChange, onHealth })),
    readNodes: (names) =>
      call("readNodes", names.join(" "), () => new Map(names.map((name) => [name, readNode(store, name)]))),
    readPod: (pod) => call("readPod", podId(pod), () => store.pods.get(pod.uid)),
    patchNode: (node, patch) => call("patchNode", node.name, () => patchNode(store, node, patch)),
    deleteNode: (node) => call("deleteNode", node.name, () => deleteNode(store, node)),
    evict: (pod) => call("evict", podId(pod), () => env.disruption.evict(pod)),
    webhookDeniesEviction: (pod) =>
      call("webhookDeniesEviction", podId(pod), () => env.disruption.denialOf(pod, true) !== undefined),
    deletePod: (pod) => call("deletePod", podId(pod), () => store.deletePod(pod.uid)),
    bindPod: (pod, nodeName) => call("bindPod", podId(pod), () => store.bindPod(pod.uid, nodeName)),
    releasePod: (pod, _workload, pool) =>
      call("releasePod", podId(pod), () => store.updatePod(pod.uid, { releasedFor: pool })),
    listReleasedPods: () =>
      call("listReleasedPods", "", () => [...store.pods.values()].filter(({ releasedFor }) => releasedFor)),
    returnPod: (pod) => call("returnPod", podId(pod), () => store.updatePod(pod.uid, { releasedFor: undefined })),
    restoreReplicas: (workload) => call("restoreReplicas", workload.id, () => restoreReplicas(store, workload)),
    replaceClaims: (pod, volumes) =>
      call("replaceClaims", podId(pod), () => env.provisioner.replaceClaims(pod, volumes)),
    events: (about) => call("events", about.name, () => eventsAbout(store, about)),
  };
}
