/** Adds the nodes that are down or too old to the operation that is about to start. */
import type { BasePoolSpec } from "../../../config/schema/base-pool.ts";
import { nextWindowOpening } from "../../../config/schema/maintenance-window.ts";
import type { Operation } from "../../journal.ts";
import type { ServerAndNode } from "../../model/node-readiness.ts";
import { describeDueUpkeep, describeNodesLeftDown, type Upkeep, upkeepOf } from "../../model/node-upkeep.ts";
import type { ReconcilePlan } from "../reconcile-plan.ts";
import type { Snapshot } from "../snapshot.ts";
import { type JournalWithOperation, replaceWholeGroup, withReplacing } from "./operation.ts";
import type { OperationStart } from "./start.ts";

const idsOf = (servers: readonly ServerAndNode[]): string[] => servers.map(({ member }) => member.id);

const withFields = (journal: JournalWithOperation, fields: Partial<Operation>): JournalWithOperation => ({
  ...journal,
  operation: { ...journal.operation, ...fields },
});

function withReplacement(
  snapshot: Snapshot,
  journal: JournalWithOperation,
  ids: readonly string[],
): JournalWithOperation {
  if (ids.length === 0) return journal;
  const { target } = journal.operation;
  const group = target?.group === journal.settled?.group ? snapshot.cloud.groups.get(target?.group ?? "") : undefined;
  const cannotSwap = group !== undefined && !(group.can.removeByName && group.can.resize);
  const replacing = withReplacing(journal, ids);
  return cannotSwap && !target?.inPlace ? replaceWholeGroup(snapshot, replacing) : replacing;
}

function withRepairs(snapshot: Snapshot, journal: JournalWithOperation, ids: readonly string[]): JournalWithOperation {
  if (ids.length === 0) return journal;
  const repairing = [...new Set([...(journal.operation.repairing ?? []), ...ids])];
  return withReplacement(snapshot, withFields(journal, { repairing }), ids);
}

/** The journal has one time for the last update of all servers, so all are updated as soon as one is too old. */
function withExpired(
  snapshot: Snapshot,
  journal: JournalWithOperation,
  spec: BasePoolSpec,
  ids: readonly string[],
): JournalWithOperation {
  if (!spec.inPlace) return withReplacement(snapshot, journal, ids);
  const { settled, operation } = journal;
  if (ids.length > 0) {
    const due = snapshot.cloud.groups.get(settled?.group ?? "")?.members.map(({ id }) => id);
    return withFields(journal, { due, changesServers: true });
  }
  const isCalledOff = spec.maxNodeAge === undefined && operation.target?.revision === settled?.revision;
  return isCalledOff ? withFields(journal, { due: undefined }) : journal;
}

/**
 * Only a fresh operation looks at ages, so that a slow rollout comes to an end. Ages are also left to a later run if
 * they would make a repair wait for a maintenance window.
 */
function upkeepAtStart(
  { cloud, cluster, now }: Snapshot,
  spec: BasePoolSpec,
  { kind, journal }: OperationStart,
): Upkeep {
  const upkeep = upkeepOf({ journal, cloud, nodes: [...cluster.nodes.values()], now }, spec);
  const keepsGroup = kind === "fresh" && journal.operation.target?.group === journal.settled?.group;
  const wouldDelayRepair = upkeep.toRepair.length > 0 && nextWindowOpening(spec.rollout.windows, now) > now;
  return keepsGroup && !wouldDelayRepair ? upkeep : { ...upkeep, expired: [] };
}

export function withUpkeep(snapshot: Snapshot, plan: ReconcilePlan, start: OperationStart): JournalWithOperation {
  const { goal } = plan.state;
  const { journal } = start;
  const { name, renamedFrom = name } = goal.spec;
  // An adoption moves nothing.
  const isKnown = snapshot.journals.has(name) || snapshot.journals.has(renamedFrom);
  const { target, rollback, stage } = journal.operation;
  if (goal.kind !== "apply" || goal.replace || !isKnown || rollback || stage === "closing") return journal;
  const upkeep = upkeepAtStart(snapshot, goal.spec, start);
  // A new generation replaces the nodes that are down along with the others.
  const leftDown = target?.group === journal.settled?.group ? describeNodesLeftDown(upkeep) : undefined;
  for (const text of [...describeDueUpkeep(upkeep, goal.spec), leftDown])
    if (text !== undefined) plan.warn("DriftDetected", text);
  return withRepairs(
    snapshot,
    withExpired(snapshot, journal, goal.spec, idsOf(upkeep.expired)),
    idsOf(upkeep.toRepair),
  );
}
