/** Reads the status of an agent's rollouts and sends it commands, through OpenStack alone. */
import { randomUUID } from "node:crypto";
import type { OpenStack } from "../../clients/openstack/index.ts";
import { formatFieldError, transientError, RolloutError } from "../../lib/errors.ts";
import type { PoolOwner } from "../../engine/journal.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import { adapters } from "../connection/real-adapters.ts";
import type { ClusterStatus } from "../status/cluster-status.ts";
import type { CommandResult } from "../control/command-results.ts";
import type { ControlRequest } from "../control/send-command.ts";
import { type MailboxSnapshot, type Mailbox, mailboxOf } from "../../clients/mailbox/mailbox.ts";
import {
  HEARTBEAT_SLOT,
  type AgentHeartbeat,
  CHANNEL_FORMAT,
  COMMAND_SLOT,
  COMMAND_REPLY_SLOT,
  type AgentCommand,
  reportSlot,
} from "../../clients/mailbox/messages.ts";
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

  async readMailbox(): Promise<{ mailbox: Mailbox; snapshot: MailboxSnapshot; heartbeat: AgentHeartbeat }> {
    const { access, isNova } = this.#connectionConfig;
    const cloud = (this.#cloud ??= await adapters.openClient(openStackClient, this.#connectionConfig, this.#signal));
    const mailbox = (this.#mailbox ??= mailboxOf(cloud, await resolveClusterId(cloud, access.cluster, isNova)));
    const snapshot = await mailbox.read();
    const heartbeat = snapshot?.get(HEARTBEAT_SLOT);
    if (!snapshot || !heartbeat) throw transientError("WaitingForAgent", noAgentMessage(access.cluster));
    const fieldError = channelFormatError(heartbeat);
    if (fieldError) throw new RolloutError("IncompatibleRelease", formatFieldError(fieldError));
    return { mailbox, snapshot, heartbeat };
  }

  async read(): Promise<ClusterStatus> {
    const { snapshot, heartbeat } = await this.readMailbox();
    return statusFromMailbox(this.#connectionConfig.access.cluster, snapshot, heartbeat, adapters.clock.now());
  }

  async close(): Promise<void> {
    await this.#cloud?.close();
  }
}

/** Returns each pool's owner, by the pool's name. */
export async function agentOwners(
  connectionConfig: AgentConnectionConfig,
  signal: AbortSignal,
): Promise<Map<string, PoolOwner>> {
  const agentClient = new AgentClient(connectionConfig, signal);
  const { snapshot, heartbeat } = await agentClient.readMailbox().finally(() => agentClient.close());
  return new Map([...reportedJournals(snapshot, heartbeat)].map(([pool, { owner }]) => [pool, owner]));
}

/** Another client's command stays in the slot until it has its reply. */
const isCommandSlotFree = (snapshot: MailboxSnapshot, { id }: AgentCommand): boolean =>
  [undefined, id, snapshot.get(COMMAND_REPLY_SLOT)?.id].includes(snapshot.get(COMMAND_SLOT)?.id);

async function sendAndAwaitReply(
  client: MailboxClient,
  first: MailboxSnapshot,
  command: AgentCommand,
): Promise<CommandResult[]> {
  const deadline = client.clock.now() + heartbeatTimeout(first.get(HEARTBEAT_SLOT), 0);
  for (let snapshot: MailboxSnapshot | undefined = first; ; snapshot = await client.read()) {
    const reply = snapshot?.get(COMMAND_REPLY_SLOT);
    const answers = reply?.id === command.id ? reply.answers : undefined;
    const isOver = answers !== undefined || client.clock.now() >= deadline;
    if (snapshot && isCommandSlotFree(snapshot, command))
      await client.put(snapshot, COMMAND_SLOT, isOver ? undefined : command);
    if (answers) return answers;
    if (isOver)
      throw new RolloutError(
        "WaitingForAgent",
        `The agent has not answered the command. ${client.lastError ?? CHECK_AGENT_ADVICE}`,
      );
    await client.waitForNextPoll(snapshot);
  }
}

async function deliverCommand(
  agentClient: AgentClient,
  { kind, by, pools, signal }: ControlRequest,
): Promise<CommandResult[]> {
  const { mailbox, snapshot: first, heartbeat } = await agentClient.readMailbox();
  const unknown = pools.filter((pool) => !heartbeat.pools.includes(pool));
  if (unknown.length > 0) {
    throw new RolloutError(
      "UnresolvedReference",
      `The agent has no pool ${unknown.join(" or ")}, so no command was sent. Its pools are ${heartbeat.pools.join(", ")}.`,
    );
  }
  const jobs = (pools.length > 0 ? pools : heartbeat.pools).flatMap((pool) => {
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

/** Returns an answer for each pool that is named, or else for each pool that the agent is working on. */
export function sendAgentCommand(request: ControlRequest & AgentConnectionConfig): Promise<CommandResult[]> {
  const agentClient = new AgentClient(request, request.signal);
  return deliverCommand(agentClient, request).finally(() => agentClient.close());
}
