/** A cluster's status, from its mailbox alone. */
import type { Journal } from "../../engine/journal.ts";
import type { PoolRunState } from "../control/command-results.ts";
import { fractionDone, type PoolStatus, type ClusterStatus, statusOf } from "../status/cluster-status.ts";
import type { MailboxSnapshot } from "../../clients/mailbox/mailbox.ts";
import {
  type AgentHeartbeat,
  type AgentJob,
  parseReportedJournal,
  reportSlot,
} from "../../clients/mailbox/messages.ts";
import { describeStaleHeartbeat, isHeartbeatStale, unacknowledgedFailure } from "./request-state.ts";
import { renderProblem, withReason } from "../../reports/problem.ts";

export function reportedJournals(snapshot: MailboxSnapshot, heartbeat: AgentHeartbeat): Map<string, Journal> {
  const journals = heartbeat.pools.flatMap(
    (pool) => parseReportedJournal(pool, snapshot.get(reportSlot(pool))?.view) ?? [],
  );
  return new Map(journals.map((journal) => [journal.pool, journal]));
}

function jobStateOf({ progress }: AgentJob, journal: Journal | undefined): PoolRunState {
  if (progress?.phase !== "paused") return "running";
  return journal?.operation?.approval?.granted === false ? "awaitingApproval" : "paused";
}

function withJob(pool: PoolStatus, job: AgentJob | undefined, journal: Journal | undefined): PoolStatus {
  if (!job?.progress) return pool;
  const { phase, rollingBack, newNodes, oldNodes, podsLeft, waitingFor, waitReasons } = job.progress;
  const progress = { newNodes, oldNodes, fraction: phase === "waiting" ? 0 : fractionDone(job.progress) };
  return { ...pool, state: jobStateOf(job, journal), phase, rollingBack, progress, podsLeft, waitingFor, waitReasons };
}

export function statusFromMailbox(
  cluster: string,
  snapshot: MailboxSnapshot,
  heartbeat: AgentHeartbeat,
  now: number,
): ClusterStatus {
  const journals = reportedJournals(snapshot, heartbeat);
  const unreported = { runner: undefined, commands: new Map(), nodes: [], podsLeftByNode: new Map(), cloud: undefined };
  const status = statusOf(cluster, { ...unreported, journals, now });
  const jobOf = (pool: string): AgentJob | undefined => snapshot.get(reportSlot(pool))?.job;
  const isBusy = heartbeat.pools.map(jobOf).some((job) => job && !job.result);
  return {
    ...status,
    runner: isBusy ? `the agent, ${heartbeat.identity}` : undefined,
    pools: status.pools.map((pool) => ({
      ...withJob(pool, jobOf(pool.name), journals.get(pool.name)),
      imageDrift: snapshot.get(reportSlot(pool.name))?.view?.imageDrift,
      nodesDown: snapshot.get(reportSlot(pool.name))?.view?.nodesDown,
    })),
    gaps: [
      ...(isHeartbeatStale(heartbeat, now, 0)
        ? [withReason(`All of this may be out of date. ${describeStaleHeartbeat(heartbeat, now)}`, "WaitingForAgent")]
        : []),
      ...heartbeat.pools
        .flatMap((pool) => unacknowledgedFailure(snapshot, pool) ?? [])
        .map((failure) => renderProblem(failure)),
      'Single nodes, which the agent does not report. With a kubeconfig, "--cluster" shows them.',
    ],
  };
}
