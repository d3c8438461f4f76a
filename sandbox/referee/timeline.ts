import type { V1LabelSelector } from "@kubernetes/client-node";
import { controllerOf, idOf, isDaemon, isFinished, isReady, type Node, type Pod, type Wire } from "../cluster/kinds.ts";
import type { PowerLoss } from "./record.ts";

export interface PodFacts {
  readonly uid: string;
  readonly id: string;
  readonly namespace: string;
  readonly labels: Readonly<Record<string, string>>;
  readonly node: string | undefined;
  /** Its Deployment, its other controller, or itself. */
  readonly workload: string;
  /** A DaemonSet or mirror pod, which belongs to its node. */
  readonly resident: boolean;
  readonly finished: boolean;
  readonly ready: boolean;
  readonly terminating: boolean;
  readonly evicted: boolean;
}

export interface NodeFacts {
  readonly uid: string;
  readonly name: string;
  readonly serverId: string;
  readonly bootId: string;
  readonly ready: boolean;
  readonly cordoned: boolean;
  readonly taints: Readonly<Record<string, string>>;
  readonly labels: Readonly<Record<string, string>>;
  readonly annotations: Readonly<Record<string, string>>;
}

export interface BudgetFacts {
  readonly id: string;
  readonly namespace: string;
  readonly selector: Wire<V1LabelSelector> | undefined;
  readonly minAvailable: number | string | undefined;
  readonly maxUnavailable: number | string | undefined;
}

export type Change =
  | { readonly kind: "pod"; readonly pod: PodFacts; readonly gone: boolean }
  | { readonly kind: "node"; readonly node: NodeFacts; readonly gone: boolean }
  | { readonly kind: "budget"; readonly budget: BudgetFacts; readonly gone: boolean }
  | { readonly kind: "workload"; readonly id: string; readonly desired: number; readonly gone: boolean }
  | { readonly kind: "namespace"; readonly name: string; readonly gone: boolean }
  | {
      readonly kind: "power-off";
      readonly serverId: string;
      /** The boot that ended. */
      readonly bootId: string;
      readonly cause: PowerLoss;
      readonly node: string;
    };

/** Watches of different kinds lag differently; etcd's revision restores the order in which things happened. */
export type Entry = Change & { readonly revision: number; readonly atMs: number };

function workloadOf(pod: Pod): string {
  const { namespace, labels } = pod.metadata;
  const name = controllerOf(pod)?.name ?? pod.metadata.name;
  const hash = labels?.["pod-template-hash"];
  return idOf({ namespace, name: hash && name.endsWith(`-${hash}`) ? name.slice(0, -hash.length - 1) : name });
}

export const podFacts = (pod: Pod): PodFacts => ({
  uid: pod.metadata.uid,
  id: idOf(pod.metadata),
  namespace: pod.metadata.namespace ?? "",
  labels: pod.metadata.labels ?? {},
  node: pod.spec?.nodeName,
  workload: workloadOf(pod),
  resident: isDaemon(pod) || pod.metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined,
  finished: isFinished(pod),
  ready: isReady(pod),
  terminating: pod.metadata.deletionTimestamp !== undefined,
  evicted: pod.status?.conditions?.some(({ reason }) => reason === "EvictionByEvictionAPI") ?? false,
});

export const nodeFacts = (node: Node): NodeFacts => ({
  uid: node.metadata.uid,
  name: node.metadata.name,
  serverId: node.status?.nodeInfo?.systemUUID ?? "",
  bootId: node.status?.nodeInfo?.bootID ?? "",
  ready: isReady(node),
  cordoned: node.spec?.unschedulable ?? false,
  taints: Object.fromEntries(
    node.spec?.taints?.map(({ key, value, effect }) => [key, `${value ?? ""}:${effect}`]) ?? [],
  ),
  labels: node.metadata.labels ?? {},
  annotations: node.metadata.annotations ?? {},
});
