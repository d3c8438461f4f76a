/**
 * The built-in hooks reach the cloud and the cluster through these ports. Like the engine's ports, they throw
 * RolloutErrors.
 */
import type { JobSpec, PodMatch } from "../config/schema/hook-kinds.ts";

export interface BalancerPool {
  readonly id: string;
  /** This is the pool's id if the pool has no name. */
  readonly name: string;
  readonly balancerId: string;
  readonly monitored: boolean;
}

export interface Balancer {
  readonly name: string;
  /** Octavia's provisioning status. Only an ACTIVE balancer takes a change. */
  readonly status: string;
  readonly hasWeights: boolean;
  /** A Kubernetes cloud controller made it, and would undo any change to its members. */
  readonly servesKubernetes: boolean;
}

export interface MemberSettings {
  readonly weight: number;
  readonly enabled: boolean;
  readonly tags: readonly string[];
}

export interface NewMember extends MemberSettings {
  readonly name: string;
  readonly address: string;
  readonly port: number;
  readonly subnetId: string | undefined;
  readonly monitorPort: number | undefined;
}

export interface BalancerMember extends NewMember {
  readonly id: string;
  readonly backup: boolean;
  /** Octavia's provisioning status, such as PENDING_UPDATE. */
  readonly status: string;
  /** Octavia's operating status, such as ONLINE. */
  readonly health: string;
}

/** A write resolves once it is accepted, or if its member is gone. A busy balancer is a transient error. */
export interface BalancerPort {
  /** Finds pools by id or name. There is more than one only if several share the name. */
  findPools(reference: string): Promise<BalancerPool[]>;
  poolsOf(balancerId: string): Promise<BalancerPool[]>;
  readBalancer(id: string): Promise<Balancer>;
  members(pool: BalancerPool): Promise<BalancerMember[]>;
  add(pool: BalancerPool, member: NewMember): Promise<void>;
  update(pool: BalancerPool, memberId: string, settings: Partial<MemberSettings>): Promise<void>;
  remove(pool: BalancerPool, memberId: string): Promise<void>;
  /** Returns false only if the cloud itself says that the server is gone. */
  serverExists(id: string): Promise<boolean>;
}

export interface BackendNode {
  readonly name: string;
  readonly addresses: readonly string[];
  /** It has the label that keeps it out of the load balancers of Services. */
  readonly excluded: boolean;
}

export interface LoadBalancerService {
  /** This is absent until the cloud controller has created the load balancer. */
  readonly balancerId: string | undefined;
  readonly nodePorts: readonly number[];
  /** With `externalTrafficPolicy: Local`, a node serves only while it runs one of these pods. */
  readonly localPods: PodMatch | undefined;
}

export interface BackendPort {
  nodes(): Promise<BackendNode[]>;
  /** The names of the nodes on which such a pod is Ready and not terminating. */
  nodesRunning(pods: PodMatch): Promise<Set<string>>;
  /** The id is `namespace/name`. */
  service(id: string): Promise<LoadBalancerService | undefined>;
  /** Sets the label, unless it is there. */
  exclude(node: string): Promise<void>;
  /** Undoes `exclude`. It never removes a label that somebody else has set. */
  include(node: string): Promise<void>;
}

export interface JobRequest {
  readonly name: string;
  readonly pool: string;
  readonly spec: JobSpec;
  /** The event is about this node. With `onNode` the Job runs there, and otherwise anywhere but there. */
  readonly node: string | undefined;
  readonly env: Readonly<Record<string, string>>;
  readonly deadlineMs: number;
}

export interface JobState {
  readonly phase: "running" | "succeeded" | "failed" | "deleting";
  /** Kubernetes' reason for a failure. */
  readonly reason?: string | undefined;
}

export interface JobDiagnostics {
  /** This describes the state of the Job's pod, such as "exited with status 3". */
  readonly summary: string;
  readonly log: string;
}

export interface JobPort {
  /** Has the API server validate the Job without storing it. */
  dryRun(job: JobRequest): Promise<void>;
  /** Succeeds if the Job already exists. */
  create(job: JobRequest): Promise<void>;
  read(job: JobRequest): Promise<JobState | undefined>;
  diagnostics(job: JobRequest): Promise<JobDiagnostics>;
  /** Deletes the Job with its pods, and succeeds if it is already gone. */
  remove(job: JobRequest): Promise<void>;
  removeAll(namespace: string, pool: string): Promise<void>;
}

/** Each port is opened on first use. */
export interface HookServices {
  /** These are the load balancers of the cloud that this node pool is in. */
  balancers(pool: string): Promise<BalancerPort>;
  backends(): Promise<BackendPort>;
  jobs(): Promise<JobPort>;
}
