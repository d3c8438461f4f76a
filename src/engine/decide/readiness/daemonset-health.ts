/** Checks whether a new node's DaemonSet pods work, by comparing them with those of the old nodes. */
import { expectedDaemonSets } from "../../scheduling/daemonsets.ts";
import { getOrCompute } from "../../../lib/memo.ts";
import type { Node, Pod } from "../../model/cluster.ts";
import { checkDaemonSets, type NotReadyReason } from "../../model/node-readiness.ts";
import { isDownWithItsNode } from "../../model/pod-failures.ts";
import type { PoolContext } from "../pool-context.ts";
import { isUp } from "../pool-members.ts";

export class DaemonSetHealth {
  readonly #pool: PoolContext;
  /** Maps each DaemonSet to its pods on the nodes in service. */
  readonly #inServicePods = new Map<string, Pod[]>();

  constructor(pool: PoolContext) {
    this.#pool = pool;
  }

  notReadyReason(node: Node): NotReadyReason | undefined {
    const { snapshot, operation } = this.#pool;
    return checkDaemonSets({
      expected: expectedDaemonSets(snapshot.cluster, node),
      pods: [...snapshot.cluster.loadOf(node.name).nodeBound],
      wasBroken: (id) => id in operation.degraded,
      podsInService: (id) => this.#podsInService(id),
    });
  }

  #podsInService(daemonSetId: string): Pod[] {
    const { snapshot, membership } = this.#pool;
    return getOrCompute(this.#inServicePods, daemonSetId, () => {
      const servers = [...membership.leaving, ...membership.staying].filter(({ readiness }) => readiness !== "proving");
      const nodes = new Map(servers.filter(isUp).map(({ node }) => [node.name, node]));
      const pods = [...(snapshot.cluster.replicas.get(daemonSetId)?.pods ?? [])];
      // A pod whose node has only just come back does not show that its DaemonSet is broken.
      return pods.filter((pod) => {
        const node = nodes.get(pod.nodeName ?? "");
        return node && !isDownWithItsNode(pod, node, snapshot.now);
      });
    });
  }
}
