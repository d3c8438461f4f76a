import type { HookContext } from "../ports.ts";
import type { HookEvent } from "../../config/schema/hooks.ts";
import type { PoolContext } from "./pool-context.ts";
import { addressesOf, type ServerWithNode } from "./pool-members.ts";
import type { Reason } from "../../lib/reasons.ts";

export interface HookSubject {
  readonly node?: string | undefined;
  readonly serverId?: string | undefined;
  readonly addresses?: readonly string[] | undefined;
  /** This is when the node reached the hooks' step, so that a node that is drained again gets its hooks again. */
  readonly since?: number | undefined;
  readonly reason?: string | undefined;
  readonly reasonCode?: Reason | undefined;
}

export const hookSubjectOf = ({ node, member, nodeState }: ServerWithNode): HookSubject => ({
  node: node.name,
  serverId: member.id,
  addresses: addressesOf({ node, member }),
  since: nodeState?.since,
});

/** A rollback would undo nothing that these hooks are about. */
const TOO_LATE_TO_ROLL_BACK = new Set<HookEvent>(["postDelete", "postRollout", "nodeRestored"]);

export const hookKey = ({ operation }: PoolContext, event: HookEvent, { serverId, since }: HookSubject): string =>
  [serverId ?? operation.id, event, since].filter((part) => part !== undefined).join("-");

export const hookContextOf = (
  { name, operation }: PoolContext,
  event: HookEvent,
  key: string,
): Omit<HookContext, "cluster"> => ({
  event,
  pool: name,
  idempotencyKey: key,
  generation: operation.target?.group,
  imageId: operation.target?.imageId,
  previousGeneration: operation.previous?.group,
  previousImageId: operation.previous?.imageId,
  version: operation.target?.inPlace?.version,
  rollingBack: operation.rollback !== undefined,
});

/** Requests an event's hooks, and returns true once they have passed. */
export function ensureHooksPassed(pool: PoolContext, event: HookEvent, subject: HookSubject = {}): boolean {
  const { spec, plan, operation } = pool;
  const hooks = spec.hooks[event];
  if (hooks.length === 0 || !operation.changesServers || pool.forced) return true;
  const key = hookKey(pool, event, subject);
  if (plan.isDone(key)) return true;
  const problem = plan.problemOf(key);
  if (problem && event === "rolloutFailed") {
    plan.warn(problem.reason, problem.message);
    return true;
  }
  const { node, serverId, addresses, reasonCode } = subject;
  const context = { ...hookContextOf(pool, event, key), node, serverId, addresses, reason: subject.reason, reasonCode };
  const description = `the ${event} hooks${node ? ` of node ${node}` : ""}`;
  plan.act(
    { kind: "hooks", key, description, hooks, context },
    TOO_LATE_TO_ROLL_BACK.has(event) ? "stop" : "configured",
  );
  plan.wait({ reason: "HookRunning", describe: () => description });
  return false;
}
