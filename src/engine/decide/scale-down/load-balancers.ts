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
import type { PoolContext } from "../pool-context.ts";
import { isUp, type Server } from "../pool-members.ts";
import type { Snapshot } from "../snapshot.ts";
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

const underservedCache = new WeakMap<Snapshot, UnderservedBalancer[]>();

/** The load balancers that fewer than two nodes serve. */
const underservedBalancers = (snapshot: Snapshot): UnderservedBalancer[] =>
  getOrCompute(underservedCache, snapshot, () =>
    [...snapshot.cluster.loadBalancers.values()].flatMap((balancer) => {
      const [only, another] = snapshot.cluster.nodes
        .values()
        .filter((node) => serves(node) && matches(balancer.nodeSelector, node.labels));
      return another ? [] : [{ balancer, onlyNode: only }];
    }),
  );

/** A load balancer that would have no working member without this node. */
const balancerDependingOn = ({ snapshot }: PoolContext, node: Node): LoadBalancer | undefined =>
  underservedBalancers(snapshot).find(
    ({ balancer, onlyNode = node }) => onlyNode === node && matches(balancer.nodeSelector, node.labels),
  )?.balancer;

/** Returns false if there is no load balancer, and for the last node that serves one. */
export const mayExcludeFromBalancers = (pool: PoolContext, node: Node): boolean =>
  pool.snapshot.cluster.loadBalancers.size > 0 && !balancerDependingOn(pool, node);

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

/** Returns true once the connections to a drained server have had time to end. */
export function awaitDeregistration(pool: PoolContext, server: Server): boolean {
  const { plan, spec, bounds, operation, forced } = pool;
  if (forced || !isUp(server)) return true;
  const { node, nodeState } = server;
  const isMember = !isExcludedFromBalancers(node.labels);
  if (isMember && mayExcludeFromBalancers(pool, node)) return false;
  const balancer = isMember ? balancerDependingOn(pool, node) : undefined;
  // There is no wait for a node that is updated in place or has no successor, since no other member would come.
  if (balancer && !server.outdated && !operation.rollback && bounds.proven + bounds.booting > 0) {
    awaitOtherMember(pool, node, balancer);
    return false;
  }
  const { deregistrationDelay } = spec.rollout;
  if (!nodeState?.excluded || plan.waitUntil(nodeState.excluded.since + deregistrationDelay)) return true;
  plan.wait({
    reason: "WaitingForLoadBalancer",
    describe: () => `connections through node ${node.name} to end, for ${formatDuration(deregistrationDelay)}`,
  });
  return false;
}
