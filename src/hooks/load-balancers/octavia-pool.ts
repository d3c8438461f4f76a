/**
 * Manages a node's members in an Octavia pool that no controller owns. Each step reads the pool afresh and makes one
 * change.
 */
import { RolloutError } from "../../lib/errors.ts";
import type { BackendNode, BalancerMember, BalancerPool, BalancerPort, MemberSettings } from "../ports.ts";
import type { BalancerPoolStep } from "../../config/schema/built-in-hooks.ts";
import type { BalancerSpec } from "../../config/schema/balancers-and-silences.ts";
import type { HookAttempt } from "../attempt.ts";
import { isDeletion } from "../context.ts";
import { type PendingReason, pollUntilDone } from "../poll.ts";
import {
  describeMember,
  hasAddressIn,
  newMember,
  portOf,
  type BalancerPoolState,
  restorePatch,
  withTags,
  taggedServerIdOf,
  minServingBlockedReason,
  tagOf,
  memberPendingReason,
  withdrawPatch,
} from "./members.ts";
import { balancerBusyReason, readPoolState, routerNodeOf } from "./pool-state.ts";

export async function runPoolStep(step: BalancerPoolStep, spec: BalancerSpec, attempt: HookAttempt): Promise<void> {
  const { services, mutex, context, signal } = attempt;
  const octavia = await services.balancers(context.pool);
  const mayBeGone = step === "remove" || step === "settle" || isDeletion(context);
  let membership: PoolMembership | undefined;
  await pollUntilDone(attempt, async () => {
    const pool = await findPool(octavia, spec.pool ?? "", mayBeGone);
    if (!pool) return undefined;
    // Each read and the write that follows it run alone, so that two nodes never both rely on the other to serve.
    return mutex.runExclusive(pool.balancerId, async () => {
      const poolState = await readPoolState(octavia, pool);
      signal.throwIfAborted();
      return (membership ??= new PoolMembership(octavia, spec, attempt))[step](poolState);
    });
  });
}

async function findPool(
  octavia: BalancerPort,
  reference: string,
  mayBeGone: boolean,
): Promise<BalancerPool | undefined> {
  const pools = await octavia.findPools(reference);
  if (pools.length === 1 || (pools.length === 0 && mayBeGone)) return pools[0];
  throw new RolloutError(
    "UnresolvedReference",
    pools.length === 0
      ? `This project has no such pool. Choose one from "openstack loadbalancer pool list".`
      : `${pools.length} pools have that name. Use one of their ids: ${pools.map(({ id }) => id).join(", ")}.`,
  );
}

class PoolMembership implements Record<BalancerPoolStep, (poolState: BalancerPoolState) => Promise<PendingReason>> {
  readonly #octavia: BalancerPort;
  readonly #spec: BalancerSpec;
  readonly #attempt: HookAttempt;
  /** This try has changed these members, and must wait until Octavia confirms each change. */
  readonly #changed = new Set<string>();

  constructor(octavia: BalancerPort, spec: BalancerSpec, attempt: HookAttempt) {
    this.#octavia = octavia;
    this.#spec = spec;
    this.#attempt = attempt;
  }

  check(poolState: BalancerPoolState): Promise<PendingReason> {
    if (poolState.balancer.servesKubernetes) {
      throw new RolloutError(
        "LoadBalancerError",
        `Load balancer ${poolState.balancer.name} belongs to a Service, whose controller would undo any change. ` +
          'Give service: "namespace/name" in place of pool.',
      );
    }
    if (!isDeletion(this.#attempt.context)) portOf(poolState, this.#spec);
    return Promise.resolve(balancerBusyReason(poolState));
  }

  async withdraw(poolState: BalancerPoolState): Promise<PendingReason> {
    const { context } = this.#attempt;
    const { serverId } = routerNodeOf(context);
    const own = this.#nodeMembers(poolState);
    const returning = await this.#restoreDueMember(poolState, own);
    if (returning) return returning;
    for (const member of own) {
      const change = withdrawPatch(member, poolState.balancer, serverId);
      // A member that is still in ERROR after our change is not changed again. `#pendingReason` reports it.
      if (!change || (member.status === "ERROR" && this.#changed.has(member.id))) continue;
      const minServing = isDeletion(context) ? 0 : this.#spec.minServing;
      const idle = poolState.pool.monitored ? [] : await this.#nodesWithoutRouters();
      return minServingBlockedReason(poolState, own, { minServing, idle }) ?? this.#update(poolState, member, change);
    }
    return this.#pendingReason(poolState, own);
  }

  async enter(poolState: BalancerPoolState): Promise<PendingReason> {
    const router = routerNodeOf(this.#attempt.context);
    const own = this.#nodeMembers(poolState);
    if (own.length === 0) {
      const member = newMember(poolState, this.#spec, router);
      return (
        balancerBusyReason(poolState) ??
        this.#octavia.add(poolState.pool, member).then(() => `pool ${poolState.pool.name} to list it`)
      );
    }
    for (const member of own) {
      const change = restorePatch(member, router.serverId);
      if (change) return this.#update(poolState, member, change);
    }
    return this.#pendingReason(poolState, own);
  }

  /**
   * An evicted router pod may be able to return only once a new node drains, and that drain waits for this hook. A
   * member without a pod is therefore only tagged as due, and a later step restores it.
   */
  async restore(poolState: BalancerPoolState): Promise<PendingReason> {
    const { node = "" } = this.#attempt.context;
    const own = this.#nodeMembers(poolState);
    if ((await this.#nodesWithRouters()).has(node)) {
      // A node that has no member gets none, because it either never had one or somebody has deleted it.
      return own.length > 0 ? this.enter(poolState) : undefined;
    }
    const member = own.find((each) => tagOf(each, "out") !== undefined && tagOf(each, "due") === undefined);
    return member && this.#update(poolState, member, { tags: withTags(member.tags, { due: node }) });
  }

  async remove(poolState: BalancerPoolState): Promise<PendingReason> {
    const member = poolState.members.find((each) => taggedServerIdOf(each) === this.#attempt.context.serverId);
    return member ? this.#delete(poolState, member) : this.#restoreDueMember(poolState, []);
  }

  /**
   * This step also deletes our members whose servers went without a hook being run, such as a server that was deleted
   * by hand.
   */
  async settle(poolState: BalancerPoolState): Promise<PendingReason> {
    for (const member of poolState.members) {
      const serverId = taggedServerIdOf(member);
      if (serverId !== undefined && !(await this.#octavia.serverExists(serverId)))
        return this.#delete(poolState, member);
    }
    const returning = await this.#restoreDueMember(poolState, []);
    if (returning) return returning;
    const due = poolState.members.find((member) => tagOf(member, "due") !== undefined);
    if (due)
      return `a Ready router pod on node ${tagOf(due, "due") ?? ""}, to put ${describeMember(due, poolState.pool)} back`;
    return this.#pendingReason(
      poolState,
      poolState.members.filter(({ id }) => this.#changed.has(id)),
    );
  }

  #nodeMembers({ members }: BalancerPoolState): BalancerMember[] {
    const { addresses } = routerNodeOf(this.#attempt.context);
    return members.filter(
      (member) => hasAddressIn(member, addresses) && member.port === (this.#spec.port ?? member.port),
    );
  }

  async #nodesWithRouters(): Promise<Set<string>> {
    const backends = await this.#attempt.services.backends();
    return backends.nodesRunning(this.#spec.waitForPods ?? { labels: {} });
  }

  async #nodesWithoutRouters(): Promise<BackendNode[]> {
    const backends = await this.#attempt.services.backends();
    const [nodes, serving] = await Promise.all([backends.nodes(), this.#nodesWithRouters()]);
    return nodes.filter(({ name }) => !serving.has(name));
  }

  /** Puts back one member that is due and has its router pod again, if there is one. */
  async #restoreDueMember(poolState: BalancerPoolState, except: readonly BalancerMember[]): Promise<PendingReason> {
    const due = poolState.members.filter((member) => tagOf(member, "due") !== undefined && !except.includes(member));
    if (due.length === 0) return undefined;
    const serving = await this.#nodesWithRouters();
    const member = due.find((each) => {
      const node = tagOf(each, "due");
      return node !== undefined && serving.has(node);
    });
    const change = member && restorePatch(member, taggedServerIdOf(member));
    return change && this.#update(poolState, member, change);
  }

  async #update(
    poolState: BalancerPoolState,
    member: BalancerMember,
    change: Partial<MemberSettings>,
  ): Promise<string> {
    const awaited = balancerBusyReason(poolState);
    if (awaited) return awaited;
    // OVN takes an update without admin_state_up to enable the member, while Octavia goes on showing it as disabled.
    // https://github.com/openstack/ovn-octavia-provider/blob/4d92b2ce/ovn_octavia_provider/helper.py#L2956-L3003
    await this.#octavia.update(poolState.pool, member.id, { ...(!member.enabled && { enabled: false }), ...change });
    this.#changed.add(member.id);
    return `Octavia to change ${describeMember(member, poolState.pool)}`;
  }

  async #delete(poolState: BalancerPoolState, member: BalancerMember): Promise<string> {
    const awaited = balancerBusyReason(poolState);
    if (!awaited) await this.#octavia.remove(poolState.pool, member.id);
    return awaited ?? `Octavia to delete ${describeMember(member, poolState.pool)}`;
  }

  #pendingReason({ pool }: BalancerPoolState, members: readonly BalancerMember[]): PendingReason {
    return members.map((member) => memberPendingReason(member, pool)).find(Boolean);
  }
}
