/** A node's members in the load balancers of Services. They are the cloud controller's, and only a label moves them. */
import { RolloutError } from "../../lib/errors.ts";
import type { Backend, BackendPort, BalancerPort } from "../ports.ts";
import type { HookContext } from "../../engine/ports.ts";
import type { ServiceStep } from "../../config/schema/built-in-hooks.ts";
import type { BalancerSpec } from "../../config/schema/balancers-and-silences.ts";
import type { Attempt } from "../attempt.ts";
import { isDeletion } from "../context.ts";
import { type Awaited, persist } from "../poll.ts";
import { describeMember, isAt, type Reading, type Router, shortfall, unconfirmed } from "./members.ts";
import { busy, read, routerOf } from "./pool-state.ts";

interface ServicePool extends Reading {
  readonly minServing: number;
  /** Nodes that are on their way out, or that lack the pod which a local Service needs. */
  readonly idle: readonly Backend[];
}

interface Scene {
  readonly octavia: BalancerPort;
  readonly backends: BackendPort;
  readonly nodes: readonly Backend[];
  readonly context: HookContext;
}

const CONTROLLER_ADVICE = "Check the log of the cloud controller";

export async function runServiceStep(
  step: ServiceStep,
  specs: readonly BalancerSpec[],
  attempt: Attempt,
): Promise<void> {
  const { services, turns, context, signal } = attempt;
  const [octavia, backends] = await Promise.all([services.balancers(), services.backends()]);
  await persist(attempt, () =>
    turns.take("services", async () => {
      // Before anything that could fail: the label keeps the node out of every other Service too.
      if (step === "enter") await backends.include(context.node ?? "");
      const scene = { octavia, backends, nodes: await backends.nodes(), context };
      const pools = (await Promise.all(specs.map((spec) => poolsOf(spec, scene)))).flat();
      signal.throwIfAborted();
      if (step === "check") return pools.map(busy).find(Boolean);
      const router = routerOf(context);
      return step === "withdraw" ? withdraw(router, pools, scene) : awaitEntry(router, pools, scene);
    }),
  );
}

async function poolsOf({ service: id = "", minServing }: BalancerSpec, scene: Scene): Promise<ServicePool[]> {
  const { octavia, backends, nodes, context } = scene;
  const service = await backends.service(id);
  const pools = service?.balancerId === undefined ? [] : await octavia.poolsOf(service.balancerId);
  if (!service || pools.length === 0) {
    // A Service is often made after its first nodes, and deleted before its last.
    if (isDeletion(context) || context.previousGeneration === undefined) return [];
    const advice = "Its annotation loadbalancer.openstack.org/load-balancer-id must name one of this project.";
    throw new RolloutError(service ? `Service ${id} has no load balancer. ${advice}` : `There is no Service ${id}.`);
  }
  const serving = service.localPods && (await backends.nodesRunning(service.localPods));
  const idle = nodes.filter(({ name, excluded }) => excluded || serving?.has(name) === false);
  const readings = await Promise.all(pools.map((pool) => read(octavia, pool)));
  // A balancer may be shared, with pools that are not this Service's.
  const own = readings.filter(({ members }) => members.every(({ port }) => service.nodePorts.includes(port)));
  if (own.length === 0) throw new RolloutError(`No pool of its load balancer leads to a node port of Service ${id}.`);
  return own.map((reading) => ({ ...reading, idle, minServing: isDeletion(context) ? 0 : minServing }));
}

async function withdraw(router: Router, pools: readonly ServicePool[], scene: Scene): Promise<Awaited> {
  const ownIn = ({ members }: Reading): Reading["members"] => members.filter((each) => isAt(each, router.addresses));
  if (scene.nodes.some(({ name, excluded }) => name === router.node && !excluded)) {
    const short = pools.map((pool) => shortfall(pool, ownIn(pool), pool)).find(Boolean);
    if (short) return short;
    await scene.backends.exclude(router.node);
  }
  const [left] = pools.flatMap((reading) => ownIn(reading).map((member) => describeMember(member, reading.pool)));
  return left ? `${left} to be removed. ${CONTROLLER_ADVICE}` : pools.map(busy).find(Boolean);
}

function awaitEntry({ node, addresses }: Router, pools: readonly ServicePool[], { nodes }: Scene): Awaited {
  if (nodes.some(({ name, excluded }) => name === node && excluded)) return undefined;
  const awaitedIn = ({ pool, members, idle }: ServicePool): Awaited => {
    const member = members.find((each) => isAt(each, addresses));
    if (!member) return `the node to become a member of pool ${pool.name}. ${CONTROLLER_ADVICE}`;
    return idle.some(({ name }) => name === node) ? undefined : unconfirmed(member, pool);
  };
  return pools.map(awaitedIn).find(Boolean);
}
