/** A cluster's status, from its mailbox alone. Pure. */
import type { Journal } from "../../engine/journal.ts";
import type { Standing } from "../../service/control/command-results.ts";
import { fractionDone, type PoolStatus, type Status, statusOf } from "../../service/status/cluster-status.ts";
import type { Mail } from "../channel/mailbox.ts";
import { type Card, type Job, journalIn, reportSlot } from "../channel/messages.ts";
import { describeSilence, looksSilent, untoldFailure } from "./request-state.ts";

export function journalsIn(mail: Mail, card: Card): Map<string, Journal> {
  const journals = card.pools.flatMap((pool) => journalIn(pool, mail.get(reportSlot(pool))?.view) ?? []);
  return new Map(journals.map((journal) => [journal.pool, journal]));
}

function standingOf({ progress }: Job, journal: Journal | undefined): Standing {
  if (progress?.phase !== "paused") return "running";
  return journal?.operation?.approval?.granted === false ? "awaitingApproval" : "paused";
}

function withJob(pool: PoolStatus, job: Job | undefined, journal: Journal | undefined): PoolStatus {
  if (!job?.progress) return pool;
  const { phase, rollingBack, newNodes, oldNodes, podsLeft, waitingFor } = job.progress;
  const progress = { newNodes, oldNodes, fraction: phase === "waiting" ? 0 : fractionDone(job.progress) };
  return { ...pool, state: standingOf(job, journal), phase, rollingBack, progress, podsLeft, waitingFor };
}

export function statusIn(cluster: string, mail: Mail, card: Card, now: number): Status {
  const journals = journalsIn(mail, card);
  const nothing = { runner: undefined, orders: new Map(), nodes: [], podsOn: new Map(), cloud: undefined };
  const status = statusOf(cluster, { ...nothing, journals });
  const jobOf = (pool: string): Job | undefined => mail.get(reportSlot(pool))?.job;
  const isBusy = card.pools.map(jobOf).some((job) => job && !job.result);
  return {
    ...status,
    runner: isBusy ? `the agent, ${card.identity}` : undefined,
    pools: status.pools.map((pool) => withJob(pool, jobOf(pool.name), journals.get(pool.name))),
    gaps: [
      ...(looksSilent(card, now, 0) ? [`All of this may be out of date. ${describeSilence(card, now)}`] : []),
      ...card.pools.flatMap((pool) => untoldFailure(mail, pool) ?? []),
      'Single nodes, which the agent does not report. With a kubeconfig, "--cluster" shows them.',
    ],
  };
}
