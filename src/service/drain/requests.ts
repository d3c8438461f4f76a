/** What callers ask of guards. A guard drains servers that somebody else is about to delete. */
import { createHash } from "node:crypto";
import type { ProgressObserver, Outcome } from "../../engine/goal.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { ControlPlaneSpec } from "../../config/schema/control-plane.ts";
import type { DrainSettings } from "../../config/schema/drain-settings.ts";
import type { CloudScope } from "../connection/cloud-scope.ts";
import type { ClusterAccess, LoginApi, ProcessEnvironment } from "../requests.ts";

export type GuardTarget =
  | { readonly kind: "server"; readonly id: string }
  /** The group belongs to the cluster that `access` names. */
  | { readonly kind: "group"; readonly name: string };

export interface GuardRequest extends ProcessEnvironment {
  /** For a server, `cluster` may be empty: no driver has to know its cluster. */
  readonly access: ClusterAccess;
  readonly target: GuardTarget;
  /** A caller that already knows the target's server gives it here. The drain then asks no cloud. */
  readonly knownServer?: Member | undefined;
  readonly settings: DrainSettings;
  /** Without this, the drain of a control-plane node is refused. */
  readonly controlPlane?: ControlPlaneSpec | undefined;
  /** The caller decides whether the control plane can spare the target, so the guard does not. */
  readonly callerChecksControlPlane?: true;
  /** The caller's user can set neither `onDelete` nor its variable, so a refusal does not advise them. */
  readonly cannotBeForced?: true;
  /** Where the target was last seen. Only there does its absence prove that it is gone. */
  readonly seenIn?: CloudScope | undefined;
}

/** The arguments of one call of the API. */
export interface GuardCall {
  readonly request: GuardRequest;
  readonly observer: ProgressObserver;
  readonly signal: AbortSignal | undefined;
}

/**
 * Aborting a call's signal cancels that call alone. It rejects with the reason Interrupted once its nodes have been
 * cleaned up as a cancelled pool's are, and the journal stays for the next call.
 */
export interface GuardApi extends LoginApi {
  /** Whether a drain has left node state or a journal behind. It is false if Kubernetes is out of reach. */
  hasLeftoverState(request: GuardRequest): Promise<boolean>;
  /** Waits until the target's nodes can take pods, and undoes what any earlier guard's drain did to them. */
  ensureTargetReady(request: GuardRequest, observer: ProgressObserver, signal?: AbortSignal): Promise<void>;
  /** Undoes what this guard's drain did, if Kubernetes is in reach. */
  undoDrain(request: GuardRequest, observer: ProgressObserver, signal?: AbortSignal): Promise<void>;
  /** Does what `onDelete` says. After "done" the target may be deleted. */
  drain(request: GuardRequest, observer: ProgressObserver, signal?: AbortSignal): Promise<Outcome>;
}

/** The engine knows a guard by this pool name. Node annotations and journals store it, so it must never change. */
export function guardNameOf({ access, target }: Pick<GuardRequest, "access" | "target">): string {
  const identity = target.kind === "server" ? target.id : `${access.cluster}/${target.name}`;
  return `guard-${createHash("sha256").update(identity).digest("hex").slice(0, 12)}`;
}

export const isGuardName = (pool: string): boolean => /^guard-[0-9a-f]{12}$/.test(pool);

export const describeTarget = (target: GuardTarget): string =>
  target.kind === "server" ? `server ${target.id}` : `node group ${target.name}`;
