/**
 * What Pulumi's side and the agent tell each other. A stored format: keys may be added, and none may change meaning.
 */
import { z } from "zod";
import { type Journal, parseJournal } from "../../engine/journal.ts";
import { progressSchema } from "../../engine/model/progress-schema.ts";
import { REASONS } from "../../lib/reasons.ts";

export const CHANNEL_FORMAT = 1;

const format = z.literal(CHANNEL_FORMAT);
const texts = z.array(z.string()).readonly();
const owner = z.object({ id: z.string(), name: z.string(), scope: z.string() });
const action = z.enum(["apply", "delete"]);

/**
 * The agent makes itself known with this. It has no format number, because it lists the formats of the other messages.
 */
const heartbeatSchema = z.object({
  formats: z.array(z.number()).readonly(),
  release: z.string(),
  identity: z.string(),
  pools: texts,
  /** This is a time on the agent's clock. It changes at least every `beatMs`. */
  at: z.number(),
  beatMs: z.number(),
  pollMs: z.number(),
  /** The public key to encrypt requests for. Each process has its own, and release 0.1.0 has none. */
  key: z.string().optional(),
  /** This says why the agent cannot accept requests. */
  trouble: z.string().optional(),
});

/** A request. The agent takes one up only if its `seq` is above all that it has answered for the pool. */
export const agentRequestSchema = z.object({
  format,
  id: z.string(),
  seq: z.number(),
  action,
  owner,
  settings: z.record(z.string(), z.unknown()).readonly(),
  imageId: z.string().optional(),
  /** The stack's config has `controlPlane`, whose settings do not travel. */
  isControlPlane: z.boolean().optional(),
  followers: z.array(z.looseObject({ name: z.string() })).readonly(),
  /** Holds `settings` and `followers`, which are then empty. `to` is the heartbeat's key, and `from` the sender's. */
  encrypted: z.object({ to: z.string(), from: z.string(), data: z.string() }).optional(),
});

/** Release 0.1.0 sends neither key, and a later release may send values that this one does not know. */
const causeFields = {
  reason: z.enum(REASONS).optional().catch(undefined),
  next: z.enum(["rerun", "refresh"]).optional().catch(undefined),
};

export const resultSchema = z.union([
  z.object({ kind: z.literal("done") }),
  z.object({
    kind: z.literal("refused"),
    /** These are field errors, under the key that release 0.1.0 gave them. */
    faults: z.array(z.object({ path: z.string(), message: z.string(), ...causeFields })).readonly(),
  }),
  z.object({ kind: z.enum(["rolledBack", "stopped"]), message: z.string(), ...causeFields }),
]);

/** The answer to a request that changed nothing, and so left the pool's job as it was. */
export const replySchema = z.object({ id: z.string(), result: resultSchema });

/** The request that the agent is working on, or last worked on. */
const jobSchema = z.object({
  id: z.string(),
  action,
  ownerId: z.string(),
  /** This is the digest of the request's settings. */
  digest: z.string(),
  /** The request has passed the preflight checks, or is queued behind another pool. */
  accepted: z.boolean(),
  progress: progressSchema.optional(),
  notices: z
    .array(z.object({ level: z.enum(["info", "warning"]), text: z.string(), reason: causeFields.reason }))
    .readonly(),
  result: resultSchema.optional(),
});

/** The pool as the agent last saw it. */
const observedPoolSchema = z.object({
  journal: z.string().optional(),
  nodes: texts,
  drift: texts,
  imageDrift: z.string().optional(),
  nodesDown: z.string().optional(),
  upToDate: z.boolean(),
});

const reportSchema = z.object({
  format,
  seq: z.number(),
  job: jobSchema.optional(),
  reply: replySchema.optional(),
  view: observedPoolSchema.optional(),
});

/** A pause, resume or abort. `jobs` has the job of each pool that it is for, and it means nothing to a later one. */
const commandSchema = z.object({
  format,
  id: z.string(),
  kind: z.enum(["pause", "resume", "abort"]),
  by: z.string(),
  jobs: z.record(z.string(), z.string()),
});

const commandReplySchema = z.object({
  format,
  id: z.string(),
  answers: z.array(z.object({ pool: z.string(), effect: z.enum(["given", "needless", "idle"]), text: z.string() })),
});

export type AgentHeartbeat = z.output<typeof heartbeatSchema>;
export type AgentRequest = z.output<typeof agentRequestSchema>;
export type AgentResult = z.output<typeof resultSchema>;
export type AgentJob = z.output<typeof jobSchema>;
export type ObservedPool = z.output<typeof observedPoolSchema>;
export type AgentReport = z.output<typeof reportSchema>;
export type AgentCommand = z.output<typeof commandSchema>;

/** A slot holds one message, and only one side writes it. */
export interface MailboxSlot<T> {
  readonly name: string;
  readonly schema: z.ZodType<T>;
}

export const HEARTBEAT_SLOT: MailboxSlot<AgentHeartbeat> = { name: "agent", schema: heartbeatSchema };
export const COMMAND_SLOT: MailboxSlot<AgentCommand> = { name: "order", schema: commandSchema };
export const COMMAND_REPLY_SLOT: MailboxSlot<z.output<typeof commandReplySchema>> = {
  name: "order-reply",
  schema: commandReplySchema,
};
export const requestSlot = (pool: string): MailboxSlot<AgentRequest> => ({
  name: `${pool}:ask`,
  schema: agentRequestSchema,
});
export const reportSlot = (pool: string): MailboxSlot<AgentReport> => ({
  name: `${pool}:report`,
  schema: reportSchema,
});
/** The id of the last job whose end the user has been told of. */
export const receiptSlot = (pool: string): MailboxSlot<string> => ({ name: `${pool}:receipt`, schema: z.string() });

export const parseReportedJournal = (pool: string, observed: ObservedPool | undefined): Journal | undefined =>
  observed?.journal === undefined ? undefined : parseJournal(pool, observed.journal);
