/** Gives a running rollout an order from another process. */
import { randomUUID } from "node:crypto";
import type { KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { messageOf, RolloutError } from "../../lib/errors.ts";
import { parseJournals } from "../../engine/journal.ts";
import type { Order } from "../../engine/ports.ts";
import type { Place } from "../connection/adapters.ts";
import { adapters } from "../index.ts";
import { connectOnlooker, readRunRecords } from "./run-records.ts";
import { isWrongCluster } from "../../drivers/magnum/identity-checks.ts";
import { type Answer, answerOrder, type RunRecords } from "./command-results.ts";
import { Survey } from "../connection/cluster-reader.ts";

const CLOUD_CHECK_MS = 10_000;

export interface SteerRequest extends Place {
  readonly kind: Order["kind"];
  /** Empty for all that are under way. */
  readonly pools: readonly string[];
  readonly by: string;
  readonly signal: AbortSignal;
  readonly warn: (text: string) => void;
}

/** A stray KUBECONFIG must not abort another cluster's rollout, yet a cloud that is down must not prevent a pause. */
async function checkCluster(request: SteerRequest): Promise<void> {
  const survey = new Survey(adapters, request, AbortSignal.any([request.signal, AbortSignal.timeout(CLOUD_CHECK_MS)]));
  try {
    await survey.view(await survey.locate(request.access.cluster));
  } catch (error) {
    request.signal.throwIfAborted();
    if (isWrongCluster(error)) throw error;
    request.warn(`Cannot check that the kubeconfig is for cluster ${request.access.cluster}: ${messageOf(error)}`);
  } finally {
    await survey.close();
  }
}

function assertKnown(pools: readonly string[], { journals }: RunRecords): void {
  const unknown = pools.filter((pool) => !journals.has(pool));
  if (unknown.length === 0) return;
  const known = journals.size > 0 ? `Its pools are ${[...journals.keys()].join(", ")}.` : "It has none yet.";
  throw new RolloutError(`This cluster has no pool ${unknown.join(" or ")}, so no order was given. ${known}`);
}

async function give(
  kubernetes: KubernetesConnection,
  records: RunRecords,
  { kind, by, pools }: Pick<SteerRequest, "kind" | "by" | "pools">,
): Promise<Answer[]> {
  assertKnown(pools, records);
  const answers = [...records.journals.values()]
    .filter(({ pool, operation }) => (pools.length > 0 ? pools.includes(pool) : operation))
    .map((journal) => answerOrder(kind, journal, records));
  const given = answers.flatMap(({ pool, operation }) => (operation === undefined ? [] : { pool, operation }));
  for (const { pool, operation } of given) await kubernetes.desk.give(pool, { kind, id: randomUUID(), operation, by });
  if (given.length === 0) return answers;
  // A pool that has ended meanwhile has nobody left to clear its order away.
  const journals = parseJournals(await kubernetes.journal.readAll());
  for (const { pool } of given) if (!journals.get(pool)?.operation) await kubernetes.desk.withdraw(pool);
  return answers;
}

/** For a caller that is sure of its cluster. */
export const giveOrders = async (
  kubernetes: KubernetesConnection,
  order: Pick<SteerRequest, "kind" | "by" | "pools">,
): Promise<Answer[]> => give(kubernetes, await readRunRecords(kubernetes), order);

/** An answer for each pool named, or else for each that has an unfinished rollout. */
export async function steer(request: SteerRequest): Promise<Answer[]> {
  const kubernetes = await connectOnlooker(request, request.signal);
  try {
    const [records] = await Promise.all([readRunRecords(kubernetes), checkCluster(request)]);
    return await give(kubernetes, records, request);
  } finally {
    await kubernetes.close();
  }
}
