/** Calls to etcd's v3 JSON gateway. Ids have 64 bits, so they stay the decimal strings that the gateway sends. */
import { type Dispatcher, request } from "undici";
import { z } from "zod";
import { parseJson, readBytes, TooLargeError } from "../../lib/bytes.ts";
import { messageOf, RolloutError } from "../../lib/errors.ts";
import { MAX_MESSAGE_BYTES } from "../../lib/limits.ts";
import type { EtcdCredentials } from "./credentials.ts";
import { verifyServerCertificate } from "./verify-server.ts";
import { createDispatcher } from "../../lib/http-dispatcher.ts";

const READ_TIMEOUT_MS = 3000;
const WRITE_TIMEOUT_MS = 15_000;

const id = z.string().regex(/^\d{1,20}$/);
// The gateway leaves out whatever is empty, false or 0.
const texts = z.array(z.string()).default([]);

const status = z.object({
  header: z.object({ cluster_id: id, member_id: id }),
  leader: id.optional(),
  isLearner: z.boolean().default(false),
  errors: texts,
});

const member = z.object({
  ID: id,
  name: z.string().default(""),
  peerURLs: texts,
  clientURLs: texts,
  isLearner: z.boolean().default(false),
});

const errorBody = z.object({ message: z.string().optional(), error: z.string().optional() });

interface GatewayReply {
  readonly statusCode: number;
  readonly text: string;
}

export type EtcdStatus = z.output<typeof status>;
export type ListedMember = z.output<typeof member>;

/** The message continues a sentence that starts with the member's name or URL. */
export class GatewayError extends RolloutError {
  /** The error text that etcd itself sent, if it sent any. */
  readonly etcdMessage: string | undefined;

  constructor(message: string, etcdMessage?: string) {
    super("EtcdUnreachable", message, { transient: true });
    this.etcdMessage = etcdMessage;
  }
}

function describeConnectionError(error: unknown): string {
  if (error instanceof TooLargeError) return `sends a reply ${error.message}, which etcd would not`;
  const { code = "", name } = error as NodeJS.ErrnoException;
  if (name === "TimeoutError" || code.endsWith("TIMEOUT")) return "does not answer in time";
  if (/ALERT|EPROTO/.test(code)) return `turns the client certificate down (${code}): check cert and key`;
  if (/CERT|SIGNATURE/.test(code)) return `has a certificate that ca does not vouch for (${code})`;
  return `does not answer (${code || messageOf(error)})`;
}

function replyErrorOf(statusCode: number, text: string): GatewayError {
  const { message, error } = errorBody.safeParse(parseJson(text)).data ?? {};
  const etcdMessage = message ?? error;
  if (etcdMessage !== undefined) return new GatewayError(`answers "${etcdMessage}"`, etcdMessage);
  if (statusCode === 404)
    return new GatewayError("has no JSON gateway: start etcd 3.4 or later with enable-grpc-gateway");
  return new GatewayError(`answers with HTTP ${statusCode}: ${text.trim().slice(0, 200)}`);
}

/** Trusts the given CA alone, and follows no redirect. */
export class EtcdGateway {
  readonly #dispatcher: Dispatcher;
  readonly #credentials: EtcdCredentials;
  readonly #verifiedUrls = new Set<string>();
  readonly #signal: AbortSignal;

  constructor(credentials: EtcdCredentials, signal: AbortSignal) {
    this.#dispatcher = createDispatcher({
      connect: { ...credentials, rejectUnauthorized: true, timeout: READ_TIMEOUT_MS },
    });
    this.#credentials = credentials;
    this.#signal = signal;
    signal.addEventListener("abort", () => void this.#dispatcher.destroy(), { once: true });
  }

  status(url: string): Promise<EtcdStatus> {
    return this.#read(url, "maintenance/status", {}, status);
  }

  /**
   * A member serves a linearizable read only when it has caught up with a leader that has a quorum, so this proves its
   * health.
   */
  async checkLinearizableRead(url: string): Promise<void> {
    await this.#read(url, "kv/range", { key: btoa("health"), count_only: true }, z.object({}));
  }

  async members(url: string): Promise<ListedMember[]> {
    return (await this.#read(url, "cluster/member/list", {}, z.object({ members: z.array(member) }))).members;
  }

  async transferLeadership(leaderUrl: string, targetId: string): Promise<void> {
    await this.#post(leaderUrl, "maintenance/transfer-leadership", { targetID: targetId }, WRITE_TIMEOUT_MS);
  }

  async remove(url: string, memberId: string): Promise<void> {
    await this.#post(url, "cluster/member/remove", { ID: memberId }, WRITE_TIMEOUT_MS);
  }

  async #read<T>(url: string, path: string, body: object, schema: z.ZodType<T>): Promise<T> {
    const parsed = schema.safeParse(parseJson(await this.#post(url, path, body, READ_TIMEOUT_MS)));
    if (!parsed.success) throw new GatewayError("does not answer as etcd would");
    return parsed.data;
  }

  async #post(url: string, path: string, body: object, timeoutMs: number): Promise<string> {
    const signal = AbortSignal.any([this.#signal, AbortSignal.timeout(timeoutMs)]);
    const { statusCode, text } = await this.#request(url, path, body, signal).catch((error: unknown) => {
      this.#signal.throwIfAborted();
      throw new GatewayError(describeConnectionError(error));
    });
    if (statusCode !== 200) throw replyErrorOf(statusCode, text);
    return text;
  }

  async #request(url: string, path: string, body: object, signal: AbortSignal): Promise<GatewayReply> {
    const { ca, cert } = this.#credentials;
    if (ca !== undefined && cert !== undefined && !this.#verifiedUrls.has(url))
      await verifyServerCertificate(url, ca, signal);
    this.#verifiedUrls.add(url);
    const reply = await request(`${url}/v3/${path}`, {
      method: "POST",
      dispatcher: this.#dispatcher,
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
      signal,
    });
    return { statusCode: reply.statusCode, text: (await readBytes(reply.body, MAX_MESSAGE_BYTES)).toString() };
  }
}
