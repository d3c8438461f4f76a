/**
 * The service's API, and the only module of the service that a front end imports.
 *
 * | To            | Call                                                                    |
 * | ------------- | ----------------------------------------------------------------------- |
 * | plan          | `planPools`, or `blockedPools` for the blockers alone                   |
 * | apply, delete | `applyPool` and `deletePool` of `connectPools()`                        |
 * | drain         | `guards` of `connectPools()`                                            |
 * | status        | `openStatusSource` and `readOwners`                                     |
 * | import        | `findImportProposals`                                                   |
 * | replace       | `lastAppliedSpec` and `assertBootable`, then `applyPool` with `replace` |
 * | history       | `readHistory`, `readTimelines` and `findRollbackConfig`                 |
 * | control       | `controlRollouts`                                                       |
 *
 * Most operations load their code on first use, so that a preview or a command pays only for what it calls.
 */
import type { PoolOwner } from "../engine/journal.ts";
import { AgentPools } from "./agent-client/pools.ts";
import type { Adapters, ConnectionConfig } from "./connection/adapters.ts";
import { adapters, identity } from "./connection/real-adapters.ts";
import type { CommandResult } from "./control/command-results.ts";
import type { ControlRequest } from "./control/send-command.ts";
import type { GuardApi } from "./drain/requests.ts";
import type { HistoryRequest, PastRollout } from "./history/history.ts";
import type { RollbackConfig, RollbackRequest } from "./history/rollback.ts";
import type { Timeline } from "../reports/timeline/timeline.ts";
import type { ImportProposal } from "./import/import.ts";
import type { BlockedPool, ClusterPlan } from "./plan/plan.ts";
import { PoolService } from "./pool-service.ts";
import { type AbortRollout, PromotedPools } from "./promotion/promoted-pools.ts";
import type { LoginApi, PoolApi, PoolRequest } from "./requests.ts";
import { startWatchdog } from "./runs/watchdog.ts";
import type { ClusterStatus } from "./status/cluster-status.ts";
import type { PlanRequest } from "./plan/request.ts";

export type * from "./requests.ts";
export { adapters };
export type { Adapters, ConnectionConfig } from "./connection/adapters.ts";
export { assertDeleted, type CloudScope, scopeOf } from "./connection/cloud-scope.ts";
export { ClusterReader } from "./connection/cluster-reader.ts";
export { Connections } from "./connection/connections.ts";
export { openKubernetes } from "./connection/kubernetes.ts";
export { withClusterReader } from "./connection/reader-cache.ts";
export { type CommandResult, hasRunner } from "./control/command-results.ts";
export { sendCommands } from "./control/send-command.ts";
export { chooseOnDelete, ON_DELETE_VARIABLE } from "./delete/on-delete.ts";
export { groupsWithServers } from "./delete/untracked-groups.ts";
export { DaemonSetReader, type DaemonSetWaits } from "./drain/daemonset-reader.ts";
export { type GuardApi, guardNameOf, type GuardRequest } from "./drain/requests.ts";
export { nodesOfTarget, readinessWaitOf, type Wait } from "./drain/target-nodes.ts";
export { requireDone } from "./errors.ts";
export type { GenerationSummary, HistoryRequest, PastRollout } from "./history/history.ts";
export type { RollbackConfig } from "./history/rollback.ts";
export { userAtHost } from "./runs/runner-name.ts";
export type { ImportProposal } from "./import/import.ts";
export type { BlockedPool, ClusterPlan } from "./plan/plan.ts";
export type { PlanRequest } from "./plan/request.ts";
export {
  assertBootable,
  isOrphanedNode,
  isReplacing,
  lastAppliedSpec,
  listNodes,
  type LivePool,
  type ReplaceTarget,
} from "./replace/replace-servers.ts";
export { journalOf } from "./resolve-template.ts";
export {
  type ClusterStatus,
  fractionDone,
  type LeftoverTaintStatus,
  type NodeStatus,
  type OldImage,
  type PoolStatus,
} from "./status/cluster-status.ts";
export { cloudOf, locateClusterId, openCloud } from "./agent-client/open-cloud.ts";

export interface AgentRoute {
  /** With this, the call goes through the cluster's agent, and needs no way to Kubernetes. */
  readonly viaAgent?: { readonly isNova: boolean } | undefined;
}

export interface StatusSource {
  read(): Promise<ClusterStatus>;
  close(): Promise<void>;
}

export const planPools = async (request: PlanRequest): Promise<ClusterPlan> =>
  (await import("./plan/plan.ts")).planPools(request);

export const blockedPools = async (request: PlanRequest): Promise<BlockedPool[]> =>
  (await import("./plan/plan.ts")).blockedPools(request);

const abortRollout: AbortRollout = ({ access, env, cwd, spec }, by, signal) => {
  const viaAgent = spec.agent && { isNova: spec.nova !== undefined };
  // The run has checked the cluster itself, so a cloud that is out of reach needs no warning.
  return controlRollouts({
    access,
    env,
    cwd,
    signal,
    viaAgent,
    kind: "abort",
    pools: [spec.name],
    by,
    warn: () => undefined,
  });
};

/**
 * Connects pools and guards that share one loop for each cluster, until `shutdown`. Requests that overlap also share
 * their reads, and so do those that follow one another within `lingerMs`. A pool with `agent` goes to its cluster's
 * agent. `watchdog` is for a process that may be killed when its user only meant to interrupt it. `runner` names
 * this process in the history.
 */
export function connectPools({ lingerMs = 0, watchdog = false, runner = "" } = {}): PoolApi &
  LoginApi & { readonly guards: GuardApi } {
  const named: Adapters = runner === "" ? adapters : { ...adapters, runner };
  const withWatchdog: Adapters = {
    ...named,
    watchdog: (connectionConfig) => startWatchdog(connectionConfig, identity),
  };
  const direct = new PoolService(watchdog ? withWatchdog : named, lingerMs);
  const delegated = new AgentPools(adapters, direct);
  const poolsFor = ({ spec }: PoolRequest): PoolApi => (spec.agent ? delegated : direct);
  const routed: Pick<PoolApi, "inspectPool" | "applyPool"> = {
    inspectPool: (request) => poolsFor(request).inspectPool(request),
    applyPool: (request, observer, signal) => poolsFor(request).applyPool(request, observer, signal),
  };
  const promoted = new PromotedPools(adapters, routed, abortRollout);
  return {
    guards: direct.guards,
    logIn: direct.logIn,
    inspectPool: routed.inspectPool,
    applyPool: promoted.applyPool,
    deletePool: (request, observer, signal) => poolsFor(request).deletePool(request, observer, signal),
    async shutdown() {
      promoted.shutdown();
      await Promise.all([direct.shutdown(), delegated.shutdown()]);
    },
  };
}

export async function openStatusSource(
  config: ConnectionConfig & AgentRoute,
  signal: AbortSignal,
): Promise<StatusSource> {
  return config.viaAgent
    ? new (await import("./agent-client/agent-client.ts")).AgentClient({ ...config, ...config.viaAgent }, signal)
    : new (await import("./status/status-reader.ts")).StatusReader(config, signal);
}

/** Resolves to the owner of each pool, by the pool's name. */
export async function readOwners(
  config: ConnectionConfig & AgentRoute,
  signal: AbortSignal,
): Promise<Map<string, PoolOwner>> {
  return config.viaAgent
    ? (await import("./agent-client/agent-client.ts")).agentOwners({ ...config, ...config.viaAgent }, signal)
    : (await import("./status/status-reader.ts")).readOwners(config, signal);
}

export const findImportProposals = async (config: ConnectionConfig, signal: AbortSignal): Promise<ImportProposal[]> =>
  (await import("./import/import.ts")).findImportProposals(config, signal);

/** Resolves to the rollouts that have ended, with the newest first. */
export async function readHistory(request: HistoryRequest): Promise<PastRollout[]> {
  const { pastRolloutsOf, readJournals } = await import("./history/history.ts");
  return pastRolloutsOf(await readJournals(request));
}

export const readTimelines = async (request: HistoryRequest, rollout: PastRollout): Promise<Timeline[]> =>
  (await import("./history/history.ts")).readTimelines(request, rollout);

export const findRollbackConfig = async (request: RollbackRequest): Promise<RollbackConfig> =>
  (await import("./history/rollback.ts")).findRollbackConfig(request);

/** Pauses, resumes or aborts rollouts that another process runs. */
export async function controlRollouts(request: ControlRequest & AgentRoute): Promise<CommandResult[]> {
  return request.viaAgent
    ? (await import("./agent-client/agent-client.ts")).sendAgentCommand({ ...request, ...request.viaAgent })
    : (await import("./control/send-command.ts")).controlRollouts(request);
}
