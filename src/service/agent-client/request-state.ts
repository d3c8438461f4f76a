/** Works out from a mailbox how the agent and its requests stand. */
import prettyMs from "pretty-ms";
import { phaseLabel } from "../../reports/progress.ts";
import type { FieldError } from "../../lib/errors.ts";
import type { MailboxSnapshot } from "../../clients/mailbox/mailbox.ts";
import {
  type AgentRequest,
  requestSlot,
  HEARTBEAT_SLOT,
  type AgentHeartbeat,
  CHANNEL_FORMAT,
  type AgentJob,
  receiptSlot,
  reportSlot,
  type AgentResult,
} from "../../clients/mailbox/messages.ts";
import { type RawPoolSettings } from "../../config/agent-settings.ts";
import { digestOfSettings } from "../../clients/mailbox/settings-digest.ts";
import { renderProblem, type ShownProblem, withReason } from "../../reports/problem.ts";

const MAX_MISSED_HEARTBEATS = 3;

export const CHECK_AGENT_ADVICE = 'Look at its pods and their log, with "kubectl logs deployment/node-rollout-agent".';

export const noAgentMessage = (cluster: string): string =>
  `No agent has made itself known for cluster ${cluster} in this project. Install it as docs/guides/agent.md says, ` +
  "with credentials for the same project and region.";

export const heartbeatTimeout = (heartbeat: AgentHeartbeat | undefined, timeoutMs: number): number =>
  Math.max(timeoutMs, MAX_MISSED_HEARTBEATS * (heartbeat?.beatMs ?? 0));

/** This compares the clocks of two machines, so callers may only warn or wait because of it. */
export const isHeartbeatStale = (heartbeat: AgentHeartbeat, now: number, timeoutMs: number): boolean =>
  now - heartbeat.at > heartbeatTimeout(heartbeat, timeoutMs);

export const describeStaleHeartbeat = (heartbeat: AgentHeartbeat, now: number): string =>
  `The agent was last heard from ${prettyMs(now - heartbeat.at, { compact: true })} ago. ${CHECK_AGENT_ADVICE}`;

export function channelFormatError({ formats, release }: AgentHeartbeat): FieldError | undefined {
  if (formats.includes(CHANNEL_FORMAT)) return undefined;
  const older = formats.every((format) => format < CHANNEL_FORMAT) ? "the agent's image" : "pulumi-node-rollout here";
  const message = `the agent (release ${release}) speaks format ${formats.join(", ")}, and this side ${CHANNEL_FORMAT}.`;
  return { path: "agent", message: `${message} Upgrade ${older}.`, reason: "IncompatibleRelease" };
}

/** Why this agent would never answer for this pool. */
export function agentCompatibilityError(heartbeat: AgentHeartbeat, pool: string): FieldError | undefined {
  const message =
    `the agent's spec does not list pool ${pool}; it lists ${heartbeat.pools.join(", ") || "none"}. ` +
    "Add the pool there, and keep it there until it is deleted.";
  return (
    channelFormatError(heartbeat) ??
    (heartbeat.pools.includes(pool) ? undefined : { path: "agent", message, reason: "AgentRefused" })
  );
}

export const lastSeq = (snapshot: MailboxSnapshot, pool: string): number =>
  Math.max(snapshot.get(requestSlot(pool))?.seq ?? 0, snapshot.get(reportSlot(pool))?.seq ?? 0);

/** The pool's job, if it has these settings and no later request is waiting. */
export function jobFor(
  snapshot: MailboxSnapshot,
  pool: string,
  action: AgentRequest["action"],
  sent: RawPoolSettings,
): AgentJob | undefined {
  const report = snapshot.get(reportSlot(pool));
  const job = report?.seq === lastSeq(snapshot, pool) ? report.job : undefined;
  return job?.action === action && job.digest === digestOfSettings(sent) ? job : undefined;
}

/** How the last job failed, if nobody has been told yet. */
export function unacknowledgedFailure(snapshot: MailboxSnapshot, pool: string): ShownProblem | undefined {
  const job = snapshot.get(reportSlot(pool))?.job;
  if (!job?.result || job.result.kind === "done" || snapshot.get(receiptSlot(pool)) === job.id) return undefined;
  const { result } = job;
  const why = result.kind === "refused" ? result.faults.map(({ message }) => message).join("\n") : result.message;
  const { reason, next } = (result.kind === "refused" ? result.faults[0] : result) ?? {};
  const message = `The agent's last rollout of pool ${pool} failed, and it will not try again by itself. ${why}`;
  return { message, reason, next };
}

export function agentWarnings(snapshot: MailboxSnapshot, pool: string, now: number, timeoutMs: number): string[] {
  const heartbeat = snapshot.get(HEARTBEAT_SLOT);
  const job = snapshot.get(reportSlot(pool))?.job;
  const phase = job?.progress ? ` (${phaseLabel(job.progress)})` : "";
  const fieldError = heartbeat && agentCompatibilityError(heartbeat, pool);
  const failure = unacknowledgedFailure(snapshot, pool);
  return [
    fieldError && renderProblem({ ...fieldError, message: `An update would be refused: ${fieldError.message}` }),
    heartbeat &&
      isHeartbeatStale(heartbeat, now, timeoutMs) &&
      withReason(describeStaleHeartbeat(heartbeat, now), "WaitingForAgent"),
    job && !job.result && withReason(`The agent is still working on pool ${pool}${phase}.`, "RolloutInProgress"),
    failure && renderProblem(failure),
  ].filter((text) => typeof text === "string");
}

export type AgentRequestState =
  /** `isPosted` is false if the request has to be written, for the first time or again. */
  | { readonly kind: "unanswered"; readonly isPosted: boolean }
  | { readonly kind: "replied"; readonly result: AgentResult }
  | { readonly kind: "job"; readonly job: AgentJob }
  | { readonly kind: "superseded" };

export function requestStateOf(
  snapshot: MailboxSnapshot,
  pool: string,
  { id, seq }: Pick<AgentRequest, "id" | "seq">,
): AgentRequestState {
  const report = snapshot.get(reportSlot(pool));
  if (report?.reply?.id === id) return { kind: "replied", result: report.reply.result };
  if (report?.job?.id === id) return { kind: "job", job: report.job };
  if (report && report.seq >= seq) return { kind: "superseded" };
  return { kind: "unanswered", isPosted: isPosted(snapshot, pool, { id, seq }) };
}

function isPosted(snapshot: MailboxSnapshot, pool: string, { id, seq }: Pick<AgentRequest, "id" | "seq">): boolean {
  const posted = snapshot.get(requestSlot(pool));
  // A replica that has taken over cannot decrypt what was posted for the one before.
  if (posted?.id === id) return posted.encrypted?.to === snapshot.get(HEARTBEAT_SLOT)?.key;
  // If two requests have the same number, only the agent can say which of them it accepted.
  return (posted?.seq ?? 0) >= seq;
}
