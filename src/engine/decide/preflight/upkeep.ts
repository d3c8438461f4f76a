/** Adds the nodes that are down or too old to the operation that is about to start. */
import { asApplyGoal } from "../../goal.ts";
import type { ServerAndNode } from "../../model/node-readiness.ts";
import { describeDueUpkeep, describeNodesLeftDown, upkeepOf } from "../../model/node-upkeep.ts";
import type { ReconcilePlan } from "../reconcile-plan.ts";
import type { Snapshot } from "../snapshot.ts";
import { type JournalWithOperation, replaceWholeGroup, withReplacing } from "./operation.ts";
import type { OperationStart } from "./start.ts";

const idsOf = (servers: readonly ServerAndNode[]): string[] => servers.map(({ member }) => member.id);

function withReplacement(
  snapshot: Snapshot,
  journal: JournalWithOperation,
  ids: readonly string[],
): JournalWithOperation {
  if (ids.length === 0) return journal;
  const replacing = withReplacing(journal, ids);
  const group = snapshot.cloud.groups.get(journal.settled?.group ?? "");
  const { target } = journal.operation;
  const cannotSwap =
    group?.name === target?.group && !target?.inPlace && !(group?.can.removeByName && group.can.resize);
  return cannotSwap ? replaceWholeGroup(snapshot, replacing) : replacing;
}

/** The journal has one time for the last update of all servers, so all are updated as soon as one is too old. */
function withUpdateOfAll({ cloud }: Snapshot, journal: JournalWithOperation): JournalWithOperation {
  const due = cloud.groups.get(journal.settled?.group ?? "")?.members.map(({ id }) => id);
  return { ...journal, operation: { ...journal.operation, due, changesServers: true } };
}

/** Only a fresh operation looks at ages, so that a slow rollout comes to an end. A node may go down at any time. */
export function withUpkeep(
  snapshot: Snapshot,
  plan: ReconcilePlan,
  { kind, journal }: OperationStart,
): JournalWithOperation {
  const spec = asApplyGoal(plan.state.goal)?.spec;
  const { target, rollback, stage } = journal.operation;
  if (!spec || asApplyGoal(plan.state.goal)?.replace || rollback || stage === "closing") return journal;
  const { cloud, cluster, now } = snapshot;
  const keepsGroup = kind === "fresh" && target?.group === journal.settled?.group;
  const settings = keepsGroup ? spec : { ...spec, maxNodeAge: undefined };
  const upkeep = upkeepOf({ journal, cloud, nodes: [...cluster.nodes.values()], now }, settings);
  for (const text of describeDueUpkeep(upkeep, settings)) plan.warn("DriftDetected", text);
  const leftDown = describeNodesLeftDown(upkeep);
  if (leftDown !== undefined) plan.warn("DriftDetected", leftDown);
  const { toRepair, expired } = upkeep;
  if (!spec.inPlace) return withReplacement(snapshot, journal, idsOf([...toRepair, ...expired]));
  return withReplacement(snapshot, expired.length > 0 ? withUpdateOfAll(snapshot, journal) : journal, idsOf(toRepair));
}
