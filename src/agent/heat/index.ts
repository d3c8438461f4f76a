/** Drains the nodes of Heat stacks while Heat waits at a hook. */
import { openEtcd } from "../../clients/etcd/index.ts";
import { HeatStacks } from "../../clients/openstack/heat-stacks.ts";
import { adapters, cloudOf, Connections, connectPools, DaemonSetReader } from "../../service/index.ts";
import { DrainManager } from "../drains/drain-manager.ts";
import { Poller } from "../drains/polling.ts";
import { HeatLedger } from "./ledger.ts";
import type { HeatRequest } from "./request.ts";
import { RootStacks } from "./root-stacks.ts";
import { HeatWatcher } from "./watcher.ts";

export type { HeatRequest } from "./request.ts";

const WAY_OUT = 'Under Heat, only "openstack stack hook clear" lets a server go undrained.';

/** Resolves after the signal aborts. It rejects only at the start, before anything has changed. */
export async function watchHeat(request: HeatRequest): Promise<void> {
  const { signal, settings, observer } = request;
  const { clock } = adapters;
  const connections = new Connections(adapters, request, signal);
  const own = connectPools();
  const poller = new Poller("Heat", clock);
  try {
    const [cloud, { cluster, journal, api }] = await Promise.all([cloudOf(connections), connections.kubernetes()]);
    const heat = new HeatStacks(cloud.session);
    const roots = await RootStacks.open(cloud, heat, request);
    await cluster.version();
    const guards = request.guards ?? own.guards;
    const drains = new DrainManager(request, { guards, clock, onEnd: poller.wakeUp, wayOut: WAY_OUT });
    const etcd = openEtcd(request);
    const deps = {
      settings,
      observer,
      clock,
      cloud,
      heat,
      cluster,
      daemonSets: new DaemonSetReader(cluster, clock),
      journal,
      etcd,
      drains,
      ledger: new HeatLedger(api),
    };
    observer.notice(
      "info",
      `Watching the hooks of ${settings.stacks.join(", ") || `cluster ${request.access.cluster}`} in Heat.`,
    );
    const watcher = new HeatWatcher(deps, roots);
    await poller.run(() => watcher.reconcile(), request);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await Promise.all([own.shutdown(), connections.close()]);
  }
}
