/** Holds back the cordon of a node on which an operator's budget allows no eviction, until that operator can act on it. */
import type { Pod } from "../../model/cluster.ts";
import type { ClusterView, WorkloadPods } from "../../model/index/cluster-index.ts";
import { isNodeAgent } from "../../model/pod-kinds.ts";
import { podId } from "../../model/pods.ts";
import type { PoolContext } from "../pool-context.ts";
import { isDrainStarted, isUp, nameOf, type Server, type ServerWithNode } from "../pool-members.ts";
import { allRoleLabelsOf, awaitsOperator, guardsItsNode, isReadyWithoutRole } from "./budgets.ts";
import { mustLeave } from "./drain-rules.ts";
import type { WorkloadHealth } from "./workload-health.ts";
import type { WorkloadRecovery } from "./workload-recovery.ts";

/** The wait has a limit because some operators label only their primary. */
const ROLE_TIMEOUT_MS = 120_000;

const hasPod = (
  { snapshot: { cluster }, spec }: PoolContext,
  { node, load }: ServerWithNode,
  test: (cluster: ClusterView, pod: Pod) => boolean,
): boolean =>
  load.movable.size > 0 &&
  load.movable.keys().some((pod) => test(cluster, pod) && mustLeave(cluster, spec.rollout, pod, node));

const isGuarded = (pool: PoolContext, server: Server): boolean =>
  pool.spec.rollout.maxDraining === undefined && isUp(server) && hasPod(pool, server, guardsItsNode);

const sinceOf = ({ nodeState }: Server): number => nodeState?.since ?? 0;

function waitForRoles({ snapshot: { cluster }, plan }: PoolContext, primary: Pod, { pods }: WorkloadPods): boolean {
  const keys = allRoleLabelsOf(cluster, primary);
  if (keys.length === 0) return false;
  const joining = pods
    .values()
    .find((pod) => isReadyWithoutRole(pod, keys) && !plan.waitUntil(pod.readyChangedAt + ROLE_TIMEOUT_MS));
  if (joining)
    plan.wait({
      reason: "WorkloadNotReady",
      describe: () => `pod ${podId(joining)} to get the label ${keys.join(", ")} from its operator`,
    });
  return joining !== undefined;
}

export class CordonOrder {
  /** The drains of these servers began beside another's, under other settings, and have to be undone. */
  readonly mustBeUncordoned: ReadonlySet<Server>;
  readonly #health: WorkloadHealth;
  readonly #recovery: WorkloadRecovery;
  #isTurnTaken: boolean;

  constructor(pools: readonly PoolContext[], health: WorkloadHealth, recovery: WorkloadRecovery) {
    this.#health = health;
    this.#recovery = recovery;
    const started = pools.flatMap((pool) =>
      pool.membership.leaving
        .filter(isUp)
        .filter(isDrainStarted)
        .map((server) => ({ pool, server })),
    );
    const guarded = started
      .flatMap(({ pool, server }) => (isGuarded(pool, server) ? server : []))
      .sort((a, b) => sinceOf(a) - sinceOf(b) || nameOf(a).localeCompare(nameOf(b)));
    this.mustBeUncordoned = new Set(guarded.slice(1));
    // A node keeps its turn after its budget has gone, since its operator has given its data up by then.
    this.#isTurnTaken =
      guarded.length > 0 || started.some(({ pool, server }) => hasPod(pool, server, (_, pod) => isNodeAgent(pod)));
  }

  /**
   * A storage operator may guard each node with a pod and a budget, and drop that budget only while the data has a copy
   * on a node that is not cordoned. Such nodes drain one at a time, or all would wait for each other:
   * https://github.com/longhorn/longhorn-manager/blob/master/controller/instance_manager_controller.go
   */
  mayCordon(pool: PoolContext, server: ServerWithNode): boolean {
    if (this.#isTurnTaken && isGuarded(pool, server)) return false;
    const { cluster } = pool.snapshot;
    return !server.load.movable
      .entries()
      .some(
        ([pod, replicas]) =>
          awaitsOperator(cluster, pod) && (this.#isReplicaMoving(replicas) || waitForRoles(pool, pod, replicas)),
      );
  }

  recordCordon(pool: PoolContext, server: ServerWithNode): void {
    this.#isTurnTaken ||= isGuarded(pool, server);
  }

  /**
   * A database operator may try a switchover only once, when the primary's node is cordoned, and needs a replica then:
   * https://github.com/zalando/postgres-operator/blob/master/pkg/controller/node.go
   */
  #isReplicaMoving({ id, healthy }: WorkloadPods): boolean {
    return this.#recovery.missingPods.has(id) || this.#health.healthy(id) < healthy;
  }
}
