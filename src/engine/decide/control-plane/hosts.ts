/** Remembers a control plane's machines, as nothing else ties an etcd member to a server that was deleted by hand. */
import { isDeepStrictEqual } from "node:util";
import type { ControlPlaneHost } from "../../journal.ts";
import type { PoolContext } from "../pool-context.ts";
import { etcdOf, hostOf, ensureEtcdMemberRemoved } from "./etcd.ts";

export const deletedHosts = (pool: PoolContext): ControlPlaneHost[] =>
  etcdOf(pool) ? (pool.journal.hosts ?? []).filter(({ serverId }) => !pool.snapshot.cloud.serverIds.has(serverId)) : [];

/** Removes the members of servers that are gone, and records those that are there. */
export function reconcileHosts(pool: PoolContext): void {
  if (!etcdOf(pool)) return;
  const { staying, leaving, removing } = pool.membership;
  const present = [...staying, ...leaving, ...removing].map((server) => {
    const { name = "", addresses } = hostOf(server);
    return { serverId: server.member.id, name, addresses };
  });
  const pending = deletedHosts(pool).filter((host) => !ensureEtcdMemberRemoved(pool, host));
  const hosts = [...present, ...pending].sort((a, b) => a.serverId.localeCompare(b.serverId));
  const journal = pool.plan.journalWrites.get(pool.name) ?? pool.journal;
  if (!isDeepStrictEqual(hosts, journal.hosts)) pool.plan.journalWrites.set(pool.name, { ...journal, hosts });
}
