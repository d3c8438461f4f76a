/** Follows and steers an agent's rollouts, through OpenStack alone. */
import { randomUUID } from "node:crypto";
import type { OpenStack } from "../../clients/openstack/index.ts";
import { notNow, RolloutError } from "../../lib/errors.ts";
import type { PoolOwner } from "../../engine/journal.ts";
import type { Place } from "../../service/connection/adapters.ts";
import { adapters } from "../../service/index.ts";
import type { Status } from "../../service/status/cluster-status.ts";
import type { Answer } from "../../service/control/command-results.ts";
import type { SteerRequest } from "../../service/control/send-command.ts";
import { type Mail, type Mailbox, mailboxOf } from "../channel/mailbox.ts";
import {
  CARD,
  type Card,
  CHANNEL_FORMAT,
  ORDER,
  ORDER_REPLY,
  type RelayedOrder,
  reportSlot,
} from "../channel/messages.ts";
import { clusterIdOf } from "./cluster-id.ts";
import { Line } from "./mailbox-client.ts";
import { formatFault, LOOK_AT_AGENT, noAgent, patienceFor } from "./request-state.ts";
import { journalsIn, statusIn } from "./status.ts";

export interface AgentPlace extends Place {
  readonly isNova: boolean;
}

export class AgentOnlooker {
  readonly #place: AgentPlace;
  readonly #signal: AbortSignal;
  #cloud: OpenStack | undefined;
  #mailbox: Mailbox | undefined;

  constructor(place: AgentPlace, signal: AbortSignal) {
    this.#place = place;
    this.#signal = signal;
  }

  async look(): Promise<{ mailbox: Mailbox; mail: Mail; card: Card }> {
    const { access, isNova } = this.#place;
    const cloud = (this.#cloud ??= await adapters.openStack(this.#place, this.#signal));
    const mailbox = (this.#mailbox ??= mailboxOf(cloud, await clusterIdOf(cloud, access.cluster, isNova)));
    const mail = await mailbox.read();
    const card = mail?.get(CARD);
    if (!mail || !card) throw notNow(noAgent(access.cluster));
    const fault = formatFault(card);
    if (fault) throw new RolloutError(`${fault.path}: ${fault.message}`);
    return { mailbox, mail, card };
  }

  async read(): Promise<Status> {
    const { mail, card } = await this.look();
    return statusIn(this.#place.access.cluster, mail, card, adapters.clock.now());
  }

  async close(): Promise<void> {
    await this.#cloud?.close();
  }
}

/** By pool. */
export async function agentOwners(place: AgentPlace, signal: AbortSignal): Promise<Map<string, PoolOwner>> {
  const onlooker = new AgentOnlooker(place, signal);
  const { mail, card } = await onlooker.look().finally(() => onlooker.close());
  return new Map([...journalsIn(mail, card)].map(([pool, { owner }]) => [pool, owner]));
}

/** Another's order is left in place until it has its reply. */
const isFree = (mail: Mail, { id }: RelayedOrder): boolean =>
  [undefined, id, mail.get(ORDER_REPLY)?.id].includes(mail.get(ORDER)?.id);

async function exchange(line: Line, first: Mail, order: RelayedOrder): Promise<Answer[]> {
  const deadline = line.clock.now() + patienceFor(first.get(CARD), 0);
  for (let mail: Mail | undefined = first; ; mail = await line.read()) {
    const reply = mail?.get(ORDER_REPLY);
    const answers = reply?.id === order.id ? reply.answers : undefined;
    const isOver = answers !== undefined || line.clock.now() >= deadline;
    if (mail && isFree(mail, order)) await line.put(mail, ORDER, isOver ? undefined : order);
    if (answers) return answers;
    if (isOver) throw new RolloutError(`The agent has not answered the order. ${line.trouble ?? LOOK_AT_AGENT}`);
    await line.rest(mail);
  }
}

async function deliver(onlooker: AgentOnlooker, { kind, by, pools, signal }: SteerRequest): Promise<Answer[]> {
  const { mailbox, mail: first, card } = await onlooker.look();
  const unknown = pools.filter((pool) => !card.pools.includes(pool));
  if (unknown.length > 0) {
    throw new RolloutError(
      `The agent has no pool ${unknown.join(" or ")}, so no order was given. Its pools are ${card.pools.join(", ")}.`,
    );
  }
  const jobs = (pools.length > 0 ? pools : card.pools).flatMap((pool) => {
    const job = first.get(reportSlot(pool))?.job;
    return job && !job.result ? [[pool, job.id] as const] : [];
  });
  const withIdle = (answers: readonly Answer[]): Answer[] => [
    ...answers,
    ...pools
      .filter((pool) => !answers.some((answer) => answer.pool === pool))
      .map((pool) => ({ pool, effect: "idle", text: `Pool ${pool} has no rollout under way.` }) as const),
  ];
  if (jobs.length === 0) return withIdle([]);
  const order = { format: CHANNEL_FORMAT, id: randomUUID(), kind, by, jobs: Object.fromEntries(jobs) } as const;
  return withIdle(await exchange(new Line(mailbox, adapters.clock, signal), first, order));
}

/** An answer for each pool named, or else for each that the agent is working on. */
export function steerAgent(request: SteerRequest & AgentPlace): Promise<Answer[]> {
  const onlooker = new AgentOnlooker(request, request.signal);
  return deliver(onlooker, request).finally(() => onlooker.close());
}
