import type { V1LabelSelector, V1NodeSelectorTerm } from "@kubernetes/client-node";
import type { Wire } from "../cluster/kinds.ts";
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
  /** The scenario says that it works only for its own node. */
  readonly servesItsNode: boolean;
  readonly stoppedByOperator: boolean;
  /** It refers to its Deployment directly, as one does that was taken from its ReplicaSet. */
  readonly released: boolean;
  readonly running: boolean;
  readonly finished: boolean;
  readonly ready: boolean;
  readonly terminating: boolean;
  readonly evicted: boolean;
  /** As `namespace/name`. */
  readonly claims: readonly string[];
  readonly dataDirectories: readonly string[];
}

export interface NodeFacts {
  readonly uid: string;
  readonly name: string;
  readonly serverId: string;
  readonly bootId: string;
  readonly ready: boolean;
  readonly cordoned: boolean;
  /** The node is excluded from load balancers. */
  readonly excluded: boolean;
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

export interface WorkloadFacts {
  readonly id: string;
  readonly desired: number;
  /** Its own strategy starts a new pod before it stops an old one. */
  readonly surges: boolean;
}

export interface VolumeFacts {
  readonly name: string;
  readonly claim: string;
  readonly bound: boolean;
  /** Its data is on a node's own disk. */
  readonly local: boolean;
  readonly nodeTerms: readonly Wire<V1NodeSelectorTerm>[];
}

/** A Service of type LoadBalancer. */
export interface ServiceFacts {
  readonly id: string;
  readonly namespace: string;
  readonly podSelector: Readonly<Record<string, string>>;
  readonly nodeSelector: Readonly<Record<string, string>>;
  readonly localTraffic: boolean;
}

export type Change =
  | { readonly kind: "pod"; readonly pod: PodFacts; readonly gone: boolean }
  | { readonly kind: "node"; readonly node: NodeFacts; readonly gone: boolean }
  | { readonly kind: "budget"; readonly budget: BudgetFacts; readonly gone: boolean }
  | ({ readonly kind: "workload"; readonly gone: boolean } & WorkloadFacts)
  | { readonly kind: "volume"; readonly volume: VolumeFacts }
  | {
      readonly kind: "claim";
      readonly id: string;
      /** Pods on several nodes may mount it at once. */
      readonly shared: boolean;
      /** It belongs to one pod, and is meant to go with it. */
      readonly ephemeral: boolean;
    }
  | { readonly kind: "service"; readonly service: ServiceFacts; readonly gone: boolean }
  | { readonly kind: "namespace"; readonly name: string; readonly gone: boolean }
  | {
      readonly kind: "power-off";
      readonly serverId: string;
      /** The boot that ended. */
      readonly bootId: string;
      readonly cause: PowerLoss;
      /** False for a server that failed by itself, or was off already. */
      readonly asked: boolean;
      readonly node: string;
    };

/** Watches of different kinds lag differently; etcd's revision restores the order in which things happened. */
export type Entry = Change & { readonly revision: number; readonly atMs: number };
