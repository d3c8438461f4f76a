/** What follows a failure: its evidence is saved, and then the pool rolls back or stops. */
import type { Journal, Shape } from "../../journal.ts";
import { fenceOf, markOf } from "../../model/node-state.ts";
import { revert } from "../preflight/operation.ts";
import { holdBack } from "../scale-down/leaving-nodes.ts";
import { hasStrandedVolumes } from "../drain/volume-claims.ts";
import { undoSurges } from "../drain/singleton-surge.ts";
import { passesHooks } from "../hooks.ts";
import { hasEarlierRequest } from "../scale-up/pending-requests.ts";
import { notify } from "../notifications.ts";
import { type Pool, pose, survey } from "../pool-context.ts";
import { report } from "../progress.ts";
import { isStarted, nodeNames } from "../pool-members.ts";
import { atLiveSize, releaseControllers } from "../autoscaler/size-range.ts";
import type { Failure } from "../snapshot.ts";

const MAX_FAILURES_KEPT = 10;
const MAX_CAUSE_LENGTH = 500;

/** The failure's message with where its evidence is; undefined while that is being saved. */
function documented({ plan }: Pool, failure: Failure): string | undefined {
  if (!failure.suspects) return failure.message;
  const key = `evidence ${failure.operationId}`;
  const result = plan.mission.results.get(key);
  if (result?.ok) return `${failure.message}\nConditions, events and console logs are saved in ${result.text ?? ""}`;
  if (result) return `${failure.message}\nThe evidence could not be saved: ${result.message}`;
  plan.act({ kind: "evidence", key, reason: "saving the evidence", failure });
  return undefined;
}

function hasWayBack({ operation, journal: { settled }, roster: { target } }: Pool): boolean {
  // Nothing says that the update hooks can also go back.
  if (operation.target?.inPlace?.method === "hook" && !operation.replacing?.length) return false;
  if (!target || target.name !== settled?.group) return true;
  // Undoing a growth that the driver cannot shrink by name would replace every node.
  return target.can.removeByName || target.size <= (settled.range ? operation.startSize : settled.size);
}

function shouldRollBack(pool: Pool, { response }: Failure): boolean {
  const { operation, spec } = pool;
  if (operation.rollback || operation.stage === "closing" || response === "stop") return false;
  return (response !== "configured" || spec.rollout.onFailure !== "pause") && hasWayBack(pool);
}

/** What was rebuilt in place is rebuilt again, and a control plane stays one, even if the last config said neither. */
function wayBack({ journal, operation, snapshot }: Pool): Shape | undefined {
  const { settled } = journal;
  const { inPlace, controlPlane } = operation.target ?? {};
  const kept = { ...(inPlace && { inPlace }), ...(controlPlane && { controlPlane }) };
  return settled && atLiveSize(snapshot, journal, { ...settled, ...kept });
}

/** Why a rollback would give up the new servers, and then fail to boot the old ones that have gone. */
function obstacleToRollback(pool: Pool): string | undefined {
  const { snapshot, plan, journal, operation } = pool;
  const obstacle = plan.mission.goal.cannotBootSettled;
  if (obstacle === undefined) return undefined;
  const back = revert(snapshot, journal, operation, { shape: wayBack(pool) });
  return survey(snapshot, plan, back, back.operation).bounds.unordered > 0 ? obstacle : undefined;
}

/**
 * Leaves the cluster safe to run unattended. Nodes that are being drained stay cordoned for the next run, unless there
 * is no way back, which makes them all that is left of the generation that worked, or a replica can run nowhere else.
 */
function windDown(pool: Pool, hasNoWayBack: boolean): void {
  const { roster, snapshot } = pool;
  undoSurges(pool, new Set());
  if (pool.operation.changesServers) releaseControllers(pool);
  const interrupted = roster.leaving.filter(
    (server) =>
      ["preDrain", "restoring"].includes(server.mark?.step ?? "") ||
      (isStarted(server) && (hasNoWayBack || hasStrandedVolumes(pool, server))),
  );
  for (const server of interrupted) holdBack(pool, server, "soft");
  for (const node of snapshot.cluster.nodes.values()) {
    const mark = markOf(node);
    if (mark?.pool !== pool.name || mark.step !== "fenced" || fenceOf(node) !== "hard") continue;
    pose(pool, node, { step: "fenced", was: mark.was, cordon: mark.cordoned ?? false, fence: "soft" });
  }
}

/** So that a later plan can tell that this image has failed here before. */
function withFailure({ journal, operation, onTrial, snapshot }: Pool, { message, suspects }: Failure): Journal {
  if (!suspects || !onTrial || !operation.target) return journal;
  const { imageId } = operation.target;
  const others = journal.failures?.filter((failure) => failure.imageId !== imageId) ?? [];
  const latest = { imageId, at: new Date(snapshot.now).toISOString(), cause: message.slice(0, MAX_CAUSE_LENGTH) };
  return { ...journal, failures: [...others, latest].slice(-MAX_FAILURES_KEPT) };
}

function describeStop({ operation }: Pool, message: string, obstacle: string | undefined): string {
  const cause = operation.rollback?.cause;
  if (cause !== undefined) return `${cause}\nThe rollback then stopped. ${message}`;
  if (obstacle === undefined) return message;
  const advice = 'Restore the old config once it can boot, or give another that works. Then run "pulumi up" again.';
  return `${message}\nThere is no way back, as ${obstacle}, so the pool keeps the servers that it has. ${advice}`;
}

export function planFailure(pool: Pool, failure: Failure): void {
  const { plan, snapshot } = pool;
  // This run has seen its own request for servers to its end, so the next need not wait for them.
  const operation = hasEarlierRequest(pool) ? pool.operation : { ...pool.operation, serverRequest: undefined };
  const journal = withFailure(pool, failure);
  report(pool, "stopping");
  const message = documented(pool, failure);
  // Hooks and cloud requests that are under way must not overlap those that undo them.
  if (message === undefined || plan.mission.busy.size > 0) return;
  const wantsRollback = shouldRollBack(pool, failure);
  const obstacle = wantsRollback ? obstacleToRollback(pool) : undefined;
  if (wantsRollback && obstacle === undefined) {
    plan.warn(`Rolling back. ${failure.message}`);
    plan.writes.set(pool.name, revert(snapshot, journal, operation, { shape: wayBack(pool), cause: message }));
    return;
  }
  windDown(pool, obstacle !== undefined);
  const full = describeStop(pool, message, obstacle);
  if (plan.actions.length > 0 || !passesHooks(pool, "rolloutFailed", { reason: full })) return;
  if (!notify(pool, "failed", `The rollout of pool ${pool.name} has stopped. ${full}`)) return;
  const stopped = { ...journal, operation: { ...operation, stopped: true } };
  plan.writes.set(pool.name, stopped);
  plan.outcome = { kind: "stopped", message: full, journal: stopped, nodes: nodeNames(snapshot, stopped) };
}
