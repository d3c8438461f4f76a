/** A forecast starts from a snapshot, and a request for each pool. */
import type { RolloutSettings } from "../../config/schema/base-pool.ts";
import type { Goal } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { Group } from "../model/cloud.ts";
import { effectiveJournalFor } from "../model/effective-journal.ts";
import type { SimulationInput } from "../loop/background-simulations.ts";
import type { ControllerState } from "../ports.ts";
import type { EtcdReading } from "../model/etcd.ts";

export interface ForecastSnapshot extends SimulationInput {
  readonly controllers?: readonly ControllerState[] | undefined;
  /** By pool, what a control plane's etcd answered. Where there is no reading, its health is assumed. */
  readonly etcd?: ReadonlyMap<string, EtcdReading> | undefined;
}

export interface ForecastRequest {
  readonly goal: Goal;
  /** The pools that must finish first. */
  readonly after?: readonly string[] | undefined;
  /** The pool has left the config, so its goal has the default settings in place of its own. */
  readonly hasDefaultSettings?: boolean | undefined;
}

export const withRolloutSettings = <Kind extends Goal>(goal: Kind, rollout: RolloutSettings): Kind => ({
  ...goal,
  spec: { ...goal.spec, rollout },
});

export const poolNameOf = ({ goal }: ForecastRequest): string => goal.spec.name;

export function journalFor(
  { journals, cloud }: Pick<ForecastSnapshot, "journals" | "cloud">,
  goal: Goal,
): Journal | undefined {
  const { name, renamedFrom = name } = goal.spec;
  const stored = journals.get(name) ?? journals.get(renamedFrom);
  return stored && effectiveJournalFor(stored, cloud, goal);
}

/** The groups that a pool owns, or is about to adopt. */
export function groupsFor(snapshot: Pick<ForecastSnapshot, "journals" | "cloud">, goal: Goal): Group[] {
  const { adopt } = goal.spec;
  const names =
    journalFor(snapshot, goal)?.generations.map(({ group }) => group) ?? (adopt === undefined ? [] : [adopt]);
  return names.flatMap((name) => snapshot.cloud.groups.get(name) ?? []);
}
