/** Cuts what the agent reports down to what a server's metadata holds. */
import { type Journal, type RolloutRecord, serializeJournal, type Template } from "../../engine/journal.ts";
import { encodedItemCount } from "./encoding.ts";
import type { AgentReport, AgentResult } from "./messages.ts";

const withoutSettings = <T extends Template>(template: T | undefined): T | undefined =>
  template && { ...template, magnumLabels: {}, nova: undefined, imageChecksums: undefined };

const MAX_EARLIER_IMAGES = 3;

const imageOnly = (template: Template | undefined): Template | undefined =>
  template && {
    ...{ hash: "", image: "", imageId: template.imageId, size: 0, nodeLabels: {}, taints: [] },
    flavor: { id: "", name: "", vcpus: 0, ramMiB: 0 },
  };

/** The agent's client needs only enough to tell a return to an earlier image, which waits for no promotion. */
const imageChangesOf = ({ history = [] }: Journal): RolloutRecord[] =>
  history
    .filter(({ outcome, from, to }) => outcome === "completed" && from && from.imageId !== to?.imageId)
    .slice(-MAX_EARLIER_IMAGES)
    .map(({ outcome, from, to }) => ({
      id: "",
      startedAt: "",
      endedAt: "",
      outcome,
      from: imageOnly(from),
      to: imageOnly(to),
    }));

/** Leaves out the lists that grow with the cluster, and the drivers' settings, which may hold passwords. */
export function compactJournal(journal: Journal): string {
  const { operation, inherited } = journal;
  return serializeJournal({
    ...journal,
    inherited: { role: inherited.role, labels: {}, nodeLabels: {}, taints: [] },
    settled: withoutSettings(journal.settled),
    operation: operation && {
      ...operation,
      record: undefined,
      established: [],
      degraded: {},
      surplus: [],
      replacing: undefined,
      repairing: undefined,
      due: undefined,
      removals: [],
      target: withoutSettings(operation.target),
      rollback: operation.rollback && { ...operation.rollback, from: withoutSettings(operation.rollback.from) },
    },
    history: imageChangesOf(journal),
    timings: undefined,
    failures: undefined,
  });
}

const truncate = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length)}… (the agent's log has the rest)` : text;

/** The lines below a notice's first quote another program, such as a hook, whose output may hold a secret. */
const firstLine = (text: string): string => text.replace(/\n.*/s, " … (the agent's log has the rest)");

function truncateResult(result: AgentResult, length: number, count: number): AgentResult {
  if (result.kind === "done") return result;
  if (result.kind !== "refused") return { ...result, message: truncate(result.message, length) };
  const kept = result.faults.slice(0, count).map((error) => ({ ...error, message: truncate(error.message, length) }));
  const more = { path: "", message: `The agent's log has ${result.faults.length - count} more errors.` };
  return { ...result, faults: result.faults.length > count ? [...kept, more] : kept };
}

interface ReportLimits {
  readonly length: number;
  readonly count: number;
  readonly hasNodes: boolean;
}

function truncateReport(
  { job, reply, view, ...rest }: AgentReport,
  { length, count, hasNodes }: ReportLimits,
): AgentReport {
  const truncateList = (texts: readonly string[]): string[] =>
    texts.slice(0, count).map((text) => truncate(text, length));
  const nodesOmittedNotice = {
    level: "warning",
    text: "The pool's nodes are too many to report, so its output lists none.",
    reason: "MailboxUnavailable",
  } as const;
  const notices = (job?.notices ?? [])
    .slice(-count)
    .map((notice) => ({ ...notice, text: truncate(firstLine(notice.text), length) }));
  return {
    ...rest,
    job: job && {
      ...job,
      progress: job.progress && {
        ...job.progress,
        waitingFor: truncateList(job.progress.waitingFor),
        ...(job.progress.waitReasons && { waitReasons: job.progress.waitReasons.slice(0, count) }),
      },
      notices: hasNodes || !view?.nodes.length ? notices : [...notices, nodesOmittedNotice],
      result: job.result && truncateResult(job.result, length, count),
    },
    reply: reply && { ...reply, result: truncateResult(reply.result, length, count) },
    view: view && {
      ...view,
      ...(view.nodesDown && { nodesDown: truncate(view.nodesDown, length) }),
      drift: truncateList(view.drift),
      nodes: hasNodes ? view.nodes : [],
    },
  };
}

const DEFAULT_LIMITS: ReportLimits = { length: 2000, count: 12, hasNodes: true };
const REDUCED_LIMITS: ReportLimits = { length: 400, count: 3, hasNodes: true };
const MINIMAL_LIMITS: ReportLimits = { length: 200, count: 1, hasNodes: false };

/** Returns the fullest form of the report that fits in `maxItems` metadata items, or else the shortest form. */
export const fitReport = (report: AgentReport, maxItems: number): AgentReport =>
  [DEFAULT_LIMITS, REDUCED_LIMITS]
    .map((limits) => truncateReport(report, limits))
    .find((form) => encodedItemCount(form) <= maxItems) ?? truncateReport(report, MINIMAL_LIMITS);
