import type { Env } from "../../lib/env.ts";
import type {
  ClusterPort,
  ControllerPort,
  ControlPort,
  JournalPort,
  LockPort,
  Ports,
  EventRecorder,
} from "../../engine/ports.ts";
import { createClusterPort } from "./cluster-port.ts";
import { loadKubeconfig } from "./kubeconfig/load.ts";
import { restConfigOf } from "./kubeconfig/rest-config.ts";
import { createControllerPort } from "./autoscalers/index.ts";
import { KubeClient } from "./http/client.ts";
import { Transport } from "./http/transport.ts";
import { ConfigMapJournal } from "./state/journal.ts";
import { LeaseLock } from "./state/lease-lock.ts";
import { createReportStore, type ReportStore } from "./state/report-store.ts";
import { StatusPublisher } from "./control/published-status.ts";
import { createControlClient, type ControlClient } from "./control/client.ts";
import { NodeEventRecorder } from "./events/node-recorder.ts";
import { ProblemEventRecorder } from "./control/problem-events.ts";
import { CommandWatcher } from "./control/command-watcher.ts";

/**
 * Cleanup after an abort must end while the lock is valid. The lock is trusted for 10 s after a renewal, and the last
 * renewal may be 4 s old, which leaves 6 s.
 */
const AFTER_ABORT_MS = 6000;
/** No run waits longer than this for one call about its report. */
const REPORT_CALL_MS = 5000;

export interface KubernetesOptions {
  /** This is a path or the kubeconfig's text. The default is the files in KUBECONFIG, or else ~/.kube/config. */
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  readonly env: Env;
  readonly signal: AbortSignal;
  /** Other runners see this name as the holder of the lock. */
  readonly identity: string;
}

export interface KubernetesConnection {
  readonly cluster: ClusterPort;
  readonly journal: JournalPort;
  readonly reports: ReportStore;
  readonly lock: LockPort;
  readonly control: ControlPort;
  readonly controllers: ControllerPort;
  readonly eventRecorders: readonly EventRecorder[];
  readonly afterAbort: NonNullable<Ports["afterAbort"]>;
  readonly controlClient: ControlClient;
  /** Ports that only some runs need, such as those of hooks, are built from this client. */
  readonly api: KubeClient;
  /** The API server's URL. */
  readonly server: string;
  /** Ends the watches, releases the lock if it is still held, and drops the connections. */
  close(): Promise<void>;
}

/** Reads and checks the kubeconfig. Nothing is sent, and no plugin is run, until a port is used. */
export function connectKubernetes(options: KubernetesOptions): Promise<KubernetesConnection> {
  return new Promise((resolve) => resolve(connect(options)));
}

function connect({ kubeconfig, context, env, signal, identity }: KubernetesOptions): KubernetesConnection {
  const restConfig = restConfigOf(loadKubeconfig(kubeconfig, env), context, env);
  const transport = new Transport(restConfig, env);
  const closing = new AbortController();
  const api = new KubeClient(transport, AbortSignal.any([signal, closing.signal]));
  const lock = new LeaseLock(api, identity);
  const commandWatcher = new CommandWatcher(api);
  const statusPublisher = new StatusPublisher();
  lock.extraAnnotations = () => statusPublisher.annotations();
  return {
    cluster: createClusterPort(api),
    journal: new ConfigMapJournal(api),
    // These clients outlive the signal, so that an interrupted run can still save its report.
    reports: createReportStore(
      () => new KubeClient(transport, AbortSignal.any([closing.signal, AbortSignal.timeout(REPORT_CALL_MS)])),
    ),
    lock,
    control: commandWatcher,
    controllers: createControllerPort(api),
    eventRecorders: [
      statusPublisher,
      new NodeEventRecorder(api, identity),
      // This client outlives the signal, so that an interrupted run can still publish why it stopped.
      new ProblemEventRecorder(new KubeClient(transport, closing.signal), identity),
      commandWatcher,
    ],
    afterAbort() {
      const cleanupClient = new KubeClient(transport, AbortSignal.timeout(AFTER_ABORT_MS));
      return { cluster: createClusterPort(cleanupClient), controllers: createControllerPort(cleanupClient) };
    },
    controlClient: createControlClient(api),
    api,
    server: restConfig.server,
    async close() {
      closing.abort();
      await lock.release();
      await transport.close();
    },
  };
}
