/** Runs the engine's first decision for each goal, to learn whether it passes preflight. No action is carried out. */
import { decide } from "../decide/decide.ts";
import type { FieldError, Problem } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Journal } from "../journal.ts";
import { NOOP_OBSERVER } from "../goal.ts";
import { ActiveRollout } from "../loop/active-rollout.ts";
import type { EtcdReading } from "../model/etcd.ts";
import { ExpectationsTracker } from "../loop/expectations.ts";
import { groupsFor, type ForecastSnapshot, type ForecastRequest, withRolloutSettings } from "./snapshot.ts";

export interface PoolPreflight extends ForecastRequest {
  readonly fieldErrors: readonly FieldError[];
  readonly warnings: readonly Problem[];
  /**
   * The journal with the operation that the engine would begin. It is undefined if the goal is refused, or if the pool
   * is only forgotten.
   */
  readonly journal: Journal | undefined;
}

/**
 * A member can outlive its kubelet, so without a reading it is assumed unhealthy only if its server is not running.
 */
function etcdReadings(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  { goal }: ForecastRequest,
): Map<string, EtcdReading> {
  const reading = snapshot.etcd?.get(goal.spec.name);
  if (reading) return new Map([[goal.spec.name, reading]]);
  const members = groupsFor(snapshot, goal)
    .flatMap((group) => group.members)
    .flatMap(({ id, status }) => {
      const { name, ready } = cluster.nodeOfServer(id) ?? {};
      const unhealthyReason = ready || status === "running" ? undefined : "is on a server that is not running";
      return name === undefined ? [] : { id: name, name, hosts: [], learner: false, leader: false, unhealthyReason };
    });
  return new Map([[goal.spec.name, { members }]]);
}

/** Checks the pools in order, so that each one sees what the earlier pools have claimed. */
export function preflightPools(
  snapshot: ForecastSnapshot,
  cluster: ClusterView,
  poolRequests: readonly ForecastRequest[],
): PoolPreflight[] {
  const { now, cloud, apiVersion } = snapshot;
  const journals = new Map(snapshot.journals);
  const sharedInput = {
    now,
    cloud,
    apiVersion,
    cluster,
    journals,
    expectations: new ExpectationsTracker(cluster),
    taintsRelaxedAtCount: undefined,
  };
  const accepted: ActiveRollout[] = [];
  return poolRequests.map((request) => {
    // A plan shows the whole rollout, however many runs it takes.
    const goal = withRolloutSettings(request.goal, { ...request.goal.spec.rollout, whenHeld: "wait" });
    const rollout = new ActiveRollout(goal, NOOP_OBSERVER, now);
    const [plan] = decide({
      ...sharedInput,
      etcd: etcdReadings(snapshot, cluster, request),
      commands: new Map(),
      rollouts: [...accepted, rollout],
    }).plans;
    for (const [pool, journal] of plan?.journalWrites ?? []) {
      if (journal) journals.set(pool, journal);
      else journals.delete(pool);
    }
    rollout.preflightPassed = plan?.preflightResult !== undefined;
    if (rollout.preflightPassed) accepted.push(rollout);
    return {
      ...request,
      fieldErrors: plan?.outcome?.kind === "refused" ? plan.outcome.fieldErrors : [],
      warnings:
        plan?.notices
          .filter((notice) => notice.level === "warning")
          .map(({ reason, text }) => ({ reason, message: text })) ?? [],
      journal: rollout.preflightPassed ? journals.get(rollout.pool) : undefined,
    };
  });
}
