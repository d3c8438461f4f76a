import type { Group, Member, SizeRange } from "../model/cloud.ts";
import type { DisruptionBudget, Node, Pod, Volume, Workload, NodePatch } from "../model/cluster.ts";
import type { GroupRequest, HookContext, AutoscalerHandover } from "../ports.ts";
import type { Hook } from "../../config/schema/hooks.ts";
import type { Server } from "./pool-members.ts";
import type { Failure } from "./snapshot.ts";

export interface HookCall {
  readonly hooks: readonly Hook[];
  readonly context: Omit<HookContext, "cluster">;
}

export type UpdateStep =
  | { readonly method: "rebuild"; readonly imageId: string }
  | { readonly method: "reboot" }
  | ({ readonly method: "hook" } & HookCall);

export type ActionEffect =
  | { readonly kind: "create"; readonly request: GroupRequest }
  | { readonly kind: "grow"; readonly group: Group; readonly size: number; readonly request: GroupRequest }
  | {
      readonly kind: "retry";
      readonly group: Group;
      readonly failed: readonly Member[];
      readonly request: GroupRequest;
    }
  /** Each of these three is carried out only after a fresh read shows the servers drained, unless it is forced. */
  | { readonly kind: "remove"; readonly group: Group; readonly members: readonly Member[] }
  | { readonly kind: "empty" | "delete"; readonly group: Group }
  /** This makes only that fresh read, for servers that somebody else deletes. */
  | { readonly kind: "confirm"; readonly group: Group }
  | { readonly kind: "patch"; readonly node: Node; readonly patch: NodePatch }
  /** This lifts the cordon, and leaves the node's state and taints as they are. */
  | { readonly kind: "uncordon"; readonly node: Node }
  | { readonly kind: "deleteNode"; readonly node: Node }
  /** This lists the Nodes afresh, to find any of these servers' Nodes that the watch has not shown. */
  | { readonly kind: "findNodes"; readonly serverIds: readonly string[] }
  | { readonly kind: "evict"; readonly pod: Pod; readonly budget: DisruptionBudget | undefined }
  | { readonly kind: "dryRunEviction"; readonly pod: Pod }
  | { readonly kind: "deletePod"; readonly pod: Pod }
  | { readonly kind: "bindPod"; readonly pod: Pod; readonly nodeName: string }
  | { readonly kind: "releasePod"; readonly workload: Workload; readonly pod: Pod }
  | { readonly kind: "returnPod"; readonly pod: Pod }
  | { readonly kind: "restoreReplicas"; readonly workload: Workload }
  | { readonly kind: "replaceClaims"; readonly pod: Pod; readonly volumes: readonly Volume[] }
  | ({ readonly kind: "hooks" } & HookCall)
  /** This rebuilds or reboots the server, or runs its update hooks, after the same fresh read as a removal. */
  | { readonly kind: "update"; readonly server: Server; readonly step: UpdateStep }
  | { readonly kind: "stop"; readonly server: Server }
  | { readonly kind: "start"; readonly server: Server }
  /** `server` is absent once the member's server is gone. */
  | { readonly kind: "leaveEtcd"; readonly memberId: string; readonly server: Server | undefined }
  | { readonly kind: "setRange"; readonly group: Group; readonly range: SizeRange | undefined }
  | { readonly kind: "park" }
  | { readonly kind: "release"; readonly handover: AutoscalerHandover | undefined }
  | { readonly kind: "saveDiagnostics"; readonly failure: Failure };

/** A decision repeats an action for as long as it is wanted, and the loop runs one at a time for each key. */
export type Action = ActionEffect & {
  readonly key: string;
  /** Describes the action in a message about a retry. */
  readonly description: string;
};

export const groupKey = (name: string): string => `group ${name}`;

export const nodeKey = (name: string): string => `node ${name}`;

/** The group that an action changes. */
export function groupOf(action: Action): string | undefined {
  if (action.kind === "create") return action.request.name;
  return "group" in action ? action.group.name : undefined;
}
