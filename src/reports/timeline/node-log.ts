/** Follows each server of a pool from state to state. */
import type { ClusterView } from "../../engine/model/index/cluster-index.ts";
import type { Journal } from "../../engine/journal.ts";
import { nodeStateOf, type NodeStep } from "../../engine/model/node-state.ts";
import type { CloudView, Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { appendBounded } from "./bounded.ts";
import type { NodeLane, TimelineNodeState } from "./timeline.ts";
import { serverIdsOf } from "../../engine/model/server-node-match.ts";

const MAX_SERVERS = 20_000;
const MAX_STATES = 32;
const MAX_POD_MOVE_TIMES = 40;

const STATE_OF_STEP: Record<NodeStep, TimelineNodeState> = {
  proving: "proving",
  proven: "serving",
  entering: "serving",
  serving: "serving",
  restoring: "serving",
  fenced: "fenced",
  preDrain: "draining",
  draining: "draining",
  drained: "drained",
};

interface TrackedServer extends NodeLane {
  name: string;
  member: Member;
  readonly states: { at: number; state: TimelineNodeState }[];
  readonly podMoveTimes: number[];
  podsMoved: number;
  wasUp: boolean;
  wasProven: boolean;
}

function stateOf(
  { member, wasUp, wasProven }: TrackedServer,
  node: Node | undefined,
  cluster: ClusterView,
): TimelineNodeState {
  if (member.status === "failed" || member.status === "off") return "down";
  if (!node?.ready) return wasUp ? "down" : "booting";
  const step = nodeStateOf(node)?.step;
  // The state annotation says "drained" only once the node is about to go, which may be a whole soak later.
  if (step === "draining" && cluster.loadOf(node.name).movable.size === 0) return "drained";
  if (step) return STATE_OF_STEP[step];
  return wasProven ? "serving" : "proving";
}

function recordState({ states }: TrackedServer, state: TimelineNodeState, at: number): void {
  if (states.at(-1)?.state !== state) appendBounded(states, { at, state }, MAX_STATES);
}

export class NodeLog {
  readonly #cluster: ClusterView;
  readonly #tracks = new Map<string, TrackedServer>();
  #removing = new Set<string>();

  constructor(cluster: ClusterView) {
    this.#cluster = cluster;
  }

  get lanes(): NodeLane[] {
    return [...this.#tracks.values()].map(({ name, group, imageId, isNew, states, podMoveTimes, podsMoved }) => ({
      name,
      group,
      imageId,
      isNew,
      states,
      podMoveTimes,
      podsMoved,
    }));
  }

  get isFull(): boolean {
    return this.#tracks.size >= MAX_SERVERS;
  }

  syncServers(cloud: CloudView, { generations, operation }: Journal, at: number): void {
    const established = new Set(operation?.established);
    this.#removing = new Set(operation?.removals.map(({ serverId }) => serverId));
    for (const group of generations.flatMap(({ group: name }) => cloud.groups.get(name) ?? [])) {
      for (const member of group.members) {
        const track = this.#tracks.get(member.id);
        if (track) track.member = member;
        else this.#startTracking(member, group.name, member.imageId ?? group.imageId, !established.has(member.id));
      }
    }
    for (const [id, track] of this.#tracks) {
      if (cloud.serverIds.has(id)) this.#update(track, at);
      else recordState(track, "gone", at);
    }
  }

  nodeChanged(node: Node, at: number): void {
    const track = this.#trackOf(node);
    if (track) this.#update(track, at);
  }

  has(nodeName: string | undefined): boolean {
    return this.#trackOn(nodeName) !== undefined;
  }

  podRemoved(nodeName: string | undefined, at: number): void {
    const track = this.#trackOn(nodeName);
    if (track) this.#update(track, at);
  }

  podTerminating(nodeName: string | undefined, at: number): void {
    const track = this.#trackOn(nodeName);
    if (!track) return;
    track.podsMoved++;
    appendBounded(track.podMoveTimes, at, MAX_POD_MOVE_TIMES);
  }

  #trackOn(nodeName: string | undefined): TrackedServer | undefined {
    const node = this.#cluster.nodes.get(nodeName ?? "");
    return node && this.#trackOf(node);
  }

  /** A server that takes over a Node's name changes only its machine id, so that id is tried first. */
  #trackOf(node: Node): TrackedServer | undefined {
    return serverIdsOf(node).flatMap((id) => this.#tracks.get(id) ?? [])[0];
  }

  #startTracking(member: Member, group: string, imageId: string | undefined, isNew: boolean): void {
    if (this.isFull) return;
    this.#tracks.set(member.id, {
      name: member.name,
      member,
      group,
      imageId,
      isNew,
      states: [],
      podMoveTimes: [],
      podsMoved: 0,
      wasUp: !isNew,
      wasProven: !isNew,
    });
  }

  #update(track: TrackedServer, at: number): void {
    const { member } = track;
    const last = track.states.at(-1)?.state;
    if (last === "gone" || last === "removing") return;
    const node = this.#cluster.nodeOfServer(member.id);
    const isRemoving = member.status === "deleting" || this.#removing.has(member.id);
    const state = isRemoving ? "removing" : stateOf(track, node, this.#cluster);
    track.name = node?.name ?? track.name;
    track.wasUp ||= node?.ready === true;
    track.wasProven ||= state === "serving";
    recordState(track, state, at);
  }
}
