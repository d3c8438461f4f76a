/** Gives each server that is about to boot a bootstrap token, and deletes the token once it is of no more use. */
import type { RawNode } from "../../../clients/kubernetes/api-types.ts";
import {
  type BootstrapToken,
  createBootstrapToken,
  deleteBootstrapToken,
  newBootstrapToken,
} from "../../../clients/kubernetes/bootstrap-tokens.ts";
import type { KubeClient } from "../../../clients/kubernetes/http/client.ts";
import { pathOf } from "../../../clients/kubernetes/http/paths.ts";
import type { Node } from "../../../engine/model/cluster.ts";
import { RolloutError } from "../../../lib/errors.ts";
import { rolloutErrorOf } from "../../../lib/field-errors.ts";
import { maskSecrets } from "../../../lib/secret-masking.ts";
import { forEachConcurrently } from "../clients.ts";
import { forgetToken, readRecordedTokens, type RecordedToken, recordToken, type TokenRecord } from "./token-ledger.ts";

/** The API server judges the expiry by its own clock, and `bootTimeout` starts only when Nova has taken the request. */
const EXPIRY_MARGIN_MS = 10 * 60_000;

export interface TokenRequest extends Pick<TokenRecord, "pool" | "server" | "node"> {
  readonly bootTimeoutMs: number;
  readonly isRebuild: boolean;
}

export interface Leftovers {
  /** The pool's name, and any earlier one. */
  readonly pools: readonly string[];
  /** Reads the names of the servers that may yet join. Without it, every server is taken to be one. */
  readonly readServerNames: (() => Promise<ReadonlySet<string>>) | undefined;
}

/** A kubelet reports to the API server only once it has its own certificate, and then needs the token no more. */
const hasJoined = (record: TokenRecord, node: Pick<Node, "bootId"> | undefined): boolean =>
  node !== undefined && (node.bootId ?? "") !== record.bootId;

async function readNode(api: KubeClient, name: string): Promise<{ bootId: string } | undefined> {
  const node = await api.get<RawNode>(pathOf("nodes", { name }));
  return node && { bootId: node.status?.nodeInfo?.bootID ?? "" };
}

export class JoinTokens {
  readonly #openApi: () => Promise<KubeClient>;
  /** By id, the tokens that this object has created and not yet deleted. */
  readonly #issued = new Map<string, RecordedToken>();

  constructor(openApi: () => Promise<KubeClient>) {
    this.#openApi = openApi;
  }

  async issue({ bootTimeoutMs, isRebuild, ...names }: TokenRequest): Promise<BootstrapToken> {
    const api = await this.#openApi();
    const token = newBootstrapToken();
    const expires = new Date(Date.now() + bootTimeoutMs + EXPIRY_MARGIN_MS).toISOString().replace(/\.\d+Z$/, "Z");
    const record = { version: 1, ...names, ...(isRebuild && (await readNode(api, names.node))), expires } as const;
    const recorded = await recordToken(api, token.id, record);
    const description = `node-rollout made this token for server ${names.server} of pool ${names.pool}.`;
    const error = await rolloutErrorOf(createBootstrapToken(api, token, { expires, description }));
    if (error) {
      await this.#delete(recorded).catch(() => undefined);
      // An admission webhook may quote the Secret that it refuses.
      const cause = maskSecrets(error.message, [token.secret, btoa(token.secret)]);
      const message = `Server ${names.server} got no bootstrap token: ${cause}`;
      throw new RolloutError(error.reason, message, { transient: error.transient });
    }
    this.#issued.set(token.id, recorded);
    return token;
  }

  /** A failure must not stop a rollout. The token keeps its record, so `deleteLeftovers` tries again and reports it. */
  async revoke(id: string): Promise<void> {
    const token = this.#issued.get(id);
    this.#issued.delete(id);
    if (token) await this.#delete(token).catch(() => undefined);
  }

  /** This touches only the tokens that this object has issued, so it writes nothing for a plan. */
  revokeJoined(nodes: readonly Node[]): Promise<void> {
    const byName = new Map(nodes.map((node) => [node.name, node]));
    return this.#revokeIssued((record) => hasJoined(record, byName.get(record.node)));
  }

  revokeFor(serverNames: readonly string[]): Promise<void> {
    const names = new Set(serverNames);
    return this.#revokeIssued(({ server }) => names.has(server));
  }

  /**
   * Deletes what this run or a killed one has left. A server that is still booting keeps its token, so that the next run
   * can go on with it.
   */
  async deleteLeftovers({ pools, readServerNames }: Leftovers): Promise<void> {
    const api = await this.#openApi();
    const tokens = await readRecordedTokens(api);
    const serverNames = tokens.length > 0 ? await readServerNames?.() : undefined;
    const isSpent = async (record: TokenRecord): Promise<boolean> =>
      serverNames?.has(record.server) === false || hasJoined(record, await readNode(api, record.node));
    await forEachConcurrently(tokens, async (token) => {
      const { record } = token;
      const hasExpired = Date.parse(record.expires) < Date.now();
      if (hasExpired || (pools.includes(record.pool) && (await isSpent(record)))) await this.#delete(token);
    });
  }

  #revokeIssued(isSpent: (record: TokenRecord) => boolean): Promise<void> {
    const spent = [...this.#issued.values()].filter(({ record }) => isSpent(record));
    return forEachConcurrently(spent, ({ id }) => this.revoke(id));
  }

  async #delete(token: RecordedToken): Promise<void> {
    const api = await this.#openApi();
    await deleteBootstrapToken(api, token.id);
    await forgetToken(api, token);
  }
}
