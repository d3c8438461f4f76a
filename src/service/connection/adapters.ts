import type { Api } from "../../clients/kubernetes/http/client.ts";
import type { OpenStack } from "../../clients/openstack/index.ts";
import type { Goal, Observer, Outcome } from "../../engine/goal.ts";
import type {
  Clock,
  ClusterPort,
  ControllerPort,
  ControlPort,
  EtcdPort,
  HookPort,
  JournalPort,
  LockPort,
  Ports,
  Witness,
} from "../../engine/ports.ts";
import type { Access, Surroundings } from "../requests.ts";

export interface Place extends Surroundings {
  readonly access: Access;
}

export interface Kubernetes {
  readonly cluster: ClusterPort;
  readonly journal: JournalPort;
  readonly lock: LockPort;
  readonly api: Api;
  /** The API server's URL. */
  readonly server: string;
  readonly control?: ControlPort;
  readonly controllers?: ControllerPort;
  readonly witnesses?: readonly Witness[];
  readonly afterAbort?: Ports["afterAbort"];
  close(): Promise<void> | void;
}

export interface Loop {
  readonly accepting: boolean;
  readonly finished: Promise<void>;
  join(goal: Goal, observer: Observer): Promise<Outcome>;
}

/** A run's connections, each opened on first use. */
export interface Links {
  openStack(): Promise<OpenStack>;
  kubernetes(): Promise<Kubernetes>;
}

/** What connect/ joins together. */
export interface Adapters {
  readonly clock: Clock;
  openStack(place: Place, signal: AbortSignal): Promise<OpenStack>;
  kubernetes(place: Place, signal: AbortSignal): Promise<Kubernetes>;
  hooks(place: Place, signal: AbortSignal, links: Links): HookPort;
  etcd?(place: Place, signal: AbortSignal): EtcdPort;
  /** Has a run wound down should this process be killed. Returns the function that calls that off. */
  watchdog?(place: Place): () => void;
  loop(ports: Ports, options: { cluster: string; signal: AbortSignal }): Promise<Loop>;
}
