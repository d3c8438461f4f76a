/** The latest order of each pool, in one ConfigMap that exists only while it holds one. A stored format. */
import { z } from "zod";
import { RolloutError } from "../../../lib/errors.ts";
import type { Order } from "../../../engine/ports.ts";
import { parseStored } from "../../../lib/versioned-json.ts";
import { CONFIG_MAPS, configMapPath, MANAGED_BY_US, removeEntry } from "../state/config-maps.ts";
import type { Api } from "../http/client.ts";
import { ignoring, isConflict, isNotFound } from "../http/errors.ts";
import { STATE_NAMESPACE } from "../http/paths.ts";
import type { RawConfigMap } from "../api-types.ts";

export const ORDERS = { namespace: STATE_NAMESPACE, name: "node-rollout" } as const;

const PATH = configMapPath(ORDERS.name);
const KEY_PREFIX = "order.";
const MOST_TRIES = 5;

/** Each order has its own version, so that one from a later release hides no other. */
const stored = z.object({
  version: z.literal(1),
  order: z.object({
    kind: z.enum(["pause", "resume", "abort"]),
    id: z.string(),
    operation: z.string(),
    by: z.string(),
  }),
});

export function ordersIn(raw: Pick<RawConfigMap, "data"> | undefined): Map<string, Order> {
  const orders = new Map<string, Order>();
  for (const [key, text] of Object.entries(raw?.data ?? {})) {
    const order = key.startsWith(KEY_PREFIX) ? parseStored(stored, text)?.order : undefined;
    if (order) orders.set(key.slice(KEY_PREFIX.length), order);
  }
  return orders;
}

export const readOrders = async (api: Api): Promise<Map<string, Order>> => ordersIn(await api.get<RawConfigMap>(PATH));

export async function giveOrder(api: Api, pool: string, order: Order): Promise<void> {
  const body = {
    metadata: { name: ORDERS.name, labels: MANAGED_BY_US },
    data: { [KEY_PREFIX + pool]: JSON.stringify({ version: 1, order }) },
  };
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    if (await api.send({ method: "PATCH", path: PATH, body }).catch(ignoring(isNotFound))) return;
    if (await api.send({ method: "POST", path: CONFIG_MAPS, body }).catch(ignoring(isConflict))) return;
  }
  throw new RolloutError(`ConfigMap ${ORDERS.namespace}/${ORDERS.name} keeps coming and going. Try again.`);
}

export const withdrawOrder = (api: Api, pool: string): Promise<void> => removeEntry(api, PATH, KEY_PREFIX + pool);
