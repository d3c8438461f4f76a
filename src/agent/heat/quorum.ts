/** Decides whether etcd can spare a master for what Heat is about to do to it. */
import { hostLossProblem } from "../../engine/decide/control-plane/host-loss.ts";
import type { EtcdReading } from "../../engine/model/etcd.ts";
import type { EtcdHost } from "../../engine/model/etcd-quorum.ts";
import type { Problem } from "../../lib/errors.ts";
import type { ServerChange } from "./changes.ts";

export interface ControlPlaneHosts {
  readonly changing: EtcdHost;
  readonly others: readonly EtcdHost[];
}

/** Only a software deployment that orders no restart is known to leave the machine running. */
const mayStop = ({ by, restarts }: ServerChange): boolean => by === undefined || restarts;

/** Why the master must stay as it is. `reading` is undefined if the settings do not say how to reach etcd. */
export function quorumBlockedReason(
  change: ServerChange,
  { changing, others }: ControlPlaneHosts,
  reading: EtcdReading | undefined,
): Problem | undefined {
  if (!reading) {
    // A Node can be Ready while its member is down, so the Nodes cannot stand in for etcd.
    const message =
      "etcd's quorum cannot be checked. Set heat.controlPlane.etcd, or heat.controlPlane.externalEtcd if the masters hold no member";
    return mayStop(change) ? { reason: "EtcdUnreachable", message } : undefined;
  }
  return hostLossProblem(reading, { disturbed: [changing], others, mayStop: mayStop(change) });
}
