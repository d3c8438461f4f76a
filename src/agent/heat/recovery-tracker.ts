import { isInProgress, type Resource } from "../../clients/openstack/heat-schemas.ts";
import { formatDuration } from "../../lib/text.ts";
import { transientError } from "../../lib/errors.ts";
import { nodeStateOf } from "../../engine/model/node-state.ts";
import type { Reason } from "../../lib/reasons.ts";
import { nodesOfTarget, type Wait } from "../../service/index.ts";
import { LEDGER_NAME, type NodeDisruption } from "./ledger.ts";
import type { HeatWatcherDependencies } from "./dependencies.ts";
import {
  type PostUpdateState,
  isWaitingForStack,
  type DisruptionStatus,
  disruptionStatusOf,
  isHeatDoneWith,
} from "./disruptions.ts";

/** Heat acts on a cleared hook within seconds, so a stack that is unchanged for this long is idle. */
const IDLE_MS = 60_000;

const STACK_BUSY_STATE = {
  isStackBusy: true,
  resource: undefined,
  server: undefined,
  successor: undefined,
  nodes: [],
  daemonSetWaits: new Map(),
};

/** Follows each node that was left to Heat until it is back, or gone. */
export class NodeRecoveryTracker {
  readonly #deps: HeatWatcherDependencies;
  /** This holds, by server id, when the wait began and the reason that was last reported. */
  readonly #waits = new Map<string, { readonly since: number; reportedReason?: Reason }>();
  /** This holds, by server id, the last state of its stack's resources and when that state was first seen. */
  readonly #resourceSnapshots = new Map<string, { readonly text: string; readonly since: number; isReported?: true }>();

  constructor(deps: HeatWatcherDependencies) {
    this.#deps = deps;
  }

  /**
   * Ends the disruption if it is over, and otherwise returns what it waits for. `hasPauses` says that its stack has
   * paused servers.
   */
  async reconcile(
    disruption: NodeDisruption,
    hasPauses: boolean,
  ): Promise<Extract<DisruptionStatus, { kind: "wait" }> | undefined> {
    const { cluster, drains, ledger, observer } = this.#deps;
    if (drains.get(disruption.serverId)?.state === "running")
      return { kind: "wait", reason: "Draining", text: `the drain of node ${disruption.node} to end` };
    const state = await this.#readPostUpdateState(disruption, hasPauses);
    const status = disruptionStatusOf(disruption, state);
    if (status.kind === "wait") {
      if (status.isReplaced) return status;
      if (hasPauses && isWaitingForStack(disruption, state)) this.#warnIfStalled(disruption);
      this.#warnIfLate(disruption, status);
      return status;
    }
    if (status.kind === "gone" && status.staleNode) await cluster.deleteNode(status.staleNode);
    await drains.undo(disruption);
    // `undo` also returns when it cannot reach Kubernetes, so its effect is checked here.
    if ((await cluster.listNodes()).some((node) => nodeStateOf(node)?.pool === drains.guardOf(disruption.serverId))) {
      throw transientError("CleanupIncomplete", `Node ${disruption.node} still has the state annotation of its drain.`);
    }
    await ledger.remove(disruption);
    this.#waits.delete(disruption.serverId);
    this.#resourceSnapshots.delete(disruption.serverId);
    observer.notice("info", `Node ${disruption.node} is ${status.kind === "back" ? "back" : "gone with its server"}.`);
    return undefined;
  }

  /** The Nodes are read last, so that they are not older than the end of Heat's work. */
  async #readPostUpdateState(disruption: NodeDisruption, hasPauses: boolean): Promise<PostUpdateState> {
    const { heat, cloud, cluster, daemonSets } = this.#deps;
    const stack = await heat.stack(disruption.stack);
    const isStackBusy = stack !== undefined && isInProgress(stack);
    if (isStackBusy && !hasPauses) return STACK_BUSY_STATE;
    const all = stack ? await heat.resources(stack) : [];
    if (isStackBusy) {
      const isIdle = this.#recordResources(disruption, all) >= IDLE_MS;
      if (!isHeatDoneWith(disruption, { resources: all, isIdle })) return STACK_BUSY_STATE;
    }
    const resources = all.filter(({ name }) => name === disruption.resource);
    const deployment = all.find(({ name }) => name === disruption.by);
    const resource = resources.find(({ physicalId }) => physicalId !== disruption.serverId) ?? resources[0];
    const isReplaced = resource !== undefined && ![disruption.serverId, ""].includes(resource.physicalId);
    const [server, successor] = await Promise.all([
      cloud.readServer(disruption.serverId),
      isReplaced ? cloud.readServer(resource.physicalId) : undefined,
    ]);
    const nodes = await cluster.listNodes();
    const awaited = nodesOfTarget({ members: [successor ?? server ?? []].flat() }, nodes);
    const daemonSetWaits = await daemonSets.readWaits(awaited, nodes, disruption.before.brokenDaemonSets);
    return { isStackBusy: false, resource, deployment, server, successor, nodes, daemonSetWaits };
  }

  /** Returns for how many milliseconds the resources have stayed the same. */
  #recordResources({ serverId }: NodeDisruption, resources: readonly Resource[]): number {
    const now = this.#deps.clock.now();
    const text = JSON.stringify(resources.map((resource) => JSON.stringify(resource)).sort());
    const last = this.#resourceSnapshots.get(serverId);
    const snapshot = last?.text === text && !resources.some(isInProgress) ? last : { text, since: now };
    this.#resourceSnapshots.set(serverId, snapshot);
    return now - snapshot.since;
  }

  #warnIfStalled({ serverId, node, stack }: NodeDisruption): void {
    const { clock, observer } = this.#deps;
    const snapshot = this.#resourceSnapshots.get(serverId);
    if (!snapshot || snapshot.isReported || clock.now() - snapshot.since < IDLE_MS) return;
    snapshot.isReported = true;
    observer.notice(
      "warning",
      `Heat will not finish with node ${node} before the other paused servers of stack ${stack.name}. ` +
        "They need its turn, so each waits for the other. Give each server a nested stack of its own, or raise heat.maxUnavailable to their number.",
      "StackNotDrainable",
    );
  }

  #warnIfLate({ serverId, node }: NodeDisruption, awaited: Wait): void {
    const { clock, observer, settings } = this.#deps;
    const { bootTimeout } = settings.drain.rollout;
    const wait = this.#waits.get(serverId) ?? { since: clock.now() };
    this.#waits.set(serverId, wait);
    if (clock.now() - wait.since < bootTimeout || wait.reportedReason === awaited.reason) return;
    wait.reportedReason = awaited.reason;
    observer.notice(
      "warning",
      `Node ${node} is not back after ${formatDuration(bootTimeout)}, so no other node takes its turn. Waiting for ${awaited.text}. ` +
        `Repair it, update the stack to what worked once this update has ended, or give it up by removing its entry from ConfigMap kube-system/${LEDGER_NAME}.`,
      awaited.reason,
    );
  }
}
