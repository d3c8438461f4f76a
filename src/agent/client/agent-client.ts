/** Follows and steers an agent's rollouts, through OpenStack alone. */
import { randomUUID } from "node:crypto";
import type { OpenStack } from "../../clients/openstack/index.ts";
import { transientError, RolloutError } from "../../lib/errors.ts";
import type { PoolOwner } from "../../engine/journal.ts";
import type { ConnectionConfig } from "../../service/connection/adapters.ts";
import { adapters } from "../../service/index.ts";
import type { ClusterStatus } from "../../service/status/cluster-status.ts";
import type { CommandResult } from "../../service/control/command-results.ts";
import type { ControlRequest } from "../../service/control/send-command.ts";
import { type MailboxSnapshot, type Mailbox, mailboxOf } from "../channel/mailbox.ts";
import {
  HEARTBEAT_SLOT,
  type AgentHeartbeat,
  CHANNEL_FORMAT,
  COMMAND_SLOT,
  COMMAND_REPLY_SLOT,
  type AgentCommand,
  reportSlot,
} from "../channel/messages.ts";
import { resolveClusterId } from "./cluster-id.ts";
import { MailboxClient } from "./mailbox-client.ts";
import { channelFormatError, CHECK_AGENT_ADVICE, noAgentMessage, heartbeatTimeout } from "./request-state.ts";
import { reportedJournals, statusFromMailbox } from "./status.ts";
import { openStackClient } from "../../drivers/openstack/client.ts";

export interface AgentConnectionConfig extends ConnectionConfig {
  readonly isNova: boolean;
}

export class AgentClient {
  readonly #connectionConfig: AgentConnectionConfig;
  readonly #signal: AbortSignal;
  #cloud: OpenStack | undefined;
  #mailbox: Mailbox | undefined;

  constructor(connectionConfig: AgentConnectionConfig, signal: AbortSignal) {
    this.#connectionConfig = connectionConfig;
    this.#signal = signal;
  }

  async readMailbox(): Promise<{ mailbox: Mailbox; mail: MailboxSnapshot; card: AgentHeartbeat }> {
    const { access, isNova } = this.#connectionConfig;
    const cloud = (this.#cloud ??= await adapters.openClient(openStackClient, this.#connectionConfig, this.#signal));
    const mailbox = (this.#mailbox ??= mailboxOf(cloud, await resolveClusterId(cloud, access.cluster, isNova)));
    const mail = await mailbox.read();
    const card = mail?.get(HEARTBEAT_SLOT);
    if (!mail || !card) throw transientError("Unassigned", noAgentMessage(access.cluster));
    const fieldError = channelFormatError(card);
    if (fieldError) throw new RolloutError("Unassigned", `${fieldError.path}: ${fieldError.message}`);
    return { mailbox, mail, card };
  }

  async read(): Promise<ClusterStatus> {
    const { mail, card } = await this.readMailbox();
    return statusFromMailbox(this.#connectionConfig.access.cluster, mail, card, adapters.clock.now());
  }

  async close(): Promise<void> {
    await this.#cloud?.close();
  }
}

/** By pool. */
export async function agentOwners(
  connectionConfig: AgentConnectionConfig,
  signal: AbortSignal,
): Promise<Map<string, PoolOwner>> {
  const agentClient = new AgentClient(connectionConfig, signal);
  const { mail, card } = await agentClient.readMailbox().finally(() => agentClient.close());
  return new Map([...reportedJournals(mail, card)].map(([pool, { owner }]) => [pool, owner]));
}

/** Another's order is left in place until it has its reply. */
const isCommandSlotFree = (mail: MailboxSnapshot, { id }: AgentCommand): boolean =>
  [undefined, id, mail.get(COMMAND_REPLY_SLOT)?.id].includes(mail.get(COMMAND_SLOT)?.id);

async function sendAndAwaitReply(
  client: MailboxClient,
  first: MailboxSnapshot,
  command: AgentCommand,
): Promise<CommandResult[]> {
  const deadline = client.clock.now() + heartbeatTimeout(first.get(HEARTBEAT_SLOT), 0);
  for (let mail: MailboxSnapshot | undefined = first; ; mail = await client.read()) {
    const reply = mail?.get(COMMAND_REPLY_SLOT);
    const answers = reply?.id === command.id ? reply.answers : undefined;
    const isOver = answers !== undefined || client.clock.now() >= deadline;
    if (mail && isCommandSlotFree(mail, command)) await client.put(mail, COMMAND_SLOT, isOver ? undefined : command);
    if (answers) return answers;
    if (isOver)
      throw new RolloutError(
        "Unassigned",
        `The agent has not answered the order. ${client.lastError ?? CHECK_AGENT_ADVICE}`,
      );
    await client.waitForNextPoll(mail);
  }
}

async function deliverCommand(
  agentClient: AgentClient,
  { kind, by, pools, signal }: ControlRequest,
): Promise<CommandResult[]> {
  const { mailbox, mail: first, card } = await agentClient.readMailbox();
  const unknown = pools.filter((pool) => !card.pools.includes(pool));
  if (unknown.length > 0) {
    throw new RolloutError(
      "Unassigned",
      `The agent has no pool ${unknown.join(" or ")}, so no order was given. Its pools are ${card.pools.join(", ")}.`,
    );
  }
  const jobs = (pools.length > 0 ? pools : card.pools).flatMap((pool) => {
    const job = first.get(reportSlot(pool))?.job;
    return job && !job.result ? [[pool, job.id] as const] : [];
  });
  const withIdle = (answers: readonly CommandResult[]): CommandResult[] => [
    ...answers,
    ...pools
      .filter((pool) => !answers.some((answer) => answer.pool === pool))
      .map((pool) => ({ pool, effect: "idle", text: `Pool ${pool} has no rollout under way.` }) as const),
  ];
  if (jobs.length === 0) return withIdle([]);
  const command = { format: CHANNEL_FORMAT, id: randomUUID(), kind, by, jobs: Object.fromEntries(jobs) } as const;
  return withIdle(await sendAndAwaitReply(new MailboxClient(mailbox, adapters.clock, signal), first, command));
}

/** An answer for each pool named, or else for each that the agent is working on. */
export function sendAgentCommand(request: ControlRequest & AgentConnectionConfig): Promise<CommandResult[]> {
  const agentClient = new AgentClient(request, request.signal);
  return deliverCommand(agentClient, request).finally(() => agentClient.close());
}
