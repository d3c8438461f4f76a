/** Sorts a stack's pools into those that a run would change or remove, in their order, and the rest. */
import { generationOf } from "../../engine/forecast/pool-change.ts";
import { emptyPoolPlan, type PoolPlan, warningFields } from "../../engine/forecast/plan.ts";
import type { ForecastRequest } from "../../engine/forecast/snapshot.ts";
import { effectiveJournal } from "../../engine/model/effective-journal.ts";
import { isSameTemplate } from "../../engine/model/generation.ts";
import type { Journal, PoolOwner } from "../../engine/journal.ts";
import type { CloudView } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { onDeleteSchema } from "../../config/schema/base-pool.ts";
import { DEFAULT_DRAIN_SETTINGS } from "../../config/schema/drain-settings.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import { driftOf, imageDriftOf, upkeepDriftOf } from "../status/drift.ts";
import { ON_DELETE_VARIABLE } from "../delete/on-delete.ts";
import { drivers } from "../../drivers/index.ts";
import type { ResolvedTemplate } from "../../drivers/plugin.ts";
import type { Promotion } from "../../engine/model/promotion.ts";
import type { DriverRules } from "../../engine/model/driver-rules.ts";
import { transitiveDependencies } from "../../lib/dependency-order.ts";
import type { PlanRequest } from "./request.ts";

export interface DesiredPool extends ResolvedTemplate {
  readonly spec: PoolSpec;
  readonly driverRules: DriverRules;
  readonly promotion?: Promotion | undefined;
}

interface ObservedState {
  readonly cloud: CloudView;
  readonly nodes: readonly Node[];
  readonly journals: ReadonlyMap<string, Journal>;
  readonly now: number;
}

/** With a scope, the engine refuses a pool that belongs to another. */
function ownerFor({ scope, owners }: PlanRequest, name: string, journal: Journal | undefined): PoolOwner {
  const known = owners?.get(name);
  // A stack that was renamed has another scope, and the same ids.
  if (journal && known?.id === journal.owner.id) return journal.owner;
  // Another resource of the same stack has no more right to the pool than another stack.
  if (journal && known && known.name !== journal.owner.name && known.scope === journal.owner.scope) return known;
  return journal && (scope ?? journal.owner.scope) === journal.owner.scope
    ? journal.owner
    : { id: "plan", name, scope: scope ?? "" };
}

/** Returns the pools that this one depends on, directly or through others. */
function dependenciesOf({ dependsOn = {} }: PlanRequest, name: string): Set<string> {
  const direct = (pool: string): readonly string[] => (Object.hasOwn(dependsOn, pool) ? (dependsOn[pool] ?? []) : []);
  return transitiveDependencies(direct(name), direct);
}

/** Pulumi deletes last. The removed pool's own settings are gone with its config, so it is planned with the defaults. */
function removals(request: PlanRequest, { journals }: ObservedState, after: readonly string[]): ForecastRequest[] {
  const { specs, unknown = [], deployed = [], scope, env } = request;
  if (request.keepsUndeclared) return [];
  const onDelete = onDeleteSchema.safeParse(env[ON_DELETE_VARIABLE]?.trim()).data ?? DEFAULT_DRAIN_SETTINGS.onDelete;
  const declared = new Set([...specs.flatMap(({ name, renamedFrom }) => [name, renamedFrom]), ...unknown]);
  return [...journals.values()]
    .filter(({ pool, owner }) => !declared.has(pool) && (deployed.includes(pool) || owner.scope === scope))
    .map(({ pool, owner, inherited }) => {
      const driverRules = drivers.rulesOf(drivers.ofSettings(inherited));
      const spec = { ...DEFAULT_DRAIN_SETTINGS, name: pool, onDelete };
      return { goal: { kind: "delete", spec, owner, driverRules }, after, hasDefaultSettings: true };
    });
}

export function classifyPools(
  request: PlanRequest,
  desired: readonly DesiredPool[],
  observed: ObservedState,
): { tasks: ForecastRequest[]; unchanged: PoolPlan[] } {
  const { journals, cloud, nodes } = observed;
  const isUpToDate = ({ spec, template }: DesiredPool): boolean => {
    const journal = journals.get(spec.name);
    if (!journal || journal.operation || journal.held || ownerFor(request, spec.name, journal) !== journal.owner)
      return false;
    const drift = [...driftOf(journal, cloud, nodes), ...upkeepDriftOf({ ...observed, journal }, spec).due];
    return isSameTemplate(journal.settled, template) && drift.length === 0;
  };
  const changing = desired
    .filter((pool) => !isUpToDate(pool))
    .map((pool) => ({ ...pool, dependencies: dependenciesOf(request, pool.spec.name) }))
    .sort((a, b) => a.dependencies.size - b.dependencies.size);
  const rolls = (pool: DesiredPool): boolean => {
    const journal = journals.get(pool.spec.name);
    const applied = journal && effectiveJournal(journal, cloud, pool.driverRules, pool).settled;
    return applied !== undefined && applied.hash !== pool.template.hash;
  };
  const tasks = changing.map(({ dependencies, ...pool }): ForecastRequest => {
    const { name, renamedFrom = "" } = pool.spec;
    const owner = ownerFor(request, name, journals.get(name) ?? journals.get(renamedFrom));
    const avoid = changing.filter((other) => other.dependencies.has(name) && rolls(other)).map(({ spec }) => spec.name);
    return { goal: { kind: "apply", ...pool, owner, avoid }, after: [...dependencies] };
  });
  const unchanged = desired.filter(isUpToDate).map(({ spec }): PoolPlan => {
    const { name } = spec;
    const journal = journals.get(name);
    const settled = generationOf(journal?.settled);
    const lasting = journal
      ? [imageDriftOf(journal, cloud), upkeepDriftOf({ ...observed, journal }, spec).nodesDown]
      : [];
    return {
      ...emptyPoolPlan(name),
      verdict: "unchanged",
      action: "none",
      from: settled,
      to: settled,
      estimatedSeconds: 0,
      ...warningFields(
        lasting.flatMap((message) => (message === undefined ? [] : { reason: "DriftDetected", message })),
      ),
    };
  });
  return {
    tasks: [
      ...tasks,
      ...removals(
        request,
        observed,
        changing.map(({ spec }) => spec.name),
      ),
    ],
    unchanged,
  };
}
