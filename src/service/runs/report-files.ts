import { randomBytes } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { renderTimeline } from "../../reports/timeline/page.ts";
import { TimelineRecorder } from "../../reports/timeline/recorder.ts";
import type { Timeline } from "../../reports/timeline/timeline.ts";
import { messageOf } from "../../lib/errors.ts";
import type { Clock, EventRecorder } from "../../engine/ports.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import type { ReportStore } from "../../clients/kubernetes/state/report-store.ts";
import { reportArchive } from "../history/report-archive.ts";
import type { ProcessEnvironment } from "../requests.ts";

const VARIABLE = "NODE_ROLLOUT_REPORT_DIR";
const DEFAULT_FOLDER = ".node-rollout/reports";

/** Two clusters may roll pools of one name in the same second, hence the random part. */
function fileNameOf({ pool, startedAt }: Timeline): string {
  const time = new Date(startedAt).toISOString().replace(/[-:]|\.\d+/g, "");
  return `${pool}-${time}-${randomBytes(2).toString("hex")}.html`;
}

async function save(timeline: Timeline, { env, cwd }: ProcessEnvironment): Promise<string> {
  const folder = env[VARIABLE] || DEFAULT_FOLDER;
  try {
    const path = join(folder, fileNameOf(timeline));
    await mkdir(resolve(cwd, folder), { recursive: true });
    await writeFile(resolve(cwd, path), renderTimeline(timeline));
    return `Report of pool ${timeline.pool}: ${path}`;
  } catch (error) {
    return `The report of pool ${timeline.pool} was not saved: ${messageOf(error)}. Set ${VARIABLE} to a writable folder.`;
  }
}

/** Writes an HTML report for each pool whose servers the run changes, and keeps its timeline in the store. */
export const reportFileRecorders = (
  connectionConfig: ConnectionConfig,
  clock: Clock,
  store?: ReportStore,
): EventRecorder[] => [
  new TimelineRecorder({
    cluster: connectionConfig.access.cluster,
    clock,
    archive: store && reportArchive(store),
    publish: (timeline) => save(timeline, connectionConfig),
  }),
];
