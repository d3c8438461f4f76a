import { matchesNodeSelector } from "../routers/membership.ts";
import type { EmptiedBalancer, RemovedMember, UnprovenMember } from "./record.ts";
import type { Entry, NodeFacts, PodFacts, ServiceFacts } from "./timeline.ts";

/** How far a new or rebuilt server has got. */
interface Proof {
  wasReady: boolean;
  /** The DaemonSets that have had a Ready pod on it. */
  readonly daemons: Set<string>;
}

/** Replays which nodes the cloud controller would have had in each LoadBalancer Service's balancer. */
export class BalancerReplay {
  readonly emptied = new Map<string, EmptiedBalancer>();
  readonly #removed: RemovedMember[] = [];
  /** By Service and node. */
  readonly #unproven = new Map<string, UnprovenMember>();
  #unprovenNow: readonly { service: string; node: string }[] = [];
  #nowMs = 0;
  readonly #services = new Map<string, ServiceFacts>();
  readonly #nodes = new Map<string, NodeFacts>();
  readonly #pods = new Map<string, PodFacts>();
  readonly #endedBoots = new Set<string>();
  readonly #oldServers: ReadonlySet<string>;
  /** By server id. */
  readonly #proofs = new Map<string, Proof>();
  /** A DaemonSet that was unhealthy from the start says nothing about a new node. */
  readonly #unhealthyDaemons: ReadonlySet<string>;

  constructor(initial: readonly Entry[]) {
    this.#oldServers = new Set(initial.flatMap((entry) => (entry.kind === "node" ? entry.node.serverId : [])));
    for (const entry of initial) this.#store(entry);
    const ill = this.#pods.values().filter(({ resident, ready }) => resident && !ready);
    this.#unhealthyDaemons = new Set(ill.map(({ workload }) => workload));
  }

  apply(entry: Entry): void {
    this.#advanceTo(entry.atMs);
    if (entry.kind === "power-off") this.#noteMembership(entry);
    const served = this.#mayEmpty(entry) ? this.#all().filter((service) => this.#isServed(service)) : [];
    this.#store(entry);
    for (const service of served) this.#noteIfEmptied(service, entry.atMs);
    this.#unprovenNow = this.#all().flatMap((service) =>
      this.#membersOf(service)
        .filter((node) => this.#isUnproven(node))
        .map(({ name }) => ({ service: service.id, node: name })),
    );
  }

  unprovenMembers(endMs: number): UnprovenMember[] {
    this.#advanceTo(endMs);
    return [...this.#unproven.values()];
  }

  /** The last members must not be excluded, so they are still members when their whole pool is deleted. */
  removedMembers(): RemovedMember[] {
    const deserted = this.#all().filter((service) => !this.#membersOf(service).some((node) => this.#hasPower(node)));
    return this.#removed.filter(({ service }) => !deserted.some(({ id }) => id === service));
  }

  /** Watches lag differently, so an entry's time may be earlier than that of the one before it. */
  #advanceTo(atMs: number): void {
    if (atMs <= this.#nowMs) return;
    for (const member of this.#unprovenNow) {
      const key = `${member.service} ${member.node}`;
      this.#unproven.set(key, { ...member, forMs: (this.#unproven.get(key)?.forMs ?? 0) + atMs - this.#nowMs });
    }
    this.#nowMs = atMs;
  }

  #store(entry: Entry): void {
    if (entry.kind === "service") put(this.#services, entry.service.id, entry.service, entry.gone);
    else if (entry.kind === "node") this.#nodeChanged(entry.node, entry.gone);
    else if (entry.kind === "pod") this.#podChanged(entry.pod, entry.gone);
    else if (entry.kind === "power-off") {
      this.#endedBoots.add(entry.bootId);
      if (entry.cause === "server rebuilt") this.#proofs.set(entry.serverId, { wasReady: false, daemons: new Set() });
    }
  }

  #nodeChanged(node: NodeFacts, gone: boolean): void {
    put(this.#nodes, node.name, node, gone);
    if (!this.#oldServers.has(node.serverId) && !this.#proofs.has(node.serverId)) {
      this.#proofs.set(node.serverId, { wasReady: false, daemons: new Set() });
    }
    const proof = this.#proofs.get(node.serverId);
    if (proof && node.ready && this.#hasPower(node)) proof.wasReady = true;
  }

  #podChanged(pod: PodFacts, gone: boolean): void {
    put(this.#pods, pod.uid, pod, gone);
    const serverId = this.#nodes.get(pod.node ?? "")?.serverId ?? "";
    if (pod.resident && pod.ready) this.#proofs.get(serverId)?.daemons.add(pod.workload);
  }

  #noteMembership({ serverId, node, cause, atMs, asked }: Entry & { kind: "power-off" }): void {
    for (const service of asked ? this.#all() : []) {
      const isMember = this.#membersOf(service).some((each) => each.serverId === serverId && this.#hasPower(each));
      if (isMember) this.#removed.push({ service: service.id, node, cause, atMs });
    }
  }

  #mayEmpty(entry: Entry): boolean {
    if (entry.kind === "pod") return entry.pod.evicted;
    return entry.kind === "node" && entry.node.excluded && this.#nodes.get(entry.node.name)?.excluded === false;
  }

  #noteIfEmptied(service: ServiceFacts, atMs: number): void {
    const excluded = this.#ableToServe(service).map(({ name }) => name);
    if (excluded.length === 0 || this.#isServed(service) || this.emptied.has(service.id)) return;
    this.emptied.set(service.id, { service: service.id, excluded: excluded.toSorted(), atMs });
  }

  #isUnproven({ serverId, name }: NodeFacts): boolean {
    const proof = this.#proofs.get(serverId);
    if (!proof) return false;
    const awaited = ({ node, resident, workload }: PodFacts): boolean =>
      node === name && resident && !this.#unhealthyDaemons.has(workload) && !proof.daemons.has(workload);
    return !proof.wasReady || this.#pods.values().some(awaited);
  }

  #isServed(service: ServiceFacts): boolean {
    return this.#ableToServe(service).some(({ excluded }) => !excluded);
  }

  /** With `externalTrafficPolicy: Local`, a node answers only while it has a Ready pod of the Service. */
  #ableToServe(service: ServiceFacts): NodeFacts[] {
    const backs = ({ namespace, labels, ready, terminating }: PodFacts): boolean =>
      namespace === service.namespace &&
      ready &&
      !terminating &&
      Object.entries(service.podSelector).every(([key, value]) => labels[key] === value);
    return this.#selectedBy(service)
      .filter((node) => node.ready && this.#hasPower(node))
      .filter(
        ({ name }) => !service.localTraffic || this.#pods.values().some((pod) => pod.node === name && backs(pod)),
      );
  }

  #membersOf(service: ServiceFacts): NodeFacts[] {
    return this.#selectedBy(service).filter(({ excluded }) => !excluded);
  }

  #selectedBy({ nodeSelector }: ServiceFacts): NodeFacts[] {
    return [...this.#nodes.values()].filter(({ labels }) => matchesNodeSelector(nodeSelector, labels));
  }

  #hasPower({ bootId }: NodeFacts): boolean {
    return !this.#endedBoots.has(bootId);
  }

  #all(): ServiceFacts[] {
    return [...this.#services.values()];
  }
}

function put<T>(map: Map<string, T>, key: string, value: T, gone: boolean): void {
  if (gone) map.delete(key);
  else map.set(key, value);
}
