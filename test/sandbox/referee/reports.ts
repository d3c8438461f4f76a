/** Compares what the product reported with what the referee saw. */
import type { RefereeRecord } from "./record.ts";

/** As much of `node-rollout plan --format json` as the referee reads. */
export interface Plan {
  readonly verdict: string;
  readonly pools: readonly {
    readonly verdict: string;
    /** An id is a kind and a name, such as `StatefulSet default/db`. */
    readonly workloads: readonly { readonly id: string; readonly down: boolean }[];
  }[];
}

export interface Outcome {
  readonly succeeded: boolean;
  /** The error that ended the run, without the progress lines before it. */
  readonly message?: string;
}

export interface Report {
  /** Made just before the run, from the same config. */
  readonly plan?: Plan;
  /** Leave it out for a run that was killed, or has not ended. */
  readonly outcome?: Outcome;
}

/** The referee sees no hook, config key, node group or quota, so it recognises them by the words around their names. */
const UNSEEN_OBJECT = /\b(hook|quota|node group \S|rollout\.\w)/i;

export const namedAsDown = ({ pools }: Plan): string[] =>
  pools
    .flatMap(({ workloads }) => workloads)
    .filter(({ down }) => down)
    .map(({ id }) => id.slice(id.lastIndexOf(" ") + 1));

function changesOf(record: RefereeRecord): string[] {
  const counts = {
    "servers requested": record.serversRequested,
    "servers removed": record.removals.length,
    "servers interrupted": record.interruptions.length,
    "pods evicted": record.evictions.length,
    "nodes marked": record.markedNodes.length,
  };
  return Object.entries(counts).flatMap(([what, count]) => (count > 0 ? `${what}: ${count}` : []));
}

function untruePlan(record: RefereeRecord, plan: Plan, outcome: Outcome | undefined): string[] {
  const changes = changesOf(record);
  // A blocked pool does not hold up another that is ready, and the referee does not tell pools apart.
  const isAtRest = plan.pools.every(({ verdict }) => verdict === "blocked" || verdict === "unchanged");
  if (isAtRest && changes.length > 0) {
    return [`The plan said ${plan.verdict}, and the run changed something (${changes.join(", ")}).`];
  }
  return plan.verdict === "blocked" && outcome?.succeeded ? ["The plan said blocked, and the run succeeded."] : [];
}

function unnamedOutages({ takenDown }: RefereeRecord, plan: Plan, excused: readonly string[]): string[] {
  const named = [...namedAsDown(plan), ...excused];
  return takenDown
    .filter(({ id }) => !named.includes(id))
    .map(({ id }) => `Workload ${id} went down, and the plan did not name it.`);
}

/** A parked controller is scaled up as the run ends, so its pod may still be starting. */
function falseSuccess(record: RefereeRecord, excused: readonly string[]): string[] {
  if (changesOf(record).length === 0) return [];
  return Object.entries(record.workloads)
    .filter(([id, { readyAtStart, desiredAtStart }]) => !excused.includes(id) && readyAtStart >= desiredAtStart)
    .filter(([, { deleted, wasScaledToZero }]) => !deleted && !wasScaledToZero)
    .filter(([, { ready, desired, desiredAtStart }]) => ready < Math.min(desired, desiredAtStart))
    .map(
      ([id, { ready, desired }]) => `The run succeeded while ${id}, healthy before, had ${ready} of ${desired} ready.`,
    );
}

/** A run that fails before any change may be reporting a config error, and the referee does not read the config. */
function vagueFailure(record: RefereeRecord, message: string): string[] {
  const words = new Set(message.match(/\w([\w./-]*\w)?/g));
  const namesObject = UNSEEN_OBJECT.test(message) || record.names.some((name) => words.has(name));
  return namesObject || changesOf(record).length === 0 ? [] : [`The run failed and named no object: ${message}`];
}

export function untruths(record: RefereeRecord, { plan, outcome }: Report, excused: readonly string[]): string[] {
  return [
    ...(plan ? [...untruePlan(record, plan, outcome), ...unnamedOutages(record, plan, excused)] : []),
    ...(outcome?.succeeded ? falseSuccess(record, excused) : []),
    ...(outcome?.succeeded === false ? vagueFailure(record, outcome.message ?? "") : []),
  ];
}
