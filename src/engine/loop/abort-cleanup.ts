/** Undoes what would harm the cluster if it stayed after a pool's run has ended early. The next run applies it again. */
import { messageOf, type Problem } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import { localDataLostWith } from "../model/local-data.ts";
import { isMakingRoom, LEAVING_TAINT, leavingTaintOf, nodeStateOf } from "../model/node-state.ts";
import type { Node, Pod, Taint } from "../model/cluster.ts";
import { mayBeLocal } from "../model/topology.ts";
import type { ClusterPort, ControllerPort, Ports } from "../ports.ts";

const MAX_TRIES = 5;

/** A node that is to leave keeps the weaker effect, and one that stays keeps none. */
function relaxedTaintsOf(node: Node): Taint[] {
  const { taints } = node;
  const others = taints.filter(({ key }) => key !== LEAVING_TAINT);
  return others.length < taints.length && !isMakingRoom(node)
    ? [...others, { key: LEAVING_TAINT, effect: "PreferNoSchedule" }]
    : others;
}

/**
 * A draining node stays cordoned, since its hooks may have taken it out of service, unless local data ties pods to it.
 */
async function makeNodesSchedulable(cluster: ClusterPort, pools: readonly string[]): Promise<void> {
  const [all, volumes] = await Promise.all([cluster.listNodes(), cluster.listVolumes()]);
  const storage = { nodes: all, volumes: volumes.filter(mayBeLocal), hostWriters: [], usersOf: () => [] };
  const needsToBeSchedulable = (node: Node): boolean => {
    const state = nodeStateOf(node);
    if (!state || !pools.includes(state.pool)) return false;
    if (state.step === "fenced") return leavingTaintOf(node) === "hard";
    const isOurCordon = state.step === "draining" && state.cordoned === true && node.cordoned;
    return isMakingRoom(node) || (isOurCordon && localDataLostWith(new Set([node.name]), storage).length > 0);
  };
  const makeSchedulable = (node: Node): Promise<Node | undefined> =>
    cluster.patchNode(node, {
      taints: relaxedTaintsOf(node),
      ...(nodeStateOf(node)?.step === "draining" && { cordoned: false }),
    });
  let nodes = all.filter(needsToBeSchedulable);
  // A patch applies only to the version of the node that it was made for.
  for (let tries = 0; nodes.length > 0 && tries < MAX_TRIES; tries++) {
    nodes = (await Promise.all(nodes.map(makeSchedulable)))
      .filter((node) => node !== undefined)
      .filter(needsToBeSchedulable);
  }
  if (nodes[0]) throw new Error(`Node ${nodes[0].name} changes too often to be updated.`);
}

async function restoreControllers(controllers: ControllerPort | undefined, pools: readonly string[]): Promise<void> {
  const holders = (await controllers?.list())?.flatMap(({ parked }) => parked?.pools ?? []) ?? [];
  for (const pool of pools) if (holders.includes(pool)) await controllers?.release(pool, undefined);
}

/** A Deployment no longer updates a released pod, so that pod would go on serving an old version. */
async function returnPods(
  cluster: ClusterPort,
  pools: readonly string[],
  onReturned?: (pod: Pod) => void,
): Promise<void> {
  const pods = (await cluster.listReleasedPods()).filter(
    ({ releasedFor }) => releasedFor !== undefined && pools.includes(releasedFor),
  );
  await Promise.all(
    pods.map(async (pod) => {
      await cluster.returnPod(pod);
      onReturned?.(pod);
    }),
  );
}

/** The caller must hold the lock. The function never rejects, and resolves to a warning for each step that failed. */
export async function cleanUpAfterAbort(
  { cluster, controllers }: Pick<Ports, "cluster" | "controllers">,
  pools: readonly string[],
  onPodReturned?: (pod: Pod) => void,
): Promise<Problem[]> {
  const attempt = (step: Promise<void>, reason: Reason, risk: string): Promise<Problem[]> =>
    step.then(
      () => [],
      (error: unknown) => [
        { reason, message: `${risk}: ${messageOf(error)} Run "node-rollout status" to see what is left.` },
      ],
    );
  const warnings = await Promise.all([
    attempt(
      restoreControllers(controllers, pools),
      "AutoscalerConflict",
      "An autoscaler or healer may still be parked",
    ),
    attempt(makeNodesSchedulable(cluster, pools), "CleanupIncomplete", "Old nodes may still be tainted NoSchedule"),
    attempt(
      returnPods(cluster, pools, onPodReturned),
      "CleanupIncomplete",
      "A pod may still be released from its ReplicaSet",
    ),
  ]);
  return warnings.flat();
}
