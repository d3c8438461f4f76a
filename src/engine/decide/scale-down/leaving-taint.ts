/**
 * Keeps the leaving taint from stripping a node of its DaemonSets. Their controller tolerates a cordon, but makes no
 * pod on a node with another NoSchedule taint, and an update still deletes the old pod there. See
 * NodeShouldRunDaemonPod in
 * https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/controller/daemon/daemon_controller.go
 */
import { isExpectedOn } from "../../scheduling/daemonsets.ts";
import type { Node, Workload } from "../../model/cluster.ts";
import { LEAVING_TAINT, type LeavingTaintStrength } from "../../model/node-state.ts";
import { isLive } from "../../model/pods.ts";
import { tolerates } from "../../model/selectors.ts";
import { getOrCompute } from "../../../lib/memo.ts";
import type { Snapshot } from "../snapshot.ts";

const intolerantBySnapshot = new WeakMap<Snapshot, readonly Workload[]>();

const intolerantDaemonSets = (snapshot: Snapshot): readonly Workload[] =>
  getOrCompute(intolerantBySnapshot, snapshot, () =>
    [...snapshot.cluster.daemonSets.values()].filter(
      ({ daemonConstraints }) =>
        !tolerates(daemonConstraints?.tolerations ?? [], { key: LEAVING_TAINT, effect: "NoSchedule" }),
    ),
  );

/** A cordon keeps other pods off by itself, and may outlast the run, so nobody has to watch that node's DaemonSets. */
export const cordonedTaintOf = (snapshot: Snapshot, node: Node): LeavingTaintStrength =>
  intolerantDaemonSets(snapshot).some((daemonSet) => isExpectedOn(node, daemonSet)) ? "soft" : "hard";

/**
 * The taint of a node in service gives way from the moment that a DaemonSet's pod terminates until the next is bound.
 * The controller then counts the node as unavailable, so an update keeps its usual pace.
 */
export function inServiceTaintOf(snapshot: Snapshot, node: Node, wanted: LeavingTaintStrength): LeavingTaintStrength {
  const daemonSets = wanted === "hard" ? intolerantDaemonSets(snapshot) : [];
  if (daemonSets.length === 0) return wanted;
  const present = new Set<string | undefined>();
  for (const pod of snapshot.cluster.loadOf(node.name).nodeBound) if (isLive(pod)) present.add(pod.owner?.id);
  return daemonSets.some((daemonSet) => !present.has(daemonSet.id) && isExpectedOn(node, daemonSet)) ? "soft" : "hard";
}
