/** Starts a drained server that has lost power, since it would stay off through a rebuild and cannot run a hook. */
import type { PoolContext } from "../pool-context.ts";
import { nameOf, type Server } from "../pool-members.ts";

/** Returns true while the server is off, or has been started and has some of `bootTimeout` left to return. */
export function waitForPowerOn({ plan, spec }: PoolContext, server: Server): boolean {
  const { member, node } = server;
  // A Node may read Ready throughout a short outage, so only a new boot id shows that it is back.
  const key = `start ${member.id} after boot ${node?.bootId}`;
  const isOff = member.status === "off";
  if (!isOff && !plan.isDone(key) && !plan.state.actionsInFlight.has(key)) return false;
  // The cloud may let an administrator past the lock.
  if (member.locked === true || plan.runTimer(key, spec.rollout.bootTimeout)) return isOff;
  const description = `the server of node ${nameOf(server)} to start, so that it can be updated`;
  if (!plan.isDone(key)) plan.act({ kind: "start", key, description, server });
  plan.wait({ reason: "NodeUnreachable", describe: () => description });
  return true;
}
