/** Takes each staying server through proof and into service, or back into service after a rollback. */
import type { Outfit, Posture } from "../../model/node-state.ts";
import { isHealthy, isMatchedBy } from "../../model/pods.ts";
import { mayExclude } from "../scale-down/load-balancers.ts";
import { etcdDoubtAbout } from "../control-plane/etcd.ts";
import { DaemonHealth, type Doubt } from "./daemonset-health.ts";
import { passesHooks, subjectOf } from "../hooks.ts";
import { outfitOf } from "./node-metadata.ts";
import { type Pool, pose } from "../pool-context.ts";
import { describeDown, disproof, doubtAbout, requiredDrivers } from "./node-checks.ts";
import { hasNode, isUp, nameOf, type NodeServer, type Server } from "../pool-members.ts";
import { restore, serviceOf } from "./in-service.ts";
import { mayOpenNodes } from "../gates/gates.ts";
import { finishUpdate, sendUpdate } from "../scale-up/in-place-updates.ts";
import { duration } from "../../../lib/text.ts";

export interface Arrivals {
  /** Every staying node is in service and as configured. */
  readonly complete: boolean;
  /** A node that was proven has gone down since. */
  readonly relapsed: boolean;
}

function suspectOf({ operation, spec }: Pool): string {
  if (operation.target?.inPlace?.method === "hook") return "the update hooks";
  return spec.nova ? "the image or the user data, whose join token may have expired" : "the image";
}

class Reception {
  readonly #pool: Pool;
  readonly #outfit: Outfit;
  readonly #daemons: DaemonHealth;
  /** Where old nodes are taken out of service one by one, a new one enters as each has drained. */
  readonly #takesTurns: boolean;
  readonly #mayOpen: boolean;
  #vacancies = Infinity;
  #drivers: readonly string[] | undefined;

  constructor(pool: Pool) {
    const { roster, bounds } = pool;
    this.#pool = pool;
    this.#daemons = new DaemonHealth(pool);
    this.#outfit = outfitOf(pool);
    this.#mayOpen = mayOpenNodes(pool);
    this.#takesTurns = pool.spec.hooks.preDrain.length > 0;
    if (!this.#takesTurns) return;
    const { serving, draining } = serviceOf(pool);
    const entering = roster.staying.filter(({ mark }) => mark?.step === "entering").length;
    this.#vacancies = bounds.size - serving - draining - entering;
  }

  /** True if nothing is left to do for this server. */
  receive(server: Server): boolean {
    const { update } = server;
    if (!update && hasNode(server) && !restore(this.#pool, server)) return false;
    if (update && !update.sent) sendUpdate(this.#pool, server, update);
    else if (server.standing === "proving") this.#prove(server);
    else if (!hasNode(server)) return true;
    else if (server.standing === "proven") this.#admit(server);
    else if (server.mark?.step !== "entering" || passesHooks(this.#pool, "nodeInService", subjectOf(server))) {
      return pose(this.#pool, server.node, { step: server.established ? undefined : "serving", outfit: this.#outfit });
    }
    return false;
  }

  #prove(server: Server): void {
    const pool = this.#pool;
    const { plan, spec } = pool;
    const { member } = server;
    const verdict = disproof(pool, server);
    if (verdict) return plan.fail(verdict, "rollback", { servers: [member] });
    this.#drivers ??= requiredDrivers(pool);
    const doubt = doubtAbout(pool, server, this.#daemons, this.#drivers);
    const age = pool.operation.target?.inPlace ? "Updated" : "New";
    const limitMs = spec.rollout.bootTimeout;
    const describe = (): string =>
      `${age.toLowerCase()} node ${nameOf(server)}: ${doubt?.text ?? "its nodeReady hooks"}`;
    if (doubt && plan.wait({ key: `proof ${member.id}`, limitMs, describe })) {
      const message =
        `${age} node ${nameOf(server)} was not proven within ${duration(limitMs)}: ${doubt.text}. ` +
        `Fix ${suspectOf(pool)}, or raise rollout.bootTimeout.`;
      plan.fail(message, "configured", { servers: [member], pods: doubt.pod ? [doubt.pod] : [] });
    }
    if (hasNode(server)) this.#examine(server, doubt === undefined);
  }

  #examine(server: NodeServer, isFit: boolean): void {
    const pool = this.#pool;
    const { spec, roster, operation } = pool;
    // With no old nodes to fall back on, a cordon could keep out the very pods that the DaemonSets need.
    const cordon = roster.leaving.length > 0 || operation.target?.inPlace !== undefined;
    if (!pose(pool, server.node, { ...this.#closed(server), step: "proving", cordon }) || !isFit) return;
    if (server.update) return finishUpdate(pool, server.update);
    if (!passesHooks(pool, "nodeReady", subjectOf(server))) return;
    if (!this.#mayOpen) return void pose(pool, server.node, this.#closed(server));
    const entersAtOnce = !this.#takesTurns && spec.hooks.nodeInService.length === 0;
    pose(pool, server.node, { step: entersAtOnce ? "serving" : "proven", outfit: this.#outfit });
  }

  /** It takes neither pods nor traffic. */
  #closed({ node }: NodeServer): Posture {
    return { step: "proven", cordon: true, excluded: mayExclude(this.#pool, node), outfit: this.#outfit };
  }

  #admit(server: NodeServer): void {
    const pool = this.#pool;
    if (!this.#mayOpen && server.mark?.cordoned) return void pose(pool, server.node, this.#closed(server));
    if (!pose(pool, server.node, { step: "proven", outfit: this.#outfit })) return;
    if (this.#vacancies <= 0 || !this.#hasAwaitedPods(server)) return;
    this.#vacancies--;
    pose(pool, server.node, { step: pool.spec.hooks.nodeInService.length > 0 ? "entering" : "serving" });
  }

  #hasAwaitedPods({ node, member }: NodeServer): boolean {
    const { plan, spec, snapshot } = this.#pool;
    const { movable, nodeBound } = snapshot.cluster.loadOf(node.name);
    const awaited = spec.hooks.nodeInService
      .flatMap(({ waitForPods }) => waitForPods ?? [])
      .find((match) => ![...movable.keys(), ...nodeBound].some((pod) => isHealthy(pod) && isMatchedBy(match, pod)));
    if (!awaited) return true;
    const limitMs = spec.rollout.readyTimeout;
    const describe = (): string => `a Ready pod on node ${node.name} that matches ${JSON.stringify(awaited)}`;
    if (plan.wait({ key: `pods ${member.id}`, limitMs, notBefore: plan.mission.lastMoveAt, describe })) {
      const message = `Waited ${duration(limitMs)} for ${describe()}. Check waitForPods in the nodeInService hooks.`;
      plan.fail(message, "configured", { servers: [member] });
    }
    return false;
  }
}

function awaitRelapsed({ plan, spec }: Pool, server: Server, { text }: Doubt): void {
  const limitMs = spec.rollout.readyTimeout;
  const describe = (): string => `new node ${nameOf(server)} to recover: ${text}`;
  if (!plan.wait({ key: `relapse ${server.member.id}`, limitMs, pressing: true, describe })) return;
  const message = `Waited ${duration(limitMs)} for ${describe()}. Fix the image, or raise rollout.readyTimeout.`;
  plan.fail(message, "configured", { servers: [server.member] });
}

export function planArrivals(pool: Pool): Arrivals {
  const { staying } = pool.roster;
  const reception = new Reception(pool);
  const unfinished = staying.filter((server) => !reception.receive(server));
  const relapsed = staying.filter((server) => {
    if (server.established || server.standing === "proving") return false;
    const doubt = isUp(server) ? pool.onTrial && etcdDoubtAbout(pool, server) : { text: describeDown(server) };
    if (doubt) awaitRelapsed(pool, server, doubt);
    return Boolean(doubt);
  });
  return {
    complete: unfinished.length === 0 && relapsed.length === 0 && staying.length >= pool.bounds.size,
    relapsed: relapsed.length > 0,
  };
}
