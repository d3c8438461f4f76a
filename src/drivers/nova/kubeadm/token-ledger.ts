/**
 * Records the id of each token before the token exists. A later run can then delete it without the right to list
 * Secrets, which would show it all their contents. The records are a stored format.
 */
import { z } from "zod";
import type { RawConfigMap } from "../../../clients/kubernetes/api-types.ts";
import { TOKEN_LEDGERS } from "../../../lib/state-namespace.ts";
import type { KubeClient } from "../../../clients/kubernetes/http/client.ts";
import { hasCode } from "../../../clients/kubernetes/http/errors.ts";
import { configMapPath, removeConfigMapKey, setConfigMapKey } from "../../../clients/kubernetes/state/config-maps.ts";
import { parseStored } from "../../../lib/versioned-json.ts";

const recordSchema = z.object({
  version: z.literal(1),
  pool: z.string(),
  server: z.string(),
  node: z.string(),
  /** A rebuilt server has a Node already, which has this boot id until the server has joined again. */
  bootId: z.string().optional(),
  expires: z.iso.datetime(),
});

export type TokenRecord = Readonly<z.output<typeof recordSchema>>;

export interface RecordedToken {
  readonly id: string;
  readonly record: TokenRecord;
  /** The ConfigMap that holds the record. */
  readonly ledger: string;
}

export async function recordToken(api: KubeClient, id: string, record: TokenRecord): Promise<RecordedToken> {
  let refusal: unknown;
  for (const ledger of TOKEN_LEDGERS) {
    try {
      await setConfigMapKey(api, ledger, id, JSON.stringify(record));
      return { id, record, ledger };
    } catch (error) {
      // The API server calls a ConfigMap that is too large invalid.
      if (!hasCode(error, 422)) throw error;
      refusal = error;
    }
  }
  throw refusal;
}

export const forgetToken = (api: KubeClient, { id, ledger }: RecordedToken): Promise<void> =>
  removeConfigMapKey(api, ledger, id);

async function readLedger(api: KubeClient, ledger: string): Promise<RecordedToken[]> {
  const { data = {} } = (await api.get<RawConfigMap>(configMapPath(ledger))) ?? {};
  return Object.entries(data).flatMap(([id, text]) => {
    const record = parseStored(recordSchema, text);
    return record ? { id, record, ledger } : [];
  });
}

/** A record of a later release is left out. */
export const readRecordedTokens = async (api: KubeClient): Promise<RecordedToken[]> =>
  (await Promise.all(TOKEN_LEDGERS.map((ledger) => readLedger(api, ledger)))).flat();
