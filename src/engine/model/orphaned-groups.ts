/** Finds servers that the cloud listed only after their pool had given up on them. */
import type { Journal } from "../journal.ts";
import { POOL_LABEL } from "./node-state.ts";
import type { CloudView, Group } from "./cloud.ts";
import type { Node } from "./cluster.ts";
import type { DriverRules } from "./driver-rules.ts";

/**
 * Groups that were made for this pool, and that its journal no longer lists. A run labels each Node that it sees, so a
 * group with such a label is not among them: it is another pool's after a rename, or was retained.
 */
export function orphanedGroups(
  { pool, inherited, generations }: Journal,
  { groups }: CloudView,
  rules: DriverRules,
  nodeOf: (serverId: string) => Node | undefined,
): Group[] {
  if (!rules.capabilities.lateServers || rules.foreignGroupError(inherited)) return [];
  return [...groups.values()]
    .filter(
      ({ name, madeFor, size }) => madeFor === pool && size > 0 && !generations.some(({ group }) => group === name),
    )
    .filter(
      ({ settings, members }) =>
        !rules.foreignGroupError(settings) && !members.some(({ id }) => nodeOf(id)?.labels[POOL_LABEL]),
    );
}
