/** The service knows a driver only through these interfaces. docs/contributing/writing-a-driver.md explains them. */
import type { z } from "zod";
import type { KubeClient } from "../clients/kubernetes/http/client.ts";
import type { ClusterAccess } from "../config/cluster-access.ts";
import type { BasePoolConfig, BasePoolSpec, ParsedBasePool } from "../config/schema/base-pool.ts";
import type { Outcome, ProgressObserver } from "../engine/goal.ts";
import type { Journal, Template } from "../engine/journal.ts";
import type { CloudView, Flavor, Group, GroupSettings, Image, Member } from "../engine/model/cloud.ts";
import type { Node } from "../engine/model/cluster.ts";
import type { DriverRules } from "../engine/model/driver-rules.ts";
import type { PoolDriver } from "../engine/ports.ts";
import type { BalancerPort } from "../hooks/ports.ts";
import type { Env } from "../lib/env.ts";
import type { FieldError, Problem } from "../lib/errors.ts";

export interface Cluster {
  /** Front ends store this id. Pools whose clusters have the same id share one loop and one lock. */
  readonly uuid: string;
  readonly name: string;
  /** The name of the driver that found the cluster. That driver's groups are always read, even if no pool uses it. */
  readonly driver: string;
  /** No API lists this cluster. It is only a name, so finding it says nothing about the credentials. */
  readonly standalone?: true;
}

/**
 * Describes what a driver's credentials can see. A missing resource counts as deleted only if the project and the
 * region are the same as before.
 */
export interface Login {
  readonly projectId: string;
  readonly region: string;
  /** Describes for a message which credentials were used. */
  readonly source: string;
}

export interface ClientOptions {
  readonly access: ClusterAccess;
  readonly env: Env;
  readonly cwd: string;
}

export interface Client {
  close(): Promise<void> | void;
}

/** Logs in to an API. Drivers that use the same function share one login. */
export type ClientFactory<T extends Client> = (options: ClientOptions, signal: AbortSignal) => Promise<T>;

/** The connections that the service lends a driver. Each is opened on first use, and the service closes it. */
export interface DriverContext {
  client<T extends Client>(factory: ClientFactory<T>): Promise<T>;
  /** The cluster whose nodes are replaced. `server` is the URL of its API server. */
  kubernetes(): Promise<{ readonly api: KubeClient; readonly server: string }>;
}

/** A pool as the service describes it to its driver. A driver's `preflight` may add optional fields of its own. */
export interface DriverPool {
  /** The name of the driver. */
  readonly driver: string;
  readonly name: string;
  /** The journal as it was before the run. */
  readonly journal?: Journal | undefined;
  /** The present spec, and then any earlier one. It is empty for a pool that is known only from its journal. */
  readonly specs: readonly BasePoolSpec[];
}

/** The engine's port for all of a driver's groups in one cluster. */
export interface ClusterDriver extends PoolDriver {
  /** Only a driver whose cloud does not remember what a group boots has to be told of its pools. */
  registerPools?(pools: readonly DriverPool[]): void;
}

export interface TemplateRequest {
  readonly spec: BasePoolSpec;
  /** The id that this same `spec.image` resolved to earlier. It is used if the journal records none. */
  readonly imageId?: string | undefined;
  readonly journal: Journal | undefined;
}

export interface ResolvedTemplate {
  readonly template: Template;
  readonly imageKubernetesVersion: string | undefined;
  readonly rollbackBlockedReason?: string | undefined;
  /** Why no server can boot from the template. They refuse only a change that needs one. */
  readonly bootErrors?: readonly FieldError[] | undefined;
  /** Comes from the driver's preflight. See `PreparedPool`. */
  readonly equivalentHash?: string | undefined;
}

export interface ObserveRequest {
  /** Requests that pass the same array may share one read of the cloud. */
  readonly nodes: readonly Node[];
  /** This driver's pools: first those that the caller acts on, and then all that have a journal. */
  readonly pools: readonly DriverPool[];
}

export interface PoolChange {
  readonly pool: DriverPool;
  readonly spec: BasePoolSpec;
  readonly template: Template;
  /** These servers are swapped, because the operator named them, or because they are too old or down. */
  readonly replacing: readonly string[];
  /** With `inPlace`, every server is updated, whatever it runs. */
  readonly updatesAll?: boolean | undefined;
  readonly nodes: readonly Node[];
  /** Reads the groups of all the cluster's drivers. */
  readView(): Promise<CloudView>;
}

export interface PreparedPool {
  readonly pool: DriverPool;
  readonly warnings: readonly Problem[];
  /** Like those of `ResolvedTemplate`. */
  readonly bootErrors?: readonly FieldError[] | undefined;
  readonly rollbackBlockedReason?: string | undefined;
  /** The hash of a recorded template from which the new one differs only in spelling, or in what the cloud ignores. */
  readonly equivalentHash?: string | undefined;
  /** The changed keys that the cloud ignores. */
  readonly ignoredKeys?: readonly string[] | undefined;
  /** The service adds this: the new template, spelled as the last applied one is wherever that means the same. */
  readonly respelled?: Template | undefined;
}

export interface ImportRequest {
  readonly nodes: readonly Node[];
  /** The text of each journal, by pool. */
  readonly journals: ReadonlyMap<string, string>;
  readonly view: CloudView;
}

export interface SuccessorRequest {
  readonly nodes: readonly Node[];
  /** These groups of another driver have servers, and can boot no other image than `imageId`. */
  readonly groups: readonly Group[];
  readonly imageId: string;
  readonly takenNames: ReadonlySet<string>;
}

export type ImportedConfig = BasePoolConfig & Readonly<Record<string, unknown>>;

export type ImportProposal =
  | { readonly kind: "adopt"; readonly pool: string; readonly config: ImportedConfig; readonly imageName: string }
  /** The pool has new servers like those of the group, and takes its pods once that is deleted. */
  | {
      readonly kind: "succeed";
      readonly pool: string;
      readonly group: string;
      readonly config: ImportedConfig;
      readonly imageName: string;
    }
  | { readonly kind: "skip"; readonly group: string; readonly reason: string }
  | { readonly kind: "skip"; readonly server: string; readonly reason: string };

/** A driver with its connections. Only `openCluster`'s driver and `cleanUp` may write. */
export interface DriverSession {
  login(): Promise<Login>;
  /**
   * Returns undefined only if the cloud says that there is no such cluster. `pools` is empty unless the driver has
   * `ownsCluster`, and then holds its pools that have a journal.
   */
  findCluster(reference: string, pools: readonly DriverPool[]): Promise<Cluster | undefined>;
  /** Like `findCluster`, but throws a ConfigError that lists the choices. */
  requireCluster(reference: string, pools: readonly DriverPool[]): Promise<Cluster>;
  /** Throws a ConfigError with every reference that does not resolve. */
  resolveTemplate(request: TemplateRequest): Promise<ResolvedTemplate>;
  /** Returns the reasons why no server could boot from this template any more. */
  bootErrors(template: Template): Promise<readonly FieldError[]>;
  image(reference: string): Promise<Image>;
  /** Returns a later upload under the name that is pinned to this template's image, if there is one. */
  newerImage?(template: Template): Promise<Image | undefined>;
  /**
   * Lists specs that name the same resources as this one, with the likeliest for `earlier` first. A driver needs this if
   * its hash covers a reference that may be a name or an id.
   */
  referenceSpellings?(spec: BasePoolSpec, earlier: Template): Promise<readonly BasePoolSpec[]>;
  /** Reads the groups, and throws a ConfigError if the kubeconfig or the credentials are for another cluster. */
  observe(cluster: Cluster, request: ObserveRequest): Promise<CloudView>;
  /** Reads the groups from the cloud alone, for when no journal or state knows of them. */
  listGroups(clusterReference: string): Promise<Group[]>;
  /** Reads any server that the credentials can see. Returns undefined only if the cloud says that it does not exist. */
  readServer(id: string): Promise<Member | undefined>;
  /** Runs the driver's own checks, and finds what the pool adopts. Throws a ConfigError to refuse the change. */
  preflight(cluster: Cluster, change: PoolChange): Promise<PreparedPool>;
  openCluster(cluster: Cluster): Promise<ClusterDriver>;
  /** Runs after every run of a pool, whatever its outcome. It reports its failures as notices. */
  cleanUp?(cluster: Cluster, pool: DriverPool, outcome: Outcome, observer: ProgressObserver): Promise<void>;
  proposeImports(cluster: Cluster, request: ImportRequest): Promise<ImportProposal[]>;
  /** A driver that shares clusters can offer pools to take the place of groups whose image cannot change. */
  proposeSuccessors?(cluster: Cluster, request: SuccessorRequest): Promise<ImportProposal[]>;
  /** The cloud's load balancers, for the hooks that take a node out of them. */
  loadBalancers?(): Promise<BalancerPort>;
}

export interface DriverConfig<Keys extends z.ZodRawShape> {
  /** The pool key whose presence selects this driver. The default driver has none. */
  readonly selector?: string;
  /** The keys that this driver adds to a pool. Each must be optional or have a default. */
  readonly keys: Keys;
  /** Stricter schemas for keys that every pool has. They apply to this driver's pools only. */
  readonly baseKeys?: z.ZodRawShape;
  /** The paths below a pool that may hold credentials. They are stored as secrets, and never sent to an agent. */
  readonly secretPaths: readonly (readonly string[])[];
  /** The schemas of the keys that hold those paths, as an agent's own spec gives them. */
  readonly agentKeys?: z.ZodRawShape;
  /** Finds keys that are wrong together. It is called for every pool, and `selected` is that pool's driver. */
  errors(pool: ParsedBasePool, selected: Pick<DriverPlugin, "name" | "title">): FieldError[];
}

/** Everything here but `connect` is pure, so that reading a config opens no connection. */
export interface DriverPlugin<Keys extends z.ZodRawShape = z.ZodRawShape> {
  readonly name: string;
  /** The name in messages, such as "Magnum". */
  readonly title: string;
  /** Messages about a manual clean-up use these: the commands for one group, and how to remove a whole pool. */
  readonly manual: { readonly show: string; readonly delete: string; readonly removePool: string };
  /** True if the driver's pools can live in a cluster that another driver found. Its views must then set `forPool`. */
  readonly sharesClusters: boolean;
  readonly config: DriverConfig<Keys>;
  readonly rules: Omit<DriverRules, "foreignGroupError">;
  /** The template's hash is stored in group names, so it must never change for an existing config. */
  buildTemplate(spec: BasePoolSpec, imageId: string, flavor: Flavor): Template;
  /**
   * The values of `flavor` and of the driver's own keys that this template records. Each takes the place of the whole
   * value in a config, and undefined removes it. A section that also holds secrets is therefore given key by key, under
   * paths such as "nova.networks", so that its secrets stay as they are.
   */
  configOf(template: Template): Readonly<Record<string, unknown>>;
  /** The secret keys whose values in this spec are not those that the template was made with. */
  changedSecrets?(spec: BasePoolSpec, template: Template): string[];
  /** Whether these keys of another pool's config, which has no secrets, are enough to work out its hash. */
  canHash(partialConfig: Readonly<Record<string, unknown>>): boolean;
  /** Returns the `Member.id` in a Node's provider id, or undefined if the provider id has another driver's form. */
  serverIdOf(providerId: string, node: Pick<Node, "annotations">): string | undefined;
  /** The group that a Node's own labels name, if the driver's nodes have such a label. */
  groupOfNode?(node: Node): string | undefined;
  /** Recognizes the driver's groups, and so its journals, by their settings. The default driver gets all the others. */
  ownsSettings?(settings: GroupSettings): boolean;
  /** Whether this driver should find the cluster when no pool's config says so. `pools` are its journaled ones. */
  ownsCluster?(reference: string, pools: readonly DriverPool[]): boolean;
  /** Whether the name's form or the nodes show the cluster to be this driver's. It is asked if nothing else tells. */
  recognizesCluster?(reference: string, nodes: readonly Node[]): boolean;
  /** Whether an import of a cluster with these nodes should begin with this driver. */
  canImport?(nodes: readonly Node[]): boolean;
  /** This must open no connection. The session logs in when one of its methods needs to. */
  connect(context: DriverContext): Promise<DriverSession>;
}
