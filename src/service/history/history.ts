/** Reads the past rollouts of a cluster's pools. It writes nothing. */
import type { KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { type Journal, parseJournals, type RolloutRecord, type Template } from "../../engine/journal.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { Timeline } from "../../reports/timeline/timeline.ts";
import { timelinesOf } from "../../reports/timeline/stored.ts";
import { connectWithoutLock } from "../control/run-records.ts";
import { checkCluster, type ClusterCheck } from "../control/cluster-check.ts";
import { imageNameOf } from "../../engine/model/template-image.ts";

export interface HistoryRequest extends ClusterCheck {
  /** An empty list means every pool. */
  readonly pools: readonly string[];
  readonly viaAgent?: object | undefined;
}

/** It leaves out the driver's fields, which may hold passwords. */
export interface GenerationSummary {
  readonly hash: string;
  /** The image's name, if that is known. */
  readonly image: string;
  readonly imageId: string;
  readonly flavor: string;
  readonly revision: string | undefined;
  readonly size: number;
}

export interface PastRollout extends Omit<RolloutRecord, "from" | "to"> {
  readonly pool: string;
  /** The stack or the spec's owner that the pool belongs to. */
  readonly owner: string;
  readonly seconds: number;
  readonly from: GenerationSummary | undefined;
  readonly to: GenerationSummary | undefined;
}

const summarize = (template: Template | undefined): GenerationSummary | undefined =>
  template && {
    hash: template.hash,
    image: imageNameOf(template),
    imageId: template.imageId,
    flavor: template.flavor.name,
    revision: template.revision,
    size: template.size,
  };

export const pastRolloutsOf = (journals: readonly Journal[]): PastRollout[] =>
  journals
    .flatMap(({ pool, owner, history = [] }) =>
      history.toReversed().map((record) => ({
        pool,
        owner: owner.scope,
        ...record,
        seconds: Math.round((Date.parse(record.endedAt) - Date.parse(record.startedAt)) / 1000),
        from: summarize(record.from),
        to: summarize(record.to),
      })),
    )
    .sort((a, b) => Date.parse(b.endedAt) - Date.parse(a.endedAt));

function selectPools(journals: ReadonlyMap<string, Journal>, pools: readonly string[]): Journal[] {
  const unknown = pools.filter((pool) => !journals.has(pool));
  if (unknown.length === 0) return [...journals.values()].filter(({ pool }) => !pools.length || pools.includes(pool));
  const known = journals.size > 0 ? `Its pools are ${[...journals.keys()].join(", ")}.` : "It has none yet.";
  throw new RolloutError("UnresolvedReference", `This cluster has no pool ${unknown.join(" or ")}. ${known}`);
}

async function withKubernetes<T>(
  request: HistoryRequest,
  read: (kubernetes: KubernetesConnection) => Promise<T>,
): Promise<T> {
  let kubernetes: KubernetesConnection | undefined;
  try {
    kubernetes = await connectWithoutLock(request, request.signal);
    return await read(kubernetes);
  } catch (error) {
    if (!request.viaAgent || !(error instanceof RolloutError)) throw error;
    const hint = "The agent keeps the history in its cluster, so this command needs a kubeconfig.";
    throw new RolloutError(error.reason, `${error.message} ${hint}`);
  } finally {
    await kubernetes?.close();
  }
}

export async function readJournals(request: HistoryRequest): Promise<Journal[]> {
  const texts = await withKubernetes(request, ({ journal }) => journal.readAll());
  await checkCluster(request);
  return selectPools(parseJournals(texts), request.pools);
}

/** Resolves to the runs of this rollout that the cluster still has, with the oldest first. */
export const readTimelines = (request: HistoryRequest, { pool, id }: PastRollout): Promise<Timeline[]> =>
  withKubernetes(request, async ({ reports }) => timelinesOf(await reports.read(pool), id));
