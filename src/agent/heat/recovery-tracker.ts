import { isBusy, type Resource } from "../../clients/openstack/heat-schemas.ts";
import { duration } from "../../lib/text.ts";
import { notNow } from "../../lib/errors.ts";
import { markOf } from "../../engine/model/node-state.ts";
import { LEDGER_NAME, type Turn } from "./ledger.ts";
import type { Site } from "./dependencies.ts";
import { type Aftermath, awaitsItsStack, type Ending, endingOf, isHeatDoneWith } from "./disruptions.ts";

/** Heat takes a cleared hook up within seconds. */
const IDLE_MS = 60_000;

const AT_WORK = { isStackBusy: true, resource: undefined, server: undefined, successor: undefined, nodes: [] };

/** Follows each node that was left to Heat until it is back, or gone. */
export class Returns {
  readonly #site: Site;
  /** By server: since when it has been awaited, and what for when that was last reported. */
  readonly #waits = new Map<string, { readonly since: number; told?: string }>();
  /** By server: its stack's resources as they last were, and since when. */
  readonly #sightings = new Map<string, { readonly text: string; readonly since: number; isTold?: true }>();

  constructor(site: Site) {
    this.#site = site;
  }

  /** Ends the turn if it can, and otherwise tells what it waits for. `hasPauses`: its stack has paused servers. */
  async settle(turn: Turn, hasPauses: boolean): Promise<Extract<Ending, { kind: "wait" }> | undefined> {
    const { cluster, drains, ledger, observer } = this.#site;
    if (drains.of(turn.serverId)?.state === "running")
      return { kind: "wait", for: `the drain of node ${turn.node} to end` };
    const aftermath = await this.#aftermathOf(turn, hasPauses);
    const ending = endingOf(turn, aftermath);
    if (ending.kind === "wait") {
      if (ending.isReplaced) return ending;
      if (hasPauses && awaitsItsStack(turn, aftermath)) this.#warnIfStalled(turn);
      this.#warnIfLate(turn, ending.for);
      return ending;
    }
    if (ending.kind === "gone" && ending.staleNode) await cluster.deleteNode(ending.staleNode);
    await drains.undo(turn);
    // A release that cannot reach Kubernetes returns all the same.
    if ((await cluster.listNodes()).some((node) => markOf(node)?.pool === drains.guardOf(turn.serverId))) {
      throw notNow(`Node ${turn.node} still has the mark of its drain.`);
    }
    await ledger.remove(turn);
    this.#waits.delete(turn.serverId);
    this.#sightings.delete(turn.serverId);
    observer.notice("info", `Node ${turn.node} is ${ending.kind === "back" ? "back" : "gone with its server"}.`);
    return undefined;
  }

  /** In this order, so that the Node is read after Heat has finished. */
  async #aftermathOf(turn: Turn, hasPauses: boolean): Promise<Aftermath> {
    const { heat, cloud, cluster } = this.#site;
    const stack = await heat.stack(turn.stack);
    const isStackBusy = stack !== undefined && isBusy(stack);
    if (isStackBusy && !hasPauses) return AT_WORK;
    const all = stack ? await heat.resources(stack) : [];
    if (isStackBusy && !isHeatDoneWith(turn, { resources: all, isIdle: this.#isIdle(turn, all) })) return AT_WORK;
    const resources = all.filter(({ name }) => name === turn.resource);
    const deployment = all.find(({ name }) => name === turn.by);
    const resource = resources.find(({ physicalId }) => physicalId !== turn.serverId) ?? resources[0];
    const isReplaced = resource !== undefined && ![turn.serverId, ""].includes(resource.physicalId);
    const [server, successor] = await Promise.all([
      cloud.readServer(turn.serverId),
      isReplaced ? cloud.readServer(resource.physicalId) : undefined,
    ]);
    return { isStackBusy: false, resource, deployment, server, successor, nodes: await cluster.listNodes() };
  }

  #isIdle({ serverId }: Turn, resources: readonly Resource[]): boolean {
    const now = this.#site.clock.now();
    const text = JSON.stringify(resources.map((resource) => JSON.stringify(resource)).sort());
    const last = this.#sightings.get(serverId);
    const sighting = last?.text === text && !resources.some(isBusy) ? last : { text, since: now };
    this.#sightings.set(serverId, sighting);
    return now - sighting.since >= IDLE_MS;
  }

  #warnIfStalled({ serverId, node, stack }: Turn): void {
    const { clock, observer } = this.#site;
    const sighting = this.#sightings.get(serverId);
    if (!sighting || sighting.isTold || clock.now() - sighting.since < IDLE_MS) return;
    sighting.isTold = true;
    observer.notice(
      "warning",
      `Heat will not finish with node ${node} before the other paused servers of stack ${stack.name}. ` +
        "They need its turn, so each waits for the other. Give each server a nested stack of its own, or raise heat.maxUnavailable to their number.",
    );
  }

  #warnIfLate({ serverId, node }: Turn, awaited: string): void {
    const { clock, observer, settings } = this.#site;
    const { bootTimeout } = settings.drain.rollout;
    const wait = this.#waits.get(serverId) ?? { since: clock.now() };
    this.#waits.set(serverId, wait);
    if (clock.now() - wait.since < bootTimeout || wait.told === awaited) return;
    wait.told = awaited;
    observer.notice(
      "warning",
      `Node ${node} is not back after ${duration(bootTimeout)}, so no other node takes its turn. Waiting for ${awaited}. ` +
        `Repair it, update the stack to what worked once this update has ended, or give it up by removing its entry from ConfigMap kube-system/${LEDGER_NAME}.`,
    );
  }
}
