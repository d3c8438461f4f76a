/** The work items that drain for Heat and for Cluster API. */
import type { ProgressObserver } from "../../engine/goal.ts";
import type { ConnectionConfig, GuardApi } from "../../service/index.ts";
import type { AgentConfig } from "../spec.ts";
import type { WorkItem } from "./work-queue.ts";
import { describeError, type Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";
import { problemOf } from "../../lib/errors.ts";

const RETRY_MS = 30_000;
const TITLES = { heat: "Heat", clusterApi: "Cluster API" } as const;

interface WatcherDependencies {
  readonly config: AgentConfig;
  readonly connectionConfig: ConnectionConfig;
  readonly log: Log;
  readonly metrics: Metrics;
}

type Watch = (
  request: ConnectionConfig & { signal: AbortSignal; guards: GuardApi; observer: ProgressObserver },
) => Promise<void>;

const workItem = (id: keyof typeof TITLES, deps: WatcherDependencies, watch: Watch): WorkItem => ({
  id,
  async run({ guards }, signal) {
    const { connectionConfig, log, metrics } = deps;
    try {
      await watch({ ...connectionConfig, signal, guards, observer: { progress: () => undefined, notice: log } });
    } catch (error) {
      if (signal.aborted) return;
      log("warning", `${TITLES[id]} cannot be watched: ${describeError(error)}`, problemOf(error).reason);
      metrics.setFailing(id, true);
      await sleep(monotonicClock, RETRY_MS, signal);
    }
  },
});

/** Each key is in parentheses, so no pool can have it as its name. */
export function watcherWorkItems(deps: WatcherDependencies): (readonly [string, WorkItem])[] {
  const { config, metrics } = deps;
  const { heat, clusterApi } = config;
  return [
    heat &&
      workItem("heat", deps, async (request) => {
        const { watchHeat } = await import("../heat/index.ts");
        await watchHeat({ ...request, settings: heat, onState: (state) => metrics.recordHeatState(state) });
      }),
    clusterApi &&
      workItem("clusterApi", deps, async (request) => {
        const { watchClusterApi } = await import("../cluster-api/index.ts");
        await watchClusterApi({ ...request, settings: clusterApi, onState: (state) => metrics.recordMachines(state) });
      }),
  ].flatMap((item) => (item ? [[`(${item.id})`, item] as const] : []));
}
