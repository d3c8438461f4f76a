/**
 * Records each node's rollout steps as Events, which `kubectl describe node` shows. An Event that cannot be sent is
 * dropped.
 */
import { randomUUID } from "node:crypto";
import type { CoreV1Event } from "@kubernetes/client-node";
import PQueue from "p-queue";
import type { ClusterView } from "../../../engine/model/index/cluster-index.ts";
import { nodeStateOf, type NodeStep } from "../../../engine/model/node-state.ts";
import type { ClusterChange, Node } from "../../../engine/model/cluster.ts";
import type { EventRecorder } from "../../../engine/ports.ts";
import type { KubeClient } from "../http/client.ts";
import { isForbidden } from "../http/errors.ts";
import { sleep } from "../../../lib/clock.ts";
import { monotonicClock } from "../../../lib/system-clock.ts";

/** Kubernetes requires Events about cluster-wide objects to be in this namespace. */
const NAMESPACE = "default";
const FLUSH_MS = 2000;
/**
 * A node's state changes just before its evictions start. The Event is delayed so that they reach the API server first.
 */
const SEND_DELAY_MS = 250;

const MESSAGES = {
  RolloutProven: "Runs the requested image, is Ready and has passed its checks",
  RolloutDraining: "Cordoned, and its pods are being evicted",
  RolloutDrained: "Its pods have left",
  RolloutRestored: "Back in service, as its drain was called off",
} as const;

type NodeEventReason = keyof typeof MESSAGES;

const isAmong = (step: NodeStep | undefined, ...steps: NodeStep[]): boolean =>
  step !== undefined && steps.includes(step);

function reasonFor(before: NodeStep | undefined, after: NodeStep | undefined): NodeEventReason | undefined {
  if (before === after) return undefined;
  if (after === "draining") return "RolloutDraining";
  if (after === "drained") return "RolloutDrained";
  if (isAmong(after, "proving", "preDrain", "restoring")) return undefined;
  if (isAmong(before, "preDrain", "draining", "drained", "restoring")) return "RolloutRestored";
  const isProven = after === "proven" || isAmong(after, "entering", "serving");
  return isProven && (before === undefined || before === "proving") ? "RolloutProven" : undefined;
}

export class NodeEventRecorder implements EventRecorder {
  readonly #api: KubeClient;
  readonly #identity: string;
  /** Only a few Events are sent at a time, so that evictions never queue behind them. */
  readonly #queue = new PQueue({ concurrency: 2 });
  /** The key is the Node's UID. */
  readonly #nodeStates = new Map<string, { readonly pool: string; readonly step: NodeStep }>();
  readonly #recorded = new Set<string>();
  #view: ClusterView | undefined;
  #isForbidden = false;

  constructor(api: KubeClient, identity: string) {
    this.#api = api;
    this.#identity = identity;
  }

  onStart(view: ClusterView): void {
    for (const node of view.nodes.values()) this.#observe(node, view);
    this.#view = view;
  }

  onClusterChange(change: ClusterChange, view: ClusterView): void {
    // The Node is taken from the view, because a watch can deliver an older version than the reply to our last patch.
    const name = change.kind === "node" ? change.object.name : change.kind === "pod" && change.object.nodeName;
    const node = name && this.#view && view.nodes.get(name);
    if (node) this.#observe(node, view);
  }

  async onOutcome(): Promise<undefined> {
    const view = this.#view;
    view?.nodes.forEach((node) => this.#observe(node, view));
    const flushed = new AbortController();
    void this.#queue.onIdle().then(() => flushed.abort());
    await sleep(monotonicClock, FLUSH_MS, flushed.signal);
  }

  #observe(node: Node, view: ClusterView): void {
    const nodeState = nodeStateOf(node);
    // The state annotation says "drained" only if there are postDrain hooks to record, so an empty node counts as
    // drained too.
    const isEmptied = nodeState?.step === "draining" && view.loadOf(node.name).movable.size === 0;
    const [before, after] = [
      this.#nodeStates.get(node.uid),
      isEmptied ? { ...nodeState, step: "drained" as const } : nodeState,
    ];
    if (after) this.#nodeStates.set(node.uid, after);
    else this.#nodeStates.delete(node.uid);
    const reason = reasonFor(before?.step, after?.step);
    if (!this.#view || !reason || this.#recorded.has(node.uid + reason)) return;
    this.#recorded.add(node.uid + reason);
    const body = this.#event(node, reason, (after ?? before)?.pool ?? "");
    const due = sleep(monotonicClock, SEND_DELAY_MS);
    void this.#queue.add(() => due.then(() => this.#send(body)));
  }

  async #send(body: CoreV1Event): Promise<void> {
    if (this.#isForbidden) return;
    try {
      await this.#api.callOnce(({ core }) => core.createNamespacedEvent({ namespace: NAMESPACE, body }));
    } catch (error) {
      this.#isForbidden ||= isForbidden(error);
    }
  }

  #event({ name, uid }: Node, reason: NodeEventReason, pool: string): CoreV1Event {
    const now = new Date();
    return {
      metadata: { name: `node-rollout.${randomUUID()}` },
      involvedObject: { apiVersion: "v1", kind: "Node", name, uid },
      type: "Normal",
      reason,
      message: `${MESSAGES[reason]} (pool ${pool}, run by ${this.#identity}).`,
      source: { component: "node-rollout" },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
  }
}
