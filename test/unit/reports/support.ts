import { TimelineRecorder } from "../../../src/reports/timeline/recorder.ts";
import { Runner } from "../../../src/engine/runner.ts";
import { daemonSet, deployment, recorder, statefulSet } from "../../support/model/index.ts";

export const SHOP = {
  pools: { workers: 3 },
  workloads: [
    daemonSet("network"),
    deployment("web", 6, { maxUnavailable: 2 }),
    deployment("solo", 1),
    statefulSet("db", 3, { onePerNode: true, maxUnavailable: 1 }),
  ],
};

/** Runs the goals on the model, with a timeline recorder or else those that `eventRecorders` makes of the clock. */
export async function record(sim, goals, { eventRecorders, ...options } = {}) {
  const { ports, signal } = sim.runner(options);
  const timelines = [];
  const publish = async (timeline) => void timelines.push(timeline);
  const recorders = eventRecorders?.(ports.clock) ?? [
    new TimelineRecorder({ cluster: "model", clock: ports.clock, publish }),
  ];
  const runner = new Runner({ ...ports, eventRecorders: recorders }, { cluster: "model", signal });
  const observer = recorder();
  const outcomes = await sim.clock.run(Promise.all(goals.map((goal) => runner.join(goal, observer))));
  return { outcomes, timelines, timeline: timelines[0], notices: observer.notices };
}
