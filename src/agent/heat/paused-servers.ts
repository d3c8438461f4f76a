import type { Stack } from "../../clients/openstack/heat-schemas.ts";
import { hostOf } from "../../engine/decide/control-plane/etcd.ts";
import { asSentence } from "../../lib/text.ts";
import { RolloutError } from "../../lib/errors.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { EtcdReading } from "../../engine/model/etcd.ts";
import { isHealthyVoter } from "../../engine/model/etcd-quorum.ts";
import { nodeOfServer } from "../../engine/model/server-node-match.ts";
import { isControlPlane } from "../../engine/model/well-known.ts";
import type { Reason } from "../../lib/reasons.ts";
import { type ServerChange, SERVER_TYPE } from "./changes.ts";
import type { NodeDisruption } from "./ledger.ts";
import type { HookPause } from "./pauses.ts";
import { quorumBlockedReason } from "./quorum.ts";
import type { HeatWatcherDependencies } from "./dependencies.ts";
import type { HeatWait } from "./timeout-warning.ts";
import { poolRemoving } from "../drains/pool-removals.ts";
import { isMaster, disruptionBlockedReason } from "./disruptions.ts";
import { StackUpdateReader } from "./update-reader.ts";

/** This is what one poll has read. `disruptions` grows as drains begin. */
export interface ClusterSnapshot {
  readonly roots: readonly Stack[];
  readonly nodes: readonly Node[];
  readonly journals: ReadonlyMap<string, string>;
  readonly disruptions: Map<string, NodeDisruption>;
  /**
   * These nodes have working successors, but stay in the ledger because Heat deletes their servers only at the end of
   * the update.
   */
  readonly replaced: ReadonlySet<string>;
}

const waitOf = ({ physicalId }: HookPause, reason: Reason, text: string): HeatWait => ({
  reason,
  subject: physicalId,
  text,
});

const unhealthyMemberIds = (reading: EtcdReading | undefined): string[] =>
  reading && "members" in reading
    ? reading.members
        .filter((member) => !isHealthyVoter(member))
        .map(({ id }) => id)
        .sort()
    : [];

interface PausedServer {
  readonly pause: HookPause;
  readonly change: ServerChange;
  readonly server: Member;
  readonly node: Node | undefined;
}

interface PausedNode extends PausedServer {
  readonly node: Node;
}

/** Takes each paused server from its pause to the clearing of its hook. */
export class PausedServerHandler {
  hooksCleared = 0;
  readonly #deps: HeatWatcherDependencies;
  readonly #reader: StackUpdateReader;
  /**
   * This caches, by pause, what the update changes. A finding of no change is never cached, as a second update may
   * begin.
   */
  readonly #changes = new Map<string, ServerChange>();
  /** This holds, by pause, the key of the last warning about etcd, so that the warning is not repeated. */
  readonly #reportedQuorumReasons = new Map<string, string>();

  constructor(deps: HeatWatcherDependencies) {
    this.#deps = deps;
    this.#reader = new StackUpdateReader(deps.heat, deps.cloud.catalog);
  }

  keepOnly(pauses: readonly HookPause[]): void {
    const ids = new Set(pauses.map(({ id }) => id));
    for (const id of this.#changes.keys()) if (!ids.has(id)) this.#changes.delete(id);
    for (const id of this.#reportedQuorumReasons.keys()) if (!ids.has(id)) this.#reportedQuorumReasons.delete(id);
  }

  /** Clears the hook if the update leaves the server alone, and tells whether it did. */
  async clearHookIfUnchanged(pause: HookPause, { nodes }: ClusterSnapshot): Promise<boolean> {
    if (this.#changes.has(pause.id)) return false;
    const change = await this.#reader.changeAt(pause).catch((error: unknown): ServerChange => {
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

  /** Returns what the pause waits for, or undefined once its hook is cleared. */
  async advance(pause: HookPause, deadline: number, snapshot: ClusterSnapshot): Promise<HeatWait | undefined> {
    const { cloud, settings } = this.#deps;
    const change = this.#changes.get(pause.id);
    if (!change) return waitOf(pause, "CloudOperationPending", "Heat to say what the update changes");
    const node = nodeOfServer(pause.physicalId, snapshot.nodes);
    if (!node) return this.#handleServerWithoutNode(pause, change, snapshot);
    const pool = pause.hook === "pre-delete" && poolRemoving(pause.physicalId, snapshot.journals);
    if (pool) return this.#clear(pause, `pool ${pool} is removing node ${node.name} itself`);
    const disruptions = [...snapshot.disruptions.values()].filter(
      (disruption) => !snapshot.replaced.has(disruption.node),
    );
    const budget = { disruptions, nodes: snapshot.nodes, maxUnavailable: settings.maxUnavailable };
    const blockedReason = disruptionBlockedReason(node, isMaster(node, pause), budget);
    if (blockedReason) return waitOf(pause, "RolloutLimitReached", blockedReason);
    const server = await cloud.readServer(pause.physicalId);
    const candidate = server && { pause, change, server, node };
    if (candidate) return (await this.#checkQuorum(candidate, snapshot)) ?? this.#drain(candidate, deadline, snapshot);
    if (node.ready)
      return waitOf(pause, "ClusterMismatch", `node ${node.name} to go down, as Nova does not have its server`);
    return this.#clear(pause, `the server of node ${node.name} no longer exists`);
  }

  /** Holds a master that etcd cannot spare. It runs on each poll, and so again just before the hook is cleared. */
  async #checkQuorum(
    { pause, change, server, node }: PausedServer,
    { nodes }: ClusterSnapshot,
  ): Promise<HeatWait | undefined> {
    const { settings, etcd, observer } = this.#deps;
    const controlPlane = settings.controlPlane;
    if (!isMaster(node, pause) || controlPlane?.externalEtcd || ["off", "failed"].includes(server.status))
      return undefined;
    const masters = nodes.filter((each) => each === node || isControlPlane(each));
    const reading = controlPlane?.etcd && (await etcd.read(controlPlane.etcd, masters));
    const changing = hostOf({ node, member: server });
    const others = masters.filter((other) => other !== node).map((other) => hostOf({ node: other }));
    const problem = quorumBlockedReason(change, { changing, others }, reading);
    if (problem === undefined) return undefined;
    const name = node?.name ?? server.name;
    const key = [problem.reason, ...unhealthyMemberIds(reading)].join(" ");
    if (this.#reportedQuorumReasons.get(pause.id) !== key) {
      observer.notice(
        "warning",
        `Master ${name} keeps its hook, as ${asSentence(problem.message)} Heat ${change.what}. ` +
          'To let it go on at the risk of the quorum, use "openstack stack hook clear".',
        problem.reason,
      );
    }
    this.#reportedQuorumReasons.set(pause.id, key);
    return waitOf(pause, problem.reason, `etcd to be able to spare master ${name}: ${problem.message}`);
  }

  async #drain(candidate: PausedNode, deadline: number, snapshot: ClusterSnapshot): Promise<HeatWait | undefined> {
    const { drains, observer } = this.#deps;
    const { pause, change, server, node } = candidate;
    // Somebody may have uncordoned it since.
    if (drains.get(server.id)?.state === "done" && node.ready && !node.cordoned) drains.forget(server.id);
    const attempt = drains.get(server.id);
    if (attempt?.state === "done") {
      await this.#record(candidate, snapshot);
      await this.#clear(pause, `node ${node.name} is drained`);
      drains.forget(server.id);
      return undefined;
    }
    if (!attempt) observer.notice("info", `Draining node ${node.name}, as Heat ${change.what}.`);
    drains.ensureDrain(
      (attempt && snapshot.disruptions.get(node.name)) ?? (await this.#record(candidate, snapshot)),
      deadline,
    );
    return {
      reason: "Draining",
      subject: [node.name, attempt?.stage].join(" "),
      text: `the drain of node ${node.name}${attempt?.blockedReason ? `: ${attempt.blockedReason}` : ""}`,
    };
  }

  async #record({ pause, change, server, node }: PausedNode, snapshot: ClusterSnapshot): Promise<NodeDisruption> {
    const { stack, resource } = pause;
    const { restarts, by, deployments } = change;
    const resources = await this.#deps.heat.resources(stack);
    const timeOf = (wanted: string): string | undefined => resources.find(({ name }) => name === wanted)?.updatedTime;
    const updatedTime = timeOf(by ?? resource);
    const brokenDaemonSets = await this.#deps.daemonSets.readBroken(node, snapshot.nodes);
    const disruption: NodeDisruption = {
      version: 1,
      serverId: server.id,
      node: node.name,
      master: isMaster(node, pause),
      stack,
      resource,
      before: {
        bootId: node.bootId,
        imageId: server.imageId,
        updatedTime,
        off: server.status === "off",
        brokenDaemonSets,
      },
      restarts,
      by,
      deployments: deployments && Object.fromEntries(deployments.map((name) => [name, timeOf(name) ?? null])),
    };
    // The disruption is counted first, as a write that fails may still have arrived.
    snapshot.disruptions.set(node.name, disruption);
    await this.#deps.ledger.put(disruption);
    return disruption;
  }

  /** A server that never joined has no pods. With another cluster's kubeconfig, though, every server would look so. */
  async #handleServerWithoutNode(
    pause: HookPause,
    change: ServerChange,
    snapshot: ClusterSnapshot,
  ): Promise<HeatWait | undefined> {
    const { roots, nodes } = snapshot;
    const { heat, cloud } = this.#deps;
    const resource = (await heat.resources(pause.stack)).find(({ name }) => name === pause.resource);
    const server = resource?.physicalId ? await cloud.readServer(resource.physicalId) : undefined;
    if (!server && resource?.type !== SERVER_TYPE) {
      return waitOf(pause, "StackNotDrainable", `somebody to clear the hook on ${pause.resource}, which is no server`);
    }
    if (!server || server.status === "failed") return this.#clear(pause, "it has no running server");
    const siblings = (await Promise.all(roots.map((root) => heat.resources(root, { nested: true })))).flat();
    const isOurCluster = siblings.some(({ physicalId }) => nodeOfServer(physicalId, nodes));
    if (isOurCluster && !nodes.some(({ name }) => name.split(".")[0] === server.name.toLowerCase())) {
      // A master may hold an etcd member though its kubelet has never joined.
      const blocker = await this.#checkQuorum({ pause, change, server, node: undefined }, snapshot);
      return blocker ?? this.#clear(pause, `server ${server.name} is no node of the cluster`);
    }
    const text = `a node whose providerID or systemUUID is that of server ${server.name}. Check that the kubeconfig is for its cluster`;
    return waitOf(pause, "NodeNotRegistered", text);
  }

  async #clear({ stack, resource, hook }: HookPause, reason: string): Promise<undefined> {
    await this.#deps.heat.clearHook(stack, resource, hook);
    this.hooksCleared++;
    this.#deps.observer.notice("info", `Cleared the ${hook} hook of ${resource} in stack ${stack.name}: ${reason}.`);
  }
}
