/** Tells of each node's part in a rollout where `kubectl describe node` shows it. Best effort. */
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import PQueue from "p-queue";
import type { ClusterView } from "../../../engine/model/index/cluster-index.ts";
import { markOf, type Step } from "../../../engine/model/node-state.ts";
import type { ClusterChange, Node } from "../../../engine/model/cluster.ts";
import type { Witness } from "../../../engine/ports.ts";
import type { Api } from "../http/client.ts";
import { isForbidden } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";

/** Events about objects with no namespace must be in this one. */
const COLLECTION = pathOf("events", { namespace: "default" });
const FLUSH_MS = 2000;
/** A mark changes just before the evictions that it allows, which should reach the API server first. */
const HEAD_START_MS = 250;

const MESSAGES = {
  RolloutProven: "Runs the requested image, is Ready and has passed its checks",
  RolloutDraining: "Cordoned, and its pods are being evicted",
  RolloutDrained: "Its pods have left",
  RolloutRestored: "Back in service, as its drain was called off",
} as const;

type Reason = keyof typeof MESSAGES;

const isAmong = (step: Step | undefined, ...steps: Step[]): boolean => step !== undefined && steps.includes(step);

function reasonFor(before: Step | undefined, after: Step | undefined): Reason | undefined {
  if (before === after) return undefined;
  if (after === "draining") return "RolloutDraining";
  if (after === "drained") return "RolloutDrained";
  if (isAmong(after, "proving", "preDrain", "restoring")) return undefined;
  if (isAmong(before, "preDrain", "draining", "drained", "restoring")) return "RolloutRestored";
  const isProven = after === "proven" || isAmong(after, "entering", "serving");
  return isProven && (before === undefined || before === "proving") ? "RolloutProven" : undefined;
}

export class NodeEvents implements Witness {
  readonly #api: Api;
  readonly #identity: string;
  /** Few at a time, so that evictions never queue behind them. */
  readonly #outbox = new PQueue({ concurrency: 2 });
  /** By the Node's UID. */
  readonly #marks = new Map<string, { readonly pool: string; readonly step: Step }>();
  readonly #told = new Set<string>();
  #view: ClusterView | undefined;
  #isForbidden = false;

  constructor(api: Api, identity: string) {
    this.#api = api;
    this.#identity = identity;
  }

  started(view: ClusterView): void {
    for (const node of view.nodes.values()) this.#see(node, view);
    this.#view = view;
  }

  changed(change: ClusterChange, view: ClusterView): void {
    // The view's copy, as a watch can deliver a version that the reply to a patch has overtaken.
    const name = change.kind === "node" ? change.object.name : change.kind === "pod" && change.object.nodeName;
    const node = name && this.#view && view.nodes.get(name);
    if (node) this.#see(node, view);
  }

  async concluded(): Promise<undefined> {
    const view = this.#view;
    view?.nodes.forEach((node) => this.#see(node, view));
    await Promise.race([this.#outbox.onIdle(), delay(FLUSH_MS, undefined, { ref: false })]);
  }

  #see(node: Node, view: ClusterView): void {
    const mark = markOf(node);
    // The mark says "drained" only where it has postDrain hooks to record.
    const isEmptied = mark?.step === "draining" && view.loadOf(node.name).movable.size === 0;
    const [before, after] = [this.#marks.get(node.uid), isEmptied ? { ...mark, step: "drained" as const } : mark];
    if (after) this.#marks.set(node.uid, after);
    else this.#marks.delete(node.uid);
    const reason = reasonFor(before?.step, after?.step);
    if (!this.#view || !reason || this.#told.has(node.uid + reason)) return;
    this.#told.add(node.uid + reason);
    const body = this.#event(node, reason, (after ?? before)?.pool ?? "");
    const due = delay(HEAD_START_MS);
    this.#outbox
      .add(() =>
        due.then(async () => this.#isForbidden || this.#api.sendOnce({ method: "POST", path: COLLECTION, body })),
      )
      .catch((error: unknown) => (this.#isForbidden ||= isForbidden(error)));
  }

  #event({ name, uid }: Node, reason: Reason, pool: string): object {
    const now = new Date().toISOString();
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
