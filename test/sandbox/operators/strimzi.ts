/**
 * Strimzi, with one Kafka cluster of three nodes on Cinder volumes, and optionally its Drain Cleaner. It ignores cordons
 * and taints. It follows these files of https://github.com/strimzi/strimzi-kafka-operator/tree/8541da1e336b, under
 * cluster-operator/src/main/java/io/strimzi/operator/cluster:
 * - model/PodDisruptionBudgetUtils.java and model/AbstractModel.java: the budget and its owner;
 * - operator/assembly/StrimziPodSetController.java: the pods;
 * - operator/assembly/KafkaReconciler.java and operator/resource/KafkaRoller.java: the restart of annotated pods.
 * The Drain Cleaner follows https://github.com/strimzi/drain-cleaner/tree/81dbda45163c:
 * src/main/java/io/strimzi/ValidatingWebhook.java and install/kubernetes.
 */
import type { Manifest, Pod } from "../cluster/kinds.ts";
import type { AdmissionRequest, Denial } from "../cluster/webhooks.ts";
import { barePod, budget, deployment, volume } from "../workloads.ts";
import { customOwner, Operator, ownedBy, type StopCause, type World } from "./operator.ts";

const BROKERS = ["events-pool-0", "events-pool-1", "events-pool-2"];
const MIN_IN_SYNC = 2;
const LABELS = { "strimzi.io/cluster": "events", "strimzi.io/kind": "Kafka", "strimzi.io/name": "events-kafka" };
const ROLL = "strimzi.io/manual-rolling-update";
const CLEANER = { app: "strimzi-drain-cleaner", namespace: "strimzi-drain-cleaner" };
/** The real operator looks for the annotation every 120 s. */
const FULL_RECONCILIATION_MS = 1000;

export interface StrimziOptions {
  /** By default it denies evictions. In legacy mode it allows them, and the budget allows none. */
  readonly drainCleaner?: "default" | "legacy";
  /** How long a broker that is Ready still lags behind its partitions' leaders. No budget knows of this. */
  readonly catchUpMs?: number;
}

export class Strimzi extends Operator {
  readonly #options: StrimziOptions;
  readonly #podSet = customOwner("core.strimzi.io/v1", "StrimziPodSet", "events-pool");
  /** By pod. */
  readonly #inSyncAt = new Map<string, number>();
  #nextReconciliationAt = 0;

  constructor(world: World, options: StrimziOptions = {}) {
    super(world, "kafka");
    this.#options = options;
  }

  protected async install(): Promise<void> {
    const { namespace } = this;
    const { drainCleaner } = this.#options;
    const kafka = { ...customOwner("kafka.strimzi.io/v1", "Kafka", "events"), controller: false };
    const minAvailable = BROKERS.length - (drainCleaner === "legacy" ? 0 : 1);
    await this.deploy([
      BROKERS.map((name) => volume(`data-${name}`, { namespace })),
      ownedBy(kafka, budget("events-kafka", { namespace, minAvailable, selector: { matchLabels: LABELS } })),
      drainCleaner ? deployment(CLEANER.app, { namespace: CLEANER.namespace, scratch: true }) : [],
    ]);
    if (!drainCleaner) return;
    await this.world.cluster.webhooks.add(CLEANER.app, {
      servedBy: CLEANER,
      failurePolicy: "Ignore",
      handle: (request) => this.#admitEviction(request),
    });
  }

  protected async reconcile(): Promise<void> {
    await this.ensure(BROKERS.flatMap((name) => this.#broker(name)));
    const up = this.#brokersUp();
    for (const { metadata } of up) {
      if (!this.#inSyncAt.has(metadata.uid))
        this.#inSyncAt.set(metadata.uid, Date.now() + (this.#options.catchUpMs ?? 0));
    }
    if (Date.now() < this.#nextReconciliationAt || up.length < BROKERS.length) return;
    this.#nextReconciliationAt = Date.now() + FULL_RECONCILIATION_MS;
    const canRoll = (pod: Pod): boolean => this.#inSync().filter((other) => other !== pod).length >= MIN_IN_SYNC;
    const next = up.find((pod) => pod.metadata.annotations?.[ROLL] === "true" && canRoll(pod));
    if (next) await this.deletePod(next);
  }

  protected isSettled(): boolean {
    return this.#inSync().length === BROKERS.length;
  }

  protected podStopped({ metadata: { name } }: Pod, cause: StopCause): void {
    const inSync = this.#inSync().length;
    if (inSync < MIN_IN_SYNC) this.harm.push(`Only ${inSync} replicas were in sync after ${name} ${cause}.`);
    if (this.#options.drainCleaner && cause !== "was deleted by its operator") {
      this.harm.push(`${name} ${cause}, unchecked by the Drain Cleaner.`);
    }
  }

  async #admitEviction({ namespace, name = "", dryRun, object }: AdmissionRequest): Promise<Denial | undefined> {
    const pod = namespace === this.namespace ? await this.api.get("Pod", { namespace, name }) : undefined;
    const uid = (object as { deleteOptions?: { preconditions?: { uid?: string } } }).deleteOptions?.preconditions?.uid;
    if (!pod || (uid !== undefined && uid !== pod.metadata.uid)) return undefined;
    if (!dryRun && !pod.metadata.annotations?.[ROLL]) await this.patchPod(pod, { annotations: { [ROLL]: "true" } });
    if (this.#options.drainCleaner === "legacy") return undefined;
    return { code: 500, message: "The pod will be rolled by the Strimzi Cluster Operator" };
  }

  #brokersUp(): Pod[] {
    return this.pods("strimzi.io/name", "events-kafka").filter((pod) => this.isUp(pod));
  }

  #inSync(): Pod[] {
    const lagging = ({ metadata }: Pod): boolean => (this.#inSyncAt.get(metadata.uid) ?? Infinity) > Date.now();
    return this.#brokersUp().filter((pod) => !this.#options.catchUpMs || !lagging(pod));
  }

  #broker(name: string): Manifest[] {
    const labels = { ...LABELS, app: "kafka", "strimzi.io/pod-name": name };
    return ownedBy(
      this.#podSet,
      barePod(name, { namespace: this.namespace, labels, claims: [`data-${name}`], scratch: true }),
    );
  }
}
