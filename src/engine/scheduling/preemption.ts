/**
 * Finds the room that kube-scheduler would make by preemption. It frees resources and host ports only. See
 * SelectVictimsOnNode in
 * https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go
 */
import type { Pod, SchedulingConstraints } from "../model/cluster.ts";
import type { CandidateNode, SchedulerNodes } from "./node-list.ts";
import { fitsRequests, type NodeResources } from "./node-resources.ts";
import { getOrCompute } from "../../lib/memo.ts";

export interface Preemption {
  readonly candidate: CandidateNode;
  readonly victims: readonly Pod[];
}

export interface PreemptorOptions {
  readonly nodes: SchedulerNodes;
  readonly resources: NodeResources;
  readonly preemptible: ReadonlySet<Pod>;
  /** Tells whether a pod is on its way out already, so that its room costs nothing. */
  readonly isGoing: (pod: Pod) => boolean;
}

export class Preemptor {
  readonly #options: PreemptorOptions;
  readonly #podsByNode = new Map<CandidateNode, Pod[]>();

  constructor(options: PreemptorOptions) {
    this.#options = options;
    const { nodes, preemptible } = options;
    for (const pod of preemptible) {
      const host = nodes.hostNamed(pod.nodeName);
      const candidate = host && nodes.candidateOf(host);
      if (candidate) this.assume(pod, candidate);
    }
  }

  /** Lets later pods take the room that this one holds on the node, if it is preemptible. */
  assume(pod: Pod, candidate: CandidateNode): void {
    if (this.#options.preemptible.has(pod)) getOrCompute(this.#podsByNode, candidate, () => []).push(pod);
  }

  /** Chooses among the nodes that `accepts` allows. One whose victims are all going already is best. */
  choose(constraints: SchedulingConstraints, accepts: (candidate: CandidateNode) => boolean): Preemption | undefined {
    const { isGoing } = this.#options;
    let first: Preemption | undefined;
    for (const [candidate, pods] of this.#podsByNode) {
      if (first && !pods.some(isGoing)) continue;
      const victims = accepts(candidate) ? this.#victimsAmong(pods, constraints, candidate) : undefined;
      if (victims?.every(isGoing)) return { candidate, victims };
      first ??= victims && { candidate, victims };
    }
    return first;
  }

  preempt({ candidate, victims }: Preemption): void {
    for (const { constraints } of victims) this.#options.resources.release(constraints, candidate);
    const left = this.#podsByNode.get(candidate)?.filter((pod) => !victims.includes(pod)) ?? [];
    if (left.length > 0) this.#podsByNode.set(candidate, left);
    else this.#podsByNode.delete(candidate);
  }

  #victimsAmong(pods: readonly Pod[], wanted: SchedulingConstraints, candidate: CandidateNode): Pod[] | undefined {
    const { resources, isGoing } = this.#options;
    const fits = (): boolean =>
      fitsRequests(resources.requestsOf(wanted), candidate) && !resources.takenPort(wanted, candidate);
    // Like the scheduler, this takes all lower pods off, and then spares as many as it can, the highest first.
    const lower = pods
      .filter(({ constraints }) => constraints.priority < wanted.priority)
      .sort((a, b) => Number(isGoing(a)) - Number(isGoing(b)) || b.constraints.priority - a.constraints.priority);
    for (const { constraints } of lower) resources.release(constraints, candidate);
    const isPossible = fits();
    const victims: Pod[] = [];
    for (const pod of lower) {
      resources.take(pod.constraints, candidate);
      if (!isPossible || fits()) continue;
      resources.release(pod.constraints, candidate);
      victims.push(pod);
    }
    for (const { constraints } of victims) resources.take(constraints, candidate);
    return isPossible ? victims : undefined;
  }
}
