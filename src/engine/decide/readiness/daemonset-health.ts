/** Checks whether a new node's DaemonSet pods work, by comparing them with those of the old nodes. */
import { expectedDaemonSets } from "../../scheduling/daemonsets.ts";
import { getOrCompute } from "../../../lib/memo.ts";
import type { Reason } from "../../../lib/reasons.ts";
import type { Node, Pod } from "../../model/cluster.ts";
import { isHealthy, podId } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import { isUp } from "../pool-members.ts";

export interface NotReadyReason {
  readonly reason: Reason;
  /** Completes "the node is not proven, as…". */
  readonly text: string;
  readonly pod?: Pod | undefined;
}

const describe = (pod: Pod): NotReadyReason => ({
  reason: "NodeAddonsNotReady",
  text: `pod ${podId(pod)} of ${pod.owner?.id ?? ""} is not Ready${pod.notRunningReason ? ` (${pod.notRunningReason})` : ""}`,
  pod,
});

export class DaemonSetHealth {
  readonly #pool: PoolContext;
  /** Maps each DaemonSet to its pods on the nodes in service. */
  readonly #inServicePods = new Map<string, Pod[]>();

  constructor(pool: PoolContext) {
    this.#pool = pool;
  }

  /** A DaemonSet that works on none of the nodes in service says nothing about the new one. */
  notReadyReason(node: Node): NotReadyReason | undefined {
    const { snapshot, operation } = this.#pool;
    const pods = [...snapshot.cluster.loadOf(node.name).nodeBound];
    for (const { id } of expectedDaemonSets(snapshot.cluster, node)) {
      const own = pods.filter(({ owner }) => owner?.id === id);
      if (own.some(isHealthy) || id in operation.degraded) continue;
      const old = this.#podsInService(id);
      if (old.length > 0 && !old.some(isHealthy)) continue;
      return own[0] ? describe(own[0]) : { reason: "NodeAddonsNotReady", text: `${id} has no pod on it` };
    }
    return undefined;
  }

  #podsInService(daemonSetId: string): Pod[] {
    const { snapshot, membership } = this.#pool;
    return getOrCompute(this.#inServicePods, daemonSetId, () => {
      const servers = [...membership.leaving, ...membership.staying].filter(({ readiness }) => readiness !== "proving");
      const names = new Set(servers.filter(isUp).map(({ node }) => node.name));
      const pods = [...(snapshot.cluster.replicas.get(daemonSetId)?.pods ?? [])];
      return pods.filter(({ nodeName = "" }) => names.has(nodeName));
    });
  }
}
