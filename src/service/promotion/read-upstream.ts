/** Reads the pools of `promoteFrom`. It only lists Nodes and journals, and needs no cloud credentials. */
import type { Upstream } from "../../config/schema/promotion.ts";
import { type Journal, parseJournal } from "../../engine/journal.ts";
import type { ImageIdentity } from "../../engine/model/image-history.ts";
import { POOL_LABEL } from "../../engine/model/node-state.ts";
import { type Promotion, promotionFrom, strictestOf, waitingFor } from "../../engine/model/promotion.ts";
import { type FieldError, RolloutError } from "../../lib/errors.ts";
import type { Adapters } from "../connection/adapters.ts";
import { withClusterReader } from "../connection/reader-cache.ts";
import type { PoolRequest } from "../requests.ts";

export interface PromotionRequest extends Pick<PoolRequest, "access" | "spec" | "env" | "cwd"> {
  readonly image: ImageIdentity;
  readonly journal: Journal | undefined;
  /** Any Node of this pool's own cluster, by which an entry that leads back to the pool is noticed. */
  readonly ownNodeUid: string | undefined;
  readonly signal: AbortSignal;
}

export interface PromotionReading {
  readonly promotion: Promotion;
  /** The journals of the pools that are waited for. */
  readonly awaited: readonly Journal[];
}

const refused = (fieldError: FieldError): PromotionReading => ({
  promotion: { kind: "refused", fieldErrors: [fieldError] },
  awaited: [],
});

async function readOne(
  adapters: Adapters,
  request: PromotionRequest,
  { cluster, pool = request.spec.name, kubeconfig, context, after }: Upstream,
  path: string,
): Promise<PromotionReading> {
  const { env, cwd, image, signal } = request;
  const access = cluster === undefined ? request.access : { cluster, kubeconfig, context };
  const title = cluster === undefined ? `pool ${pool}` : `pool ${pool} of cluster ${cluster}`;
  try {
    const read = await withClusterReader(adapters, { access, env, cwd }, signal, (reader) => reader.nodesAndJournals());
    const text = read.journals.get(pool);
    // A new pool may be created by the same update as the one that it follows.
    if (text === undefined && !request.journal?.settled)
      return { promotion: waitingFor(`${title} to exist`), awaited: [] };
    if (text === undefined) {
      const known = `Its pools are: ${[...read.journals.keys()].join(", ") || "none"}.`;
      const message = `cluster ${access.cluster} has no pool ${pool}. ${known} Name one of them, or create it first.`;
      return refused({ path, message, reason: "UnresolvedReference" });
    }
    const journal = parseJournal(pool, text);
    if (pool === request.spec.name && read.nodes.some(({ uid }) => uid === request.ownNodeUid))
      return refused({ path, message: "leads to this pool itself. Name another pool, or check the context." });
    const nodes = read.nodes.filter(({ labels }) => labels[POOL_LABEL] === pool);
    const promotion = promotionFrom({ title, path, afterMs: after, journal, nodes }, image, adapters.clock.now());
    return { promotion, awaited: promotion.kind === "waiting" ? [journal] : [] };
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof RolloutError)) throw error;
    if (error.transient) return { promotion: waitingFor(`${title} to be within reach. ${error.message}`), awaited: [] };
    return refused({ path, message: `${title} cannot be read. ${error.message}`, reason: error.reason });
  }
}

export async function readPromotion(adapters: Adapters, request: PromotionRequest): Promise<PromotionReading> {
  const readings = await Promise.all(
    request.spec.promoteFrom.map((upstream, index) => readOne(adapters, request, upstream, `promoteFrom[${index}]`)),
  );
  return {
    promotion: strictestOf(readings.map(({ promotion }) => promotion)),
    awaited: readings.flatMap(({ awaited }) => awaited),
  };
}
