/** Reads one Cluster and its Machines in the management cluster, and sets and removes their hooks. */
import type { ManagementClient } from "../../clients/cluster-api/index.ts";
import {
  CLUSTER,
  CLUSTER_NAME_LABEL,
  MACHINE,
  PAUSED_ANNOTATION,
  type RawCluster,
  type RawMachine,
  SKIP_DETACH_ANNOTATION,
  SKIP_DRAIN_ANNOTATION,
} from "../../clients/cluster-api/objects.ts";
import { ignoring, isNotFound } from "../../clients/kubernetes/http/errors.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { clusterApiClusterOf } from "../../engine/model/well-known.ts";
import { ConfigError } from "../../lib/errors.ts";
import { HOOK_ANNOTATION, type Machine, machineOf, nodeOfMachine } from "./machine.ts";

const OWNER = "node-rollout";

const RIGHTS = [
  ["get", CLUSTER, "clusters"],
  ["list", MACHINE, "machines"],
  ["patch", MACHINE, "machines"],
] as const;

export interface ClusterState {
  readonly isPaused: boolean;
  readonly isDeleting: boolean;
}

export class ClusterMachines {
  readonly #client: ManagementClient;
  readonly #namespace: string;
  readonly #name: string;

  /** A `reference` without a namespace is in that of the kubeconfig's context, as it is for kubectl. */
  constructor(client: ManagementClient, reference: string) {
    const slash = reference.indexOf("/");
    this.#client = client;
    this.#namespace = slash < 0 ? client.defaultNamespace : reference.slice(0, slash);
    this.#name = reference.slice(slash + 1);
  }

  get reference(): string {
    return `${this.#namespace}/${this.#name}`;
  }

  /** This command does what `removeAllHooks` does. */
  get removalCommand(): string {
    return `kubectl annotate machines -n ${this.#namespace} -l ${CLUSTER_NAME_LABEL}=${this.#name} ${HOOK_ANNOTATION}-`;
  }

  /** Throws a ConfigError if a right is missing, or if these are not the Cluster's nodes. It changes nothing. */
  async check(nodes: readonly Node[]): Promise<void> {
    const allowed = await Promise.all(RIGHTS.map(([verb, kind]) => this.#client.may(verb, kind, this.#namespace)));
    const missing = RIGHTS.filter((_, index) => !allowed[index]).map(([verb, , plural]) => `${verb} on ${plural}`);
    const actual = nodes.map(clusterApiClusterOf).find(Boolean) ?? this.reference;
    const hint = actual === this.reference ? "" : ` The agent's nodes belong to ${actual}.`;
    if (missing.length > 0) {
      const message = `its user lacks rights in namespace ${this.#namespace}: ${missing.join(", ")}. Grant them.${hint}`;
      throw new ConfigError([{ path: "managementKubeconfig", message, reason: "KubernetesForbidden" }]);
    }
    await this.readCluster(hint);
    // With another cluster's nodes, every Machine would look dead.
    if ((await this.list()).some((machine) => nodeOfMachine(machine, nodes))) return;
    const message =
      `no Machine of Cluster ${this.reference} at ${this.#client.server} is a node of the agent's cluster. ` +
      `Check this key and managementKubeconfig.${hint}`;
    throw new ConfigError([{ path: "cluster", message, reason: "ClusterMismatch" }]);
  }

  async readCluster(hint = ""): Promise<ClusterState> {
    const cluster = await this.#client.object<RawCluster>(CLUSTER, this.#namespace, this.#name).read();
    if (!cluster) {
      const message =
        `the management cluster at ${this.#client.server} has no Cluster ${this.reference}. ` +
        `Check this key and managementKubeconfig, which has to change after "clusterctl move".${hint}`;
      throw new ConfigError([{ path: "cluster", message, reason: "ClusterNotFound" }]);
    }
    const { annotations = {}, deletionTimestamp } = cluster.metadata;
    const isPaused = cluster.spec.paused === true || PAUSED_ANNOTATION in annotations;
    return { isPaused, isDeleting: deletionTimestamp !== undefined };
  }

  async list(): Promise<Machine[]> {
    const selector = `${CLUSTER_NAME_LABEL}=${this.#name}`;
    return (await this.#client.list<RawMachine>(MACHINE, this.#namespace, selector)).map(machineOf);
  }

  /**
   * The hook goes on the Machine and not on its template, which somebody else owns. Cluster API's server-side apply of
   * the template's annotations leaves alone a key that another field manager has set.
   */
  addHook(machine: Machine): Promise<void> {
    return this.#annotate(machine, { [HOOK_ANNOTATION]: OWNER });
  }

  /** Cluster API then drains the node in its own way. */
  removeHook(machine: Machine): Promise<void> {
    return this.#annotate(machine, { [HOOK_ANNOTATION]: null });
  }

  /** Cluster API's own drain is skipped, because it would wait for the pods that ours was told to leave. */
  releaseDrained(machine: Machine): Promise<void> {
    const skips = { [SKIP_DRAIN_ANNOTATION]: OWNER, [SKIP_DETACH_ANNOTATION]: OWNER };
    return this.#annotate(machine, { [HOOK_ANNOTATION]: null, ...skips });
  }

  /** It lists again after each pass, as a replica that is still stopping may have added a hook meanwhile. */
  async removeAllHooks(): Promise<void> {
    for (;;) {
      const hooked = (await this.list()).filter(({ hasHook }) => hasHook);
      if (hooked.length === 0) return;
      await Promise.all(hooked.map((machine) => this.removeHook(machine)));
    }
  }

  /** The uid makes the patch fail on another Machine that has taken the name. */
  async #annotate({ name, uid }: Machine, annotations: Readonly<Record<string, string | null>>): Promise<void> {
    const object = this.#client.object(MACHINE, this.#namespace, name);
    await object.patch({ metadata: { uid, annotations } }).catch(ignoring(isNotFound));
  }
}
