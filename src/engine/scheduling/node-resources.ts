import type { ClusterView } from "../model/index/cluster-index.ts";
import type { HostPort, Needs } from "../model/cluster.ts";
import type { Site } from "./node-list.ts";
import { remembered } from "../../lib/memo.ts";

/** One resource over all sites, by `Site.index`. Searches read millions of these figures, hence the arrays. */
interface Stock {
  readonly free: Float64Array;
  readonly allocatable: Float64Array;
}

export interface Demand {
  readonly resource: string;
  readonly amount: number;
  readonly free: Float64Array;
}

const ANY_ADDRESS = "0.0.0.0";

/** The pod count only breaks ties, so that pods with no requests spread out too. */
const PODS_WEIGHT = 0.01;

const clash = (a: HostPort, b: HostPort): boolean =>
  a.port === b.port &&
  a.protocol === b.protocol &&
  (a.address === b.address || a.address === ANY_ADDRESS || b.address === ANY_ADDRESS);

export const isMet = ({ amount, free }: Demand, site: Site): boolean => amount <= (free[site.index] ?? 0);

export function hasRoom(demands: readonly Demand[], site: Site): boolean {
  for (const demand of demands) if (!isMet(demand, site)) return false;
  return true;
}

function shareLeft({ free, allocatable }: Stock, { index }: Site, taken: number): number {
  const whole = allocatable[index] ?? 0;
  return whole > 0 ? ((free[index] ?? 0) - taken) / whole : 0;
}

/** The resources and host ports that are free on each site. */
export class Room {
  readonly #cluster: ClusterView;
  readonly #sites: readonly Site[];
  readonly #stocks = new Map<string, Stock>();
  readonly #demands = new Map<Needs, readonly Demand[]>();
  readonly #ports = new Map<Site, HostPort[]>();

  constructor(cluster: ClusterView, sites: readonly Site[]) {
    this.#cluster = cluster;
    this.#sites = sites;
  }

  /** A request of zero fits even a node that is overcommitted, so it is left out. */
  demandsOf(needs: Needs): readonly Demand[] {
    return remembered(this.#demands, needs, () =>
      Object.entries(needs.requests)
        .filter(([, amount]) => amount > 0)
        .map(([resource, amount]) => ({ resource, amount, free: this.#stock(resource).free })),
    );
  }

  takenPort({ hostPorts }: Needs, site: Site): HostPort | undefined {
    if (hostPorts.length === 0) return undefined;
    const taken = this.#portsOn(site);
    return hostPorts.find((wanted) => taken.some((port) => clash(port, wanted)));
  }

  /** Scores a site higher the less of it is allocated once it has such a pod. */
  scorerFor({ requests }: Needs): (site: Site) => number {
    const [cpu, memory, pods] = [this.#stock("cpu"), this.#stock("memory"), this.#stock("pods")];
    const { cpu: cpuTaken = 0, memory: memoryTaken = 0 } = requests;
    return (site) =>
      shareLeft(cpu, site, cpuTaken) + shareLeft(memory, site, memoryTaken) + PODS_WEIGHT * shareLeft(pods, site, 1);
  }

  take(needs: Needs, site: Site): void {
    for (const { amount, free } of this.demandsOf(needs)) free[site.index] = (free[site.index] ?? 0) - amount;
    if (needs.hostPorts.length > 0) this.#portsOn(site).push(...needs.hostPorts);
  }

  release(needs: Needs, site: Site): void {
    for (const { amount, free } of this.demandsOf(needs)) free[site.index] = (free[site.index] ?? 0) + amount;
    for (const port of needs.hostPorts) {
      const taken = this.#portsOn(site);
      taken.splice(taken.indexOf(port), 1);
    }
  }

  #stock(resource: string): Stock {
    return remembered(this.#stocks, resource, () => {
      const [free, allocatable] = [new Float64Array(this.#sites.length), new Float64Array(this.#sites.length)];
      for (const site of this.#sites) {
        const whole = site.node.allocatable[resource] ?? 0;
        allocatable[site.index] = whole;
        free[site.index] = whole - this.#requested(site, resource);
      }
      return { free, allocatable };
    });
  }

  #requested({ node, daemons }: Site, resource: string): number {
    if (!daemons) return this.#cluster.loadOf(node.name).requested[resource] ?? 0;
    return daemons.reduce((sum, { daemonNeeds }) => sum + (daemonNeeds?.requests[resource] ?? 0), 0);
  }

  #portsOn(site: Site): HostPort[] {
    return remembered(this.#ports, site, () => {
      if (site.daemons) return site.daemons.flatMap(({ daemonNeeds }) => daemonNeeds?.hostPorts ?? []);
      const { movable, nodeBound } = this.#cluster.loadOf(site.node.name);
      const ports: HostPort[] = [];
      for (const pods of [movable.keys(), nodeBound]) {
        for (const { needs } of pods) if (needs.hostPorts.length > 0) ports.push(...needs.hostPorts);
      }
      return ports;
    });
  }
}
