/** A node's members in an Octavia pool that no controller manages. Each step reads afresh and makes one change. */
import { RolloutError } from "../../lib/errors.ts";
import type { Backend, BalancerMember, BalancerPool, BalancerPort, MemberSettings } from "../ports.ts";
import type { PoolStep } from "../../config/schema/built-in-hooks.ts";
import type { BalancerSpec } from "../../config/schema/balancers-and-silences.ts";
import type { Attempt } from "../attempt.ts";
import { isDeletion } from "../context.ts";
import { type Awaited, persist } from "../poll.ts";
import {
  describeMember,
  isAt,
  newMember,
  portOf,
  type Reading,
  reinstatement,
  retagged,
  serverOf,
  shortfall,
  tagOf,
  unconfirmed,
  withdrawal,
} from "./members.ts";
import { busy, read, routerOf } from "./pool-state.ts";

export async function runPoolStep(step: PoolStep, spec: BalancerSpec, attempt: Attempt): Promise<void> {
  const { services, turns, context, signal } = attempt;
  const octavia = await services.balancers();
  const mayBeGone = step === "remove" || step === "settle" || isDeletion(context);
  let membership: Membership | undefined;
  await persist(attempt, async () => {
    const pool = await findPool(octavia, spec.pool ?? "", mayBeGone);
    if (!pool) return undefined;
    return turns.take(pool.balancerId, async () => {
      const reading = await read(octavia, pool);
      signal.throwIfAborted();
      return (membership ??= new Membership(octavia, spec, attempt))[step](reading);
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
    pools.length === 0
      ? `This project has no such pool. Choose one from "openstack loadbalancer pool list".`
      : `${pools.length} pools have that name. Use one of their ids: ${pools.map(({ id }) => id).join(", ")}.`,
  );
}

class Membership implements Record<PoolStep, (reading: Reading) => Promise<Awaited>> {
  readonly #octavia: BalancerPort;
  readonly #spec: BalancerSpec;
  readonly #attempt: Attempt;
  /** The members that this try has changed, and has to see confirmed. */
  readonly #changed = new Set<string>();

  constructor(octavia: BalancerPort, spec: BalancerSpec, attempt: Attempt) {
    this.#octavia = octavia;
    this.#spec = spec;
    this.#attempt = attempt;
  }

  check(reading: Reading): Promise<Awaited> {
    if (reading.balancer.servesKubernetes) {
      throw new RolloutError(
        `Load balancer ${reading.balancer.name} belongs to a Service, whose controller would undo any change. ` +
          'Give service: "namespace/name" in place of pool.',
      );
    }
    if (!isDeletion(this.#attempt.context)) portOf(reading, this.#spec);
    return Promise.resolve(busy(reading));
  }

  async withdraw(reading: Reading): Promise<Awaited> {
    const { context } = this.#attempt;
    const { serverId } = routerOf(context);
    const own = this.#own(reading);
    const returning = await this.#returnDue(reading, own);
    if (returning) return returning;
    for (const member of own) {
      const change = withdrawal(member, reading.balancer, serverId);
      // One that fails again is reported below.
      if (!change || (member.status === "ERROR" && this.#changed.has(member.id))) continue;
      const minServing = isDeletion(context) ? 0 : this.#spec.minServing;
      const idle = reading.pool.monitored ? [] : await this.#idleNodes();
      return shortfall(reading, own, { minServing, idle }) ?? this.#update(reading, member, change);
    }
    return this.#confirm(reading, own);
  }

  async enter(reading: Reading): Promise<Awaited> {
    const router = routerOf(this.#attempt.context);
    const own = this.#own(reading);
    if (own.length === 0) {
      const member = newMember(reading, this.#spec, router);
      return (
        busy(reading) ?? this.#octavia.add(reading.pool, member).then(() => `pool ${reading.pool.name} to list it`)
      );
    }
    for (const member of own) {
      const change = reinstatement(member, router.serverId);
      if (change) return this.#update(reading, member, change);
    }
    return this.#confirm(reading, own);
  }

  /**
   * A router pod that was evicted may return only once a new node drains, which waits for this hook.
   * So a member with no pod behind it is only marked as due, and a later step puts it back.
   */
  async restore(reading: Reading): Promise<Awaited> {
    const { node = "" } = this.#attempt.context;
    const own = this.#own(reading);
    if ((await this.#nodesWithRouters()).has(node)) {
      // It may have been no member, or one whose member somebody has deleted since.
      return own.length > 0 ? this.enter(reading) : undefined;
    }
    const member = own.find((each) => tagOf(each, "out") !== undefined && tagOf(each, "due") === undefined);
    return member && this.#update(reading, member, { tags: retagged(member.tags, { due: node }) });
  }

  async remove(reading: Reading): Promise<Awaited> {
    const member = reading.members.find((each) => serverOf(each) === this.#attempt.context.serverId);
    return member ? this.#delete(reading, member) : this.#returnDue(reading, []);
  }

  /** Also clears away our members of servers that went with no hook, as one deleted by hand does. */
  async settle(reading: Reading): Promise<Awaited> {
    for (const member of reading.members) {
      const serverId = serverOf(member);
      if (serverId !== undefined && !(await this.#octavia.serverExists(serverId))) return this.#delete(reading, member);
    }
    const returning = await this.#returnDue(reading, []);
    if (returning) return returning;
    const due = reading.members.find((member) => tagOf(member, "due") !== undefined);
    if (due)
      return `a Ready router pod on node ${tagOf(due, "due") ?? ""}, to put ${describeMember(due, reading.pool)} back`;
    return this.#confirm(
      reading,
      reading.members.filter(({ id }) => this.#changed.has(id)),
    );
  }

  #own({ members }: Reading): BalancerMember[] {
    const { addresses } = routerOf(this.#attempt.context);
    return members.filter((member) => isAt(member, addresses) && member.port === (this.#spec.port ?? member.port));
  }

  async #nodesWithRouters(): Promise<Set<string>> {
    const backends = await this.#attempt.services.backends();
    return backends.nodesRunning(this.#spec.waitForPods ?? { labels: {} });
  }

  async #idleNodes(): Promise<Backend[]> {
    const backends = await this.#attempt.services.backends();
    const [nodes, serving] = await Promise.all([backends.nodes(), this.#nodesWithRouters()]);
    return nodes.filter(({ name }) => !serving.has(name));
  }

  /** Puts back one member that is due and has its router pod again, if there is one. */
  async #returnDue(reading: Reading, except: readonly BalancerMember[]): Promise<Awaited> {
    const due = reading.members.filter((member) => tagOf(member, "due") !== undefined && !except.includes(member));
    if (due.length === 0) return undefined;
    const serving = await this.#nodesWithRouters();
    const member = due.find((each) => serving.has(tagOf(each, "due") ?? ""));
    const change = member && reinstatement(member, serverOf(member) ?? "");
    return change && this.#update(reading, member, change);
  }

  async #update(reading: Reading, member: BalancerMember, change: Partial<MemberSettings>): Promise<string> {
    const awaited = busy(reading);
    if (awaited) return awaited;
    // OVN takes an update without admin_state_up to enable the member, while Octavia goes on showing it as disabled.
    // https://github.com/openstack/ovn-octavia-provider/blob/4d92b2ce/ovn_octavia_provider/helper.py#L2956-L3003
    await this.#octavia.update(reading.pool, member.id, { ...(!member.enabled && { enabled: false }), ...change });
    this.#changed.add(member.id);
    return `Octavia to change ${describeMember(member, reading.pool)}`;
  }

  async #delete(reading: Reading, member: BalancerMember): Promise<string> {
    const awaited = busy(reading);
    if (!awaited) await this.#octavia.remove(reading.pool, member.id);
    return awaited ?? `Octavia to delete ${describeMember(member, reading.pool)}`;
  }

  #confirm({ pool }: Reading, members: readonly BalancerMember[]): Awaited {
    return members.map((member) => unconfirmed(member, pool)).find(Boolean);
  }
}
