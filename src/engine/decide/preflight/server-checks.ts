/** What rules out a replacement, an update in place or a change to a control plane, before anything changes. */
import { isDeepStrictEqual } from "node:util";
import type { ConfigFault } from "../../../lib/errors.ts";
import { isSameShape } from "../../model/generation.ts";
import type { Goal } from "../../goal.ts";
import type { Journal } from "../../journal.ts";
import type { EtcdMember } from "../../model/etcd.ts";
import { describeAilment, isSound, membersOn } from "../../model/etcd-quorum.ts";
import { describeSilence, etcdOf, hostOf } from "../control-plane/etcd.ts";
import { goneHosts } from "../control-plane/hosts.ts";
import type { Pool } from "../pool-context.ts";
import { describeDown } from "../readiness/node-checks.ts";
import { groupsOf, isUp, nameOf } from "../pool-members.ts";
import { needsStopping } from "../scale-down/unreachable-nodes.ts";
import type { Snapshot } from "../snapshot.ts";
import { controlPlaneDeleteFaults, loneNodeFaults } from "./quorum-checks.ts";

const fault = (path: string, message: string): ConfigFault[] => [{ path, message }];

/** An update in place keeps the servers, and so all that they were made with. */
export function inPlaceConflicts({ shape, spec }: Goal, { settled, operation }: Journal): ConfigFault[] {
  if (!shape?.inPlace || !settled) return [];
  if (operation?.target && operation.target.group !== settled.group) {
    return fault("inPlace", "cannot be set while a new generation is rolling out. Finish or undo that first.");
  }
  const keepsImage = shape.inPlace.method === "hook" && !spec.nova;
  const changes = [
    ["flavor", shape.flavor.name !== settled.flavor.name],
    ["magnumLabels", !isDeepStrictEqual({ ...shape.magnumLabels }, { ...settled.magnumLabels })],
    ["nova", shape.machine !== settled.machine],
    ["image", keepsImage && shape.imageId !== settled.imageId],
  ] as const;
  return changes
    .filter(([, hasChanged]) => hasChanged)
    .flatMap(([path]) => fault(path, "cannot change in place. Restore it, or remove inPlace to boot new servers."));
}

/** A replacement changes nothing else, so it must not redirect a rollout that came while it was being asked for. */
export function replacementConflicts(
  snapshot: Snapshot,
  { replace, spec, shape }: Goal,
  journal: Journal,
): ConfigFault[] {
  const { settled, operation } = journal;
  if (replace && !(isSameShape(shape, settled) && (!operation || isSameShape(shape, operation.target)))) {
    return fault("", `pool ${spec.name} has changed, or is rolling out. Let that finish, and ask again.`);
  }
  const known = groupsOf(snapshot, journal).flatMap(({ members }) => members.map(({ id }) => id));
  return (replace?.serverIds ?? [])
    .filter((id) => snapshot.cloud.serverIds.has(id) && !known.includes(id))
    .flatMap((id) => fault("", `server ${id} does not belong to pool ${spec.name}.`));
}

function replacementFaults(pool: Pool): ConfigFault[] {
  const { roster, operation, plan } = pool;
  return roster.leaving
    .filter(({ member, group }) => group === roster.target && operation.replacing?.includes(member.id))
    .flatMap((server) => {
      const { name, can } = server.group;
      if (!can.removeByName || !can.resize) {
        return fault("", `this driver cannot swap one server of node group ${name}. Roll the whole pool instead.`);
      }
      if (plan.mission.goal.replace?.mayStop || !needsStopping(pool, server)) return [];
      const advice = "Stop its server, or let this command do so with --yes.";
      return fault("", `node ${nameOf(server)} is cut off, so its pods may still be running. ${advice}`);
    });
}

function inPlaceFaults({ operation: { target }, roster }: Pool): ConfigFault[] {
  if (!target?.inPlace) return [];
  const unknown = roster.staying.find(({ established, member }) => established && member.imageId === undefined);
  if (unknown && target.inPlace.method === "rebuild") {
    return fault("inPlace.method", `cannot be rebuild: the cloud does not tell which image ${nameOf(unknown)} runs.`);
  }
  return roster.leaving
    .filter((server) => server.outdated && !isUp(server))
    .flatMap((server) => {
      const advice = `Repair it, or run "node-rollout replace ${nameOf(server)}".`;
      return fault("", `node ${nameOf(server)} cannot be updated in place, as ${describeDown(server)}. ${advice}`);
    });
}

/** This holds for an unfinished operation too, as each further rebuild would cost a node. */
function rebuildFaults({ operation: { target }, roster }: Pool): ConfigFault[] {
  const server = target?.inPlace?.method === "rebuild" ? roster.leaving.find(({ outdated }) => outdated) : undefined;
  const obstacle = server?.group.rebuildObstacle;
  if (!server || obstacle === undefined) return [];
  return fault(
    "inPlace.method",
    `cannot be rebuild: node ${nameOf(server)} could not join the cluster again, as ${obstacle}. ` +
      "Remove inPlace to boot new servers, or set the method to hook.",
  );
}

/** A member that is about to be removed may be as ill as it likes. */
function ailmentFaults(pool: Pool, members: readonly EtcdMember[]): ConfigFault[] {
  const { roster, operation, snapshot, bounds } = pool;
  const stale = roster.groups.flatMap(({ staleNodes }) => staleNodes.map((name) => snapshot.cluster.nodes.get(name)));
  const gone = [...goneHosts(pool), ...stale.map((node) => hostOf({ node }))];
  return members
    .filter((member) => !isSound(member) && !gone.some((host) => membersOn([member], host).length > 0))
    .flatMap((member) => {
      const server = [...roster.leaving, ...roster.staying].find(
        (each) => membersOn([member], hostOf(each)).length > 0,
      );
      const ailment = describeAilment(member);
      if (!server)
        return fault(
          "",
          `${ailment}, and is on no node of this pool. Repair it, or run "etcdctl member remove ${member.id}".`,
        );
      if (!operation.replacing?.includes(server.member.id)) {
        return fault("", `${ailment}. Repair it, or run "node-rollout replace ${nameOf(server)}".`);
      }
      if (!isUp(server) || bounds.removable > 0) return [];
      return fault(
        "rollout.maxUnavailable",
        `is 0, but ${ailment}, and has to go before another can join. Set it to 1.`,
      );
    });
}

function etcdFaults(pool: Pool): ConfigFault[] {
  const { roster, bounds, operation } = pool;
  const reading = etcdOf(pool);
  if (!reading) return [];
  if ("trouble" in reading) return fault("controlPlane.etcd", `${describeSilence(reading.trouble)}.`);
  const { members } = reading;
  const stranger = [...roster.leaving, ...roster.staying]
    .filter((server) => server.established && isUp(server) && !operation.replacing?.includes(server.member.id))
    .find((server) => membersOn(members, hostOf(server)).length === 0);
  if (stranger) {
    const advice = "Check that this is the cluster's own etcd, or set externalEtcd.";
    return fault("controlPlane.etcd", `has no member on node ${nameOf(stranger)}. ${advice}`);
  }
  if (roster.leaving.length > 0 && bounds.maxSurge === 0 && bounds.unordered > 0 && members.length < 3) {
    return fault("size", `is too small for etcd to keep its quorum while a node is away. Grow the control plane to 3.`);
  }
  return ailmentFaults(pool, members);
}

/** An unfinished operation is spared the checks in which its own steps would look like faults. */
export function machineFaults(pool: Pool, isFresh: boolean): ConfigFault[] {
  if (!pool.operation.changesServers) return [];
  const certain = [...controlPlaneDeleteFaults(pool), ...rebuildFaults(pool), ...loneNodeFaults(pool)];
  if (certain.length > 0 || pool.forced) return certain;
  if (!isFresh) return pool.plan.mission.goal.replace ? replacementFaults(pool) : [];
  return [...replacementFaults(pool), ...inPlaceFaults(pool), ...etcdFaults(pool)];
}
