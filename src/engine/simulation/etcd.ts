import { transientError } from "../../lib/errors.ts";
import type { EtcdMember, EtcdReading } from "../model/etcd.ts";
import type { EtcdPort } from "../ports.ts";
import type { Server, Servers } from "./servers.ts";
import type { Cloud } from "./cloud.ts";
import type { PortCalls } from "./port-calls.ts";
import type { SimulationEnv } from "./store.ts";

const JOIN_RETRY_MS = 5000;
const MAX_JOIN_TRIES = 60;

export interface EtcdEnv extends SimulationEnv {
  readonly calls: PortCalls;
  readonly cloud: Cloud;
  readonly servers: Servers;
}

/**
 * Simulates an etcd with a member on each server of one pool. Like the real one, it adds no member while another is
 * down.
 */
export class Etcd {
  /** By member id, the server that it runs on. */
  readonly members = new Map<string, Server>();
  /** Ids of members that are down though their servers run. */
  readonly broken = new Set<string>();
  /** This becomes true, and stays so, the first time that too few members are up. */
  lostQuorum = false;
  readonly #env: EtcdEnv;
  readonly #isUnreachable: (nodeName: string) => boolean;

  constructor(env: EtcdEnv, isUnreachable: (nodeName: string) => boolean) {
    this.#env = env;
    this.#isUnreachable = isUnreachable;
  }

  /** Runs members on the servers of these groups, and of any group that is made for the pool later. */
  runOn(pool: string, groups: readonly string[]): void {
    const { servers, cloud, clock, timing } = this.#env;
    const isOurs = ({ group }: Server): boolean => groups.includes(group) || cloud.groups.get(group)?.madeFor === pool;
    for (const server of servers.all.values()) if (isOurs(server)) this.members.set(`member-${server.id}`, server);
    servers.onChange.push((server, previous) => {
      if (isOurs(server) && previous?.status === "building" && server.status === "running") this.#join(server.id, 1);
      clock.schedule(0, () => this.#checkQuorum());
    });
    servers.onRestart.push((server, isWiped) => {
      if (!isOurs(server) || !isWiped) return;
      for (const [id, host] of this.members) if (host.id === server.id) this.broken.add(id);
      clock.schedule(timing.bootMs + 1, () => this.#join(server.id, 1));
    });
  }

  read(): EtcdReading {
    if (!this.#hasQuorum()) return { error: "it has no leader" };
    const leader = this.members.keys().find((id) => this.#isUp(id));
    const members = [...this.members].map(([id, { nodeName }]): EtcdMember => {
      const unhealthyReason = this.#isUp(id) ? undefined : "does not answer";
      return { id, name: nodeName, hosts: [], learner: false, leader: id === leader, unhealthyReason };
    });
    return { members };
  }

  portFor(signal: AbortSignal): EtcdPort {
    const { calls, timing } = this.#env;
    const latencyMs = timing.callMs;
    return {
      read: () => calls.make({ kind: "etcd.read", subject: "", signal, latencyMs }, () => this.read()),
      remove: (_spec, _nodes, id) =>
        calls.make({ kind: "etcd.remove", subject: id, signal, latencyMs }, () => {
          if (!this.#hasQuorum()) throw transientError("EtcdUnhealthy", "etcd has no leader.");
          this.members.delete(id);
          this.#checkQuorum();
        }),
    };
  }

  protected addMember(id: string, server: Server): void {
    this.members.set(id, server);
  }

  #join(serverId: string, tries: number): void {
    const { servers, clock, store } = this.#env;
    const server = servers.all.get(serverId);
    if (server?.status !== "running" || tries > MAX_JOIN_TRIES) return;
    if (!this.members.keys().every((id) => this.#isUp(id))) {
      return clock.scheduleWithFullDelay(JOIN_RETRY_MS, () => this.#join(serverId, tries + 1));
    }
    this.addMember(`member-${store.serial()}`, server);
    this.#checkQuorum();
  }

  #isUp(id: string): boolean {
    const server = this.#env.servers.all.get(this.members.get(id)?.id ?? "");
    return server?.status === "running" && !this.#isUnreachable(server.nodeName) && !this.broken.has(id);
  }

  #hasQuorum(): boolean {
    return [...this.members.keys()].filter((id) => this.#isUp(id)).length > this.members.size / 2;
  }

  #checkQuorum(): void {
    this.lostQuorum ||= !this.#hasQuorum();
  }
}
