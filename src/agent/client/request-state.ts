/** What Pulumi's side makes of a mailbox. Pure. */
import prettyMs from "pretty-ms";
import { phaseOf } from "../../reports/progress.ts";
import type { ConfigFault } from "../../lib/errors.ts";
import type { Mail } from "../channel/mailbox.ts";
import {
  type Ask,
  askSlot,
  CARD,
  type Card,
  CHANNEL_FORMAT,
  type Job,
  receiptSlot,
  reportSlot,
  type Result,
} from "../channel/messages.ts";
import { digestOfSettings, type Settings } from "../channel/settings.ts";

const BEATS_MISSED = 3;

export const LOOK_AT_AGENT = 'Look at its pods and their log, with "kubectl logs deployment/node-rollout-agent".';

export const noAgent = (cluster: string): string =>
  `No agent has made itself known for cluster ${cluster} in this project. Install it as docs/agent.md says, ` +
  "with credentials for the same project and region.";

export const patienceFor = (card: Card | undefined, timeoutMs: number): number =>
  Math.max(timeoutMs, BEATS_MISSED * (card?.beatMs ?? 0));

/** It compares two machines' clocks, so it is only ever a reason to warn or to wait. */
export const looksSilent = (card: Card, now: number, timeoutMs: number): boolean =>
  now - card.at > patienceFor(card, timeoutMs);

export const describeSilence = (card: Card, now: number): string =>
  `The agent was last heard from ${prettyMs(now - card.at, { compact: true })} ago. ${LOOK_AT_AGENT}`;

export function formatFault({ formats, release }: Card): ConfigFault | undefined {
  if (formats.includes(CHANNEL_FORMAT)) return undefined;
  const older = formats.every((format) => format < CHANNEL_FORMAT) ? "the agent's image" : "pulumi-node-rollout here";
  const message = `the agent (release ${release}) speaks format ${formats.join(", ")}, and this side ${CHANNEL_FORMAT}.`;
  return { path: "agent", message: `${message} Upgrade ${older}.` };
}

/** Why this agent would never answer for this pool. */
export function cardFault(card: Card, pool: string): ConfigFault | undefined {
  const message =
    `the agent's spec does not list pool ${pool}; it lists ${card.pools.join(", ") || "none"}. ` +
    "Add the pool there, and keep it there until it is deleted.";
  return formatFault(card) ?? (card.pools.includes(pool) ? undefined : { path: "agent", message });
}

export const lastSeq = (mail: Mail, pool: string): number =>
  Math.max(mail.get(askSlot(pool))?.seq ?? 0, mail.get(reportSlot(pool))?.seq ?? 0);

/** The pool's job, if it has these settings and no later request is waiting. */
export function jobFor(mail: Mail, pool: string, action: Ask["action"], sent: Settings): Job | undefined {
  const report = mail.get(reportSlot(pool));
  const job = report?.seq === lastSeq(mail, pool) ? report.job : undefined;
  return job?.action === action && job.digest === digestOfSettings(sent) ? job : undefined;
}

/** How the last job failed, if nobody has been told yet. */
export function untoldFailure(mail: Mail, pool: string): string | undefined {
  const job = mail.get(reportSlot(pool))?.job;
  if (!job?.result || job.result.kind === "done" || mail.get(receiptSlot(pool)) === job.id) return undefined;
  const { result } = job;
  const why = result.kind === "refused" ? result.faults.map(({ message }) => message).join("\n") : result.message;
  return `The agent's last rollout of pool ${pool} failed, and it will not try again by itself. ${why}`;
}

export function newsOf(mail: Mail, pool: string, now: number, timeoutMs: number): string[] {
  const card = mail.get(CARD);
  const job = mail.get(reportSlot(pool))?.job;
  const phase = job?.progress ? ` (${phaseOf(job.progress)})` : "";
  const fault = card && cardFault(card, pool);
  return [
    fault && `An update would be refused: ${fault.message}`,
    card && looksSilent(card, now, timeoutMs) && describeSilence(card, now),
    job && !job.result && `The agent is still working on pool ${pool}${phase}.`,
    untoldFailure(mail, pool),
  ].filter((text) => typeof text === "string");
}

export type Standing =
  /** `isPosted` is false if the request has to be written, for the first time or again. */
  | { readonly kind: "unanswered"; readonly isPosted: boolean }
  | { readonly kind: "replied"; readonly result: Result }
  | { readonly kind: "job"; readonly job: Job }
  | { readonly kind: "superseded" };

export function standingOf(mail: Mail, pool: string, { id, seq }: Pick<Ask, "id" | "seq">): Standing {
  const report = mail.get(reportSlot(pool));
  if (report?.reply?.id === id) return { kind: "replied", result: report.reply.result };
  if (report?.job?.id === id) return { kind: "job", job: report.job };
  if (report && report.seq >= seq) return { kind: "superseded" };
  return { kind: "unanswered", isPosted: isPosted(mail, pool, { id, seq }) };
}

function isPosted(mail: Mail, pool: string, { id, seq }: Pick<Ask, "id" | "seq">): boolean {
  const posted = mail.get(askSlot(pool));
  // A replica that has taken over cannot decrypt what was posted for the one before.
  if (posted?.id === id) return posted.encrypted?.to === mail.get(CARD)?.key;
  // Of two requests with one number, only the agent can say which it took.
  return (posted?.seq ?? 0) >= seq;
}
