/** Creates, updates and deletes a resource. */
import { randomUUID } from "node:crypto";
import type { Outcome } from "../engine/goal.ts";
import type { Journal } from "../engine/journal.ts";
import { ConfigError, RolloutError } from "../lib/errors.ts";
import { formatDuration } from "../lib/text.ts";
import { LONGEST_TIMER_MS } from "../lib/system-clock.ts";
import { type CloudScope, requireDone, scopeOf } from "../service/index.ts";
import { errorsOf, observerFor, warning } from "./diagnostics.ts";
import { type PoolInputs, requireInputs, specTextOf, textOf } from "./inputs.ts";
import { ownerOf } from "./ownership.ts";
import { assertNotImported } from "./plan.ts";
import type { Attributes, Call, Result } from "./protocol.ts";
import { nameKeys, ownerKey, poolKeys, successorKeys } from "./run-memory.ts";
import { type Context, groupsOf, locate, outputsOf, requestOfState } from "./state.ts";

/** A timeout ends a run as Ctrl-C does, so the next apply goes on from there. */
async function withTimeout(
  call: Call,
  { timeouts }: PoolInputs,
  operation: string,
  run: (signal: AbortSignal) => Promise<Outcome>,
): Promise<Outcome> {
  const limit = timeouts[operation];
  if (limit === undefined) return run(call.signal);
  const expiry = AbortSignal.timeout(Math.min(limit, LONGEST_TIMER_MS));
  try {
    return await run(AbortSignal.any([call.signal, expiry]));
  } catch (error) {
    if (!expiry.aborted || !(error instanceof RolloutError) || error.reason !== "Interrupted") throw error;
    const message = `The run has used its timeouts.${operation} of ${formatDuration(limit)}. Raise that if it is too short.`;
    throw new RolloutError("Interrupted", message, { next: "rerun" });
  }
}

function outputsAfter(outcome: Outcome | undefined): Attributes {
  if (!outcome || outcome.kind === "refused") return outputsOf("unfinished", undefined, []);
  const { journal, nodes } = outcome;
  if (outcome.kind !== "held")
    return outputsOf(outcome.kind === "done" && !outcome.underWay ? "settled" : "unfinished", journal, nodes);
  const { reason, message, until } = outcome;
  return { ...outputsOf("held", journal, nodes), held: { reason, message, until } };
}

/** Says whether a run that failed after its start has the planned arguments stored. */
function isStoredAfterFailure(
  { spec }: PoolInputs,
  prior: Attributes | undefined,
  { hasMoved, found }: Attempt,
): boolean {
  // An update keeps the old arguments, which a rollback boots from, unless they no longer lead to the pool.
  if (prior) return hasMoved || textOf(prior.name) !== spec.name;
  // A replacement has taken a finished pool from the old resource, so now only the new one leads to it.
  if (found?.settled && !found.operation) return true;
  // Terraform taints what a failed create stores. A destroy must find new servers, and must not find adopted ones.
  return (spec.adopt ?? spec.nova?.adopt ?? found?.adopted) === undefined;
}

interface Attempt {
  clusterId?: string | undefined;
  seenIn?: CloudScope | undefined;
  outcome?: Outcome;
  /** The pool's journal as it was before the run. */
  found?: Journal | undefined;
  hasMoved: boolean;
}

const mayHaveChanged = ({ outcome }: Attempt, hasStarted: boolean): boolean =>
  outcome ? outcome.kind !== "refused" : hasStarted;

function requireDoneOrHeld(call: Call, name: string, outcome: Outcome): void {
  if (outcome.kind === "held") call.report(warning(`Pool ${name} is held`, outcome));
  else requireDone(outcome);
}

export async function apply(context: Context, call: Call): Promise<Result> {
  const { pools, memory, environment } = context;
  const { prior, planned = {} } = call;
  const inputs = requireInputs(planned);
  const { name } = inputs.spec;
  const released = prior ? undefined : memory.released(successorKeys(planned, undefined));
  const before = prior ?? released;
  // Any other create gets a new id, so that the delete of a resource that it replaces finds the pool in other hands.
  const id = textOf(before?.id) ?? randomUUID();
  const observer = observerFor(call, name);
  const attempt: Attempt = { clusterId: textOf(before?.cluster_id), seenIn: call.private?.seenIn, hasMoved: false };

  async function run(signal: AbortSignal): Promise<Outcome> {
    const { request, live, hasMoved } = await locate(context, call, inputs, prior);
    Object.assign(attempt, {
      clusterId: live.clusterId,
      seenIn: scopeOf(await pools.logIn(request)),
      hasMoved,
      found: live.journal,
    });
    // Once a rename is done, the former name is free for another pool.
    memory.markApplied((live.journal ? poolKeys : successorKeys)(planned, live.clusterId));
    memory.hasCreated ||= !prior;
    const previous = before && before.status !== "imported" && !hasMoved ? requireInputs(before).spec : undefined;
    return pools.applyPool({ ...request, owner: ownerOf(id, inputs, environment), previous }, observer, signal);
  }

  let isStored = true;
  try {
    attempt.outcome = await withTimeout(call, inputs, prior ? "update" : "create", run);
    requireDoneOrHeld(call, name, attempt.outcome);
  } catch (error) {
    call.report(...errorsOf(name, error));
    const hasChanged = mayHaveChanged(attempt, observer.hasStarted);
    // The first half of a replacement has taken a running pool out of the state, so it has to go back in.
    if (released && !hasChanged) return { ...resultOf(call, attempt, undefined), attributes: released };
    isStored = released !== undefined || (hasChanged && isStoredAfterFailure(inputs, prior, attempt));
  }
  return resultOf(call, attempt, isStored ? { id, spec: specTextOf(inputs) } : undefined);
}

function resultOf(
  call: Call,
  { outcome, clusterId, seenIn, hasMoved }: Attempt,
  stored: Attributes | undefined,
): Result {
  if (!stored && hasMoved) return {};
  const journal = outcome?.kind === "refused" ? undefined : outcome?.journal;
  return {
    attributes: stored && { ...outputsAfter(outcome), ...stored, cluster_id: clusterId ?? null },
    private: { seenIn, groups: groupsOf(journal) ?? call.private?.groups },
  };
}

/** Terraform replaces a tainted resource by a delete and a create. The pool passes from one to the other as it is. */
function release({ memory }: Context, { private: { successor = [] } = {} }: Call, prior: Attributes): void {
  const keys = poolKeys(prior, prior.cluster_id);
  const own = [...keys, ...nameKeys(prior.name), ownerKey(prior.id)];
  if (!successor.some((key) => own.includes(key))) {
    const message =
      "A replacement cannot change the pool's name or cluster, or leave the name unknown, as that would leave its servers behind. " +
      "Restore them, or destroy this resource first.";
    throw new ConfigError([{ path: "", reason: "ImmutableField", message }]);
  }
  memory.release([...keys, ...successor], prior);
}

export async function remove(context: Context, call: Call): Promise<Result> {
  const { prior = {}, private: { planned, groups, seenIn } = {} } = call;
  if (planned === undefined)
    throw new RolloutError(
      "LocalEnvironmentError",
      "A delete needs Terraform 1.3 or later, which plans it with the provider.",
    );
  if (planned === "keep") release(context, call, prior);
  // A successor that is held, or left to an agent, may not have put its name in the journal yet.
  if (planned === "keep" || context.memory.wasApplied(poolKeys(prior, prior.cluster_id))) return {};
  assertNotImported(prior);
  const inputs = requireInputs(prior);
  const owner = ownerOf(textOf(prior.id) ?? "", inputs, context.environment);
  const request = { ...requestOfState(context, prior), owner, groups, seenIn };
  const observer = observerFor(call, inputs.spec.name);
  requireDone(
    await withTimeout(call, inputs, "delete", (signal) => context.pools.deletePool(request, observer, signal)),
  );
  return {};
}
