import type { HeatSettings } from "../../config/schema/heat.ts";
import type { Place } from "../../service/connection/adapters.ts";
import type { Work } from "./work-queue.ts";
import { describeError, type Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { rest } from "./sleep.ts";

const RETRY_MS = 30_000;

export const heatWork = (settings: HeatSettings, place: Place, log: Log, metrics: Metrics): Work => ({
  id: "heat",
  async run({ guards }, signal) {
    try {
      const { watchHeat } = await import("../heat/index.ts");
      const observer = { progress: () => undefined, notice: log };
      await watchHeat({ ...place, settings, signal, guards, observer, onState: (state) => metrics.sawHeat(state) });
    } catch (error) {
      if (signal.aborted) return;
      log("warning", `Heat cannot be watched: ${describeError(error)}`);
      metrics.setTrouble("heat", true);
      await rest(RETRY_MS, signal);
    }
  },
});
