/**
 * Everything that the engine needs from outside. A port retries brief failures itself, and then throws a RolloutError
 * that says whether trying later can help. Ports are given their AbortSignal when they are made.
 */
import type { Outcome, Progress, RolloutProblem } from "./goal.ts";
import type { ClusterView } from "./model/index/cluster-index.ts";
import type { Journal, Template } from "./journal.ts";
import type { CloudView, Flavor, Group, GroupSettings, Image, Member, SizeRange } from "./model/cloud.ts";
import type { VolumeAttachment, ClusterChange, Node, Pod, Volume, Workload, NodePatch } from "./model/cluster.ts";
import type { EtcdReading } from "./model/etcd.ts";
import type { EtcdSpec } from "../config/schema/control-plane.ts";
import type { Hook, HookEvent } from "../config/schema/hooks.ts";
import type { Clock } from "../lib/clock.ts";
import type { Problem } from "../lib/errors.ts";
import type { Reason } from "../lib/reasons.ts";

export type { Clock };

export type EvictionReply =
  /** The pod is terminating, or that UID is already gone. */
  | { readonly kind: "accepted" }
  | {
      readonly kind: "refused";
      readonly by: "budget" | "overlap" | "webhook" | "namespace" | "server";
      readonly message: string;
    };

/** A consistent read that bypasses every cache. */
export interface FreshNodeRead {
  readonly node: Node | undefined;
  readonly pods: readonly Pod[];
  readonly attachments: readonly VolumeAttachment[];
}

export interface ClusterPort {
  /** The API server's version, such as "v1.34.3". */
  version(): Promise<string>;
  /** One fresh list of the nodes. */
  listNodes(): Promise<Node[]>;
  /** One fresh list of the PersistentVolumes. */
  listVolumes(): Promise<Volume[]>;
  /** One fresh list of the DaemonSets. */
  listDaemonSets(): Promise<Workload[]>;
  /**
   * Reports every object, resolves, and goes on reporting changes through any outage until the signal aborts.
   * `onHealth` gets the cause while changes may be going unseen, and undefined once they no longer are.
   */
  watch(onChange: (change: ClusterChange) => void, onHealth: (error: string | undefined) => void): Promise<void>;
  readNodes(names: readonly string[]): Promise<Map<string, FreshNodeRead>>;
  /** Reads past the watch. Returns undefined if that UID is gone. */
  readPod(pod: Pod): Promise<Pod | undefined>;
  /** Applies only to this version of the node. Returns the node as it now is, patched or not; undefined if gone. */
  patchNode(node: Node, patch: NodePatch): Promise<Node | undefined>;
  /** By UID. Gone already is success. */
  deleteNode(node: Node): Promise<void>;
  evict(pod: Pod): Promise<EvictionReply>;
  /** Asks with a dry run, which changes nothing. */
  webhookDeniesEviction(pod: Pod): Promise<boolean>;
  /** By UID, with the pod's own grace period. Gone already is success. */
  deletePod(pod: Pod): Promise<void>;
  /** Assigns a Pending pod to a node, by UID. A pod that is gone or has a node already is success. */
  bindPod(pod: Pod, nodeName: string): Promise<void>;
  /** Takes a Deployment's pod from its ReplicaSet, which starts a successor while the pod goes on serving. Repeatable. */
  releasePod(pod: Pod, workload: Workload, pool: string): Promise<void>;
  /** One fresh list of the pods that are released. */
  listReleasedPods(): Promise<Pod[]>;
  /** Undoes `releasePod`. Repeatable. */
  returnPod(pod: Pod): Promise<void>;
  /** Undoes what a Deployment's surge annotation records, keeping what the owner has changed since. Repeatable. */
  restoreReplicas(workload: Workload): Promise<Workload | undefined>;
  /** Deletes the claims of these volumes, sees to new ones, and deletes the Pending pod that waited. Repeatable. */
  replaceClaims(pod: Pod, volumes: readonly Volume[]): Promise<void>;
  /** Recent events about one object, a line each. */
  events(about: { kind: "Node" | "Pod"; namespace?: string; name: string }): Promise<string[]>;
}

/** One text per pool. A write fails if another runner has written since our last read. */
export interface JournalPort {
  readAll(): Promise<Map<string, string>>;
  write(pool: string, text: string): Promise<void>;
  remove(pool: string): Promise<void>;
}

/** "paused": renewal is failing, so nothing may be changed. "lost": another runner holds the lock. */
export type LockState = "held" | "paused" | "lost";

export interface LockPort {
  /** Waits out a holder that has died, and refuses, naming it, if the holder is alive. */
  acquire(listener: { onWait(message: string): void; onChange(): void }): Promise<void>;
  state(): LockState;
  /** Works after the signal has aborted, and never throws. */
  release(): Promise<void>;
}

export interface GroupRequest {
  readonly name: string;
  readonly pool: string;
  readonly size: number;
  readonly imageId: string;
  readonly flavor: Flavor;
  /** The generation's template, from which the driver reads its own fields. */
  readonly template: Template;
  /** What the pool has inherited, with the node labels and taints that new nodes should have. */
  readonly settings: GroupSettings;
  /** The ids of the group's servers that are being replaced. Their successors should take their places. */
  readonly leaving?: readonly string[] | undefined;
}

/** Each write resolves once `observe` shows that the cloud has taken it up, not when its servers have come or gone. */
export interface PoolDriver {
  /** The nodes tell which servers belong to which group. */
  observe(nodes: readonly Node[]): Promise<CloudView>;
  create(request: GroupRequest): Promise<void>;
  /** Never shrinks. `request` is for a driver whose groups do not remember what they boot. */
  grow(group: Group, size: number, request: GroupRequest): Promise<void>;
  /** Removes exactly these members. Sends nothing, and throws a transient error, if the group is no longer as given. */
  remove(group: Group, members: readonly Member[]): Promise<void>;
  /** Takes the group to size 0, whatever members it has. */
  empty(group: Group): Promise<void>;
  delete(group: Group): Promise<void>;
  /** Discards these failed members and asks again for all that are missing, at the same size. */
  retry(group: Group, failed: readonly Member[], request: GroupRequest): Promise<void>;
  /** Offers this range to autoscalers, or none. Absent where groups have no such setting. Repeatable. */
  setRange?(group: Group, range: SizeRange | undefined): Promise<void>;
  /** Resolves once the cloud shows the rebuild as begun or done. */
  rebuildServer(id: string, imageId: string): Promise<void>;
  /** Resolves once the cloud has accepted it. A reboot that is under way is success. */
  rebootServer(id: string): Promise<void>;
  /** Resolves once the cloud has accepted it. Off already is success. */
  stopServer(id: string): Promise<void>;
  /** Resolves once the cloud has accepted it, or has said that the server is in no state to be started. */
  startServer(id: string): Promise<void>;
  /** A fresh read of one server; undefined only when the cloud says that it does not exist. */
  readServer(id: string): Promise<Member | undefined>;
  consoleLog(id: string): Promise<string>;
}

/** `nodes` are the pool's, whose addresses lead to etcd unless `spec` has endpoints. */
export interface EtcdPort {
  /** Asks each member itself how it is. Only an error in `spec` is thrown. */
  read(spec: EtcdSpec, nodes: readonly Node[]): Promise<EtcdReading>;
  /** Hands the leadership to another member first, if this one has it. Gone already is success. */
  remove(spec: EtcdSpec, nodes: readonly Node[], memberId: string): Promise<void>;
}

/** What an autoscaler that names node groups should manage from now on. */
export interface AutoscalerHandover {
  /** Groups that have been emptied. */
  readonly from: readonly string[];
  /** Absent if the pool is gone. With no range, the pool has a fixed size. */
  readonly to: { readonly group: string; readonly range: SizeRange | undefined } | undefined;
}

/** An autoscaler or a healer, as it is now. */
export interface ControllerState {
  /** Such as "Deployment kube-system/cluster-autoscaler". */
  readonly name: string;
  /** False if its owner has opted out since it was parked. */
  readonly shouldPark: boolean;
  /** Why no rollout can start while it is set up as it is, and the remedy. */
  readonly blockedReason: string | undefined;
  /** Set while it is parked: the pools that hold it, and the commands that restore it by hand. */
  readonly parked: { readonly pools: readonly string[]; readonly restore: readonly string[] } | undefined;
}

/** The cluster's own autoscalers and healers. What is needed to restore each is stored on that object. */
export interface ControllerPort {
  /** Only reads. */
  list(): Promise<ControllerState[]>;
  /** Parks them all for this pool, and resolves to their names once none runs. Repeatable. */
  park(pool: string): Promise<string[]>;
  /** Ends this pool's hold, if any, and applies the handover. The last pool to let go restores them. Repeatable. */
  release(pool: string, handover: AutoscalerHandover | undefined): Promise<void>;
}

/** Looks up a name or an id, and throws a ConfigError if it is missing, ambiguous or unusable. */
export interface Catalog {
  image(reference: string): Promise<Image>;
  flavor(reference: string): Promise<Flavor>;
}

export type NotificationTopic =
  "started" | "approvalNeeded" | "paused" | "blocked" | "rollingBack" | "finished" | "failed";

export interface HookContext {
  readonly event: HookEvent;
  readonly cluster: string;
  readonly pool: string;
  /** The same on every repeat of this event for this node in this rollout. */
  readonly idempotencyKey: string;
  readonly generation?: string | undefined;
  readonly imageId?: string | undefined;
  readonly previousGeneration?: string | undefined;
  readonly previousImageId?: string | undefined;
  readonly rollingBack: boolean;
  readonly node?: string | undefined;
  readonly serverId?: string | undefined;
  /** The node's IP addresses, the internal ones first. Absent once it is gone. */
  readonly addresses?: readonly string[] | undefined;
  /** For a pool that its `update` hooks keep up to date: the version that it is heading for. */
  readonly version?: string | undefined;
  /** Why the rollout failed, for `rolloutFailed`. */
  readonly reason?: string | undefined;
  /** The reason code, for `rolloutFailed` and for a notification that a rollout is blocked or has failed. */
  readonly reasonCode?: Reason | undefined;
  /** For `notify`: what has happened, as a word and as a sentence. */
  readonly topic?: NotificationTopic | undefined;
  readonly text?: string | undefined;
}

export type HookResult =
  | { readonly ok: true }
  /** `output` is the end of what the hook printed. It may hold a secret that nobody knew to mask, so it is never stored. */
  | ({ readonly ok: false; readonly output?: string } & Problem);

export interface HookPort {
  /** Runs one hook, with its timeout and retries. A failure's message names the hook. The signal ends it early. */
  run(hook: Hook, context: HookContext, signal?: AbortSignal): Promise<HookResult>;
}

export interface DiagnosticsPort {
  /** Stores a text under a file name, and returns where the operator finds it. */
  save(name: string, text: string): Promise<string>;
}

/** What an operator has told a rollout from another terminal. */
export interface ControlCommand {
  readonly kind: "pause" | "resume" | "abort";
  /** New for each command. */
  readonly id: string;
  /** The id of the operation that it is for. It means nothing to any other. */
  readonly operation: string;
  /** Who gave it. */
  readonly by: string;
}

export interface ControlPort {
  /** Reports the latest command of each pool, resolves, and goes on reporting changes until the signal aborts. */
  watch(onChange: (commands: ReadonlyMap<string, ControlCommand>) => void): Promise<void>;
}

/** Follows a run in order to tell others of it. It never throws, and nothing waits for it but the end of a pool. */
export interface EventRecorder {
  /** After `view` has taken the change in. The first ones are the cluster as it was found, up to `started`. */
  onClusterChange?(change: ClusterChange, view: ClusterView): void;
  onStart?(view: ClusterView): void;
  onCloudView?(view: CloudView): void;
  onJournalWrite?(pool: string, journal: Journal | undefined): void;
  /** It is called before the journal under the former name is removed. */
  onRename?(formerName: string, pool: string): void;
  onProgress?(pool: string, progress: Progress): void;
  /** It is called once for each kind and code of a pool's problems, and has to resolve within seconds. */
  onProblem?(pool: string, problem: RolloutProblem): Promise<void>;
  /** The pool has left the run without an outcome, and may join it again. */
  onCancel?(pool: string): void;
  /** May resolve to a notice for the operator. */
  onOutcome?(pool: string, outcome: Outcome): Promise<string | undefined>;
}

export interface Ports {
  /** Who runs the engine, for the history. */
  readonly runner?: string | undefined;
  readonly clock: Clock;
  readonly cluster: ClusterPort;
  readonly journal: JournalPort;
  readonly lock: LockPort;
  readonly driver: PoolDriver;
  readonly hooks: HookPort;
  readonly diagnostics: DiagnosticsPort;
  readonly etcd?: EtcdPort | undefined;
  readonly controllers?: ControllerPort | undefined;
  readonly control?: ControlPort | undefined;
  readonly eventRecorders?: readonly EventRecorder[] | undefined;
  /** Opens ports that work for a few seconds even after the signal has aborted. */
  readonly afterAbort?: (() => Pick<Ports, "cluster" | "controllers">) | undefined;
}
