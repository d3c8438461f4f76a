import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import type { ReportStore } from "../../clients/kubernetes/state/report-store.ts";
import type { Client, ClientFactory, DriverSession } from "../../drivers/plugin.ts";
import type { DriverRegistry } from "../../drivers/registry.ts";
import type { Goal, ProgressObserver, Outcome } from "../../engine/goal.ts";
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
  EventRecorder,
} from "../../engine/ports.ts";
import type { ClusterAccess, ProcessEnvironment } from "../requests.ts";

export interface ConnectionConfig extends ProcessEnvironment {
  readonly access: ClusterAccess;
}

export interface KubernetesPorts {
  readonly cluster: ClusterPort;
  readonly journal: JournalPort;
  readonly reports?: ReportStore;
  readonly lock: LockPort;
  readonly api: KubeClient;
  /** The API server's URL. */
  readonly server: string;
  readonly control?: ControlPort;
  readonly controllers?: ControllerPort;
  readonly eventRecorders: readonly EventRecorder[];
  readonly afterAbort?: Ports["afterAbort"];
  close(): Promise<void> | void;
}

export interface RolloutLoop {
  readonly accepting: boolean;
  readonly finished: Promise<void>;
  join(goal: Goal, observer: ProgressObserver, signal?: AbortSignal): Promise<Outcome>;
}

/** A run's connections, each opened on first use. */
export interface LazyConnections {
  /** Resolves to undefined for a goal that has no driver of its own, such as a guard's. */
  driverOf(pool: string): Promise<DriverSession | undefined>;
  kubernetes(): Promise<KubernetesPorts>;
}

/** The service reaches the outside only through these, so that tests can replace them. */
export interface Adapters {
  readonly clock: Clock;
  readonly drivers: DriverRegistry;
  /** The history gives this name to whoever runs a rollout, in place of the user or the CI job. */
  readonly runner?: string | undefined;
  openClient<T extends Client>(
    factory: ClientFactory<T>,
    connectionConfig: ConnectionConfig,
    signal: AbortSignal,
  ): Promise<T>;
  kubernetes(connectionConfig: ConnectionConfig, signal: AbortSignal): Promise<KubernetesPorts>;
  hooks(connectionConfig: ConnectionConfig, signal: AbortSignal, connections: LazyConnections): HookPort;
  etcd?(connectionConfig: ConnectionConfig, signal: AbortSignal): EtcdPort;
  /** Starts a process that cleans up after the run if this one is killed. Returns the function that stops it. */
  watchdog?(connectionConfig: ConnectionConfig): () => void;
  loop(ports: Ports, options: { cluster: string; signal: AbortSignal }): Promise<RolloutLoop>;
}
