/** What a forecast starts from. */
import type { Goal } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { CloudView, Group } from "../model/cloud.ts";
import type { ClusterChange } from "../model/cluster.ts";
import type { ControllerState } from "../ports.ts";

/** One read-only look at a cluster and its cloud. */
export interface ForecastSnapshot {
  readonly now: number;
  readonly apiVersion: string;
  /** Each object once. */
  readonly objects: readonly ClusterChange[];
  readonly cloud: CloudView;
  readonly journals: ReadonlyMap<string, Journal>;
  readonly controllers?: readonly ControllerState[] | undefined;
}

export interface ForecastRequest {
  readonly goal: Goal;
  /** The pools that must finish first. */
  readonly after?: readonly string[] | undefined;
  /** The pool has left the config, so its goal has the default settings in place of its own. */
  readonly hasDefaultSettings?: boolean | undefined;
}

export const poolNameOf = ({ goal }: ForecastRequest): string => goal.spec.name;

export const journalFor = ({ journals }: Pick<ForecastSnapshot, "journals">, { spec }: Goal): Journal | undefined =>
  journals.get(spec.name) ?? journals.get(spec.renamedFrom ?? "");

/** The groups that a pool owns, or is about to adopt. */
export function groupsFor(snapshot: ForecastSnapshot, goal: Goal): Group[] {
  const names = journalFor(snapshot, goal)?.generations.map(({ group }) => group) ?? [goal.spec.adopt ?? ""];
  return names.flatMap((name) => snapshot.cloud.groups.get(name) ?? []);
}
