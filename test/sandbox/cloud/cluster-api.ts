import { randomInt } from "node:crypto";
import type { Server } from "../servers.ts";
import type { Blueprint, Compute, GroupSpec } from "./compute.ts";

export interface DeploymentRequest {
  readonly spec: GroupSpec;
  readonly name: string;
  readonly replicas: number;
  /** Set when an autoscaler owns the size: `replicas` is then ignored, and a new deployment starts at this. */
  readonly autoscalerMinimum: number | null;
  /** Set by a driver that makes a server group for each node group. */
  readonly serverGroupName?: string;
  /** Set by a driver that looks up the flavor and the image's `os_distro` at every change. Both look up the image. */
  readonly validates?: boolean;
  /** Set if this change writes the image again. Machines of another image are then replaced, with this surge. */
  readonly rolloutSurge?: 0 | 1 | null;
}

/** How the operator has set up the helm driver. */
export interface HelmSettings {
  /** How long `helm upgrade` runs. Another upgrade of the same release fails meanwhile. */
  upgradeMs: number;
  /** The default of the label `auto_scaling_enabled`. */
  autoscalesByDefault: boolean;
  /** The driver passes each group's image to the chart, which no release of it does. */
  bootsGroupImages: boolean;
}

const DEFAULT_HELM_SETTINGS: HelmSettings = { upgradeMs: 0, autoscalesByDefault: false, bootsGroupImages: false };
const SERVER_GROUP_CACHE_MS = 300_000;

export type Phase = "ScalingUp" | "ScalingDown" | "Running";

interface Machine {
  readonly name: string;
  readonly imageId: string;
  /** Missing for as long as Nova refuses to make it. */
  server?: Server;
  /** Carries the delete-machine annotation. */
  marked: boolean;
  deleting: boolean;
}

interface Deployment {
  blueprint: Blueprint;
  surge: number;
  machinePrefix: string;
  machines: Machine[];
  replicas: number;
  state: "wanted" | "deleting" | "stuck";
}

const SUFFIX_ALPHABET = "bcdfghjklmnpqrstvwxz2456789";
const suffix = (): string =>
  Array.from({ length: 5 }, () => SUFFIX_ALPHABET[randomInt(SUFFIX_ALPHABET.length)]).join("");
/** As Kubernetes treats `generateName`. */
const generateName = (prefix: string): string => `${prefix}-`.slice(0, 58) + suffix();

const isHealthy = ({ server }: Machine): boolean =>
  server?.status === "ACTIVE" && !server.deleting && server.behaviour.node === undefined;

/** Machines with the delete annotation go first, then unhealthy ones, and then the rest by their random names. */
const byDeletePriority = (a: Machine, b: Machine): number =>
  Number(b.marked) - Number(a.marked) || Number(isHealthy(a)) - Number(isHealthy(b)) || a.name.localeCompare(b.name);

const outdatedMachines = ({ machines, blueprint }: Deployment): Machine[] =>
  machines.filter(({ imageId }) => imageId !== blueprint.image.id);

const isControlPlane = ({ blueprint }: Deployment): boolean =>
  blueprint.nodeLabels["node-role.kubernetes.io/control-plane"] !== undefined;

/** Cluster API's MachineDeployments. Its own drain is left out, so that a pod left on a removed server shows. */
export class ClusterApi {
  readonly helm = { ...DEFAULT_HELM_SETTINGS };
  /** Counts the helm upgrades that failed because another was running. */
  helmConflicts = 0;
  readonly #compute: Compute;
  readonly #serverGroupCache = new Map<string, { readonly id: string; readonly expiresAt: number }>();
  readonly #deployments = new Set<Deployment>();

  constructor(compute: Compute) {
    this.#compute = compute;
  }

  apply(request: DeploymentRequest): void {
    const { spec, name, replicas, autoscalerMinimum, serverGroupName, validates, rolloutSurge = null } = request;
    const image = this.#compute.inventory.resolveImage(spec.image);
    if (validates) this.#compute.inventory.resolveFlavor(spec.flavor);
    if (validates && !image.properties.os_distro)
      throw new Error(`Image ${spec.image} doesn't contain os_distro field.`);
    const existing = this.#find(spec.cluster, spec.group);
    if (existing) {
      if (rolloutSurge !== null && image !== existing.blueprint.image) {
        const blueprint = { ...existing.blueprint, image };
        Object.assign(existing, { blueprint, surge: rolloutSurge, machinePrefix: generateName(name) });
      }
      if (autoscalerMinimum === null) existing.replicas = replicas;
      existing.state = "wanted";
    } else {
      const blueprint = this.#compute.resolve(spec);
      const serverGroupId = serverGroupName && this.#ensureServerGroup(spec, serverGroupName);
      this.#deployments.add({
        blueprint: { ...blueprint, serverGroupId },
        machinePrefix: generateName(name),
        machines: [],
        surge: 0,
        replicas: this.#compute.seeding.has(spec.cluster) ? replicas : (autoscalerMinimum ?? replicas),
        state: "wanted",
      });
    }
    this.advance();
  }

  /** Like the vexxhost driver, this fails at the first machine with no provider id and keeps earlier annotations. */
  mark(cluster: string, group: string, serverIds: readonly string[]): void {
    for (const machine of this.#find(cluster, group)?.machines ?? []) {
      const { server } = machine;
      if (!server || server.status === "BUILD" || server.status === "ERROR") throw new Error("'providerID'");
      if (serverIds.includes(server.id)) machine.marked = true;
    }
  }

  delete(cluster: string, group: string): void {
    const deployment = this.#find(cluster, group);
    if (deployment) deployment.state = this.#compute.faults.stuckDelete?.(group) ? "stuck" : "deleting";
    this.advance();
  }

  replicas(cluster: string, group: string): number | undefined {
    const deployment = this.#find(cluster, group);
    return deployment?.state === "wanted" ? deployment.replicas : undefined;
  }

  /** As an autoscaler in the management cluster does, unknown to Magnum. */
  scale(cluster: string, group: string, replicas: number): void {
    const deployment = this.#find(cluster, group);
    if (deployment) deployment.replicas = replicas;
    this.advance();
  }

  /** By group. A bad machine keeps its deployment in ScalingUp for ever. */
  phases(cluster: string): Record<string, Phase> {
    const deployments = [...this.#deployments].filter(({ blueprint }) => blueprint.cluster === cluster);
    return Object.fromEntries(deployments.map((deployment) => [deployment.blueprint.group, phaseOf(deployment)]));
  }

  advance(): void {
    for (const deployment of this.#deployments) {
      this.#reconcile(deployment);
      if (deployment.state === "deleting" && deployment.machines.length === 0) this.#drop(deployment);
    }
  }

  /** Drops the deployments of one cluster, or of all, and leaves their servers alone. */
  forget(cluster?: string): void {
    if (cluster === undefined) {
      Object.assign(this.helm, DEFAULT_HELM_SETTINGS);
      this.helmConflicts = 0;
    }
    for (const deployment of this.#deployments) {
      if (cluster === undefined || deployment.blueprint.cluster === cluster) this.#drop(deployment);
    }
  }

  /** Like the vexxhost driver, this keeps an id in its cache after that server group has been deleted. */
  #ensureServerGroup(spec: GroupSpec, name: string): string {
    const cached = this.#serverGroupCache.get(name);
    if (cached && cached.expiresAt > Date.now()) return cached.id;
    const id = this.#compute.createServerGroupFor(spec, name);
    this.#serverGroupCache.set(name, { id, expiresAt: Date.now() + SERVER_GROUP_CACHE_MS });
    return id;
  }

  #drop(deployment: Deployment): void {
    this.#compute.serverGroups.delete(deployment.blueprint.serverGroupId ?? "");
    this.#deployments.delete(deployment);
  }

  #reconcile(deployment: Deployment): void {
    const replicas = deployment.state === "wanted" ? deployment.replicas + this.#replaceNextMachine(deployment) : 0;
    // A server that someone deleted by hand takes its machine with it, and so is rebuilt under a new name.
    const present = deployment.machines.filter(({ server }) => !server || this.#compute.exists(server));
    const staying = present.filter(({ deleting }) => !deleting).sort(byDeletePriority);
    for (const machine of staying.slice(0, Math.max(0, staying.length - replicas))) machine.deleting = true;
    // The deletion of a locked server is tried again for ever.
    for (const { server, deleting } of present) {
      if (deleting && server && !this.#compute.isLocked(server)) this.#compute.servers.remove(server.id);
    }
    const machines = present.filter(({ server, deleting }) => server !== undefined || !deleting);
    while (machines.length < replicas) {
      const imageId = deployment.blueprint.image.id;
      machines.push({ name: generateName(deployment.machinePrefix), imageId, marked: false, deleting: false });
    }
    for (const machine of machines.filter(({ server }) => !server)) {
      const launch = this.#compute.launch(machine.name, deployment.blueprint);
      if ("server" in launch) machine.server = launch.server;
    }
    deployment.machines = machines;
  }

  /**
   * Takes one step of a rolling update, and returns the surge that it needs now. Workers wait for the control plane:
   * https://cluster-api.sigs.k8s.io/tasks/experimental-features/machineset-preflight-checks
   */
  #replaceNextMachine(deployment: Deployment): number {
    const { machines, replicas, surge, blueprint } = deployment;
    const next = outdatedMachines(deployment).find(({ deleting }) => !deleting);
    const awaitsControlPlane = [...this.#deployments].some(
      (other) =>
        other !== deployment &&
        other.blueprint.cluster === blueprint.cluster &&
        isControlPlane(other) &&
        outdatedMachines(other).length > 0,
    );
    if (!next || awaitsControlPlane) return 0;
    if (machines.filter((machine) => !machine.deleting && isHealthy(machine)).length < replicas + surge) return surge;
    next.deleting = true;
    return 0;
  }

  #find(cluster: string, group: string): Deployment | undefined {
    return this.#deployments
      .values()
      .find(({ blueprint }) => blueprint.cluster === cluster && blueprint.group === group);
  }
}

function phaseOf(deployment: Deployment): Phase {
  const { machines, replicas } = deployment;
  if (machines.filter(isHealthy).length < replicas || outdatedMachines(deployment).length > 0) return "ScalingUp";
  return machines.length > replicas ? "ScalingDown" : "Running";
}
