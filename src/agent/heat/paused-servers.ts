import type { Stack } from "../../clients/openstack/heat-schemas.ts";
import { hostOf } from "../../engine/decide/control-plane/etcd.ts";
import { sentence } from "../../lib/text.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { type Change, SERVER_TYPE } from "./changes.ts";
import type { Turn } from "./ledger.ts";
import type { Pause } from "./pauses.ts";
import { objectionToChanging } from "./quorum.ts";
import type { Site } from "./dependencies.ts";
import { hasMasterLabel, isMaster, nodeOfServer, obstacleTo, poolRemoving } from "./disruptions.ts";
import { UpdateReader } from "./update-reader.ts";

/** One look at the cluster. `turns` grows as nodes get theirs. */
export interface Look {
  readonly roots: readonly Stack[];
  readonly nodes: readonly Node[];
  readonly journals: ReadonlyMap<string, string>;
  readonly turns: Map<string, Turn>;
  /** Nodes whose turn goes on though their successors serve. Heat deletes their servers only at the end of the update. */
  readonly replaced: ReadonlySet<string>;
}

/** Why a pause goes on. Undefined once its hook is cleared. */
export type Hold = { readonly kind: "drain" | "line" | "other"; readonly text: string } | undefined;

interface Subject {
  readonly pause: Pause;
  readonly change: Change;
  readonly server: Member;
  readonly node: Node | undefined;
}

interface Candidate extends Subject {
  readonly node: Node;
}

/** Takes each paused server from its pause to the clearing of its hook. */
export class Departures {
  hooksCleared = 0;
  readonly #site: Site;
  readonly #reader: UpdateReader;
  /** By pause. That nothing changes is never remembered. */
  readonly #changes = new Map<string, Change>();
  /** By pause: why its master was last reported as held. */
  readonly #refusals = new Map<string, string>();

  constructor(site: Site) {
    this.#site = site;
    this.#reader = new UpdateReader(site.heat, site.cloud.catalog);
  }

  keepOnly(pauses: readonly Pause[]): void {
    const ids = new Set(pauses.map(({ id }) => id));
    for (const id of this.#changes.keys()) if (!ids.has(id)) this.#changes.delete(id);
    for (const id of this.#refusals.keys()) if (!ids.has(id)) this.#refusals.delete(id);
  }

  /** Clears the hook if the update leaves the server alone, and tells whether it did. */
  async passIfUnchanged(pause: Pause, { nodes }: Look): Promise<boolean> {
    if (this.#changes.has(pause.id)) return false;
    const change = await this.#reader.changeAt(pause).catch((error: unknown): Change => {
      if (!(error instanceof RolloutError) || error.transient) throw error;
      return { what: `may change it (${error.message})`, restarts: false };
    });
    if (change) {
      this.#changes.set(pause.id, change);
      return false;
    }
    const name = nodeOfServer(pause.physicalId, nodes)?.name ?? pause.physicalId;
    await this.#clear(pause, `the update changes nothing on ${name}`);
    return true;
  }

  async advance(pause: Pause, deadline: number, look: Look): Promise<Hold> {
    const { cloud, settings } = this.#site;
    const change = this.#changes.get(pause.id);
    if (!change) return { kind: "other", text: "Heat to say what the update changes" };
    const node = nodeOfServer(pause.physicalId, look.nodes);
    if (!node) return this.#passStranger(pause, change, look);
    const pool = pause.hook === "pre-delete" && poolRemoving(pause.physicalId, look.journals);
    if (pool) return this.#clear(pause, `pool ${pool} is removing node ${node.name} itself`);
    const turns = [...look.turns.values()].filter((turn) => !look.replaced.has(turn.node));
    const line = { turns, nodes: look.nodes, maxUnavailable: settings.maxUnavailable };
    const obstacle = obstacleTo(node, isMaster(node, pause), line);
    if (obstacle) return { kind: "line", text: obstacle };
    const server = await cloud.readServer(pause.physicalId);
    const candidate = server && { pause, change, server, node };
    if (candidate) return (await this.#guardQuorum(candidate, look)) ?? this.#drain(candidate, deadline, look);
    if (node.ready) return { kind: "other", text: `node ${node.name} to go down, as Nova does not have its server` };
    return this.#clear(pause, `the server of node ${node.name} no longer exists`);
  }

  /** Holds a master that etcd cannot spare. It runs on each look, and so again just before the hook is cleared. */
  async #guardQuorum({ pause, change, server, node }: Subject, { nodes }: Look): Promise<Hold> {
    const { settings, etcd, observer } = this.#site;
    const plane = settings.controlPlane;
    if (!isMaster(node, pause) || plane?.externalEtcd || ["off", "failed"].includes(server.status)) return undefined;
    const masters = nodes.filter((each) => each === node || hasMasterLabel(each));
    const reading = plane?.etcd && (await etcd.read(plane.etcd, masters));
    const changing = hostOf({ node, member: server });
    const others = masters.filter((other) => other !== node).map((other) => hostOf({ node: other }));
    const objection = objectionToChanging(change, { changing, others }, reading);
    if (objection === undefined) return undefined;
    const name = node?.name ?? server.name;
    if (this.#refusals.get(pause.id) !== objection) {
      observer.notice(
        "warning",
        `Master ${name} keeps its hook, as ${sentence(objection)} Heat ${change.what}. ` +
          'To let it go on at the risk of the quorum, use "openstack stack hook clear".',
      );
    }
    this.#refusals.set(pause.id, objection);
    return { kind: "other", text: `etcd to be able to spare master ${name}: ${objection}` };
  }

  async #drain(candidate: Candidate, deadline: number, look: Look): Promise<Hold> {
    const { drains, observer } = this.#site;
    const { pause, change, server, node } = candidate;
    // Somebody may have uncordoned it since.
    if (drains.of(server.id)?.state === "done" && node.ready && !node.cordoned) drains.forget(server.id);
    const attempt = drains.of(server.id);
    if (attempt?.state === "done") {
      await this.#record(candidate, look);
      await this.#clear(pause, `node ${node.name} is drained`);
      drains.forget(server.id);
      return undefined;
    }
    if (!attempt) observer.notice("info", `Draining node ${node.name}, as Heat ${change.what}.`);
    drains.pursue((attempt && look.turns.get(node.name)) ?? (await this.#record(candidate, look)), deadline);
    return { kind: "drain", text: `the drain of node ${node.name}${attempt?.holder ? `: ${attempt.holder}` : ""}` };
  }

  async #record({ pause, change, server, node }: Candidate, look: Look): Promise<Turn> {
    const { stack, resource } = pause;
    const { restarts, by, deployments } = change;
    const resources = await this.#site.heat.resources(stack);
    const timeOf = (wanted: string): string | undefined => resources.find(({ name }) => name === wanted)?.updatedTime;
    const updatedTime = timeOf(by ?? resource);
    const turn: Turn = {
      version: 1,
      serverId: server.id,
      node: node.name,
      master: isMaster(node, pause),
      stack,
      resource,
      before: { bootId: node.bootId, imageId: server.imageId, updatedTime, off: server.status === "off" },
      restarts,
      by,
      deployments: deployments && Object.fromEntries(deployments.map((name) => [name, timeOf(name) ?? null])),
    };
    // Counted first, as a write that fails may still have arrived.
    look.turns.set(node.name, turn);
    await this.#site.ledger.put(turn);
    return turn;
  }

  /** A server that never joined has no pods. With another cluster's kubeconfig, though, every server would look so. */
  async #passStranger(pause: Pause, change: Change, look: Look): Promise<Hold> {
    const { roots, nodes } = look;
    const { heat, cloud } = this.#site;
    const resource = (await heat.resources(pause.stack)).find(({ name }) => name === pause.resource);
    const server = resource?.physicalId ? await cloud.readServer(resource.physicalId) : undefined;
    if (!server && resource?.type !== SERVER_TYPE) {
      return { kind: "other", text: `somebody to clear the hook on ${pause.resource}, which is no server` };
    }
    if (!server || server.status === "failed") return this.#clear(pause, "it has no running server");
    const siblings = (await Promise.all(roots.map((root) => heat.resources(root, { nested: true })))).flat();
    const isOurCluster = siblings.some(({ physicalId }) => nodeOfServer(physicalId, nodes));
    if (isOurCluster && !nodes.some(({ name }) => name.split(".")[0] === server.name.toLowerCase())) {
      // A master may hold an etcd member though its kubelet has never joined.
      const hold = await this.#guardQuorum({ pause, change, server, node: undefined }, look);
      return hold ?? this.#clear(pause, `server ${server.name} is no node of the cluster`);
    }
    const text = `a node whose providerID or systemUUID is that of server ${server.name}. Check that the kubeconfig is for its cluster`;
    return { kind: "other", text };
  }

  async #clear({ stack, resource, hook }: Pause, reason: string): Promise<undefined> {
    await this.#site.heat.clearHook(stack, resource, hook);
    this.hooksCleared++;
    this.#site.observer.notice("info", `Cleared the ${hook} hook of ${resource} in stack ${stack.name}: ${reason}.`);
  }
}
