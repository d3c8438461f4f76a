import type { HostPort, Resources, SchedulingConstraints, Pod } from "../model/cluster.ts";
import type { CandidateNode, ResourceAmounts, SchedulerNodes } from "./node-list.ts";
import { getOrCompute } from "../../lib/memo.ts";

export interface ResourceRequest {
  readonly resource: string;
  readonly amount: number;
  readonly free: Float64Array;
}

const ANY_ADDRESS = "0.0.0.0";

/** The pod count only breaks ties, so that pods with no requests spread out too. */
const PODS_WEIGHT = 0.01;

const portsConflict = (a: HostPort, b: HostPort): boolean =>
  a.port === b.port &&
  a.protocol === b.protocol &&
  (a.address === b.address || a.address === ANY_ADDRESS || b.address === ANY_ADDRESS);

export const fitsRequest = ({ amount, free }: ResourceRequest, candidate: CandidateNode): boolean =>
  amount <= (free[candidate.index] ?? 0);

export function fitsRequests(requests: readonly ResourceRequest[], candidate: CandidateNode): boolean {
  for (const request of requests) if (!fitsRequest(request, candidate)) return false;
  return true;
}

/** Returns the largest share that the requests take of any of a node's resources. */
export function shareOfNode({ requests }: Pick<SchedulingConstraints, "requests">, allocatable: Resources): number {
  let largest = 0;
  for (const [resource, amount] of Object.entries(requests))
    if (amount > 0) largest = Math.max(largest, amount / (allocatable[resource] ?? 0));
  return Math.min(1, largest);
}

function shareLeft({ free, allocatable }: ResourceAmounts, { index }: CandidateNode, taken: number): number {
  const whole = allocatable[index] ?? 0;
  return whole > 0 ? ((free[index] ?? 0) - taken) / whole : 0;
}

/** Tracks the resources and host ports that are free on each candidate node. */
export class NodeResources {
  readonly #nodes: SchedulerNodes;
  readonly #amounts = new Map<string, ResourceAmounts>();
  readonly #requests = new Map<SchedulingConstraints, readonly ResourceRequest[]>();
  readonly #ports = new Map<CandidateNode, HostPort[]>();

  constructor(nodes: SchedulerNodes) {
    this.#nodes = nodes;
  }

  /** A request of zero fits even a node that is overcommitted, so it is left out. */
  requestsOf(constraints: SchedulingConstraints): readonly ResourceRequest[] {
    return getOrCompute(this.#requests, constraints, () =>
      Object.entries(constraints.requests)
        .filter(([, amount]) => amount > 0)
        .map(([resource, amount]) => ({ resource, amount, free: this.#amountsOf(resource).free })),
    );
  }

  takenPort({ hostPorts }: SchedulingConstraints, candidate: CandidateNode): HostPort | undefined {
    if (hostPorts.length === 0) return undefined;
    const taken = this.#portsOn(candidate);
    return hostPorts.find((wanted) => taken.some((port) => portsConflict(port, wanted)));
  }

  /** A node scores higher the more of its resources stay free once it runs the pod. */
  scorerFor({ requests }: SchedulingConstraints): (candidate: CandidateNode) => number {
    const [cpu, memory, pods] = [this.#amountsOf("cpu"), this.#amountsOf("memory"), this.#amountsOf("pods")];
    const { cpu: cpuTaken = 0, memory: memoryTaken = 0 } = requests;
    return (candidate) =>
      shareLeft(cpu, candidate, cpuTaken) +
      shareLeft(memory, candidate, memoryTaken) +
      PODS_WEIGHT * shareLeft(pods, candidate, 1);
  }

  take(constraints: SchedulingConstraints, candidate: CandidateNode): void {
    for (const { amount, free } of this.requestsOf(constraints))
      free[candidate.index] = (free[candidate.index] ?? 0) - amount;
    if (constraints.hostPorts.length > 0) this.#portsOn(candidate).push(...constraints.hostPorts);
  }

  release(constraints: SchedulingConstraints, candidate: CandidateNode): void {
    for (const { amount, free } of this.requestsOf(constraints))
      free[candidate.index] = (free[candidate.index] ?? 0) + amount;
    for (const port of constraints.hostPorts) {
      const taken = this.#portsOn(candidate);
      taken.splice(taken.indexOf(port), 1);
    }
  }

  #amountsOf(resource: string): ResourceAmounts {
    return getOrCompute(this.#amounts, resource, () => {
      const { free, allocatable } = this.#nodes.amountsOf(resource);
      return { free: free.slice(), allocatable };
    });
  }

  #portsOn(candidate: CandidateNode): HostPort[] {
    return getOrCompute(this.#ports, candidate, () => {
      if (candidate.daemonSets)
        return candidate.daemonSets.flatMap(({ daemonConstraints }) => daemonConstraints?.hostPorts ?? []);
      const { movable, nodeBound } = candidate.load;
      const ports: HostPort[] = [];
      for (const pods of [movable.keys(), nodeBound]) {
        for (const { constraints } of pods) if (constraints.hostPorts.length > 0) ports.push(...constraints.hostPorts);
      }
      return ports;
    });
  }
}

export const totalRequestOf = (pods: readonly Pod[], resource: string): number =>
  pods.reduce((sum, { constraints }) => sum + (constraints.requests[resource] ?? 0), 0);
