/**
 * CloudNativePG, with one cluster on Cinder volumes. It ignores evictions, and switches over when the primary's node is
 * cordoned or has an autoscaler's taint. It follows these files of
 * https://github.com/cloudnative-pg/cloudnative-pg/tree/a95a534dbe08:
 * - internal/controller/replicas.go and internal/configuration/configuration.go: when it switches over, and to where;
 * - pkg/specs/poddisruptionbudget.go and internal/controller/cluster_create.go: the two budgets;
 * - pkg/specs/pods.go: the pods.
 */
import type { Manifest, Pod } from "../cluster/kinds.ts";
import { STOPPED_BY_OPERATOR } from "../referee/annotations.ts";
import { barePod, budget, volume } from "../workloads.ts";
import { customOwner, nodeOf, Operator, ownedBy, type StopCause, type World } from "./operator.ts";

const CLUSTER = "pg";
const CLUSTER_LABEL = "cnpg.io/cluster";
const ROLE = "cnpg.io/instanceRole";
const DRAIN_TAINTS = [
  "node.kubernetes.io/unschedulable",
  "ToBeDeletedByClusterAutoscaler",
  "karpenter.sh/disrupted",
  "karpenter.sh/disruption",
];
/**
 * From the old primary's shutdown until the promotion. It is not shortened as far as the sandbox's other times, because
 * the real API server holds an eviction for 500 ms at each conflict on its budget. A promotion could then overtake an
 * eviction that was sent before the switchover began, and take a pod out of that eviction's budget.
 */
const PROMOTION_MS = 3000;
/** From the promotion until the old primary is back as a replica. */
const REJOIN_MS = 700;

export interface ClusterSpec {
  readonly instances: number;
  /** @defaultValue true */
  readonly enablePDB?: boolean;
}

export class CloudNativePg extends Operator {
  readonly #owner = customOwner("postgresql.cnpg.io/v1", "Cluster", CLUSTER);
  #spec: ClusterSpec;
  #primary = `${CLUSTER}-1`;
  #switchover: { readonly from: Pod; readonly to: string; nextStepAt: number } | undefined;
  #switchovers = 0;

  constructor(world: World, spec: ClusterSpec = { instances: 3 }) {
    super(world, "cnpg");
    this.#spec = spec;
  }

  get switchovers(): number {
    return this.#switchovers;
  }

  /** Edits the Cluster resource. It cannot be scaled down. */
  async update(spec: ClusterSpec): Promise<void> {
    const added = this.#names(spec).slice(this.#spec.instances);
    await this.deploy(added.map((name) => volume(name, { namespace: this.namespace })));
    this.#spec = spec;
    await this.settle();
  }

  protected install(): Promise<void> {
    return this.deploy(this.#names().map((name) => volume(name, { namespace: this.namespace })));
  }

  protected async reconcile(): Promise<void> {
    await this.ensure(this.#names().flatMap((name) => this.#instance(name)));
    await this.ensure(this.#budgets());
    if (this.#spec.enablePDB === false) {
      for (const name of [CLUSTER, `${CLUSTER}-primary`]) await this.remove("PodDisruptionBudget", name);
    }
    await (this.#switchover ? this.#continueSwitchover(this.#switchover) : this.#beginSwitchover());
    // The new primary is labelled first, so that its budget never selects nothing.
    const pods = this.pods(CLUSTER_LABEL, CLUSTER);
    const isPrimary = ({ metadata }: Pod): boolean => metadata.name === this.#primary;
    for (const pod of [...pods.filter(isPrimary), ...pods.filter((each) => !isPrimary(each))]) {
      const role = isPrimary(pod) ? "primary" : "replica";
      if (pod.status?.podIP && pod.metadata.labels?.[ROLE] !== role)
        await this.patchPod(pod, { labels: { [ROLE]: role } });
    }
  }

  protected isSettled(): boolean {
    const isWhole = (pod: Pod | undefined): boolean => this.isUp(pod) && pod?.metadata.labels?.[ROLE] !== undefined;
    const hasBudget = this.budget(`${CLUSTER}-primary`) !== undefined;
    return (
      !this.#switchover &&
      hasBudget === (this.#spec.enablePDB ?? true) &&
      this.#names().every((name) => isWhole(this.pod(name)))
    );
  }

  protected podStopped({ metadata: { name } }: Pod, cause: StopCause): void {
    // With `enablePDB: false`, the user has accepted that a drain restarts the primary.
    const isAccepted = this.#spec.enablePDB === false && cause === "was evicted";
    const isServingWrites = name === this.#primary && name !== this.#switchover?.from.metadata.name;
    if (isServingWrites && !isAccepted) this.harm.push(`The primary ${name} ${cause} with no switchover.`);
    if (name === this.#switchover?.to && name !== this.#primary)
      this.harm.push(`${name} ${cause} while it was being promoted.`);
  }

  async #beginSwitchover(): Promise<void> {
    const primary = this.pod(this.#primary);
    if (!primary || !this.#isBeingDrained(nodeOf(primary))) return;
    const ready = this.pods(CLUSTER_LABEL, CLUSTER).filter((pod) => this.isUp(pod));
    const elsewhere = ready.filter((pod) => nodeOf(pod) !== nodeOf(primary));
    if (ready.length !== this.#spec.instances || elsewhere.length < this.#spec.instances - 1) return;
    const target = elsewhere.find((pod) => !this.#isBeingDrained(nodeOf(pod)));
    if (!target) return;
    await this.patchPod(primary, { annotations: { [STOPPED_BY_OPERATOR]: "true" } });
    await this.report(primary, "unready");
    this.#switchover = { from: primary, to: target.metadata.name, nextStepAt: Date.now() + PROMOTION_MS };
  }

  /** The old primary restarts in its pod, as a replica. */
  async #continueSwitchover(switchover: { from: Pod; to: string; nextStepAt: number }): Promise<void> {
    if (Date.now() < switchover.nextStepAt) return;
    if (this.#primary !== switchover.to) {
      this.#primary = switchover.to;
      this.#switchovers += 1;
      switchover.nextStepAt = Date.now() + REJOIN_MS;
      return;
    }
    this.#switchover = undefined;
    await this.patchPod(switchover.from, { annotations: { [STOPPED_BY_OPERATOR]: null } });
    await this.report(switchover.from, "ready");
  }

  #isBeingDrained(node: string): boolean {
    const taints = this.world.cluster.nodes.get({ name: node })?.spec?.taints ?? [];
    return this.isCordoned(node) || taints.some(({ key }) => DRAIN_TAINTS.includes(key));
  }

  #names({ instances } = this.#spec): string[] {
    return Array.from({ length: instances }, (_, index) => `${CLUSTER}-${index + 1}`);
  }

  #budgets(): Manifest[] {
    const { instances, enablePDB = true } = this.#spec;
    const budgetFor = (name: string, role: string, minAvailable: number): Manifest[] => {
      const selector = { matchLabels: { [CLUSTER_LABEL]: CLUSTER, [ROLE]: role } };
      return enablePDB ? ownedBy(this.#owner, budget(name, { namespace: this.namespace, minAvailable, selector })) : [];
    };
    return [
      ...budgetFor(`${CLUSTER}-primary`, "primary", 1),
      ...(instances >= 3 ? budgetFor(CLUSTER, "replica", instances - 2) : []),
    ];
  }

  #instance(name: string): Manifest[] {
    const labels = { app: CLUSTER, [CLUSTER_LABEL]: CLUSTER, "cnpg.io/podRole": "instance" };
    const podAffinityTerm = { labelSelector: { matchLabels: labels }, topologyKey: "kubernetes.io/hostname" };
    const podAntiAffinity = { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm }] };
    const pod = barePod(name, {
      namespace: this.namespace,
      labels: { ...labels, "cnpg.io/instanceName": name },
      claims: [name],
      scratch: true,
      spec: { affinity: { podAntiAffinity }, terminationGracePeriodSeconds: 1800 },
    });
    return ownedBy(this.#owner, pod);
  }
}
