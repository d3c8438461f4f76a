/**
 * KubeVirt. It ignores cordons and makes no budget for a machine. Only an eviction, which its webhook denies, starts a
 * migration. It follows these files of https://github.com/kubevirt/kubevirt/tree/d923fdb815cd/pkg:
 * - virt-api/webhooks/validating-webhook/admitters/pod-eviction-admitter.go: the webhook's answers;
 * - virt-operator/resource/generate/components/webhooks.go: its configuration;
 * - virt-controller/watch/drain/evacuation/evacuation.go and watch/migration/migration.go: the migration;
 * - virt-controller/services/template.go and nodeselectorrenderer.go: the launcher pods.
 */
import { randomUUID } from "node:crypto";
import { isFinished, type Manifest, type Pod } from "../cluster/kinds.ts";
import type { AdmissionRequest, Denial } from "../cluster/webhooks.ts";
import { barePod, daemonSet, deployment, volume } from "../workloads.ts";
import { customOwner, nodeOf, Operator, ownedBy, type Owner, type StopCause, type World } from "./operator.ts";

/** virt-handler puts this label on its node, and every launcher selects it. */
export const SCHEDULABLE = "kubevirt.io/schedulable";
const API = { app: "virt-api", namespace: "kubevirt" };
const MIGRATION_MS = 500;

export interface MachineSpec {
  readonly name: string;
  /** With `None`, which is the cluster's default, an eviction shuts the machine down and it starts again elsewhere. */
  readonly evictionStrategy: "LiveMigrate" | "None";
  /** A machine can migrate only if two nodes can mount its disk at once. */
  readonly disk: "ReadWriteMany" | "ReadWriteOnce";
}

/** A VirtualMachineInstance, which lasts from a machine's start until its shutdown. */
interface Instance {
  readonly machine: MachineSpec;
  readonly owner: Owner;
  launcher: string;
  markedForEviction: boolean;
  migration?: { readonly target: string; doneAt?: number };
}

const launcherName = ({ name }: MachineSpec): string => `virt-launcher-${name}-${randomUUID().slice(0, 5)}`;

export class KubeVirt extends Operator {
  /** The machines' names, once for each migration. */
  readonly migrated: string[] = [];
  readonly #machines: readonly MachineSpec[];
  readonly #instances = new Map<string, Instance>();

  constructor(world: World, machines: readonly MachineSpec[]) {
    super(world, "machines");
    this.#machines = machines;
  }

  /** Does what `virtctl restart` does. */
  async restart(name: string): Promise<void> {
    const pod = this.pod(this.#instances.get(name)?.launcher ?? "");
    if (pod) await this.deletePod(pod);
    await this.world.cluster.pods.catchUp();
    await this.settle();
  }

  protected async install(): Promise<void> {
    const { namespace } = API;
    const tolerations = [{ key: "CriticalAddonsOnly", operator: "Exists" }];
    await this.deploy([
      deployment(API.app, { namespace, replicas: 2, budget: { minAvailable: 1 }, spec: { tolerations } }),
      daemonSet("virt-handler", { namespace, hostPaths: [{ path: "/var/run/kubevirt" }], spec: { tolerations } }),
      this.#machines.map((machine) => this.#disk(machine)),
    ]);
    await this.world.cluster.webhooks.add("virt-launcher-eviction-interceptor", {
      servedBy: API,
      matchCondition: 'object.metadata.name.startsWith("virt-launcher")',
      handle: (request) => this.#admitEviction(request),
    });
  }

  protected async reconcile(): Promise<void> {
    await this.#labelNodes();
    for (const machine of this.#machines) {
      const instance = this.#instances.get(machine.name);
      if (!instance) await this.#startMachine(machine);
      else if (instance.markedForEviction) await this.#migrate(instance);
    }
  }

  protected isSettled(): boolean {
    return this.#machines.every(({ name }) => {
      const instance = this.#instances.get(name);
      return instance && !instance.markedForEviction && this.isUp(this.pod(instance.launcher));
    });
  }

  protected podStopped({ metadata }: Pod, cause: StopCause): void {
    const instance = this.#instances.values().find(({ launcher }) => launcher === metadata.name);
    if (!instance) return;
    const { name, evictionStrategy } = instance.machine;
    this.#instances.delete(name);
    const isOrderly =
      cause === "was deleted by its operator" || (cause === "was evicted" && evictionStrategy === "None");
    if (!isOrderly) this.harm.push(`The machine ${name} was killed, as its pod ${cause}.`);
  }

  async #admitEviction({ namespace, name = "", dryRun }: AdmissionRequest): Promise<Denial | undefined> {
    const pod = await this.api.get("Pod", { namespace, name });
    const instance = this.#instances.get(pod?.metadata.annotations?.["kubevirt.io/domain"] ?? "");
    if (!pod || isFinished(pod) || !instance || instance.machine.evictionStrategy === "None") return undefined;
    const deny = (message: string): Denial => ({ code: 429, message });
    const { machine } = instance;
    if (machine.disk === "ReadWriteOnce") {
      return deny(`VMI ${machine.name} is configured with an eviction strategy but is not live-migratable`);
    }
    const triggered = `Eviction triggered evacuation of VMI "${this.namespace}/${machine.name}"`;
    if (instance.markedForEviction) return deny(`Evacuation in progress: ${triggered}`);
    if (instance.launcher !== name) return deny("Eviction request for target Pod");
    if (!dryRun) instance.markedForEviction = true;
    return deny(triggered);
  }

  async #labelNodes(): Promise<void> {
    const { pods, nodes } = this.world.cluster;
    for (const pod of pods.list()) {
      const node = nodes.get({ name: nodeOf(pod) });
      if (pod.metadata.labels?.app !== "virt-handler" || !this.isUp(pod) || !node) continue;
      if (node.metadata.labels?.[SCHEDULABLE]) continue;
      await this.api.patch("Node", node.metadata, { metadata: { labels: { [SCHEDULABLE]: "true" } } });
    }
  }

  /** A machine starts again only once the pod of its last instance has gone. */
  async #startMachine(machine: MachineSpec): Promise<void> {
    if (this.pods("vm.kubevirt.io/name", machine.name).some((pod) => !isFinished(pod))) return;
    const owner = customOwner("kubevirt.io/v1", "VirtualMachineInstance", machine.name);
    const instance = { machine, owner, launcher: launcherName(machine), markedForEviction: false };
    this.#instances.set(machine.name, instance);
    await this.ensure(this.#launcher(instance, instance.launcher));
  }

  /** The source pod ends as Succeeded, and stays. */
  async #migrate(instance: Instance): Promise<void> {
    const migration = (instance.migration ??= { target: launcherName(instance.machine) });
    await this.ensure(this.#launcher(instance, migration.target));
    const source = this.pod(instance.launcher);
    if (!source || !this.isUp(this.pod(migration.target))) return;
    migration.doneAt ??= Date.now() + MIGRATION_MS;
    if (Date.now() < migration.doneAt) return;
    Object.assign(instance, { launcher: migration.target, markedForEviction: false, migration: undefined });
    this.migrated.push(instance.machine.name);
    await this.report(source, "succeeded");
  }

  #launcher({ machine, owner, launcher }: Instance, name: string): Manifest[] {
    const createdBy = { "kubevirt.io/created-by": owner.uid };
    const apart = { labelSelector: { matchLabels: createdBy }, topologyKey: "kubernetes.io/hostname" };
    const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
    const pod = barePod(name, {
      namespace: this.namespace,
      labels: { ...createdBy, app: machine.name, "kubevirt.io": "virt-launcher", "vm.kubevirt.io/name": machine.name },
      annotations: { "kubevirt.io/domain": machine.name, "descheduler.alpha.kubernetes.io/request-evict-only": "" },
      claims: [machine.name],
      scratch: true,
      spec: { restartPolicy: "Never", nodeSelector: { [SCHEDULABLE]: "true" }, ...(name !== launcher && { affinity }) },
    });
    return ownedBy(owner, pod);
  }

  #disk({ name, disk }: MachineSpec): Manifest[] {
    const claim = { namespace: this.namespace, name };
    if (disk === "ReadWriteOnce") return volume(name, claim);
    const [volumeName, storage] = [`share-${name}`, { storage: "1Gi" }];
    const shared = { accessModes: [disk], storageClassName: "" };
    const nfs = { server: "share.sandbox.test", path: `/${name}` };
    return [
      {
        kind: "PersistentVolume",
        metadata: { name: volumeName },
        spec: { ...shared, capacity: storage, nfs, claimRef: claim },
      },
      {
        kind: "PersistentVolumeClaim",
        metadata: claim,
        spec: { ...shared, volumeName, resources: { requests: storage } },
      },
    ];
  }
}
