/** Carries out one action through the ports. */
import type { Action, HookCall } from "../decide/actions.ts";
import { transientError, RolloutError } from "../../lib/errors.ts";
import type { ClusterIndex } from "../model/index/cluster-index.ts";
import { keepsDisks } from "../model/in-place.ts";
import { isOutOfService } from "../model/node-state.ts";
import type { Group, Member } from "../model/cloud.ts";
import type { Node, Pod, Workload } from "../model/cluster.ts";
import type { Ports } from "../ports.ts";
import type { ActiveRollout } from "./active-rollout.ts";
import type { EtcdPoller } from "./etcd-poller.ts";
import { saveDiagnostics } from "./diagnostics.ts";
import { verifyDrained } from "./verify-drained.ts";
import type { ExpectationsTracker } from "./expectations.ts";
import type { QueuedEvictions } from "./queued-evictions.ts";
import { removePod } from "./remove-pod.ts";
import { nodeOfServer, serverIdsOf } from "../model/server-node-match.ts";
import { etcdReadProblem, hostOf, memberLossProblem } from "../decide/control-plane/etcd.ts";
import { nameOf, type Server } from "../decide/pool-members.ts";
import { isUnreachable } from "../decide/scale-down/unreachable-nodes.ts";
import { type Goal, isForcedDelete } from "../goal.ts";
import type { EtcdMember } from "../model/etcd.ts";
import { etcdMembersOn } from "../model/etcd-quorum.ts";

type ActionOf<Kind extends Action["kind"]> = Action & { readonly kind: Kind };

export interface ActionDependencies {
  readonly ports: Ports;
  readonly index: ClusterIndex;
  readonly expectations: ExpectationsTracker;
  readonly queuedEvictions: QueuedEvictions;
  readonly etcd: EtcdPoller;
  readonly clusterName: string;
  readonly signal: AbortSignal;
  /** Throws unless this runner may change anything now. */
  readonly requireLock: () => void;
}

function verifyServerDrained(
  { ports, index }: ActionDependencies,
  { spec }: Goal,
  { group, member, update }: Server,
): Promise<void> {
  const isRestart = update !== undefined && keepsDisks(spec);
  return verifyDrained({ ports, view: index, settings: spec.rollout, keepsDisks: isRestart }, group, [member]);
}

async function verifyQuorum(
  { etcd }: ActionDependencies,
  goal: Goal,
  loss: { pick: (members: readonly EtcdMember[]) => EtcdMember[]; leaves: boolean },
): Promise<void> {
  if (!goal.spec.controlPlane?.etcd) return;
  const reading = await etcd.read(goal);
  const blocker =
    "error" in reading
      ? etcdReadProblem(reading.error)
      : memberLossProblem(reading.members, loss.pick(reading.members), loss.leaves);
  if (blocker) throw transientError(blocker.reason, `The control plane was left as it is, because ${blocker.message}.`);
}

/** Throws unless the server may be rebuilt or restarted now. */
async function verifySafeToUpdate(deps: ActionDependencies, goal: Goal, server: Server): Promise<void> {
  await verifyServerDrained(deps, goal, server);
  if ((await deps.ports.driver.readServer(server.member.id))?.status === "off")
    throw transientError("ConcurrentChange", `Node ${nameOf(server)} was not updated, because its server is off.`);
  await verifyQuorum(deps, goal, { pick: (members) => etcdMembersOn(members, hostOf(server)), leaves: false });
  deps.requireLock();
}

async function removeEtcdMember(
  deps: ActionDependencies,
  goal: Goal,
  action: Action & { kind: "leaveEtcd" },
): Promise<void> {
  const { memberId, server } = action;
  if (server) await verifyServerDrained(deps, goal, server);
  await verifyQuorum(deps, goal, { pick: (members) => members.filter(({ id }) => id === memberId), leaves: true });
  deps.requireLock();
  await deps.etcd.remove(goal, memberId);
  await deps.etcd.read(goal);
}

async function stopServer(deps: ActionDependencies, goal: Goal, server: Server): Promise<void> {
  const { cluster, driver } = deps.ports;
  const node = nodeOfServer(server.member.id, await cluster.listNodes());
  if (node && !isUnreachable(node))
    throw transientError("ConcurrentChange", `Node ${nameOf(server)} is back, so its server was not stopped.`);
  await verifyQuorum(deps, goal, { pick: (members) => etcdMembersOn(members, hostOf(server)), leaves: false });
  deps.requireLock();
  await driver.stopServer(server.member.id);
}

export class ActionExecutor {
  readonly #deps: ActionDependencies;

  constructor(deps: ActionDependencies) {
    this.#deps = deps;
  }

  /** Resolves to a text where the action yields one. */
  async execute(action: Action, rollout: ActiveRollout): Promise<string | undefined> {
    const { ports, index, requireLock } = this.#deps;
    requireLock();
    rollout.cancellation.signal.throwIfAborted();
    if (action.kind === "saveDiagnostics") return saveDiagnostics(ports, index, action.failure);
    if (action.kind === "park") return (await ports.controllers?.park(rollout.pool))?.join(", ");
    if (action.kind === "release") await ports.controllers?.release(rollout.pool, action.handover);
    else if ("server" in action) await this.#changeServer(action, rollout);
    else if ("group" in action || action.kind === "create") await this.#changeGroup(action, rollout);
    else if ("pod" in action) await this.#changePod(action, rollout);
    else await this.#changeCluster(action, rollout);
    return undefined;
  }

  async #changeServer(
    action: ActionOf<"update" | "stop" | "start" | "leaveEtcd">,
    rollout: ActiveRollout,
  ): Promise<void> {
    const { goal } = rollout;
    if (action.kind === "leaveEtcd") return removeEtcdMember(this.#deps, goal, action);
    if (action.kind === "stop") return stopServer(this.#deps, goal, action.server);
    if (action.kind === "start") return this.#deps.ports.driver.startServer(action.server.member.id);
    const { server, step } = action;
    await verifySafeToUpdate(this.#deps, goal, server);
    const { driver } = this.#deps.ports;
    if (step.method === "rebuild") await driver.rebuildServer(server.member.id, step.imageId);
    else if (step.method === "reboot") await driver.rebootServer(server.member.id);
    else await this.#runHooks(step, rollout);
  }

  async #changeGroup(
    action: ActionOf<"create"> | Extract<Action, { group: Group }>,
    rollout: ActiveRollout,
  ): Promise<void> {
    const { driver } = this.#deps.ports;
    switch (action.kind) {
      case "create":
        return driver.create(action.request);
      case "grow":
        return driver.grow(action.group, action.size, action.request);
      case "retry":
        return driver.retry(action.group, action.failed, action.request);
      case "setRange":
        return driver.setRange?.(action.group, action.range);
      case "remove":
      case "empty":
      case "delete":
        return this.#removeServers(action, rollout);
      case "confirm":
        return this.#verifyDrained(action.group, rollout);
    }
  }

  async #changeCluster(
    action: ActionOf<"patch" | "uncordon" | "deleteNode" | "findNodes" | "restoreReplicas" | "hooks">,
    rollout: ActiveRollout,
  ): Promise<void> {
    switch (action.kind) {
      case "patch":
        return this.#patchNode(action);
      case "uncordon":
        return this.#uncordon(action.node);
      case "deleteNode":
        return this.#deleteNode(action.node);
      case "findNodes":
        return this.#findNodes(new Set(action.serverIds));
      case "restoreReplicas":
        return this.#restoreReplicas(action.workload);
      case "hooks":
        return this.#runHooks(action, rollout);
    }
  }

  async #changePod(action: Extract<Action, { pod: Pod }>, rollout: ActiveRollout): Promise<void> {
    const { ports, expectations } = this.#deps;
    switch (action.kind) {
      case "dryRunEviction":
        return this.#dryRunEviction(action.pod);
      case "evict":
      case "deletePod":
        return removePod(this.#deps, action, rollout);
      case "bindPod":
        return ports.cluster.bindPod(action.pod, action.nodeName);
      case "releasePod":
        return ports.cluster.releasePod(action.pod, action.workload, rollout.pool);
      case "returnPod":
        await ports.cluster.returnPod(action.pod);
        expectations.expectReturn(action.pod);
        return;
      case "replaceClaims":
        return ports.cluster.replaceClaims(action.pod, action.volumes);
    }
  }

  async #verifyDrained(group: Group, { goal }: ActiveRollout, members?: readonly Member[]): Promise<void> {
    const { ports, index } = this.#deps;
    if (!isForcedDelete(goal)) await verifyDrained({ ports, view: index, settings: goal.spec.rollout }, group, members);
  }

  async #removeServers(action: ActionOf<"remove" | "empty" | "delete">, rollout: ActiveRollout): Promise<void> {
    const { ports, requireLock } = this.#deps;
    const members = action.kind === "remove" ? action.members : undefined;
    await this.#verifyDrained(action.group, rollout, members);
    requireLock();
    if (members) await ports.driver.remove(action.group, members);
    else if (action.kind === "empty") await ports.driver.empty(action.group);
    else await ports.driver.delete(action.group);
  }

  async #patchNode({ node, patch }: ActionOf<"patch">): Promise<void> {
    const { cluster, driver } = this.#deps.ports;
    // The out-of-service taint detaches volumes by force, so the server must not have started since the last read.
    if (isOutOfService({ taints: patch.taints ?? [] }) && !isOutOfService(node)) {
      if (node.serverId === undefined)
        throw transientError("ConcurrentChange", `Node ${node.name} no longer names its server, which may be running.`);
      const server = await driver.readServer(node.serverId);
      if (server && server.status !== "off") {
        throw transientError("ConcurrentChange", `The server of node ${node.name} is no longer off.`);
      }
    }
    this.#updateCachedNode(node, await cluster.patchNode(node, patch));
  }

  async #uncordon(node: Node): Promise<void> {
    const patched = await this.#deps.ports.cluster.patchNode(node, { cordoned: false });
    this.#updateCachedNode(node, patched);
    if (patched?.cordoned) throw transientError("ConcurrentChange", `Node ${node.name} changed at the same moment.`);
  }

  async #deleteNode(node: Node): Promise<void> {
    const { cluster, driver } = this.#deps.ports;
    // A list can miss a server, and deleting a live server's Node would let two pods share a volume.
    if (node.serverId !== undefined && (await driver.readServer(node.serverId))) {
      throw transientError("ServerDeleting", `Node ${node.name} was kept, because its server still exists.`);
    }
    await cluster.deleteNode(node);
    this.#updateCachedNode(node, undefined);
  }

  async #findNodes(serverIds: ReadonlySet<string>): Promise<void> {
    const { ports, index } = this.#deps;
    const found = (await ports.cluster.listNodes()).filter((node) => serverIdsOf(node).some((id) => serverIds.has(id)));
    for (const node of found) if (!index.nodes.has(node.name)) index.apply({ kind: "node", object: node });
  }

  async #dryRunEviction(pod: Pod): Promise<void> {
    const { ports, expectations } = this.#deps;
    if (await ports.cluster.webhookDeniesEviction(pod)) expectations.guardedWork.add(pod.uid);
  }

  async #runHooks({ hooks, context }: HookCall, rollout: ActiveRollout): Promise<void> {
    for (const hook of hooks) {
      const { signal } = rollout.cancellation;
      const result = await this.#deps.ports.hooks.run(hook, { ...context, cluster: this.#deps.clusterName }, signal);
      if (result.ok) continue;
      const { reason } = result;
      if (result.output) rollout.warn(reason, `${result.message} Its last output:\n${result.output}`);
      if (hook.onFailure === "fail") throw new RolloutError(reason, result.message);
      rollout.warn(reason, `Going on past a hook that may fail. ${result.message}`);
    }
  }

  /** Updates the cache at once, so that the next decision sees the write before the watch reports it. */
  #updateCachedNode(before: Node, after: Node | undefined): void {
    const { index } = this.#deps;
    if (!after) index.apply({ kind: "node", object: before, removed: true });
    else if (index.nodes.has(after.name)) index.apply({ kind: "node", object: after });
  }

  async #restoreReplicas(before: Workload): Promise<void> {
    const after = await this.#deps.ports.cluster.restoreReplicas(before);
    this.#deps.index.apply({ kind: "workload", object: after ?? before, removed: !after });
  }
}
