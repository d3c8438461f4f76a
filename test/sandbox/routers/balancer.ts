import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { Refusal } from "../cloud/http.ts";
import { freePort } from "../daemon.ts";
import { HaProxy } from "./haproxy.ts";

/** In the words of Octavia's API. */
export interface MemberFields {
  address: string;
  protocol_port: number;
  name: string;
  weight: number;
  admin_state_up: boolean;
  backup: boolean;
  subnet_id: string | null;
  monitor_port: number | null;
  tags: string[];
}

export type NewMember = Pick<MemberFields, "address" | "protocol_port"> & Partial<MemberFields>;

export interface Member extends MemberFields {
  readonly id: string;
  provisioning_status: "ACTIVE" | "ERROR" | "PENDING_CREATE" | "PENDING_UPDATE" | "PENDING_DELETE";
}

export interface Pool {
  readonly id: string;
  readonly name: string;
  readonly monitorId: string | null;
  /** Where its listener takes requests. */
  readonly url: string;
  members: Member[];
}

export interface BalancerOptions {
  readonly name: string;
  /** With "ovn", weights are stored and have no effect. */
  readonly provider?: "amphora" | "ovn";
  readonly pools: readonly {
    readonly name: string;
    readonly monitor?: boolean;
    readonly members?: readonly NewMember[];
  }[];
}

const memberOf = (fields: NewMember): Member => ({
  ...{ name: "", weight: 1, admin_state_up: true, backup: false, subnet_id: null, monitor_port: null, tags: [] },
  ...fields,
  id: randomUUID(),
  provisioning_status: "PENDING_CREATE",
});

const OPERATING_STATUSES = {
  UP: "ONLINE",
  DOWN: "ERROR",
  DRAIN: "DRAINING",
  MAINT: "OFFLINE",
  "no check": "NO_MONITOR",
};

/** A load balancer: Octavia's records, simulated, and the real HAProxy that follows them a little later. */
export class Balancer {
  readonly id = randomUUID();
  readonly name: string;
  readonly provider: string;
  readonly pools: readonly Pool[];
  status: "ACTIVE" | "PENDING_UPDATE" | "ERROR" = "ACTIVE";
  /** How long a change takes to reach HAProxy. */
  changeMs = 0;
  /** The next change never reaches HAProxy, and leaves its members in ERROR. */
  failNextChange = false;
  readonly #proxy: HaProxy;
  readonly #stopping = new AbortController();
  #changing: Promise<void> = Promise.resolve();

  private constructor({ name, provider = "amphora" }: BalancerOptions, pools: readonly Pool[], proxy: HaProxy) {
    this.name = name;
    this.provider = provider;
    this.pools = pools;
    this.#proxy = proxy;
  }

  static async start(dir: string, options: BalancerOptions): Promise<Balancer> {
    const pools = await Promise.all(
      options.pools.map(async ({ name, monitor, members = [] }) => {
        const url = `http://127.0.0.1:${await freePort()}`;
        return {
          id: randomUUID(),
          name,
          monitorId: monitor ? randomUUID() : null,
          url,
          members: members.map(memberOf),
        };
      }),
    );
    const proxy = await HaProxy.start(dir, new Map(pools.map(({ id, url }) => [id, Number(new URL(url).port)])));
    const balancer = new Balancer(options, pools, proxy);
    await balancer.#apply();
    return balancer;
  }

  add(pool: Pool, fields: NewMember): Member {
    const { address, protocol_port: port } = fields;
    this.#requireMutable();
    if (pool.members.some((other) => other.address === address && other.protocol_port === port)) {
      throw new Refusal(409, `Another member on this pool is already using ip ${address} on protocol_port ${port}`);
    }
    const member = memberOf(fields);
    this.change(() => pool.members.push(member));
    return member;
  }

  update(member: Member, fields: Partial<MemberFields>): void {
    this.change(() => Object.assign(member, fields, { provisioning_status: "PENDING_UPDATE" }));
  }

  remove(member: Member): void {
    this.change(() => (member.provisioning_status = "PENDING_DELETE"));
  }

  /** As a PUT on the collection does: every member that is not listed goes. */
  replaceMembers(pool: Pool, wanted: readonly NewMember[]): void {
    const isSame = (a: NewMember, b: NewMember): boolean =>
      a.address === b.address && a.protocol_port === b.protocol_port;
    const dropped = pool.members.filter((member) => !wanted.some((other) => isSame(member, other)));
    const added = wanted.filter((member) => !pool.members.some((other) => isSame(member, other)));
    if (dropped.length + added.length === 0) return;
    this.change(() => {
      for (const member of dropped) member.provisioning_status = "PENDING_DELETE";
      pool.members.push(...added.map(memberOf));
    });
  }

  /** The records change at once. The whole balancer is then immutable until HAProxy has followed. */
  change(edit: () => unknown): void {
    this.#requireMutable();
    edit();
    this.status = "PENDING_UPDATE";
    this.#changing = delay(this.changeMs, undefined, { signal: this.#stopping.signal }).then(
      () => this.#apply(),
      () => undefined,
    );
  }

  /** By member id, from HAProxy's checks. */
  async operatingStatuses(): Promise<Map<string, string>> {
    const statuses = await this.#proxy.statuses();
    const statusOf = ({ id }: Member, { monitorId }: Pool): string =>
      Object.entries(OPERATING_STATUSES).find(([word]) => statuses.get(id)?.startsWith(word))?.[1] ??
      (monitorId ? "OFFLINE" : "NO_MONITOR");
    return new Map(this.pools.flatMap((pool) => pool.members.map((member) => [member.id, statusOf(member, pool)])));
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#changing;
    await this.#proxy.stop();
  }

  #requireMutable(): void {
    if (this.status === "ACTIVE") return;
    throw new Refusal(409, `Load Balancer ${this.id} is immutable and cannot be updated.`);
  }

  async #apply(): Promise<void> {
    for (const pool of this.pools) {
      for (const member of pool.members.filter(({ provisioning_status }) =>
        provisioning_status.startsWith("PENDING"),
      )) {
        if (!this.failNextChange) await this.#carryOut(pool, member);
        member.provisioning_status = this.failNextChange ? "ERROR" : "ACTIVE";
      }
    }
    this.failNextChange = false;
    this.status = "ACTIVE";
  }

  async #carryOut(pool: Pool, member: Member): Promise<void> {
    const target = this.provider === "ovn" ? { ...member, weight: 1 } : member;
    const isKnown = (await this.#proxy.statuses()).has(member.id);
    if (member.provisioning_status !== "PENDING_DELETE") {
      return isKnown ? this.#proxy.update(pool.id, target) : this.#proxy.add(pool.id, target, pool.monitorId !== null);
    }
    if (isKnown) await this.#proxy.remove(pool.id, target);
    pool.members = pool.members.filter((other) => other !== member);
  }
}
