/** Packs timelines so that those of a pool's latest runs fit in one ConfigMap. This is a stored format. */
import { gunzipSync, gzipSync } from "node:zlib";
import { z } from "zod";
import { progressSchema } from "../../engine/model/progress-schema.ts";
import { parseStored } from "../../lib/versioned-json.ts";
import { TimeAxis } from "./chart.ts";
import { NODE_STATES, type NodeLane, type Timeline } from "./timeline.ts";
import { totalsOf } from "./totals.ts";
import { summarizeAvailability } from "./workloads-section.ts";

/** Every run and every `status` lists the ConfigMaps of kube-system, so this stays well under their limit of 1 MiB. */
const MAX_TOTAL_LENGTH = 512 * 1024;
const MAX_RUN_LENGTH = 96 * 1024;
const MAX_RUNS = 40;
const MAX_ROWS = 1000;
const MAX_TEXT_LENGTH = 4000;
const MAX_UNPACKED_BYTES = 32 * 1024 * 1024;

const at = z.number();
const stored = z.object({
  version: z.literal(1),
  rolloutId: z.string(),
  cluster: z.string(),
  pool: z.string(),
  startedAt: z.number().min(0).max(8.64e15),
  durationMs: z.number().min(0),
  outcome: z.enum(["done", "rolledBack", "stopped", "held"]),
  message: z.string().optional(),
  resumed: z.boolean(),
  imageNames: z.array(z.tuple([z.string(), z.string()])).transform((pairs) => new Map(pairs)),
  stages: z.array(progressSchema.pick({ phase: true, rollingBack: true }).extend({ at })),
  lanes: z.array(
    z.object({
      name: z.string(),
      group: z.string(),
      imageId: z.string().optional(),
      isNew: z.boolean(),
      states: z.array(z.object({ at, state: z.enum(NODE_STATES) })),
      podMoveTimes: z.array(at),
      podsMoved: z.number(),
    }),
  ),
  workloads: z.array(
    z.object({
      id: z.string(),
      required: z.number().optional(),
      samples: z.array(z.object({ at, ready: z.number(), wanted: z.number() })).min(1),
    }),
  ),
  waits: z.array(z.object({ reason: z.string(), ms: z.number() })),
  incomplete: z.boolean(),
  totals: z.object({
    added: z.number(),
    removed: z.number(),
    podsMoved: z.number(),
    workloads: z.number(),
    wentDown: z.number(),
  }),
});

/** Keeps the servers that were down, and an even sample of the others, in their order. */
function sampleOf(lanes: readonly NodeLane[], count: number): NodeLane[] {
  const down = new Set(lanes.filter(({ states }) => states.some(({ state }) => state === "down")).slice(0, count));
  const step = Math.ceil(lanes.length / count);
  return lanes.filter((lane, index) => index % step === 0 || down.has(lane));
}

const wholeMs = (_key: string, value: unknown): unknown => (typeof value === "number" ? Math.round(value) : value);

/** Halves the servers and the workloads until they fit. The worst hit stay longest, and the totals count them all. */
export function packTimeline(timeline: Timeline): string {
  const worstFirst = summarizeAvailability(timeline.workloads, new TimeAxis(timeline.durationMs));
  const whole = {
    ...timeline,
    version: 1,
    message: timeline.message?.slice(0, MAX_TEXT_LENGTH),
    waits: timeline.waits.map(({ reason, ms }) => ({ reason: reason.slice(0, MAX_TEXT_LENGTH), ms })),
    imageNames: [...timeline.imageNames],
    totals: totalsOf(timeline, worstFirst),
  };
  for (let rows = MAX_ROWS; ; rows = Math.ceil(rows / 2)) {
    const lanes = sampleOf(timeline.lanes, rows);
    const workloads = worstFirst.slice(0, rows).map(({ id, required, samples }) => ({ id, required, samples }));
    const incomplete = timeline.incomplete || Math.max(timeline.lanes.length, worstFirst.length) > rows;
    const text = gzipSync(JSON.stringify({ ...whole, lanes, workloads, incomplete }, wholeMs)).toString("base64");
    if (text.length <= MAX_RUN_LENGTH || rows === 1) return text;
  }
}

/** Returns undefined for a timeline that is damaged, or from a later release. */
function unpackTimeline(text: string): Timeline | undefined {
  try {
    const json = gunzipSync(Buffer.from(text, "base64"), { maxOutputLength: MAX_UNPACKED_BYTES });
    return parseStored(stored, json.toString());
  } catch {
    return undefined;
  }
}

type Packed = Readonly<Record<string, string>>;

/** A key is the time at which its run began, so that saving a run again replaces it. */
export const keyOf = ({ startedAt }: Timeline): string => new Date(startedAt).toISOString().replace(/[-:]/g, "");

const oldestFirst = (runs: Packed): [string, string][] => Object.entries(runs).sort(([a], [b]) => (a < b ? -1 : 1));

export function newestThatFit(runs: Packed): Packed {
  let length = 0;
  const latest = oldestFirst(runs).slice(-MAX_RUNS).reverse();
  return Object.fromEntries(latest.filter(([, text]) => (length += text.length) <= MAX_TOTAL_LENGTH));
}

export const timelinesOf = (runs: Packed, rolloutId: string): Timeline[] =>
  oldestFirst(runs)
    .flatMap(([, text]) => unpackTimeline(text) ?? [])
    .filter((timeline) => timeline.rolloutId === rolloutId);
