/** Drains the nodes of Heat stacks while Heat waits at a hook. */
import { openEtcd } from "../../clients/etcd/index.ts";
import { HeatStacks } from "../../clients/openstack/heat-stacks.ts";
import type { Clock } from "../../engine/ports.ts";
import { Connections } from "../../service/connection/connections.ts";
import { adapters, connectPools } from "../../service/index.ts";
import { Drains } from "./drains.ts";
import { Ledger } from "./ledger.ts";
import type { HeatRequest } from "./request.ts";
import { Roots } from "./root-stacks.ts";
import { Watcher } from "./watcher.ts";

export type { HeatRequest } from "./request.ts";

/** A wait that `ring` cuts short, even if it comes first. */
class Bell {
  #isRung = false;
  #wake: (() => void) | undefined;

  readonly ring = (): void => {
    this.#isRung = true;
    this.#wake?.();
  };

  async wait(clock: Clock, ms: number): Promise<void> {
    const cancel = clock.after(ms, this.ring);
    if (!this.#isRung) await new Promise<void>((resolve) => (this.#wake = resolve));
    cancel();
    this.#isRung = false;
  }
}

async function keepLooking(watcher: Watcher, bell: Bell, request: HeatRequest): Promise<void> {
  const { signal, observer, settings, onState } = request;
  for (let told: string | undefined; ;) {
    const state = await watcher.look();
    if (signal.aborted) return;
    if (state.trouble !== undefined && state.trouble !== told) {
      observer.notice("warning", `The watch of Heat met a fault, and goes on: ${state.trouble}`);
    }
    told = state.trouble;
    onState?.(state);
    await bell.wait(adapters.clock, settings.pollInterval);
  }
}

/** Resolves after the signal aborts. It rejects only at the start, before anything has changed. */
export async function watchHeat(request: HeatRequest): Promise<void> {
  const { signal, settings, observer } = request;
  const { clock } = adapters;
  const connections = new Connections(adapters, request, signal);
  const own = connectPools();
  const bell = new Bell();
  signal.addEventListener("abort", bell.ring);
  try {
    const [cloud, { cluster, journal, api }] = await Promise.all([connections.openStack(), connections.kubernetes()]);
    const heat = new HeatStacks(cloud.session);
    const roots = await Roots.open(cloud, heat, request);
    await cluster.version();
    const drains = new Drains(request, request.guards ?? own.guards, clock, bell.ring);
    const etcd = openEtcd(request);
    const site = { settings, observer, clock, cloud, heat, cluster, journal, etcd, drains, ledger: new Ledger(api) };
    observer.notice(
      "info",
      `Watching the hooks of ${settings.stacks.join(", ") || `cluster ${request.access.cluster}`} in Heat.`,
    );
    await keepLooking(new Watcher(site, roots), bell, request);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    signal.removeEventListener("abort", bell.ring);
    await Promise.all([own.shutdown(), connections.close()]);
  }
}
