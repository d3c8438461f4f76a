/** Finds what rules out a replacement, an update in place or a change to a control plane, before anything changes. */
import type { FieldError } from "../../../lib/errors.ts";
import type { Reason } from "../../../lib/reasons.ts";
import { isSameTemplate } from "../../model/generation.ts";
import { type Goal, asApplyGoal, templateOf } from "../../goal.ts";
import type { Journal } from "../../journal.ts";
import type { EtcdMember } from "../../model/etcd.ts";
import { describeUnhealthyMember, isHealthyVoter, etcdMembersOn } from "../../model/etcd-quorum.ts";
import { deletedHosts, etcdReadProblem, etcdOf, hostOf } from "../control-plane/etcd.ts";
import type { PoolContext } from "../pool-context.ts";
import { isRebuild } from "../../model/in-place.ts";
import { describeDown } from "../../model/node-readiness.ts";
import { groupsOf, isUp, nameOf } from "../pool-members.ts";
import { mayPowerOff, needsPowerOff } from "../scale-down/unreachable-nodes.ts";
import { lockedServerErrors } from "../scale-down/locked-servers.ts";
import type { Snapshot } from "../snapshot.ts";
import { controlPlaneDeleteErrors, singleNodeControlPlaneErrors } from "./quorum-checks.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";

const fieldError = (reason: Reason, path: string, message: string): FieldError[] => [{ path, message, reason }];

/** An update in place keeps the servers, so it cannot change a setting that they were created with. */
export function inPlaceConflicts(goal: Goal, { settled, operation }: Journal): FieldError[] {
  const template = templateOf(goal);
  if (!template?.inPlace || !settled) return [];
  if (operation?.target && operation.target.group !== settled.group) {
    return fieldError(
      "RolloutInProgress",
      "inPlace",
      "cannot be set while a new generation is rolling out. Finish or undo that first.",
    );
  }
  const rules = driverRulesOf(goal);
  const { method } = template.inPlace;
  const keepsImage = method === "reboot" || (method === "hook" && !rules.capabilities.imagePerServer);
  const changedKeys = [
    ...(template.flavor.name === settled.flavor.name ? [] : ["flavor"]),
    ...rules.changedKeys(template, settled),
    ...(keepsImage && template.imageId !== settled.imageId ? ["image"] : []),
  ];
  return changedKeys.map((path) => ({
    path,
    reason: "ImmutableField",
    message: "cannot change in place. Restore it, or remove inPlace to boot new servers.",
  }));
}

/** A replacement changes nothing else, so it must not redirect a rollout that came while it was being asked for. */
export function replacementConflicts(snapshot: Snapshot, goal: Goal, journal: Journal): FieldError[] {
  if (goal.kind !== "apply" || !goal.replace) return [];
  const { replace, spec, template } = goal;
  const { settled, operation } = journal;
  if (!(isSameTemplate(template, settled) && (!operation || isSameTemplate(template, operation.target)))) {
    return fieldError(
      "RolloutInProgress",
      "",
      `pool ${spec.name} has changed, or is rolling out. Let that finish, and ask again.`,
    );
  }
  const known = groupsOf(snapshot, journal).flatMap(({ members }) => members.map(({ id }) => id));
  return replace.serverIds
    .filter((id) => snapshot.cloud.serverIds.has(id) && !known.includes(id))
    .flatMap((id) => fieldError("OwnershipConflict", "", `server ${id} does not belong to pool ${spec.name}.`));
}

function replacementErrors(pool: PoolContext): FieldError[] {
  const { membership, operation } = pool;
  return membership.leaving
    .filter(({ member, group }) => group === membership.target && operation.replacing?.includes(member.id))
    .flatMap((server) => {
      const { name, can } = server.group;
      if (!can.removeByName || !can.resize) {
        return fieldError(
          "UnsupportedByDriver",
          "",
          `this driver cannot swap one server of node group ${name}. Roll the whole pool instead.`,
        );
      }
      if (mayPowerOff(pool, server) || !needsPowerOff(pool, server)) return [];
      const advice = "Stop its server, or let this command do so with --yes.";
      return fieldError(
        "NodeUnreachable",
        "",
        `node ${nameOf(server)} is unreachable, so its pods may still be running. ${advice}`,
      );
    });
}

function inPlaceErrors({ operation: { target }, membership }: PoolContext): FieldError[] {
  if (!target?.inPlace) return [];
  const unknown = membership.staying.find(({ established, member }) => established && member.imageId === undefined);
  if (unknown && isRebuild(target)) {
    return fieldError(
      "RebuildNotPossible",
      "inPlace.method",
      `cannot be rebuild: the cloud does not tell which image ${nameOf(unknown)} runs.`,
    );
  }
  return membership.leaving
    .filter((server) => server.outdated && !isUp(server))
    .flatMap((server) => {
      const advice = `Repair it, or run "node-rollout replace ${nameOf(server)}".`;
      return fieldError(
        "NodeUnreachable",
        "",
        `node ${nameOf(server)} cannot be updated in place, as ${describeDown(server)}. ${advice}`,
      );
    });
}

/** This check applies to an unfinished operation too, because each further rebuild would cost a node. */
function rebuildErrors({ operation: { target }, membership }: PoolContext): FieldError[] {
  const server = isRebuild(target) ? membership.leaving.find(({ outdated }) => outdated) : undefined;
  const blockedReason = server?.group.rebuildBlockedReason;
  if (!server || blockedReason === undefined) return [];
  return fieldError(
    "RebuildNotPossible",
    "inPlace.method",
    `cannot be rebuild: node ${nameOf(server)} could not join the cluster again, as ${blockedReason}. ` +
      "Remove inPlace to boot new servers, or set the method to hook.",
  );
}

/** A member that is about to be removed need not be healthy. */
function unhealthyMemberErrors(pool: PoolContext, members: readonly EtcdMember[]): FieldError[] {
  const { membership, operation, snapshot, bounds } = pool;
  const stale = membership.groups.flatMap(({ staleNodes }) =>
    staleNodes.map((name) => snapshot.cluster.nodes.get(name)),
  );
  const gone = [...deletedHosts(pool), ...stale.map((node) => hostOf({ node }))];
  return members
    .filter((member) => !isHealthyVoter(member) && !gone.some((host) => etcdMembersOn([member], host).length > 0))
    .flatMap((member) => {
      const server = [...membership.leaving, ...membership.staying].find(
        (each) => etcdMembersOn([member], hostOf(each)).length > 0,
      );
      const problem = describeUnhealthyMember(member);
      if (!server)
        return fieldError(
          "EtcdUnhealthy",
          "",
          `${problem}, and is on no node of this pool. Repair it, or run "etcdctl member remove ${member.id}".`,
        );
      if (!operation.replacing?.includes(server.member.id)) {
        return fieldError(
          "EtcdUnhealthy",
          "",
          `${problem}. Repair it, or run "node-rollout replace ${nameOf(server)}".`,
        );
      }
      if (!isUp(server) || bounds.removable > 0) return [];
      return fieldError(
        "EtcdUnhealthy",
        "rollout.maxUnavailable",
        `is 0, but ${problem}, and has to go before another can join. Set it to 1.`,
      );
    });
}

function etcdErrors(pool: PoolContext): FieldError[] {
  const { membership, bounds, operation } = pool;
  const reading = etcdOf(pool);
  if (!reading) return [];
  if ("error" in reading) {
    const advice = "Check how etcd is reached. If it has lost its quorum, start its members or restore a snapshot.";
    return fieldError("EtcdUnreachable", "controlPlane.etcd", `${etcdReadProblem(reading.error).message}. ${advice}`);
  }
  const { members } = reading;
  const serverWithoutMember = [...membership.leaving, ...membership.staying]
    .filter((server) => server.established && isUp(server) && !operation.replacing?.includes(server.member.id))
    .find((server) => etcdMembersOn(members, hostOf(server)).length === 0);
  if (serverWithoutMember) {
    const advice = "Check that this is the cluster's own etcd, or set externalEtcd.";
    return fieldError(
      "EtcdUnreachable",
      "controlPlane.etcd",
      `has no member on node ${nameOf(serverWithoutMember)}. ${advice}`,
    );
  }
  if (membership.leaving.length > 0 && bounds.maxSurge === 0 && bounds.unrequested > 0 && members.length < 3) {
    return fieldError(
      "ControlPlaneAtRisk",
      "size",
      `is too small for etcd to keep its quorum while a node is away. Grow the control plane to 3.`,
    );
  }
  return unhealthyMemberErrors(pool, members);
}

/** An unfinished operation skips the checks in which its own steps would look like errors. */
export function serverCheckErrors(pool: PoolContext, isFresh: boolean): FieldError[] {
  if (!pool.operation.changesServers) return [];
  const unconditional = [
    ...controlPlaneDeleteErrors(pool),
    ...rebuildErrors(pool),
    ...(isFresh ? lockedServerErrors(pool) : []),
    ...singleNodeControlPlaneErrors(pool),
  ];
  if (unconditional.length > 0 || pool.forced) return unconditional;
  if (!isFresh) return asApplyGoal(pool.plan.state.goal)?.replace ? replacementErrors(pool) : [];
  return [...replacementErrors(pool), ...inPlaceErrors(pool), ...etcdErrors(pool)];
}
