/** Sends notifications through the `notify` hooks. */
import type { NotificationTopic } from "../ports.ts";
import { hookContextOf } from "./hooks.ts";
import type { PoolContext } from "./pool-context.ts";
import { pluralize, formatDuration } from "../../lib/text.ts";
import type { Problem } from "../../lib/errors.ts";
import { imageNameOf } from "../model/template-image.ts";

/** A shorter wait is an ordinary part of a drain. */
const BLOCKED_AFTER_MS = 5 * 60_000;

/** Returns true once the notification is sent. `dedupeKey` tells repeats of one topic apart. */
export function notify(
  pool: PoolContext,
  topic: NotificationTopic,
  content: string | Problem,
  dedupeKey = "",
): boolean {
  const { plan, operation, spec } = pool;
  const key = [operation.id, topic, dedupeKey].filter(Boolean).join("-");
  const hooks = spec.hooks.notify.map((hook) => ({ ...hook, onFailure: "continue" as const }));
  // The run that returned at this hold has sent its notifications.
  if (pool.journal.held && topic !== "failed") return true;
  if (hooks.length === 0 || !operation.changesServers || plan.state.results.has(key)) return true;
  const details =
    typeof content === "string" ? { text: content } : { text: content.message, reasonCode: content.reason };
  plan.act({
    kind: "hooks",
    key,
    description: "the notify hooks",
    hooks,
    context: { ...hookContextOf(pool, "notify", key), topic, ...details },
  });
  return false;
}

export function notifyStarted(pool: PoolContext): void {
  const { name, operation } = pool;
  const { target, rollback } = operation;
  if (pool.spec.hooks.notify.length === 0) return;
  const targetText = target ? `${pluralize(target.size, "node")} of image ${imageNameOf(target)}` : "no nodes";
  if (rollback)
    notify(pool, "rollingBack", `Pool ${name} is rolling back to ${targetText}. ${rollback.cause ?? ""}`.trim());
  else notify(pool, "started", `Pool ${name} is heading for ${targetText}.`);
}

export function notifyIfBlocked(pool: PoolContext): void {
  const { plan, name, spec } = pool;
  const block = spec.hooks.notify.length > 0 ? plan.waits.find(({ needsAttention }) => needsAttention) : undefined;
  if (!block || !plan.runTimer("blocked", BLOCKED_AFTER_MS)) return;
  const text = `Pool ${name} has waited ${formatDuration(BLOCKED_AFTER_MS)} for ${block.describe()}`;
  notify(pool, "blocked", { reason: block.reason, message: text }, String(plan.state.waitingSince.get("blocked")));
}
