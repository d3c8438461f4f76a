/** Ties a control plane's servers to their etcd members. */
import type { Member } from "../../model/cloud.ts";
import type { Node } from "../../model/cluster.ts";
import type { EtcdMember, EtcdReading } from "../../model/etcd.ts";
import { describeAilment, describeMember, type Host, isSound, membersOn, objectionToLosing } from "../../model/etcd-quorum.ts";
import type { Doubt } from "../readiness/daemonset-health.ts";
import type { Pool } from "../pool-context.ts";
import { addressesOf, type Server } from "../pool-members.ts";

export const hostOf = (server: { member?: Member | undefined; node: Node | undefined }): Host => ({
  name: server.node?.name ?? server.member?.name,
  addresses: addressesOf(server),
});

/** Undefined for a pool whose servers have no etcd to guard. */
export function etcdOf({ spec, snapshot, name, forced }: Pool): EtcdReading | undefined {
  if (!spec.controlPlane?.etcd || forced) return undefined;
  return snapshot.etcd.get(name) ?? { trouble: "it has not answered yet" };
}

export const describeSilence = (trouble: string): string => `etcd cannot be read: ${trouble.replace(/\.$/, "")}`;

export function membersOf(pool: Pool, host: Host): EtcdMember[] {
  const reading = etcdOf(pool);
  return reading && "members" in reading ? membersOn(reading.members, host) : [];
}

/** An update hook restarts a member. Anything else takes its data away. */
export const keepsItsMember = ({ operation }: Pool, { outdated, update }: Server): boolean =>
  (outdated || update !== undefined) && operation.target?.inPlace?.method === "hook";

/** Why etcd cannot do without this server now. */
export function objectionToSparing(pool: Pool, server: Server): string | undefined {
  const reading = etcdOf(pool);
  if (!reading) return undefined;
  if ("trouble" in reading) return describeSilence(reading.trouble);
  const own = membersOn(reading.members, hostOf(server));
  return objectionToLosing(reading.members, own, !keepsItsMember(pool, server));
}

/** Why no server should join now: etcd refuses a new member while another is unhealthy. */
export function objectionToJoining(pool: Pool): string | undefined {
  const reading = etcdOf(pool);
  if (!reading) return undefined;
  if ("trouble" in reading) return describeSilence(reading.trouble);
  const ailing = reading.members.find((member) => !isSound(member));
  return ailing && describeAilment(ailing);
}

export function etcdDoubtAbout(pool: Pool, server: Server): Doubt | undefined {
  const reading = etcdOf(pool);
  if (!reading) return undefined;
  if ("trouble" in reading) return { text: describeSilence(reading.trouble) };
  const own = membersOn(reading.members, hostOf(server));
  const ailing = own.find((member) => !isSound(member));
  if (ailing) return { text: `its ${describeAilment(ailing)}` };
  return own.length === 0 ? { text: "it has not joined etcd" } : undefined;
}

/** Waits for etcd, and stops the run if that takes too long. */
export function awaitEtcd({ plan, spec }: Pool, objection: string): void {
  const limitMs = spec.rollout.readyTimeout;
  if (!plan.wait({ key: "etcd", limitMs, pressing: true, describe: () => `etcd to be healthy: ${objection}` })) return;
  plan.fail(
    `No control-plane node can be changed, as ${objection}. Repair etcd, or delete the server of a member that is lost for good. Then run "pulumi up" to go on.`,
    "stop",
  );
}

/** True once etcd has no member on this host. Until then it removes them, after a fresh look at `server` if given. */
export function leaveEtcd(pool: Pool, host: Host, server?: Server): boolean {
  const reading = etcdOf(pool);
  if (!reading) return true;
  if ("trouble" in reading) {
    awaitEtcd(pool, describeSilence(reading.trouble));
    return false;
  }
  const { staying, leaving } = pool.roster;
  // A later server may have taken the name or the address of one that is gone.
  const heirs = server ? [] : [...staying, ...leaving].flatMap((other) => membersOn(reading.members, hostOf(other)));
  const own = membersOn(reading.members, host).filter((member) => !heirs.includes(member));
  const [leaver] = own;
  if (!leaver) return true;
  if (!server && isSound(leaver)) {
    awaitEtcd(pool, `${describeMember(leaver)} still answers, though its server is gone`);
    return false;
  }
  const objection = objectionToLosing(reading.members, own, true);
  if (objection !== undefined) {
    awaitEtcd(pool, objection);
    return false;
  }
  const reason = `the removal of ${describeMember(leaver)}`;
  pool.plan.act({ kind: "leaveEtcd", key: "etcd member", reason, memberId: leaver.id, server });
  pool.plan.wait({ describe: () => reason });
  return false;
}
