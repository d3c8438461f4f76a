/** The agent's end of the mailbox. */
import { MetadataFullError, type TaggedServer } from "../../clients/openstack/nova-metadata.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { fitReport } from "../channel/truncate.ts";
import { decryptAsk, type KeyPair } from "../channel/encryption.ts";
import type { Mail, Mailbox } from "../channel/mailbox.ts";
import { type Ask, askSlot, CARD, type Card, CHANNEL_FORMAT, type Report, reportSlot } from "../channel/messages.ts";
import type { Log } from "./log.ts";
import { chooseServer } from "./mailbox-server.ts";

const BEAT_MS = 30_000;
/** Of Nova's usual 128, which leaves the rest for requests and for the server's own. */
const ITEMS_FOR_REPORTS = 72;

export interface PostOptions {
  readonly open: () => Promise<Mailbox>;
  readonly server: string | undefined;
  readonly listNodes: () => Promise<readonly Node[]>;
  readonly card: Pick<Card, "release" | "identity" | "pools" | "pollMs">;
  /** Requests are encrypted for these. They are never stored. */
  readonly keys: KeyPair;
  readonly log: Log;
}

export class Post {
  readonly #options: PostOptions;
  #mailbox: Mailbox | undefined;
  #server: string | undefined;
  #beatAt = 0;

  constructor(options: PostOptions) {
    this.#options = options;
  }

  async mailbox(): Promise<Mailbox> {
    return (this.#mailbox ??= await this.#options.open());
  }

  /** Moves to another server if its own is gone. */
  async read(): Promise<Mail> {
    const mailbox = await this.mailbox();
    const known = this.#server === undefined ? undefined : await mailbox.readAt(this.#server);
    if (known) return known;
    const { server, mail, elsewhere } = await this.choose();
    for (const stray of elsewhere) await mailbox.clear(stray);
    this.#options.log("info", `Requests are read from the metadata of server ${server.name} (${server.id}).`);
    this.#server = server.id;
    return mail;
  }

  /** Only reads. */
  async choose(): Promise<{ server: TaggedServer; mail: Mail; elsewhere: Mail[] }> {
    const [all, nodes] = await Promise.all([(await this.mailbox()).everywhere(), this.#options.listNodes()]);
    const chosen = chooseServer(this.#options.server, all, nodes);
    return { ...chosen, elsewhere: all.filter((place) => place !== chosen).map(({ mail }) => mail) };
  }

  askIn(mail: Mail, pool: string): Ask | undefined {
    const posted = mail.get(askSlot(pool));
    return posted && decryptAsk(posted, this.#options.keys);
  }

  async announce(mail: Mail, trouble: string | undefined): Promise<void> {
    if (Math.abs(Date.now() - this.#beatAt) >= BEAT_MS) this.#beatAt = Date.now();
    const { card, keys } = this.#options;
    const beat = { at: this.#beatAt, beatMs: BEAT_MS + card.pollMs, trouble: trouble?.slice(0, 400) };
    await (await this.mailbox()).put(mail, CARD, { formats: [CHANNEL_FORMAT], key: keys.publicKey, ...card, ...beat });
  }

  async publish(mail: Mail, pool: string, report: Report | undefined): Promise<void> {
    const mailbox = await this.mailbox();
    const put = (mostItems: number): Promise<void> =>
      mailbox.put(mail, reportSlot(pool), report && fitReport(report, mostItems));
    try {
      await put(ITEMS_FOR_REPORTS / this.#options.card.pools.length);
    } catch (error) {
      if (!(error instanceof MetadataFullError)) throw error;
      await put(0);
    }
  }
}
