/** The forms in which a hook gets its context. */
import type { Env } from "../lib/env.ts";
import type { HookContext } from "../engine/ports.ts";
import { fillPlaceholders } from "../config/schema/placeholders.ts";
import { HookFailedError } from "./attempt.ts";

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
const MAX_VARIABLE_LENGTH = 8192;

/** What the context lacks is undefined, which hides a variable of that name inherited from outside. */
export const contextEnvOf = (context: HookContext): Env =>
  Object.fromEntries(
    Object.entries(VARIABLES).map(([field, variable]) => [
      variable,
      context[field as keyof HookContext]?.toString().replaceAll("\0", "").slice(0, MAX_VARIABLE_LENGTH),
    ]),
  );

/** Enough for a GET, which has no body, to tell what it is about. */
export const contextHeadersOf = ({ idempotencyKey, event, pool, node }: HookContext): Env => ({
  "idempotency-key": idempotencyKey,
  "node-rollout-event": event,
  "node-rollout-pool": pool,
  "node-rollout-node": node,
});

/** An empty value would match every series that lacks the label, so a missing one is a failure. */
export const renderHookTemplate = (template: string, context: HookContext): string =>
  fillPlaceholders(template, (name) => {
    const value = name === "address" ? context.addresses?.[0] : context[name];
    if (value) return value;
    throw new HookFailedError(`uses {{${name}}}, which has no value in this rollout.`);
  });

/** The pool is heading for no generation. */
export const isDeletion = ({ generation }: HookContext): boolean => generation === undefined;

/** Nodes move to something new. Growing, shrinking and going back must not hang on a hook that they may never run. */
export function isReplacement(context: HookContext): boolean {
  const { generation, previousGeneration, imageId, previousImageId, version, rollingBack } = context;
  if (rollingBack || isDeletion(context) || previousGeneration === undefined) return false;
  return generation !== previousGeneration || imageId !== previousImageId || version !== undefined;
}
