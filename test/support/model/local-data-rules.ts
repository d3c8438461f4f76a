/** Checks that no data is lost unless the config names it, and that only one replica's data is lost at a time. */
import type { Goal } from "../../../src/engine/goal.ts";
import type { Node, Pod, Volume } from "../../../src/engine/model/cluster.ts";
import type { Server } from "../../../src/engine/simulation/servers.ts";
import type { World } from "../../../src/engine/simulation/world.ts";
import { type Findings, isForced } from "./findings.ts";
import { belongsToNode, hasEnded, matchesRequirement, workloadOf } from "./availability-tracker.ts";

const matchesGlob = (pattern: string, name: string) =>
  new RegExp(`^${pattern.replaceAll(".", "\\.").replaceAll("*", ".*")}$`).test(name);

const allowsDiscarding = (name: string) => (goal: Goal) =>
  isForced(goal) || goal.spec.rollout.discardLocalData.some((pattern) => matchesGlob(pattern, name));

const keepsDisks = ({ spec }: Goal) => ["hook", "reboot"].includes(spec.inPlace?.method ?? "");
const writesToHost = (pod: Pod) => pod.hostDirectories.length > 0 && !belongsToNode(pod) && !hasEnded(pod);
const claimsOf = ({ namespace, claims }: Pod) => claims.map((claim) => `${namespace}/${claim}`);
const isZonal = ({ nodeAffinity = [] }: Volume) => nodeAffinity.flat().every(({ key }) => /(zone|region)$/.test(key));

const canAccess = ({ name, labels }: Node, { nodeAffinity }: Volume) =>
  nodeAffinity?.some((term) => term.every((each) => matchesRequirement(each, { ...labels, "metadata.name": name }))) ??
  true;

export const watchLocalData = (world: World, findings: Findings) => void new LocalDataRules(world, findings);

class LocalDataRules {
  readonly #world: World;
  readonly #findings: Findings;
  /** By server id, since a server keeps its disk when its Node is deleted. */
  readonly #nodes = new Map<string, Node>();
  /** By claim: the last pod that ran with it. */
  readonly #users = new Map<string, Pod>();
  readonly #ephemeralClaims = new Set<string>();
  /** By node name, the pods that a runner evicted from their host directories. */
  readonly #evictedWriters = new Map<string, Pod[]>();
  /** By workload id: the replicas whose data is gone, and that have not been Ready since. */
  readonly #replicasWithoutData = new Map<string, Pod[]>();

  constructor(world: World, findings: Findings) {
    const { store, servers } = world;
    this.#world = world;
    this.#findings = findings;
    for (const node of store.nodes.values()) this.#nodes.set(node.serverId ?? "", node);
    for (const pod of store.pods.values()) this.#noteClaims(pod);
    store.onNode.push((node) => this.#nodes.set(node.serverId ?? "", node));
    store.onPod.push((pod, previous) => this.#onPod(pod, previous));
    store.onChange.add((change) => {
      if (change.kind === "volume" && change.removed && findings.isCausedByRunner) this.#onClaimDeleted(change.object);
    });
    servers.onChange.push((server, previous, removed) => {
      const goes = previous?.status !== "deleting" && (removed || server.status === "deleting");
      if (goes && findings.isCausedByRunner) this.#onDiskLost(server, "removed");
    });
    servers.onRestart.push((server, isWiped) => isWiped && this.#onDiskLost(server, "rebuilt"));
  }

  #noteClaims(pod: Pod) {
    for (const claim of pod.ephemeralClaims) this.#ephemeralClaims.add(`${pod.namespace}/${claim}`);
    if (pod.nodeName !== undefined) for (const claim of claimsOf(pod)) this.#users.set(claim, pod);
  }

  #onPod(pod: Pod, previous: Pod | undefined) {
    this.#noteClaims(pod);
    if (pod.ready && !previous?.ready) this.#onPodReady(pod);
    const begins = previous?.deletionDeadline === undefined && pod.deletionDeadline !== undefined;
    if (!begins || !this.#findings.isCausedByRunner || !writesToHost(pod) || pod.nodeName === undefined) return;
    this.#evictedWriters.set(pod.nodeName, [...(this.#evictedWriters.get(pod.nodeName) ?? []), pod]);
    // The successor of a released pod is Ready already.
    if (pod.ready && pod.releasedFor === undefined) this.#onReplicaDataLost(pod);
  }

  /** The replicas of a Deployment have no names of their own, so any new pod makes up for one. */
  #onPodReady(pod: Pod) {
    const emptied = this.#replicasWithoutData.get(workloadOf(pod)) ?? [];
    const at = emptied.findIndex(({ ordinal }) => ordinal === pod.ordinal);
    if (at >= 0) emptied.splice(at, 1);
  }

  #onReplicaDataLost(pod: Pod) {
    const id = workloadOf(pod);
    const others = (this.#replicasWithoutData.get(id) ?? []).filter(({ name }) => name !== pod.name);
    this.#replicasWithoutData.set(id, [...others, pod]);
    const [other] = others;
    if (!other) return;
    const text = `${id} lost the data of ${pod.name} before that of ${other.name} was made up for`;
    this.#findings.add("No data lost", text, (goal) => isForced(goal) || keepsDisks(goal));
  }

  #onClaimDeleted({ claim = "" }: Volume) {
    this.#recordClaimLost(claim, `claim ${claim} was deleted`);
  }

  #recordClaimLost(claim: string, text: string) {
    this.#findings.add("No data lost", text, allowsDiscarding(claim));
    const user = this.#users.get(claim);
    const replicas = user && this.#world.store.workloads.get(workloadOf(user))?.replicas;
    if (user && (user.ordinal ?? 0) < (replicas ?? 0)) this.#onReplicaDataLost(user);
  }

  #onDiskLost(server: Server, how: string) {
    const { store } = this.#world;
    const node = this.#nodes.get(server.id);
    if (!node) return;
    const what = `server ${server.name} was ${how}`;
    for (const volume of store.volumes.values()) {
      const { claim } = volume;
      if (claim === undefined || this.#ephemeralClaims.has(claim) || !this.#isOnlyOn(node, volume)) continue;
      this.#recordClaimLost(claim, `${what} while it alone held claim ${claim}`);
    }
    const writers = [...(this.#evictedWriters.get(node.name) ?? []), ...store.podsOn(node.name).filter(writesToHost)];
    this.#evictedWriters.delete(node.name);
    for (const id of new Set(writers.map(workloadOf))) {
      this.#findings.add(
        "No data lost",
        `${what} with a host directory of ${id}`,
        allowsDiscarding(id.split(" ")[1] ?? ""),
      );
    }
  }

  #isOnlyOn(node: Node, volume: Volume) {
    const { store, servers } = this.#world;
    if ((!volume.onHost && isZonal(volume)) || !canAccess(node, volume)) return false;
    // Each node that mounts a hostPath volume has a directory of its own.
    if (volume.onHost && this.#users.get(volume.claim ?? "")?.nodeName === node.name) return true;
    const stays = ({ serverId = "" }: Node) => (servers.all.get(serverId)?.status ?? "deleting") !== "deleting";
    return !store.nodes.values().some((other) => other.name !== node.name && stays(other) && canAccess(other, volume));
  }
}
