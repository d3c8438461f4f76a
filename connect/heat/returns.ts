import { isBusy } from "../../openstack/heat-records.ts";
import { duration } from "../../rollout/decide/words.ts";
import { notNow } from "../../rollout/errors.ts";
import { markOf } from "../../rollout/marks.ts";
import { LEDGER_NAME, type Turn } from "./ledger.ts";
import type { Site } from "./site.ts";
import { type Aftermath, endingOf } from "./turns.ts";

/** Follows each node that was left to Heat until it is back, or gone. */
export class Returns {
  readonly #site: Site;
  /** By server: since when it has been awaited, and what for when that was last reported. */
  readonly #waits = new Map<string, { readonly since: number; told?: string }>();

  constructor(site: Site) {
    this.#site = site;
  }

  /** Ends the turn if it can, and otherwise tells what it waits for. */
  async settle(turn: Turn): Promise<string | undefined> {
    const { cluster, drains, ledger, observer } = this.#site;
    if (drains.of(turn.serverId)?.state === "running") return `the drain of node ${turn.node} to end`;
    const ending = endingOf(turn, await this.#aftermathOf(turn));
    if (ending.kind === "wait") {
      this.#warnIfLate(turn, ending.for);
      return ending.for;
    }
    if (ending.kind === "gone" && ending.staleNode) await cluster.deleteNode(ending.staleNode);
    await drains.undo(turn);
    // A release that cannot reach Kubernetes returns all the same.
    if ((await cluster.listNodes()).some((node) => markOf(node)?.pool === drains.guardOf(turn.serverId))) {
      throw notNow(`Node ${turn.node} still has the mark of its drain.`);
    }
    await ledger.remove(turn);
    this.#waits.delete(turn.serverId);
    observer.notice("info", `Node ${turn.node} is ${ending.kind === "back" ? "back" : "gone with its server"}.`);
    return undefined;
  }

  /** In this order, so that the Node is read after Heat has finished. */
  async #aftermathOf(turn: Turn): Promise<Aftermath> {
    const { heat, cloud, cluster } = this.#site;
    const stack = await heat.stack(turn.stack);
    if (stack && isBusy(stack)) {
      return { isStackBusy: true, resource: undefined, server: undefined, successor: undefined, nodes: [] };
    }
    const all = stack ? await heat.resources(stack) : [];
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
