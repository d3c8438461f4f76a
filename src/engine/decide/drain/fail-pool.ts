/** Fails a pool because of pods on its new nodes, and describes such a pod for the message. */
import type { Pod } from "../../model/cluster.ts";
import { podId } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";

export const describePod = (pod: Pod): string =>
  `pod ${podId(pod)} ${pod.ready ? "keeps failing" : "is not Ready"}${pod.nodeName ? ` on node ${pod.nodeName}` : ""}` +
  (pod.notRunningReason ? ` (${pod.notRunningReason})` : "");

export function failPoolForPods(pool: PoolContext, pods: readonly Pod[], message: string): void {
  const names = new Set(pods.map(({ nodeName }) => nodeName));
  const servers = pool.membership.staying.flatMap(({ node, member }) => (node && names.has(node.name) ? member : []));
  pool.plan.fail("PodsFailingOnNewNodes", message, "configured", { servers, pods });
}
