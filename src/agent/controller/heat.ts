import type { HeatSettings } from "../../config/schema/heat.ts";
import type { ConnectionConfig } from "../../service/index.ts";
import type { WorkItem } from "./work-queue.ts";
import { describeError, type Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";
import { problemOf } from "../../lib/errors.ts";

const RETRY_MS = 30_000;

export const heatWorkItem = (
  settings: HeatSettings,
  connectionConfig: ConnectionConfig,
  log: Log,
  metrics: Metrics,
): WorkItem => ({
  id: "heat",
  async run({ guards }, signal) {
    try {
      const { watchHeat } = await import("../heat/index.ts");
      const observer = { progress: () => undefined, notice: log };
      await watchHeat({
        ...connectionConfig,
        settings,
        signal,
        guards,
        observer,
        onState: (state) => metrics.recordHeatState(state),
      });
    } catch (error) {
      if (signal.aborted) return;
      log("warning", `Heat cannot be watched: ${describeError(error)}`, problemOf(error).reason);
      metrics.setFailing("heat", true);
      await sleep(monotonicClock, RETRY_MS, signal);
    }
  },
});
