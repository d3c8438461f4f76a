/**
 * Zalando's postgres-operator, with one Patroni cluster on Cinder volumes. By default nothing that it makes has an
 * owner reference. It ignores taints and evictions, and makes one attempt to move the master at the moment when its
 * node is cordoned. It follows these files of https://github.com/zalando/postgres-operator/tree/a7aaad0a0b95:
 * - pkg/controller/node.go and pkg/util/retryutil/retry_util.go: the attempt, which its first error ends;
 * - pkg/cluster/pod.go (MigrateMasterPod): the steps of the move;
 * - pkg/cluster/k8sres.go and pkg/util/config/config.go: the StatefulSet, the budgets and the defaults.
 */
import type { Node, Pod } from "../cluster/kinds.ts";
import { budget, statefulSet } from "../workloads.ts";
import { nodeOf, Operator, type StopCause, type World } from "./operator.ts";

const CLUSTER = "acid";
const ROLE = "spilo-role";
/** Patroni takes a while to shut Postgres down, and counts the member as running until then. */
const TIMING = { "sandbox/start-ms": "500", "sandbox/stop-ms": "500" };
/** By default the pods have no readiness probe, so they are Ready while Postgres is still starting. */
const JOIN_MS = 1000;

export interface ZalandoOptions {
  /** @defaultValue 2 */
  readonly instances?: number;
  /** The ordinal of the first master. @defaultValue 0 */
  readonly master?: number;
}

export class ZalandoPostgres extends Operator {
  readonly #instances: number;
  readonly #cordoned = new Set<string>();
  /** When each pod's Patroni joins the cluster. */
  readonly #joinsAt = new Map<string, number>();
  #master: string;
  /** The pod that is to be master, as it was when it was chosen. */
  #candidate: Pod | undefined;
  #switchovers = 0;

  constructor(world: World, { instances = 2, master = 0 }: ZalandoOptions = {}) {
    super(world, "zalando");
    this.#instances = instances;
    this.#master = `${CLUSTER}-${master}`;
  }

  get switchovers(): number {
    return this.#switchovers;
  }

  protected async install(): Promise<void> {
    const { namespace } = this;
    const labels = { application: "spilo", "cluster-name": CLUSTER };
    const selecting = (extra: object): object => ({ matchLabels: { ...labels, ...extra } });
    const set = statefulSet(CLUSTER, {
      namespace,
      labels,
      annotations: TIMING,
      replicas: this.#instances,
      volumes: true,
    });
    const updateStrategy = { type: "OnDelete" };
    await this.deploy([
      set.map((each) =>
        each.kind === "StatefulSet" ? { ...each, spec: { ...(each.spec as object), updateStrategy } } : each,
      ),
      budget(`postgres-${CLUSTER}-pdb`, { namespace, minAvailable: 1, selector: selecting({ [ROLE]: "master" }) }),
      budget(`postgres-${CLUSTER}-critical-op-pdb`, {
        namespace,
        maxUnavailable: 0,
        selector: selecting({ "critical-operation": "true" }),
      }),
    ]);
    this.onStop(this.world.cluster.nodes.subscribe((node) => this.#nodeChanged(node)));
  }

  protected async reconcile(): Promise<void> {
    if (this.#candidate) await this.#moveMasterTo(this.#candidate);
    // Patroni labels its own pod, so the role is in no template. The old master gives its label up first.
    const up = this.pods("cluster-name", CLUSTER).filter((pod) => this.isUp(pod));
    for (const { metadata } of up)
      if (!this.#joinsAt.has(metadata.uid)) this.#joinsAt.set(metadata.uid, Date.now() + JOIN_MS);
    const pods = up.filter((pod) => this.#isMember(pod));
    const isMaster = ({ metadata }: Pod): boolean => metadata.name === this.#master;
    for (const pod of pods.toSorted((a, b) => Number(isMaster(a)) - Number(isMaster(b)))) {
      const role = isMaster(pod) ? "master" : "replica";
      if (pod.metadata.labels?.[ROLE] !== role) await this.patchPod(pod, { labels: { [ROLE]: role } });
    }
  }

  protected isSettled(): boolean {
    const members = this.pods("cluster-name", CLUSTER).filter((pod) => this.isUp(pod) && pod.metadata.labels?.[ROLE]);
    return !this.#candidate && members.length === this.#instances;
  }

  protected podStopped({ metadata: { name } }: Pod, cause: StopCause): void {
    // The operator has already deleted an only instance when a drain evicts it.
    if (name === this.#master && cause !== "was deleted by its operator") {
      this.harm.push(`The master ${name} ${cause} with no switchover.`);
    }
  }

  #isMember({ metadata }: Pod): boolean {
    return (this.#joinsAt.get(metadata.uid) ?? Infinity) <= Date.now();
  }

  #nodeChanged({ metadata: { name }, spec }: Node): void {
    const wasCordoned = this.#cordoned.has(name);
    if (spec?.unschedulable) this.#cordoned.add(name);
    else this.#cordoned.delete(name);
    const master = this.pod(this.#master);
    if (wasCordoned || !spec?.unschedulable || !master || nodeOf(master) !== name) return;
    // A cordon during a move is lost. The real operator takes it up after the switchover, but may fail then too,
    // since the old master is restarting. With no running replica it gives up after 5 s, less than a real one needs to move.
    const isRunningReplica = (pod: Pod): boolean => pod !== master && this.#isMember(pod);
    this.#candidate ??= this.#instances === 1 ? master : this.pods("cluster-name", CLUSTER).find(isRunningReplica);
  }

  /** A candidate on a cordoned node is deleted first, and the move ends if it comes back on the same node. */
  async #moveMasterTo(chosen: Pod): Promise<void> {
    const pod = this.pod(chosen.metadata.name);
    if (!pod || !this.isUp(pod) || !this.#isMember(pod)) return;
    const isSamePod = pod.metadata.uid === chosen.metadata.uid;
    if (isSamePod && this.isCordoned(nodeOf(pod))) return this.deletePod(pod);
    this.#candidate = undefined;
    if (pod.metadata.name === this.#master || (!isSamePod && nodeOf(pod) === nodeOf(chosen))) return;
    this.#master = pod.metadata.name;
    this.#switchovers += 1;
  }
}
