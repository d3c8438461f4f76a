/** Carries out one action through the ports. */
import type { Action, HookCall } from "../decide/actions.ts";
import { cameDuringDrain } from "../decide/drain/drain-rules.ts";
import { notNow, RolloutError } from "../../lib/errors.ts";
import type { ClusterIndex } from "../model/index/cluster-index.ts";
import { isOutOfService } from "../model/node-state.ts";
import type { Group, Member } from "../model/cloud.ts";
import type { Node, Pod, Workload } from "../model/cluster.ts";
import type { Ports } from "../ports.ts";
import type { Assignment } from "./active-rollout.ts";
import type { EtcdWatch } from "./etcd-poller.ts";
import { saveEvidence } from "./diagnostics.ts";
import { confirmDrained } from "./verify-drained.ts";
import { confirmUpdate, leaveEtcd, stopServer } from "./server-actions.ts";
import type { TrafficLog } from "./expectations.ts";

type Of<Kind extends Action["kind"]> = Action & { readonly kind: Kind };

export interface Workshop {
  readonly ports: Ports;
  readonly index: ClusterIndex;
  readonly traffic: TrafficLog;
  readonly etcd: EtcdWatch;
  readonly clusterName: string;
  /** Throws unless this runner may change anything now. */
  readonly requireLock: () => void;
}

export class Effects {
  readonly #shop: Workshop;

  constructor(shop: Workshop) {
    this.#shop = shop;
  }

  /** Resolves to a text where the action yields one. */
  async perform(action: Action, assignment: Assignment): Promise<string | undefined> {
    const { ports, index, requireLock } = this.#shop;
    requireLock();
    if (action.kind === "evidence") return saveEvidence(ports, index, action.failure);
    if (action.kind === "park") return (await ports.controllers?.park(assignment.pool))?.join(", ");
    if (action.kind === "release") await ports.controllers?.release(assignment.pool, action.succession);
    else if ("server" in action) await this.#changeMachine(action, assignment);
    else if ("group" in action || action.kind === "create") await this.#changeGroup(action, assignment);
    else if ("pod" in action) await this.#changePod(action, assignment);
    else await this.#changeCluster(action, assignment);
    return undefined;
  }

  async #changeMachine(action: Of<"update" | "stop" | "leaveEtcd">, assignment: Assignment): Promise<void> {
    const { goal } = assignment;
    if (action.kind === "leaveEtcd") return leaveEtcd(this.#shop, goal, action);
    if (action.kind === "stop") return stopServer(this.#shop, goal, action.server);
    const { server, step } = action;
    await confirmUpdate(this.#shop, goal, server);
    if ("imageId" in step) await this.#shop.ports.driver.rebuildServer(server.member.id, step.imageId);
    else await this.#runHooks(step, assignment);
  }

  async #changeGroup(action: Of<"create"> | Extract<Action, { group: Group }>, assignment: Assignment): Promise<void> {
    const { driver } = this.#shop.ports;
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
        return this.#removeServers(action, assignment);
      case "confirm":
        return this.#confirm(action.group, assignment);
    }
  }

  async #changeCluster(
    action: Of<"patch" | "deleteNode" | "findNodes" | "restoreReplicas" | "hooks">,
    assignment: Assignment,
  ): Promise<void> {
    switch (action.kind) {
      case "patch":
        return this.#patchNode(action);
      case "deleteNode":
        return this.#deleteNode(action.node);
      case "findNodes":
        return this.#findNodes(new Set(action.serverIds));
      case "restoreReplicas":
        return this.#restoreReplicas(action.workload);
      case "hooks":
        return this.#runHooks(action, assignment);
    }
  }

  async #changePod(action: Extract<Action, { pod: Pod }>, assignment: Assignment): Promise<void> {
    const { ports, traffic } = this.#shop;
    switch (action.kind) {
      case "evict":
      case "deletePod":
        return this.#removePod(action, assignment);
      case "releasePod":
        return ports.cluster.releasePod(action.pod, action.workload, assignment.pool);
      case "returnPod":
        await ports.cluster.returnPod(action.pod);
        traffic.returned(action.pod);
        return;
      case "replaceClaims":
        return ports.cluster.replaceClaims(action.pod, action.volumes);
    }
  }

  async #confirm(group: Group, { goal }: Assignment, members?: readonly Member[]): Promise<void> {
    const { ports, index } = this.#shop;
    const isForced = !goal.shape && goal.spec.onDelete === "force";
    if (!isForced) await confirmDrained({ ports, view: index, settings: goal.spec.rollout }, group, members);
  }

  async #removeServers(action: Of<"remove" | "empty" | "delete">, assignment: Assignment): Promise<void> {
    const { ports, requireLock } = this.#shop;
    const members = action.kind === "remove" ? action.members : undefined;
    await this.#confirm(action.group, assignment, members);
    requireLock();
    if (members) await ports.driver.remove(action.group, members);
    else if (action.kind === "empty") await ports.driver.empty(action.group);
    else await ports.driver.delete(action.group);
  }

  async #patchNode({ node, patch }: Of<"patch">): Promise<void> {
    const { cluster, driver } = this.#shop.ports;
    // That taint takes volumes away from pods, so the server must not have started since the cloud was last read.
    if (isOutOfService({ taints: patch.taints ?? [] }) && !isOutOfService(node)) {
      const server = await driver.readServer(node.serverId ?? "");
      if (server && server.status !== "off") {
        throw notNow(`The server of node ${node.name} is no longer off.`);
      }
    }
    this.#noteNode(node, await cluster.patchNode(node, patch));
  }

  async #deleteNode(node: Node): Promise<void> {
    const { cluster, driver } = this.#shop.ports;
    // A list can miss a server, and deleting a live server's Node would let two pods share a volume.
    if (node.serverId !== undefined && (await driver.readServer(node.serverId))) {
      throw notNow(`Node ${node.name} was kept, because its server still exists.`);
    }
    await cluster.deleteNode(node);
    this.#noteNode(node, undefined);
  }

  async #findNodes(serverIds: ReadonlySet<string>): Promise<void> {
    const { ports, index } = this.#shop;
    const found = (await ports.cluster.listNodes()).filter(({ serverId = "" }) => serverIds.has(serverId));
    for (const node of found) if (!index.nodes.has(node.name)) index.apply({ kind: "node", object: node });
  }

  async #removePod(action: Of<"evict" | "deletePod">, assignment: Assignment): Promise<void> {
    const { ports, traffic } = this.#shop;
    const { pod } = action;
    // A stale eviction would spend the budget of a successor with the same name.
    if (!traffic.isStillLive(pod.uid)) return;
    // Not the action's own, whose version is that from before the eviction waited in its lane.
    const [budget] = this.#shop.index.budgetsOf(this.#shop.index.pods.get(pod.uid) ?? pod);
    if (action.kind === "deletePod") await ports.cluster.deletePod(pod);
    const reply = action.kind === "evict" ? await ports.cluster.evict(pod) : ({ kind: "accepted" } as const);
    traffic.replied(pod, reply, budget, ports.clock.now());
    if (reply.kind !== "accepted") return;
    assignment.podsMoved++;
    const node = this.#shop.index.nodes.get(pod.nodeName ?? "");
    // A pod that comes back each time that it is evicted would keep the drain's clock at zero.
    if (!node || !cameDuringDrain(pod, node)) assignment.lastMoveAt = ports.clock.now();
  }

  async #runHooks({ hooks, context }: HookCall, assignment: Assignment): Promise<void> {
    for (const hook of hooks) {
      const result = await this.#shop.ports.hooks.run(hook, { ...context, cluster: this.#shop.clusterName });
      if (result.ok) continue;
      if (result.output)
        assignment.say({ level: "warning", text: `${result.message} Its last output:\n${result.output}` });
      if (hook.onFailure === "fail") throw new RolloutError(result.message);
      assignment.say({ level: "warning", text: `Going on past a hook that may fail. ${result.message}` });
    }
  }

  /** The next decision must not wait for the watch to learn what we did. */
  #noteNode(before: Node, after: Node | undefined): void {
    const { index } = this.#shop;
    if (!after) index.apply({ kind: "node", object: before, removed: true });
    else if (index.nodes.has(after.name)) index.apply({ kind: "node", object: after });
  }

  async #restoreReplicas(before: Workload): Promise<void> {
    const after = await this.#shop.ports.cluster.restoreReplicas(before);
    this.#shop.index.apply({ kind: "workload", object: after ?? before, removed: !after });
  }
}
