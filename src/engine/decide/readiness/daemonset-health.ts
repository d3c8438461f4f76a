/** Whether a new node's DaemonSet pods work, judged beside those of the old nodes. */
import { expectedDaemons } from "../../scheduling/daemonsets.ts";
import { remembered } from "../../../lib/memo.ts";
import type { Node, Pod } from "../../model/cluster.ts";
import { isHealthy, podId } from "../../model/pods.ts";
import type { Pool } from "../pool-context.ts";
import { isUp } from "../pool-members.ts";

export interface Doubt {
  /** Completes "the node is not proven, as…". */
  readonly text: string;
  readonly pod?: Pod | undefined;
}

const describe = (pod: Pod): Doubt => ({
  text: `pod ${podId(pod)} of ${pod.owner?.id ?? ""} is not Ready${pod.trouble ? ` (${pod.trouble})` : ""}`,
  pod,
});

export class DaemonHealth {
  readonly #pool: Pool;
  /** By DaemonSet: its pods on the nodes in service. */
  readonly #trustedPods = new Map<string, Pod[]>();

  constructor(pool: Pool) {
    this.#pool = pool;
  }

  /** A DaemonSet that works on none of the nodes in service says nothing about the new one. */
  beforeProof(node: Node): Doubt | undefined {
    const { snapshot, operation } = this.#pool;
    const pods = [...snapshot.cluster.loadOf(node.name).nodeBound];
    for (const { id } of expectedDaemons(snapshot.cluster, node)) {
      const own = pods.filter(({ owner }) => owner?.id === id);
      if (own.some(isHealthy) || id in operation.degraded) continue;
      const old = this.#podsInService(id);
      if (old.length > 0 && !old.some(isHealthy)) continue;
      return own[0] ? describe(own[0]) : { text: `${id} has no pod on it` };
    }
    return undefined;
  }

  #podsInService(daemonSetId: string): Pod[] {
    const { snapshot, roster } = this.#pool;
    return remembered(this.#trustedPods, daemonSetId, () => {
      const servers = [...roster.leaving, ...roster.staying].filter(({ standing }) => standing !== "proving");
      const names = new Set(servers.filter(isUp).map(({ node }) => node.name));
      const pods = [...(snapshot.cluster.replicas.get(daemonSetId)?.pods ?? [])];
      return pods.filter(({ nodeName = "" }) => names.has(nodeName));
    });
  }
}
