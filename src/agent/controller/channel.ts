/** The agent's end of the mailbox. */
import { MetadataFullError, type ServerWithMetadata } from "../../clients/openstack/nova-metadata.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { fitReport } from "../../clients/mailbox/truncate.ts";
import { decryptRequest, type KeyPair } from "../../clients/mailbox/encryption.ts";
import type { MailboxSnapshot, Mailbox } from "../../clients/mailbox/mailbox.ts";
import {
  type AgentRequest,
  requestSlot,
  HEARTBEAT_SLOT,
  type AgentHeartbeat,
  CHANNEL_FORMAT,
  type AgentReport,
  reportSlot,
} from "../../clients/mailbox/messages.ts";
import type { Log } from "./log.ts";
import { chooseMailboxServer } from "./mailbox-server.ts";

const HEARTBEAT_INTERVAL_MS = 30_000;
/**
 * Nova's default quota is 128 metadata items, and the rest are left for requests and the server's own. With 3 pools,
 * each report may take 72 / 3 = 24.
 */
const ITEMS_FOR_REPORTS = 72;

export interface AgentChannelOptions {
  readonly open: () => Promise<Mailbox>;
  readonly server: string | undefined;
  readonly listNodes: () => Promise<readonly Node[]>;
  readonly heartbeat: Pick<AgentHeartbeat, "release" | "identity" | "pools" | "pollMs">;
  /** Requests are encrypted for this key pair, which is never stored. */
  readonly keys: KeyPair;
  readonly log: Log;
}

export class AgentChannel {
  readonly #options: AgentChannelOptions;
  #mailbox: Mailbox | undefined;
  #server: string | undefined;
  #heartbeatAt = 0;

  constructor(options: AgentChannelOptions) {
    this.#options = options;
  }

  async mailbox(): Promise<Mailbox> {
    return (this.#mailbox ??= await this.#options.open());
  }

  /** Reads the mailbox, and moves it to another server if its own is gone. */
  async read(): Promise<MailboxSnapshot> {
    const mailbox = await this.mailbox();
    const known = this.#server === undefined ? undefined : await mailbox.readAt(this.#server);
    if (known) return known;
    const { server, snapshot, elsewhere } = await this.selectServer();
    for (const orphaned of elsewhere) await mailbox.clear(orphaned);
    this.#options.log("info", `Requests are read from the metadata of server ${server.name} (${server.id}).`);
    this.#server = server.id;
    return snapshot;
  }

  /** Chooses the server without writing anything. */
  async selectServer(): Promise<{
    server: ServerWithMetadata;
    snapshot: MailboxSnapshot;
    elsewhere: MailboxSnapshot[];
  }> {
    const [all, nodes] = await Promise.all([(await this.mailbox()).readAllServers(), this.#options.listNodes()]);
    const chosen = chooseMailboxServer(this.#options.server, all, nodes);
    return { ...chosen, elsewhere: all.filter((candidate) => candidate !== chosen).map(({ snapshot }) => snapshot) };
  }

  readRequest(snapshot: MailboxSnapshot, pool: string): AgentRequest | undefined {
    const posted = snapshot.get(requestSlot(pool));
    return posted && decryptRequest(posted, this.#options.keys);
  }

  async sendHeartbeat(snapshot: MailboxSnapshot, lastError: string | undefined): Promise<void> {
    if (Math.abs(Date.now() - this.#heartbeatAt) >= HEARTBEAT_INTERVAL_MS) this.#heartbeatAt = Date.now();
    const { heartbeat, keys } = this.#options;
    const beat = {
      at: this.#heartbeatAt,
      beatMs: HEARTBEAT_INTERVAL_MS + heartbeat.pollMs,
      trouble: lastError?.slice(0, 400),
    };
    await (
      await this.mailbox()
    ).put(snapshot, HEARTBEAT_SLOT, { formats: [CHANNEL_FORMAT], key: keys.publicKey, ...heartbeat, ...beat });
  }

  async publishReport(snapshot: MailboxSnapshot, pool: string, report: AgentReport | undefined): Promise<void> {
    const mailbox = await this.mailbox();
    const put = (maxItems: number): Promise<void> =>
      mailbox.put(snapshot, reportSlot(pool), report && fitReport(report, maxItems));
    try {
      await put(ITEMS_FOR_REPORTS / this.#options.heartbeat.pools.length);
    } catch (error) {
      if (!(error instanceof MetadataFullError)) throw error;
      await put(0);
    }
  }
}
