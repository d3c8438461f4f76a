/** Cuts what the agent reports down to what a server's metadata holds. Pure. */
import { type Journal, serializeJournal, type Shape } from "../../engine/journal.ts";
import { itemsFor } from "./encoding.ts";
import type { Report, Result } from "./messages.ts";

const unlabelled = <T extends Shape>(shape: T | undefined): T | undefined => shape && { ...shape, magnumLabels: {} };

/** Less what grows with the cluster, and all Magnum labels, which may hold passwords. */
export function abridgeJournal(journal: Journal): string {
  const { operation, inherited } = journal;
  return serializeJournal({
    ...journal,
    inherited: { role: inherited.role, labels: {}, nodeLabels: {}, taints: [] },
    settled: unlabelled(journal.settled),
    operation: operation && {
      ...operation,
      ...{ established: [], degraded: {}, surplus: [], removals: [] },
      target: unlabelled(operation.target),
      rollback: operation.rollback && { ...operation.rollback, from: unlabelled(operation.rollback.from) },
    },
    timings: undefined,
    failures: undefined,
  });
}

const cut = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length)}… (the agent's log has the rest)` : text;

/** The lines below a notice's first quote another program, such as a hook, whose output may hold a secret. */
const headline = (text: string): string => text.replace(/\n.*/s, " … (the agent's log has the rest)");

function cutResult(result: Result, length: number, count: number): Result {
  if (result.kind === "done") return result;
  if (result.kind !== "refused") return { ...result, message: cut(result.message, length) };
  const faults = result.faults.slice(0, count).map(({ path, message }) => ({ path, message: cut(message, length) }));
  const more = { path: "", message: `The agent's log has ${result.faults.length - count} more faults.` };
  return { ...result, faults: result.faults.length > count ? [...faults, more] : faults };
}

interface Limits {
  readonly length: number;
  readonly count: number;
  readonly hasNodes: boolean;
}

function within({ job, reply, view, ...rest }: Report, { length, count, hasNodes }: Limits): Report {
  const few = (texts: readonly string[]): string[] => texts.slice(0, count).map((text) => cut(text, length));
  const loss = {
    level: "warning",
    text: "The pool's nodes are too many to report, so its output lists none.",
  } as const;
  const notices = (job?.notices ?? [])
    .slice(-count)
    .map(({ level, text }) => ({ level, text: cut(headline(text), length) }));
  return {
    ...rest,
    job: job && {
      ...job,
      progress: job.progress && { ...job.progress, waitingFor: few(job.progress.waitingFor) },
      notices: hasNodes || !view?.nodes.length ? notices : [...notices, loss],
      result: job.result && cutResult(job.result, length, count),
    },
    reply: reply && { ...reply, result: cutResult(reply.result, length, count) },
    view: view && { ...view, drift: few(view.drift), nodes: hasNodes ? view.nodes : [] },
  };
}

const ROOMY: Limits = { length: 2000, count: 12, hasNodes: true };
const TIGHT: Limits = { length: 400, count: 3, hasNodes: true };
const BARE: Limits = { length: 200, count: 1, hasNodes: false };

/** The fullest form that takes at most `mostItems`, or else the barest. */
export const fitReport = (report: Report, mostItems: number): Report =>
  [ROOMY, TIGHT].map((limits) => within(report, limits)).find((form) => itemsFor(form) <= mostItems) ??
  within(report, BARE);
