/** Drains the nodes of deleted Machines while Cluster API waits at its pre-drain hook. */
import { connectManagementCluster } from "../../clients/cluster-api/index.ts";
import type { RawNode } from "../../clients/kubernetes/api-types.ts";
import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import { pathOf } from "../../clients/kubernetes/http/paths.ts";
import type { ClusterApiDrainSettings } from "../../config/schema/cluster-api-drain.ts";
import { adapters, Connections, type GuardApi } from "../../service/index.ts";
import { DrainManager } from "../drains/drain-manager.ts";
import { Poller } from "../drains/polling.ts";
import type { WatchRequest } from "../drains/request.ts";
import { ClusterMachines } from "./cluster-machines.ts";
import { machineLedger } from "./ledger.ts";
import { HOOK_ANNOTATION } from "./machine.ts";
import { type ClusterApiState, MachineWatcher } from "./watcher.ts";

const WAY_OUT = `To leave the drain to Cluster API, remove the annotation ${HOOK_ANNOTATION} from the Machine.`;

export interface ClusterApiRequest extends WatchRequest {
  readonly settings: ClusterApiDrainSettings & { readonly cluster: string };
  readonly guards: GuardApi;
  /** Called after each poll. */
  readonly onState: (state: ClusterApiState) => void;
}

async function readReadyChange(api: KubeClient, name: string): Promise<number | undefined> {
  const conditions = (await api.get<RawNode>(pathOf("nodes", { name })))?.status?.conditions;
  const time = conditions?.find(({ type }) => type === "Ready")?.lastTransitionTime;
  return time ? Date.parse(time) : undefined;
}

/** Resolves after the signal aborts. It rejects only at the start, before anything has changed. */
export async function watchClusterApi(request: ClusterApiRequest): Promise<void> {
  const { signal, settings, observer, guards } = request;
  const { clock } = adapters;
  const connections = new Connections(adapters, request, signal);
  try {
    const { cluster, journal, api } = await connections.kubernetes();
    const machines = new ClusterMachines(await connections.client(connectManagementCluster), settings.cluster);
    await machines.check(await cluster.listNodes());
    const poller = new Poller("Cluster API", clock);
    const watcher = new MachineWatcher({
      maxDraining: settings.maxDraining,
      observer,
      clock,
      machines,
      cluster,
      journal,
      readReadyChange: (node) => readReadyChange(api, node),
      ledger: machineLedger(api),
      drains: new DrainManager(request, { guards, clock, onEnd: poller.wakeUp, wayOut: WAY_OUT }),
    });
    observer.notice("info", `Watching the Machines of Cluster ${machines.reference}.`);
    await poller.run(() => watcher.reconcile(), request);
  } finally {
    await connections.close();
  }
}
