/** The forms in which a hook gets its context. */
import type { HookContext } from "../rollout/ports.ts";

export type Env = Readonly<Record<string, string | undefined>>;

const VARIABLES: Record<keyof HookContext, string> = {
  event: "NODE_ROLLOUT_EVENT",
  cluster: "NODE_ROLLOUT_CLUSTER",
  pool: "NODE_ROLLOUT_POOL",
  idempotencyKey: "NODE_ROLLOUT_IDEMPOTENCY_KEY",
  generation: "NODE_ROLLOUT_GENERATION",
  imageId: "NODE_ROLLOUT_IMAGE_ID",
  previousGeneration: "NODE_ROLLOUT_PREVIOUS_GENERATION",
  previousImageId: "NODE_ROLLOUT_PREVIOUS_IMAGE_ID",
  rollingBack: "NODE_ROLLOUT_ROLLING_BACK",
  node: "NODE_ROLLOUT_NODE",
  serverId: "NODE_ROLLOUT_SERVER_ID",
  addresses: "NODE_ROLLOUT_ADDRESSES",
  version: "NODE_ROLLOUT_VERSION",
  reason: "NODE_ROLLOUT_REASON",
  topic: "NODE_ROLLOUT_TOPIC",
  text: "NODE_ROLLOUT_TEXT",
};

/** Far below the system's limit on one variable. The JSON has the whole text. */
const LONGEST_VARIABLE = 8192;

/** What the context lacks is undefined, which hides a variable of that name inherited from outside. */
export const variablesOf = (context: HookContext): Env =>
  Object.fromEntries(
    Object.entries(VARIABLES).map(([field, variable]) => [
      variable,
      context[field as keyof HookContext]?.toString().replaceAll("\0", "").slice(0, LONGEST_VARIABLE),
    ]),
  );

/** Enough for a GET, which has no body, to tell what it is about. */
export const headersOf = ({ idempotencyKey, event, pool, node }: HookContext): Env => ({
  "idempotency-key": idempotencyKey,
  "node-rollout-event": event,
  "node-rollout-pool": pool,
  "node-rollout-node": node,
});
