/** Gives a hook its context as environment variables, HTTP headers or template values. */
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
  reasonCode: "NODE_ROLLOUT_REASON_CODE",
  topic: "NODE_ROLLOUT_TOPIC",
  text: "NODE_ROLLOUT_TEXT",
};

/** This is far below the system's limit on one variable. The JSON on standard input has the whole text. */
const MAX_VARIABLE_LENGTH = 8192;

/** A field that the context lacks becomes undefined, which hides any inherited variable of that name. */
export const contextEnvOf = (context: HookContext): Env =>
  Object.fromEntries(
    Object.entries(VARIABLES).map(([field, variable]) => [
      variable,
      context[field as keyof HookContext]?.toString().replaceAll("\0", "").slice(0, MAX_VARIABLE_LENGTH),
    ]),
  );

/** These headers tell the receiver what a GET is about, since a GET has no body. */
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

/** A pool that is being deleted has no target generation. */
export const isDeletion = ({ generation }: HookContext): boolean => generation === undefined;

/**
 * Tells whether nodes move to a new generation, image or version. Only then are hooks checked in advance, because a
 * resize or a rollback must not be blocked by a hook that it may never run.
 */
export function isReplacement(context: HookContext): boolean {
  const { generation, previousGeneration, imageId, previousImageId, version, rollingBack } = context;
  if (rollingBack || isDeletion(context) || previousGeneration === undefined) return false;
  return generation !== previousGeneration || imageId !== previousImageId || version !== undefined;
}
