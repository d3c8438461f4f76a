/** Takes each staying server through its readiness checks and into service, or back into service after a rollback. */
import { type DesiredNodeState, isMakingRoom, type NodeMetadata } from "../../model/node-state.ts";
import { isHealthy, isMatchedBy } from "../../model/pods.ts";
import { mayExcludeFromBalancers } from "../scale-down/load-balancers.ts";
import { etcdNotReadyReason } from "../control-plane/etcd.ts";
import type { NotReadyReason } from "../../model/node-readiness.ts";
import { DaemonSetHealth } from "./daemonset-health.ts";
import { ensureHooksPassed, hookSubjectOf } from "../hooks.ts";
import { nodeMetadataOf } from "./node-metadata.ts";
import { type PoolContext, ensureNodeState } from "../pool-context.ts";
import { describeDown } from "../../model/node-readiness.ts";
import { fatalNodeError, notReadyReasonOf, requiredCsiDrivers } from "./node-checks.ts";
import { hasNode, isUp, nameOf, type ServerWithNode, type Server } from "../pool-members.ts";
import { ensureNodeRestored, inServiceCounts } from "./in-service.ts";
import { mayUncordonNewNodes } from "../gates/gates.ts";
import { finishUpdate, sendUpdate } from "../scale-up/in-place-updates.ts";
import { formatDuration } from "../../../lib/text.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";

export interface NewNodesStatus {
  /** Every staying node is in service and as configured. */
  readonly complete: boolean;
  /** A node that passed its checks has gone down since. */
  readonly becameUnready: boolean;
}

function likelyCauseOf({ operation, plan }: PoolContext): string {
  if (operation.target?.inPlace?.method === "hook") return "the update hooks";
  if (operation.target?.inPlace?.method === "reboot") return "the node";
  return driverRulesOf(plan.state.goal).joinFailureHint;
}

class NewNodeReconciler {
  readonly #pool: PoolContext;
  readonly #nodeMetadata: NodeMetadata;
  readonly #daemons: DaemonSetHealth;
  /** Where old nodes are taken out of service one by one, a new one enters as each has drained. */
  readonly #entersOneByOne: boolean;
  readonly #mayUncordon: boolean;
  #freeServiceSlots = Infinity;
  #csiDrivers: readonly string[] | undefined;
  /** Describes a server that fails its checks. */
  unready: string | undefined;

  constructor(pool: PoolContext) {
    const { membership, bounds } = pool;
    this.#pool = pool;
    this.#daemons = new DaemonSetHealth(pool);
    this.#nodeMetadata = nodeMetadataOf(pool);
    this.#mayUncordon = mayUncordonNewNodes(pool);
    this.#entersOneByOne = pool.spec.hooks.preDrain.length > 0;
    if (!this.#entersOneByOne) return;
    const { serving, draining } = inServiceCounts(pool);
    const entering = membership.staying.filter(({ nodeState }) => nodeState?.step === "entering").length;
    this.#freeServiceSlots = bounds.size - serving - draining - entering;
  }

  /** True if nothing is left to do for this server. */
  reconcile(server: Server): boolean {
    const { update } = server;
    // The drain has put the node in that state, and also ends it.
    if (server.node && isMakingRoom(server.node)) return false;
    if (!update && hasNode(server) && !ensureNodeRestored(this.#pool, server)) return false;
    if (update && !update.sent) sendUpdate(this.#pool, server, update);
    else if (server.readiness === "proving") this.#checkReadiness(server);
    else if (!hasNode(server)) return true;
    else if (server.readiness === "proven") this.#putInService(server);
    else if (
      server.nodeState?.step !== "entering" ||
      ensureHooksPassed(this.#pool, "nodeInService", hookSubjectOf(server))
    ) {
      return ensureNodeState(this.#pool, server.node, {
        step: server.established ? undefined : "serving",
        nodeMetadata: this.#nodeMetadata,
      });
    }
    return false;
  }

  #checkReadiness(server: Server): void {
    const pool = this.#pool;
    const { plan, spec } = pool;
    const { member } = server;
    const fatalError = fatalNodeError(pool, server);
    if (fatalError) return plan.fail(fatalError.reason, fatalError.message, "rollback", { servers: [member] });
    this.#csiDrivers ??= requiredCsiDrivers(pool);
    const notReadyReason = notReadyReasonOf(pool, server, this.#daemons, this.#csiDrivers);
    const age = pool.operation.target?.inPlace ? "Updated" : "New";
    const limitMs = spec.rollout.bootTimeout;
    const describe = (): string =>
      `${age.toLowerCase()} node ${nameOf(server)}: ${notReadyReason?.text ?? "its nodeReady hooks"}`;
    if (notReadyReason) this.unready ??= describe();
    if (
      notReadyReason &&
      plan.wait({ reason: notReadyReason.reason, key: `readiness ${member.id}`, limitMs, describe })
    ) {
      const message =
        `${age} node ${nameOf(server)} was not proven within ${formatDuration(limitMs)}: ${notReadyReason.text}. ` +
        `Fix ${likelyCauseOf(pool)}, or raise rollout.bootTimeout.`;
      plan.fail(notReadyReason.reason, message, "configured", {
        servers: [member],
        pods: notReadyReason.pod ? [notReadyReason.pod] : [],
      });
    }
    if (hasNode(server)) this.#advanceReadiness(server, notReadyReason === undefined);
  }

  #advanceReadiness(server: ServerWithNode, isReady: boolean): void {
    const pool = this.#pool;
    const { spec, membership, operation } = pool;
    // With no old nodes to fall back on, a cordon could keep out the very pods that the DaemonSets need.
    const cordon = membership.leaving.length > 0 || operation.target?.inPlace !== undefined;
    if (!ensureNodeState(pool, server.node, { ...this.#cordonedState(server), step: "proving", cordon }) || !isReady)
      return;
    if (server.update) return finishUpdate(pool, server.update);
    if (!ensureHooksPassed(pool, "nodeReady", hookSubjectOf(server))) return;
    if (!this.#mayUncordon) return void ensureNodeState(pool, server.node, this.#cordonedState(server));
    const entersAtOnce = !this.#entersOneByOne && spec.hooks.nodeInService.length === 0;
    ensureNodeState(pool, server.node, { step: entersAtOnce ? "serving" : "proven", nodeMetadata: this.#nodeMetadata });
  }

  /** A node in this state takes neither pods nor load balancer traffic. */
  #cordonedState({ node }: ServerWithNode): DesiredNodeState {
    return {
      step: "proven",
      cordon: true,
      excluded: mayExcludeFromBalancers(this.#pool, node),
      nodeMetadata: this.#nodeMetadata,
    };
  }

  #putInService(server: ServerWithNode): void {
    const pool = this.#pool;
    if (!this.#mayUncordon && server.nodeState?.cordoned)
      return void ensureNodeState(pool, server.node, this.#cordonedState(server));
    if (!ensureNodeState(pool, server.node, { step: "proven", nodeMetadata: this.#nodeMetadata })) return;
    if (this.#freeServiceSlots <= 0 || !this.#waitForRequiredPods(server)) return;
    this.#freeServiceSlots--;
    ensureNodeState(pool, server.node, { step: pool.spec.hooks.nodeInService.length > 0 ? "entering" : "serving" });
  }

  #waitForRequiredPods({ node, member, load }: ServerWithNode): boolean {
    const { plan, spec } = this.#pool;
    const { movable, nodeBound } = load;
    const awaited = spec.hooks.nodeInService
      .flatMap(({ waitForPods }) => waitForPods ?? [])
      .find((match) => ![...movable.keys(), ...nodeBound].some((pod) => isHealthy(pod) && isMatchedBy(match, pod)));
    if (!awaited) return true;
    const limitMs = spec.rollout.readyTimeout;
    const describe = (): string => `a Ready pod on node ${node.name} that matches ${JSON.stringify(awaited)}`;
    if (
      plan.wait({
        reason: "NodeAddonsNotReady",
        key: `pods ${member.id}`,
        limitMs,
        notBefore: plan.state.lastMoveAt,
        describe,
      })
    ) {
      const message = `Waited ${formatDuration(limitMs)} for ${describe()}. Check waitForPods in the nodeInService hooks.`;
      plan.fail("NodeAddonsNotReady", message, "configured", { servers: [member] });
    }
    return false;
  }
}

function awaitNodeRecovery({ plan, spec }: PoolContext, server: Server, { reason, text }: NotReadyReason): void {
  const limitMs = spec.rollout.readyTimeout;
  const describe = (): string => `new node ${nameOf(server)} to recover: ${text}`;
  if (!plan.wait({ reason, key: `recover ${server.member.id}`, limitMs, needsAttention: true, describe })) return;
  const message = `Waited ${formatDuration(limitMs)} for ${describe()}. Fix the image, or raise rollout.readyTimeout.`;
  plan.fail(reason, message, "configured", { servers: [server.member] });
}

/** Returns what is wrong with a new node that has passed its checks before. */
function regressionOf(pool: PoolContext, server: Server): NotReadyReason | undefined {
  if (server.established || server.readiness === "proving") return undefined;
  if (!isUp(server)) return { reason: "NodeNotReady", text: describeDown(server) };
  return pool.hasNewTemplate ? etcdNotReadyReason(pool, server) : undefined;
}

/**
 * A health check may replace a new server before that server's own limit has passed, and do so for ever. This limit is
 * the pool's: one `bootTimeout` for the cloud to make a server, and another for its node to be proven.
 */
function awaitAnyProof(pool: PoolContext, unready: string | undefined): void {
  const { plan, spec, membership, bounds, operation } = pool;
  const { target, staying } = membership;
  if (
    !target ||
    operation.target?.inPlace ||
    (unready === undefined && staying.length >= bounds.size - bounds.unrequested)
  )
    return;
  const limitMs = 2 * spec.rollout.bootTimeout;
  const isOver = plan.runTimer(`proof ${target.name} ${target.size} ${bounds.proven} ${operation.retries}`, limitMs);
  // Between two servers there is nothing to diagnose, and the wait for the next has a limit of its own.
  if (!isOver || unready === undefined) return;
  const message =
    `No further node of node group ${target.name} was proven within ${formatDuration(limitMs)}, and its servers keep ` +
    `being replaced, as by a health check. The latest is ${unready}. Fix ${likelyCauseOf(pool)}.`;
  plan.fail("NodeNotReady", message, "configured", { servers: staying.map(({ member }) => member) });
}

export function planNewNodes(pool: PoolContext): NewNodesStatus {
  const { staying } = pool.membership;
  const reconciler = new NewNodeReconciler(pool);
  let areAllReconciled = true;
  for (const server of staying) if (!reconciler.reconcile(server)) areAllReconciled = false;
  awaitAnyProof(pool, reconciler.unready);
  let becameUnready = false;
  for (const server of staying) {
    const regression = regressionOf(pool, server);
    if (!regression) continue;
    awaitNodeRecovery(pool, server, regression);
    becameUnready = true;
  }
  return { complete: areAllReconciled && !becameUnready && staying.length >= pool.bounds.size, becameUnready };
}
