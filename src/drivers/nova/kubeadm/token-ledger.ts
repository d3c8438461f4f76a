/**
 * Records the id of each token before the token exists. A later run can then delete it without the right to list
 * Secrets, which would show it all their contents. The records are a stored format.
 */
import { z } from "zod";
import type { RawConfigMap } from "../../../clients/kubernetes/api-types.ts";
import type { KubeClient } from "../../../clients/kubernetes/http/client.ts";
import { configMapPath, removeConfigMapKey, setConfigMapKey } from "../../../clients/kubernetes/state/config-maps.ts";
import { parseStored } from "../../../lib/versioned-json.ts";

const LEDGER = "node-rollout.tokens";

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

export const recordToken = (api: KubeClient, id: string, record: TokenRecord): Promise<void> =>
  setConfigMapKey(api, LEDGER, id, JSON.stringify(record));

export const forgetToken = (api: KubeClient, id: string): Promise<void> => removeConfigMapKey(api, LEDGER, id);

/** Returns the records by token id. One of a later release is left out. */
export async function readTokenRecords(api: KubeClient): Promise<[string, TokenRecord][]> {
  const { data = {} } = (await api.get<RawConfigMap>(configMapPath(LEDGER))) ?? {};
  return Object.entries(data).flatMap(([id, text]) => {
    const record = parseStored(recordSchema, text);
    return record ? [[id, record]] : [];
  });
}
