/** Applies the engine's check of DaemonSet pods where no informer runs, with fresh reads. */
import type { Node, Pod, Workload } from "../../engine/model/cluster.ts";
import { ClusterIndex } from "../../engine/model/index/cluster-index.ts";
import { checkDaemonSets, type NotReadyReason } from "../../engine/model/node-readiness.ts";
import { isFinished, isHealthy } from "../../engine/model/pods.ts";
import { untoleratedTaint } from "../../engine/model/selectors.ts";
import type { Clock, ClusterPort } from "../../engine/ports.ts";
import { expectedDaemonSets } from "../../engine/scheduling/daemonsets.ts";

/** Reading the pods of all nodes lists every pod of the cluster, which is too costly for each poll. */
const ALL_PODS_TTL_MS = 60_000;

/** This holds, by node name, the DaemonSet pod that each node still waits for. */
export type DaemonSetWaits = ReadonlyMap<string, NotReadyReason>;

type DaemonSetSource = Pick<ClusterPort, "listDaemonSets" | "readNodes">;

interface NodeWithDaemonSets {
  readonly name: string;
  readonly expected: readonly Workload[];
  readonly pods: readonly Pod[];
}

const podsOf = (daemonSetId: string, pods: readonly Pod[]): Pod[] =>
  pods.filter(({ owner }) => owner?.id === daemonSetId);

export class DaemonSetReader {
  readonly #cluster: DaemonSetSource;
  readonly #clock: Pick<Clock, "now">;
  #allPods: { readonly readAt: number; readonly pods: readonly Pod[] } | undefined;

  constructor(cluster: DaemonSetSource, clock: Pick<Clock, "now">) {
    this.#cluster = cluster;
    this.#clock = clock;
  }

  /** Checks the Ready ones of `targets`. `brokenBefore` has the ids of DaemonSets that are not waited for. */
  async readWaits(
    targets: readonly Node[],
    nodes: readonly Node[],
    brokenBefore: readonly string[] = [],
  ): Promise<DaemonSetWaits> {
    const wasBroken = (id: string): boolean => brokenBefore.includes(id);
    const read = await this.#read(targets.filter(({ ready }) => ready));
    const lacking = read.filter((node) => checkDaemonSets({ ...node, wasBroken, podsInService: () => [] }));
    if (lacking.length === 0) return new Map();
    const others = await this.#readPodsOfOthers(targets, nodes);
    return new Map(
      lacking.flatMap((node) => {
        const failed = checkDaemonSets({ ...node, wasBroken, podsInService: (id) => podsOf(id, others) });
        return failed ? [[node.name, failed] as const] : [];
      }),
    );
  }

  /** Returns the ids of the DaemonSets that belong on this node, and work neither there nor on any other. */
  async readBroken(node: Node, nodes: readonly Node[]): Promise<string[]> {
    const lacking = (await this.#read([node])).flatMap(({ expected, pods }) =>
      expected.map(({ id }) => id).filter((id) => !podsOf(id, pods).some(isHealthy)),
    );
    const others = lacking.length > 0 ? await this.#readPodsOfOthers([node], nodes) : [];
    return lacking.filter((id) => !podsOf(id, others).some(isHealthy));
  }

  async #read(targets: readonly Node[]): Promise<NodeWithDaemonSets[]> {
    const daemonSets = targets.length > 0 ? await this.#cluster.listDaemonSets() : [];
    if (daemonSets.length === 0) return [];
    const index = new ClusterIndex();
    for (const object of daemonSets) index.apply({ kind: "workload", object });
    const podsOfTargets = await this.#readPods(targets);
    return targets.map((node) => {
      const pods = podsOfTargets.filter(({ nodeName }) => nodeName === node.name);
      // A drain's taints come off only after this check, so a pod that they keep away would be awaited for ever.
      const canRun = ({ id, daemonConstraints }: Workload): boolean =>
        podsOf(id, pods).length > 0 || !daemonConstraints || !untoleratedTaint(daemonConstraints, node.taints);
      return { name: node.name, expected: expectedDaemonSets(index, node).filter(canRun), pods };
    });
  }

  async #readPodsOfOthers(targets: readonly Node[], nodes: readonly Node[]): Promise<Pod[]> {
    const now = this.#clock.now();
    if (!this.#allPods || now - this.#allPods.readAt >= ALL_PODS_TTL_MS) {
      this.#allPods = { readAt: now, pods: await this.#readPods(nodes.filter(({ ready }) => ready)) };
    }
    return this.#allPods.pods.filter(({ nodeName }) => !targets.some(({ name }) => name === nodeName));
  }

  async #readPods(nodes: readonly Node[]): Promise<Pod[]> {
    const reads = await this.#cluster.readNodes(nodes.map(({ name }) => name));
    const all = [...reads.values()].flatMap(({ pods }) => pods);
    return all.filter((pod) => pod.owner?.kind === "DaemonSet" && !isFinished(pod));
  }
}
