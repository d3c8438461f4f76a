/**
 * Keeps nodes out of the load balancers of Services until they are proven, and takes them out before they go. The
 * cloud controller minds neither readiness nor a cordon, only the exclusion label:
 * https://github.com/kubernetes/cloud-provider/blob/master/controllers/service/controller.go
 */
import { nodeStateOf } from "../../model/node-state.ts";
import { getOrCompute } from "../../../lib/memo.ts";
import type { LoadBalancer, Node } from "../../model/cluster.ts";
import { matches } from "../../model/selectors.ts";
import { isExcludedFromBalancers } from "../../model/topology.ts";
import { nodeKey } from "../actions.ts";
import type { PoolContext } from "../pool-context.ts";
import { isUp, type Server, type ServerWithNode } from "../pool-members.ts";
import { formatDuration } from "../../../lib/text.ts";

const OUT_OF_SERVICE_STEPS = new Set(["proving", "preDrain", "draining", "drained"]);

/** The node gets traffic now, and is not about to lose it. */
const serves = (node: Node): boolean =>
  node.ready && !isExcludedFromBalancers(node.labels) && !OUT_OF_SERVICE_STEPS.has(nodeStateOf(node)?.step ?? "");

interface UnderservedBalancer {
  readonly balancer: LoadBalancer;
  /** The one node that serves it, if any does. */
  readonly onlyNode: Node | undefined;
}

const underservedCache = new WeakMap<PoolContext, UnderservedBalancer[]>();

/** The load balancers that fewer than two nodes serve. */
const underservedBalancers = (pool: PoolContext): UnderservedBalancer[] =>
  getOrCompute(underservedCache, pool, () => {
    const { loadBalancers, nodes } = pool.snapshot.cluster;
    // An unproven node's state may not show that, and several would each be excluded on the strength of the others.
    const { staying, leaving } = pool.membership;
    const unproven = new Set(
      [...staying, ...leaving].filter(({ readiness }) => readiness === "proving").map(({ node }) => node),
    );
    return [...loadBalancers.values()].flatMap((balancer) => {
      const [only, another] = nodes
        .values()
        .filter((node) => serves(node) && !unproven.has(node) && matches(balancer.nodeSelector, node.labels));
      return another ? [] : [{ balancer, onlyNode: only }];
    });
  });

/** A load balancer that would have no working member without this node. */
const balancerDependingOn = (pool: PoolContext, node: Node): LoadBalancer | undefined =>
  underservedBalancers(pool).find(
    ({ balancer, onlyNode = node }) => onlyNode === node && matches(balancer.nodeSelector, node.labels),
  )?.balancer;

/** Returns false if there is no load balancer, and for the last node that serves one. */
export const mayExcludeFromBalancers = (pool: PoolContext, node: Node): boolean =>
  pool.snapshot.cluster.loadBalancers.size > 0 && !balancerDependingOn(pool, node);

/** A node in its `preDrain` hooks still gets traffic, so one that has left the load balancers need not return yet. */
export function mayStayExcluded(pool: PoolContext, { node, nodeState }: ServerWithNode): boolean {
  if (!nodeState?.excluded || pool.snapshot.cluster.loadBalancers.size === 0) return false;
  const members = pool.membership.leaving
    .filter(isUp)
    .filter((other) => other.nodeState?.step === "preDrain" && !isExcludedFromBalancers(other.node.labels));
  return underservedBalancers(pool)
    .filter(({ balancer, onlyNode }) => !onlyNode && matches(balancer.nodeSelector, node.labels))
    .every(({ balancer }) => members.some((other) => matches(balancer.nodeSelector, other.node.labels)));
}

/** A Node may join the load balancers, or cease to be their last member, even after its removal was journalled. */
export const hasYetToLeaveBalancers = (pool: PoolContext, server: Server): boolean =>
  isUp(server) && !isExcludedFromBalancers(server.node.labels) && mayExcludeFromBalancers(pool, server.node);

const exclusions = new WeakMap<PoolContext, Set<Server>>();

/** Drained servers leave the load balancers only up to the number that the pool could afford to remove. */
export function isDueForExclusion(pool: PoolContext, server: Server, isDrained: (server: Server) => boolean): boolean {
  const due = getOrCompute(exclusions, pool, () => {
    const working = pool.membership.leaving.filter(
      (each) => isUp(each) && each.readiness !== "proving" && isDrained(each),
    );
    const { excluded = [], members = [] } = Object.groupBy(working, ({ nodeState }) =>
      nodeState?.excluded ? "excluded" : "members",
    );
    // A new node counts as available once it is Ready, but gets no traffic until it has passed its checks.
    const joining = pool.membership.staying.filter(
      (each) => isUp(each) && !each.update && each.nodeState?.excluded,
    ).length;
    const spare = pool.bounds.removableIfSpared - (pool.bounds.proven > 0 ? joining : 0);
    return new Set([...excluded, ...members].slice(0, Math.max(excluded.length, spare)));
  });
  return due.has(server);
}

function awaitOtherMember({ plan, spec }: PoolContext, { name }: Node, balancer: LoadBalancer): void {
  const limitMs = spec.rollout.readyTimeout;
  const describe = (): string =>
    `another node to serve Service ${balancer.name}, which only node ${name} does. ` +
    "Add the labels of its node selector to nodeLabels.";
  if (
    !plan.wait({
      reason: "WaitingForLoadBalancer",
      key: `member ${balancer.name}`,
      limitMs,
      needsAttention: true,
      describe,
    })
  )
    return;
  plan.fail("WaitingForLoadBalancer", `Waited ${formatDuration(limitMs)} for ${describe()}`, "stop");
}

function awaitConnectionsEnded({ plan, spec }: PoolContext, { node, nodeState }: ServerWithNode): boolean {
  if (!nodeState?.excluded) return true;
  // A patch that is on its way may put the node back into the load balancers.
  if (plan.state.actionsInFlight.has(nodeKey(node.name))) return false;
  const { deregistrationDelay } = spec.rollout;
  if (plan.waitUntil(nodeState.excluded.since + deregistrationDelay)) return true;
  plan.wait({
    reason: "WaitingForLoadBalancer",
    describe: () => `connections through node ${node.name} to end, for ${formatDuration(deregistrationDelay)}`,
  });
  return false;
}

/** Returns true once the connections to a drained server have had time to end. */
export function awaitDeregistration(pool: PoolContext, server: Server): boolean {
  const { bounds, operation, forced } = pool;
  if (forced || !isUp(server)) return true;
  if (hasYetToLeaveBalancers(pool, server)) return false;
  const { node } = server;
  const balancer = isExcludedFromBalancers(node.labels) ? undefined : balancerDependingOn(pool, node);
  // There is no wait for a node that is updated in place or has no successor, since no other member would come.
  if (balancer && !server.outdated && !operation.rollback && bounds.proven + bounds.booting > 0) {
    awaitOtherMember(pool, node, balancer);
    return false;
  }
  return awaitConnectionsEnded(pool, server);
}
