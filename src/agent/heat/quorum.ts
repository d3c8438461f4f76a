/** Whether etcd can spare a master for what Heat is about to do to it. Pure. */
import type { EtcdReading } from "../../engine/model/etcd.ts";
import {
  describeAilment,
  describeMember,
  type Host,
  isSound,
  membersOn,
  objectionToLosing,
} from "../../engine/model/etcd-quorum.ts";
import type { Change } from "./changes.ts";

export interface Masters {
  readonly changing: Host;
  readonly others: readonly Host[];
}

/** Only a software deployment that orders no restart is known to leave the machine running. */
const mayStop = ({ by, restarts }: Change): boolean => by === undefined || restarts;

/** Why the master must stay as it is. `reading` is undefined if the settings do not say how to reach etcd. */
export function objectionToChanging(
  change: Change,
  { changing, others }: Masters,
  reading: EtcdReading | undefined,
): string | undefined {
  if (!reading) {
    // A Node can be Ready while its member is down, so the Nodes cannot stand in for etcd.
    return mayStop(change)
      ? "etcd's quorum cannot be checked. Set heat.controlPlane.etcd, or heat.controlPlane.externalEtcd if the masters hold no member"
      : undefined;
  }
  if ("trouble" in reading) return `etcd cannot be read: ${reading.trouble}`;
  const { members } = reading;
  const own = membersOn(members, changing);
  const unplaced = members.find((member) => !others.some((host) => membersOn([member], host).length > 0));
  if (own.length === 0 && unplaced) return `${describeMember(unplaced)} matches no master, and may be on this one`;
  // Heat removes no member, so one whose server goes still counts toward the quorum.
  if (mayStop(change)) return objectionToLosing(members, own, false);
  const ailing = members.find((member) => !own.includes(member) && !isSound(member));
  return ailing && own.some(isSound) ? describeAilment(ailing) : undefined;
}
