/** Drains the nodes of Heat stacks while Heat waits at a hook. */
import { openEtcd } from "../../clients/etcd/index.ts";
import { HeatStacks } from "../../clients/openstack/heat-stacks.ts";
import type { Clock } from "../../engine/ports.ts";
import { adapters, cloudOf, Connections, connectPools, DaemonSetReader } from "../../service/index.ts";
import { DrainManager } from "./drains.ts";
import { HeatLedger } from "./ledger.ts";
import type { HeatRequest } from "./request.ts";
import { RootStacks } from "./root-stacks.ts";
import { HeatWatcher } from "./watcher.ts";

export type { HeatRequest } from "./request.ts";

/** `trigger` ends the wait early, even if it is called before the wait begins. */
class WakeUp {
  #isTriggered = false;
  #wake: (() => void) | undefined;

  readonly trigger = (): void => {
    this.#isTriggered = true;
    this.#wake?.();
  };

  async wait(clock: Clock, ms: number): Promise<void> {
    const cancel = clock.after(ms, this.trigger);
    if (!this.#isTriggered) await new Promise<void>((resolve) => (this.#wake = resolve));
    cancel();
    this.#isTriggered = false;
  }
}

async function pollUntilAborted(watcher: HeatWatcher, wakeUp: WakeUp, request: HeatRequest): Promise<void> {
  const { signal, observer, settings, onState } = request;
  for (let lastReportedError: string | undefined; ;) {
    const state = await watcher.reconcile();
    if (signal.aborted) return;
    if (state.error !== undefined && state.error !== lastReportedError) {
      observer.notice("warning", `The watch of Heat met an error, and goes on: ${state.error}`, state.errorReason);
    }
    lastReportedError = state.error;
    onState?.(state);
    await wakeUp.wait(adapters.clock, settings.pollInterval);
  }
}

/** Resolves after the signal aborts. It rejects only at the start, before anything has changed. */
export async function watchHeat(request: HeatRequest): Promise<void> {
  const { signal, settings, observer } = request;
  const { clock } = adapters;
  const connections = new Connections(adapters, request, signal);
  const own = connectPools();
  const wakeUp = new WakeUp();
  signal.addEventListener("abort", wakeUp.trigger);
  try {
    const [cloud, { cluster, journal, api }] = await Promise.all([cloudOf(connections), connections.kubernetes()]);
    const heat = new HeatStacks(cloud.session);
    const roots = await RootStacks.open(cloud, heat, request);
    await cluster.version();
    const drains = new DrainManager(request, request.guards ?? own.guards, clock, wakeUp.trigger);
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
    await pollUntilAborted(new HeatWatcher(deps, roots), wakeUp, request);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    signal.removeEventListener("abort", wakeUp.trigger);
    await Promise.all([own.shutdown(), connections.close()]);
  }
}
