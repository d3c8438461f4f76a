/**
 * Moves a node in and out of the load balancers of Services. The cloud controller owns their members, so we only set a
 * label on the Node and wait.
 */
import { RolloutError } from "../../lib/errors.ts";
import type { BackendNode, BackendPort, BalancerPort } from "../ports.ts";
import type { HookContext } from "../../engine/ports.ts";
import type { ServiceStep } from "../../config/schema/built-in-hooks.ts";
import type { BalancerSpec } from "../../config/schema/balancers-and-silences.ts";
import type { HookAttempt } from "../attempt.ts";
import { isDeletion } from "../context.ts";
import { type PendingReason, pollUntilDone } from "../poll.ts";
import {
  describeMember,
  hasAddressIn,
  type BalancerPoolState,
  type RouterNode,
  minServingBlockedReason,
  memberPendingReason,
} from "./members.ts";
import { balancerBusyReason, readPoolState, routerNodeOf } from "./pool-state.ts";

interface ServicePool extends BalancerPoolState {
  readonly minServing: number;
  /**
   * These nodes do not serve: they are being withdrawn, or they lack the pod that a Service with a Local traffic policy
   * needs.
   */
  readonly idle: readonly BackendNode[];
}

interface ServiceStepContext {
  readonly octavia: BalancerPort;
  readonly backends: BackendPort;
  readonly nodes: readonly BackendNode[];
  readonly context: HookContext;
}

const CONTROLLER_ADVICE = "Check the log of the cloud controller";

export async function runServiceStep(
  step: ServiceStep,
  specs: readonly BalancerSpec[],
  attempt: HookAttempt,
): Promise<void> {
  const { services, mutex, context, signal } = attempt;
  const [octavia, backends] = await Promise.all([services.balancers(context.pool), services.backends()]);
  await pollUntilDone(attempt, () =>
    mutex.runExclusive("services", async () => {
      // The label is removed before anything can fail, because it keeps the node out of every other Service too.
      if (step === "enter") await backends.include(context.node ?? "");
      const stepContext = { octavia, backends, nodes: await backends.nodes(), context };
      const pools = (await Promise.all(specs.map((spec) => poolsOf(spec, stepContext)))).flat();
      signal.throwIfAborted();
      if (step === "check") return pools.map(balancerBusyReason).find(Boolean);
      const router = routerNodeOf(context);
      return step === "withdraw"
        ? withdraw(router, pools, stepContext)
        : entryPendingReason(router, pools, stepContext);
    }),
  );
}

async function poolsOf(
  { service: id = "", minServing }: BalancerSpec,
  stepContext: ServiceStepContext,
): Promise<ServicePool[]> {
  const { octavia, backends, nodes, context } = stepContext;
  const service = await backends.service(id);
  const pools = service?.balancerId === undefined ? [] : await octavia.poolsOf(service.balancerId);
  if (!service || pools.length === 0) {
    // A Service is often made after its first nodes, and deleted before its last.
    if (isDeletion(context) || context.previousGeneration === undefined) return [];
    const advice = "Its annotation loadbalancer.openstack.org/load-balancer-id must name one of this project.";
    throw new RolloutError(
      service ? "LoadBalancerError" : "UnresolvedReference",
      service ? `Service ${id} has no load balancer. ${advice}` : `There is no Service ${id}.`,
    );
  }
  const serving = service.localPods && (await backends.nodesRunning(service.localPods));
  const idle = nodes.filter(({ name, excluded }) => excluded || serving?.has(name) === false);
  const poolStates = await Promise.all(pools.map((pool) => readPoolState(octavia, pool)));
  // A balancer may be shared, with pools that are not this Service's.
  const own = poolStates.filter(({ members }) => members.every(({ port }) => service.nodePorts.includes(port)));
  if (own.length === 0)
    throw new RolloutError("LoadBalancerError", `No pool of its load balancer leads to a node port of Service ${id}.`);
  return own.map((poolState) => ({ ...poolState, idle, minServing: isDeletion(context) ? 0 : minServing }));
}

async function withdraw(
  router: RouterNode,
  pools: readonly ServicePool[],
  stepContext: ServiceStepContext,
): Promise<PendingReason> {
  const nodeMembersIn = ({ members }: BalancerPoolState): BalancerPoolState["members"] =>
    members.filter((each) => hasAddressIn(each, router.addresses));
  if (stepContext.nodes.some(({ name, excluded }) => name === router.node && !excluded)) {
    const blockedReason = pools.map((pool) => minServingBlockedReason(pool, nodeMembersIn(pool), pool)).find(Boolean);
    if (blockedReason) return blockedReason;
    await stepContext.backends.exclude(router.node);
  }
  const [left] = pools.flatMap((poolState) =>
    nodeMembersIn(poolState).map((member) => describeMember(member, poolState.pool)),
  );
  return left ? `${left} to be removed. ${CONTROLLER_ADVICE}` : pools.map(balancerBusyReason).find(Boolean);
}

function entryPendingReason(
  { node, addresses }: RouterNode,
  pools: readonly ServicePool[],
  { nodes }: ServiceStepContext,
): PendingReason {
  if (nodes.some(({ name, excluded }) => name === node && excluded)) return undefined;
  const pendingReasonIn = ({ pool, members, idle }: ServicePool): PendingReason => {
    const member = members.find((each) => hasAddressIn(each, addresses));
    if (!member) return `the node to become a member of pool ${pool.name}. ${CONTROLLER_ADVICE}`;
    return idle.some(({ name }) => name === node) ? undefined : memberPendingReason(member, pool);
  };
  return pools.map(pendingReasonIn).find(Boolean);
}
