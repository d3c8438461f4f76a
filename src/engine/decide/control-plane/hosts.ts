/** Remembers a control plane's machines, as nothing else ties an etcd member to a server that was deleted by hand. */
import { isDeepStrictEqual } from "node:util";
import type { KnownHost } from "../../journal.ts";
import type { Pool } from "../pool-context.ts";
import { etcdOf, hostOf, leaveEtcd } from "./etcd.ts";

export const goneHosts = (pool: Pool): KnownHost[] =>
  etcdOf(pool) ? (pool.journal.hosts ?? []).filter(({ serverId }) => !pool.snapshot.cloud.serverIds.has(serverId)) : [];

/** Removes the members of servers that are gone, and records those that are there. */
export function followHosts(pool: Pool): void {
  if (!etcdOf(pool)) return;
  const { staying, leaving, departing } = pool.roster;
  const present = [...staying, ...leaving, ...departing].map((server) => {
    const { name = "", addresses } = hostOf(server);
    return { serverId: server.member.id, name, addresses };
  });
  const pending = goneHosts(pool).filter((host) => !leaveEtcd(pool, host));
  const hosts = [...present, ...pending].sort((a, b) => a.serverId.localeCompare(b.serverId));
  const journal = pool.plan.writes.get(pool.name) ?? pool.journal;
  if (!isDeepStrictEqual(hosts, journal.hosts)) pool.plan.writes.set(pool.name, { ...journal, hosts });
}
