/** Checks a change against a server group's quota and policy, before any server is requested. */
import type { ServerGroup } from "./network-refs.ts";
import type { FieldError } from "../../lib/errors.ts";
import { resolveIntOrPercent } from "../../config/schema/int-or-percent.ts";
import type { NovaPoolSpec } from "./schema.ts";

export interface ServerGroupChange {
  readonly spec: NovaPoolSpec;
  /** The pool's servers that are to be replaced, and those that are not. */
  readonly leaving: readonly string[];
  readonly staying: readonly string[];
}

export interface ServerGroupCheckResult {
  readonly fieldErrors: readonly FieldError[];
  readonly warnings: readonly string[];
}

export function checkServerGroup(
  group: ServerGroup,
  { spec, leaving, staying }: ServerGroupChange,
): ServerGroupCheckResult {
  const { name, members, limit, policy } = group;
  const own = new Set([...leaving, ...staying]);
  const others = members.filter((id) => !own.has(id)).length;
  const size = Math.max(spec.size, Math.min(own.size, spec.maxSize ?? 0));
  const inside = leaving.filter((id) => members.includes(id)).length;
  // A pool that also shrinks may keep all its old servers while it surges. For example, going from 5 servers to 3 with
  // a maxSurge of 1 may reach 5 + 1 servers.
  const most = Math.max(size, own.size) + resolveIntOrPercent(spec.rollout.maxSurge, size, "up");
  // The engine lowers the surge to fit the quota.
  const peak = Math.min(limit, others + Math.min(size + inside, most));
  const fieldErrors: FieldError[] = [];
  if (staying.length < size && others + size > limit) {
    const message =
      `server group ${name} would have ${others + size} members, and its quota is ${limit}. ` +
      "Have server_group_members raised, or lower the size.";
    fieldErrors.push({ path: "nova.serverGroup", message, reason: "QuotaExceeded" });
  }
  if (policy === "affinity" && (spec.nova?.zones.length ?? 0) > 1) {
    const message = `server group ${name} keeps its servers on one host, which cannot be in several zones. Give one.`;
    fieldErrors.push({ path: "nova.zones", message });
  }
  const warning =
    `Server group ${name} has hard anti-affinity, so this change needs ${peak} hosts at once. If a server fails ` +
    'with "No valid host", lower rollout.maxSurge, or use a group with soft-anti-affinity.';
  return { fieldErrors, warnings: policy === "anti-affinity" && peak > members.length ? [warning] : [] };
}
