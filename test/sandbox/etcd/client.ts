import { Agent, request } from "undici";

export interface Listed {
  readonly ID: string;
  /** Absent until it has started. */
  readonly name?: string;
  readonly peerURLs: readonly string[];
}

const TIMEOUT_MS = 2000;

/** The sandbox's own etcd client, which shares no code with the product's. */
export class EtcdClient {
  readonly #agent: Agent;
  readonly #port: number;

  constructor(tls: { ca: string; cert: string; key: string }, port: number) {
    this.#agent = new Agent({ connect: tls });
    this.#port = port;
  }

  /** The first successful reply, asking the addresses in turn; undefined if there is none. */
  async call<T = object>(addresses: readonly string[], path: string, body: object = {}): Promise<T | undefined> {
    for (const address of addresses) {
      const reply = await this.#post(`https://${address}:${this.#port}/v3/${path}`, body).catch(() => undefined);
      if (reply !== undefined) return reply as T;
    }
    return undefined;
  }

  async members(addresses: readonly string[]): Promise<Listed[] | undefined> {
    return (await this.call<{ members: Listed[] }>(addresses, "cluster/member/list"))?.members;
  }

  close(): Promise<void> {
    return this.#agent.destroy();
  }

  async #post(url: string, body: object): Promise<unknown> {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const reply = await request(url, { method: "POST", dispatcher: this.#agent, body: JSON.stringify(body), signal });
    const json = await reply.body.json();
    return reply.statusCode === 200 ? json : undefined;
  }
}

export const addressOf = ({ peerURLs }: Listed): string => new URL(peerURLs[0] ?? "").hostname;
