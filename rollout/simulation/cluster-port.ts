import type { Labels, Node, Workload } from "../model/cluster.ts";
import { podId } from "../model/pods.ts";
import type { ClusterPort, NodePatch, NodeReading } from "../ports.ts";
import type { Store } from "./store.ts";
import type { World } from "./world.ts";

function merged(present: Labels, patch: NodePatch["labels"]): Labels {
  if (!patch) return present;
  const entries = Object.entries({ ...present, ...patch });
  return Object.fromEntries(entries.filter((entry): entry is [string, string] => entry[1] !== null));
}

function patchNode(store: Store, given: Node, patch: NodePatch): Node | undefined {
  const node = store.nodes.get(given.name);
  if (node?.resourceVersion !== given.resourceVersion) return node;
  store.updateNode(node.name, {
    labels: merged(node.labels, patch.labels),
    annotations: merged(node.annotations, patch.annotations),
    taints: patch.taints ?? node.taints,
    cordoned: patch.cordoned ?? node.cordoned,
  });
  return store.nodes.get(node.name);
}

function deleteNode(store: Store, { name, uid }: Node): void {
  const object = store.nodes.get(name);
  if (object?.uid !== uid) return;
  store.apply({ kind: "node", object, removed: true });
  const drivers = store.drivers.get(name);
  if (drivers) store.apply({ kind: "drivers", object: drivers, removed: true });
}

const readNode = (store: Store, name: string): NodeReading => ({
  node: store.nodes.get(name),
  pods: store.podsOn(name),
  attachments: [...store.index.attachmentsOn(name)],
});

function setSurge(store: Store, { id }: Workload, surgedFor: string | undefined): Workload | undefined {
  const workload = store.workloads.get(id);
  if (!workload || (workload.surgedFor === undefined) === (surgedFor === undefined)) return workload;
  const [from, to] = surgedFor === undefined ? [2, 1] : [1, 2];
  const replicas = workload.replicas === from ? to : workload.replicas;
  store.apply({ kind: "workload", object: { ...workload, replicas, surgedFor } });
  return store.workloads.get(id);
}

function eventsAbout(store: Store, { kind, namespace, name }: Parameters<ClusterPort["events"]>[0]): string[] {
  if (kind === "Node") return [...(store.nodes.get(name)?.troubles ?? [])];
  const pod = store.pods.values().find((other) => other.name === name && other.namespace === namespace);
  return pod?.trouble === undefined ? [] : [pod.trouble];
}

export function clusterPort(world: World, signal: AbortSignal): ClusterPort {
  const { store } = world;
  const call = <Result>(method: keyof ClusterPort, subject: string, effect: () => Result): Promise<Result> =>
    world.calls.make({ kind: `cluster.${method}`, subject, signal, latencyMs: world.timing.callMs }, effect);
  return {
    version: () => call("version", "", () => world.version),
    listNodes: () => call("listNodes", "", () => [...store.nodes.values()]),
    watch: (onChange, onHealth) => call("watch", "", () => world.watches.open({ signal, onChange, onHealth })),
    readNodes: (names) =>
      call("readNodes", names.join(" "), () => new Map(names.map((name) => [name, readNode(store, name)]))),
    patchNode: (node, patch) => call("patchNode", node.name, () => patchNode(store, node, patch)),
    deleteNode: (node) => call("deleteNode", node.name, () => deleteNode(store, node)),
    evict: (pod) => call("evict", podId(pod), () => world.disruption.evict(pod)),
    deletePod: (pod) => call("deletePod", podId(pod), () => store.deletePod(pod.uid)),
    surge: (workload, pool) => call("surge", workload.id, () => setSurge(store, workload, pool)),
    unsurge: (workload) => call("unsurge", workload.id, () => setSurge(store, workload, undefined)),
    events: (about) => call("events", about.name, () => eventsAbout(store, about)),
  };
}
