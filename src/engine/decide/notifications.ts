/** News for people, sent through the `notify` hooks. */
import type { Topic } from "../ports.ts";
import { contextOf } from "./hooks.ts";
import type { Pool } from "./pool-context.ts";
import { counted, duration } from "../../lib/text.ts";

/** A shorter hold is an ordinary part of a drain. */
const BLOCKED_AFTER_MS = 5 * 60_000;

/** True once it is sent. `occasion` tells repeats of one topic apart. */
export function notify(pool: Pool, topic: Topic, text: string, occasion = ""): boolean {
  const { plan, operation, spec } = pool;
  const key = [operation.id, topic, occasion].filter(Boolean).join("-");
  const hooks = spec.hooks.notify.map((hook) => ({ ...hook, onFailure: "continue" as const }));
  if (hooks.length === 0 || !operation.changesServers || plan.mission.results.has(key)) return true;
  plan.act({
    kind: "hooks",
    key,
    reason: "the notify hooks",
    hooks,
    context: { ...contextOf(pool, "notify", key), topic, text },
  });
  return false;
}

export function announceStart(pool: Pool): void {
  const { name, operation } = pool;
  const { target, rollback } = operation;
  if (pool.spec.hooks.notify.length === 0) return;
  const aim = target ? `${counted(target.size, "node")} of image ${target.image}` : "no nodes";
  if (rollback) notify(pool, "rollingBack", `Pool ${name} is rolling back to ${aim}. ${rollback.cause ?? ""}`.trim());
  else notify(pool, "started", `Pool ${name} is heading for ${aim}.`);
}

export function announceBlock(pool: Pool): void {
  const { plan, name, spec } = pool;
  const block = spec.hooks.notify.length > 0 ? plan.waits.find(({ pressing }) => pressing) : undefined;
  if (!block || !plan.elapses("blocked", BLOCKED_AFTER_MS)) return;
  const text = `Pool ${name} has waited ${duration(BLOCKED_AFTER_MS)} for ${block.describe()}`;
  notify(pool, "blocked", text, String(plan.mission.waitingSince.get("blocked")));
}
