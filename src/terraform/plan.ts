/** Plans a resource. It never asks for a replacement, which could not interleave boots and drains. */
import { randomUUID } from "node:crypto";
import { ifReadable, isTransient, RolloutError } from "../lib/errors.ts";
import { formatList } from "../lib/text.ts";
import type { PoolInspection } from "../service/index.ts";
import { warning } from "./diagnostics.ts";
import { type Forecaster, incompletePlan } from "./forecast.ts";
import { parseInputs, type PoolInputs, textOf, unknownArguments } from "./inputs.ts";
import { assertMayOwn, ownerOf } from "./ownership.ts";
import { type Attributes, type Call, type PrivateState, type Result, UNKNOWN } from "./protocol.ts";
import { nameKeys, ownerKey, poolKeys, successorKeys } from "./run-memory.ts";
import {
  assertRenameIsDeclared,
  type Context,
  locate,
  type LocatedPool,
  requestOfState,
  UNKNOWN_OUTPUTS,
} from "./state.ts";

const isAtRest = (live: PoolInspection, prior: Attributes | undefined): boolean =>
  prior?.status === "settled" && live.upToDate && live.drift.length === 0 && live.journal?.owner.id === prior.id;

/** A later upload under a pinned name changes no argument, so only a forecast can tell of it. */
const hasPinnedImageName = ({ live: { journal }, request }: LocatedPool): boolean =>
  !request.spec.agent && journal?.settled?.image !== journal?.settled?.imageId;

/** Two resources may reach one pool through different entries of clouds.yaml, and then only its journal shows that. */
const journalKeys = (live: PoolInspection | undefined): string[] =>
  live?.journal ? [JSON.stringify([live.clusterId, live.journal.pool, live.journal.owner.id])] : [];

function plannedOutputs(planned: Attributes, prior: Attributes = {}): Attributes {
  const pinnedId = prior.cluster === planned.cluster ? textOf(prior.cluster_id) : undefined;
  return { ...UNKNOWN_OUTPUTS, id: prior.id ?? UNKNOWN, cluster_id: pinnedId ?? UNKNOWN };
}

export function assertNotImported(state: Attributes): void {
  if (state.status !== "imported") return;
  throw new RolloutError(
    "DeletionBlocked",
    "This pool was imported and has not been applied since, so its hooks and its onDelete are not known. " +
      'Apply it first, or forget it with "state rm".',
  );
}

export class Planner {
  readonly #context: Context;
  readonly #forecaster: Forecaster;

  constructor(context: Context, forecaster: Forecaster) {
    this.#context = context;
    this.#forecaster = forecaster;
  }

  plan(call: Call): Promise<Result> {
    return call.planned ? this.#planChange(call, call.planned) : this.#planDestroy(call, call.prior ?? {});
  }

  async #planChange(call: Call, planned: Attributes): Promise<Result> {
    const { prior } = call;
    if (prior) assertRenameIsDeclared(prior, planned);
    const found = await this.#check(call, parseInputs(planned));
    const kept = this.#keep(call, planned, found?.live);
    // The framework has made the read-only attributes unknown if any argument has changed.
    const changes = planned.status === UNKNOWN || !found || !isAtRest(found.live, prior);
    // OpenTofu drops the warnings of a replacement's second plan, and the first has shown the forecast.
    const isSecondPlan = !prior && call.private !== undefined;
    if (found && !isSecondPlan && (changes || hasPinnedImageName(found)))
      call.report(...(await this.#forecaster.change(found.request, call.signal)));
    return { attributes: changes ? plannedOutputs(planned, prior) : undefined, private: kept };
  }

  /** Records that the pool stays, for the other resources of this plan and for the delete of a replacement. */
  #keep({ prior, private: stored }: Call, planned: Attributes, live: PoolInspection | undefined): PrivateState {
    const { memory } = this.#context;
    const claim = textOf(prior?.id) ?? stored?.claim ?? randomUUID();
    const [own, successor] = [poolKeys(planned, live?.clusterId), successorKeys(planned, live?.clusterId)];
    memory.claim(own, claim);
    const names = nameKeys(planned.name, planned.renamed_from);
    memory.planKeep([...(prior ? own : successor), ...journalKeys(live), ...(prior || live ? [] : names)]);
    const owner = live?.journal ? [ownerKey(live.journal.owner.id)] : [];
    return { ...stored, planned: "keep", claim, successor: successor.length > 0 ? [...successor, ...owner] : names };
  }

  /** Resolves to undefined if the pool cannot be checked yet. The apply checks it again, and fails then. */
  async #check(call: Call, inputs: PoolInputs | undefined): Promise<LocatedPool | undefined> {
    if (!inputs) {
      const name = textOf(call.planned?.name) ?? "(unknown)";
      const unknown = formatList(unknownArguments(call.planned ?? {}));
      call.report(incompletePlan(name, `The pool is checked only during the apply, which first learns ${unknown}.`));
      return undefined;
    }
    const { name } = inputs.spec;
    try {
      const found = await locate(this.#context, call, inputs, call.prior);
      const { journal } = found.live;
      // A replacement may get a new id, so it needs the same owner.
      const owner = ownerOf(textOf(call.prior?.id) ?? "", inputs, this.#context.environment);
      if (journal) assertMayOwn(owner, journal, inputs.access.cluster);
      const message = "The new resource takes it over, and that deletes no server.";
      if (journal && !call.prior) call.report(warning(`Pool ${name} exists already`, { message }));
      return found;
    } catch (error) {
      if (!isTransient(error)) throw error;
      call.report(incompletePlan(name, error.message));
      return undefined;
    }
  }

  async #planDestroy(call: Call, prior: Attributes): Promise<Result> {
    const { memory, pools } = this.#context;
    const result = { private: { ...call.private, planned: "destroy" } } as const;
    const keys = poolKeys(prior, prior.cluster_id);
    // With create_before_destroy, Terraform plans the old resource's end once more after its successor has the pool.
    if (memory.wasApplied(keys)) return result;
    assertNotImported(prior);
    const request = requestOfState(this.#context, prior);
    // Whether a pool that is out of reach may go is for its delete to decide.
    const live = await ifReadable(pools.inspectPool(request));
    const owner = live?.journal?.owner;
    if (owner && owner.id !== prior.id) {
      const message = `It has passed to ${owner.name} in ${owner.scope}, so only this resource is forgotten. If that was a replacement which was killed, apply before you destroy, or its servers are forgotten too.`;
      call.report(warning(`Pool ${request.spec.name} stays`, { reason: "OwnershipConflict", message }));
      return result;
    }
    // Only the old half of a create_before_destroy replacement is planned within an apply, after a create.
    if (memory.hasCreated) {
      const message =
        "A replacement has changed this pool's name or cluster. The old pool stays, until a plan has shown its end.";
      throw new RolloutError("DeletionBlocked", message);
    }
    memory.planDestroy([...keys, ...journalKeys(live), ...nameKeys(prior.name)]);
    call.report(...(await this.#forecaster.removal(request, call.signal)));
    return result;
  }
}
