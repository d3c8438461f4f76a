/** Decides whether etcd can spare machines that somebody else changes or deletes, and whose members stay listed. */
import type { Problem } from "../../../lib/errors.ts";
import type { EtcdReading } from "../../model/etcd.ts";
import {
  blockingPeerOf,
  describeMember,
  describeUnhealthyMember,
  type EtcdHost,
  etcdMembersOn,
  memberLossBlockedReason,
} from "../../model/etcd-quorum.ts";
import { etcdReadProblem } from "./etcd.ts";

export interface HostLoss {
  readonly disturbed: readonly EtcdHost[];
  /** These are the rest of the control plane's machines. */
  readonly others: readonly EtcdHost[];
  /** If this is false, the machines are known to keep running, and only the health of the other members matters. */
  readonly mayStop: boolean;
}

/** Returns why the disturbed machines must stay as they are, if they must. */
export function hostLossProblem(reading: EtcdReading, { disturbed, others, mayStop }: HostLoss): Problem | undefined {
  if ("error" in reading) return etcdReadProblem(reading.error);
  const { members } = reading;
  const own = disturbed.flatMap((host) => etcdMembersOn(members, host));
  const matched = [...own, ...others.flatMap((host) => etcdMembersOn(members, host))];
  const unmatched = members.find((member) => !matched.includes(member));
  if (unmatched && disturbed.some((host) => etcdMembersOn(members, host).length === 0)) {
    const message = `${describeMember(unmatched)} matches no control-plane node, and may be on this one`;
    return { reason: "ControlPlaneAtRisk", message };
  }
  const unhealthy = blockingPeerOf(members, own);
  if (unhealthy) return { reason: "EtcdUnhealthy", message: describeUnhealthyMember(unhealthy) };
  // No member is removed, so one whose server goes still counts toward the quorum.
  const message = mayStop ? memberLossBlockedReason(members, own, false) : undefined;
  return message === undefined ? undefined : { reason: "ControlPlaneAtRisk", message };
}
