/**
 * Checks the rules about load balancers. Like the cloud controller, a load balancer looks only at the exclusion label.
 */
import type { Goal } from "../../../src/engine/goal.ts";
import type { LoadBalancer, Node } from "../../../src/engine/model/cluster.ts";
import type { Server } from "../../../src/engine/simulation/servers.ts";
import type { World } from "../../../src/engine/simulation/world.ts";
import { type Findings, isForced } from "./findings.ts";
import { belongsToNode, matchesRequirement } from "./availability-tracker.ts";

const EXCLUSION = "node.kubernetes.io/exclude-from-external-load-balancers";
/** A runner may have to read the cloud before it knows that a new node is one of its own. */
const GRACE_PERIOD_MS = 15_000;
/** A runner counts the delay from its decision, and the label is written a moment later. */
const WRITE_MS = 1000;

const isExcluded = ({ labels }: Node) => (labels[EXCLUSION] ?? "false") !== "false";
const selects = ({ nodeSelector }: LoadBalancer, { labels }: Node) =>
  nodeSelector.every((each) => matchesRequirement(each, labels));

export class LoadBalancerRules {
  readonly #world: World;
  readonly #findings: Findings;
  /** By node name: when we excluded it. */
  readonly #excludedAt = new Map<string, number>();
  /** Nodes that have not worked since their servers started, each with the boot id of an earlier start, if any. */
  readonly #unproven = new Map<string, string | undefined>();
  /** By node name: since when an unproven node has been a member that could be spared. */
  readonly #exposedSince = new Map<string, number>();
  /** Nodes whose servers we have removed or restarted, and which may still read Ready. */
  readonly #halted = new Set<string>();
  /** By node name: when it was last uncordoned or put back into its load balancers. */
  readonly #returnedAt = new Map<string, number>();
  /** By node name: when it last ceased to be Ready. */
  readonly #failedAt = new Map<string, number>();
  /** Load balancers that lost one member to a failure just as we excluded the other, each with that time. */
  readonly #emptiedAt = new Map<LoadBalancer, number>();
  #blockedUntil = 0;

  constructor(world: World, findings: Findings) {
    const { store, servers } = world;
    this.#world = world;
    this.#findings = findings;
    store.onNode.push((node, previous, removed) => this.#onNode(node, previous, removed));
    store.onPod.push((pod) => belongsToNode(pod) && this.#unproven.has(pod.nodeName ?? "") && this.review());
    servers.onChange.push((server, previous) => {
      const isRemoved = previous?.status === "running" && server.status === "deleting";
      if (!isRemoved || !findings.isCausedByRunner) return;
      this.#onServerHalted(server, "removed");
      this.#unproven.delete(server.nodeName);
    });
    servers.onRestart.push((server) => {
      this.#onServerHalted(server, "restarted");
      this.#unproven.set(server.nodeName, store.nodes.get(server.nodeName)?.bootId);
    });
  }

  /** No runner can label a node before this time. */
  noteBlockedUntil(time: number) {
    this.review();
    this.#blockedUntil = time;
  }

  leftovers() {
    return [...this.#excludedAt.keys()].map((name) => `node ${name} has label ${EXCLUSION}`);
  }

  /** Brings the records of unproven members and emptied load balancers up to the present. */
  review() {
    if (this.#world.store.loadBalancers.size === 0) return;
    this.#reviewUnproven();
    for (const [balancer, since] of this.#emptiedAt) {
      const isLate = this.#isPastGracePeriod(since);
      if (isLate) this.#reportEmptied(balancer);
      if (isLate || !this.#isEmptied(balancer)) this.#emptiedAt.delete(balancer);
    }
  }

  #isPastGracePeriod(since = Infinity) {
    return this.#world.clock.now() - Math.max(since, this.#blockedUntil) > GRACE_PERIOD_MS;
  }

  #reviewUnproven() {
    const { store, clock } = this.#world;
    for (const [name, earlierBoot] of this.#unproven) {
      const node = store.nodes.get(name);
      const since = this.#exposedSince.get(name);
      const isLate = this.#isPastGracePeriod(since);
      if (isLate) this.#findings.add("Prove, then move", `node ${name} was in a load balancer before it was proven`);
      const isHealthy = node !== undefined && node.bootId !== earlierBoot && this.#isHealthy(node);
      if (isHealthy) this.#halted.delete(name);
      if (!node || isHealthy || isLate) this.#unproven.delete(name);
      if (node && this.#isExposed(node)) this.#exposedSince.set(name, since ?? clock.now());
      else this.#exposedSince.delete(name);
    }
  }

  #isExposed(node: Node) {
    return (
      this.#unproven.has(node.name) &&
      !isExcluded(node) &&
      this.#canBeSpared(node, (other) => !this.#unproven.has(other.name))
    );
  }

  #isHealthy({ name, ready }: Node) {
    return ready && this.#world.store.podsOn(name).every((pod) => !belongsToNode(pod) || pod.ready);
  }

  #balancersOf(node: Node) {
    return [...this.#world.store.loadBalancers.values()].filter((balancer) => selects(balancer, node));
  }

  #workingNodesOf(balancer: LoadBalancer) {
    const nodes = [...this.#world.store.nodes.values()];
    return nodes.filter((node) => node.ready && !this.#halted.has(node.name) && selects(balancer, node));
  }

  /** A node can be spared if each of its load balancers has another member that is not leaving. */
  #canBeSpared(node: Node, counts: (other: Node) => boolean) {
    const stays = (other: Node) => other.name !== node.name && !isExcluded(other) && !other.cordoned && counts(other);
    const balancers = this.#balancersOf(node);
    return balancers.length > 0 && balancers.every((balancer) => this.#workingNodesOf(balancer).some(stays));
  }

  #onNode(node: Node, previous: Node | undefined, removed: boolean) {
    const { name } = node;
    const was = previous !== undefined && isExcluded(previous);
    if (previous) this.#noteChangeTimes(node, previous);
    else this.#halted.delete(name);
    if (!previous && !node.ready) this.#unproven.set(name, undefined);
    if (this.#findings.isCausedByRunner && !removed && was !== isExcluded(node)) this.#onLabelChange(node);
    if (removed || !isExcluded(node)) this.#excludedAt.delete(name);
    this.review();
  }

  #noteChangeTimes(node: Node, previous: Node) {
    const now = this.#world.clock.now();
    const isOut = (each: Node) => isExcluded(each) || each.cordoned;
    if (isOut(previous) && !isOut(node)) this.#returnedAt.set(node.name, now);
    if (previous.ready && !node.ready) this.#failedAt.set(node.name, now);
  }

  #onLabelChange(node: Node) {
    if (isExcluded(node)) {
      // A node that is off, or has never worked, has no connections to wait for.
      const isOff = this.#world.servers.all.get(node.serverId ?? "")?.status === "off";
      const mayHaveConnections = !isOff && (node.ready || !this.#unproven.has(node.name));
      this.#excludedAt.set(node.name, mayHaveConnections ? this.#world.clock.now() : -Infinity);
      if (node.ready) this.#checkMembers(node);
    } else if (!this.#excludedAt.has(node.name)) {
      this.#findings.add("Leave no trace", `someone else's label ${EXCLUSION} was taken from node ${node.name}`);
    }
  }

  #checkMembers(node: Node) {
    for (const balancer of this.#balancersOf(node).filter((each) => this.#isEmptied(each))) {
      if (this.#hasUnseenFailure(balancer)) this.#emptiedAt.set(balancer, this.#world.clock.now());
      else this.#reportEmptied(balancer);
    }
  }

  #isEmptied(balancer: LoadBalancer) {
    const working = this.#workingNodesOf(balancer);
    return working.every(isExcluded) && working.some(({ name }) => this.#excludedAt.has(name));
  }

  /** A label may be on its way before the news of another member's failure has reached the runner. */
  #hasUnseenFailure(balancer: LoadBalancer) {
    const { store, clock, timing } = this.#world;
    const seenUntil = clock.now() - (timing.watchLagByKind.node ?? timing.watchLagMs) - timing.callMs;
    const members = [...store.nodes.values()].filter((node) => !isExcluded(node) && selects(balancer, node));
    return members.some(({ name }) => (this.#failedAt.get(name) ?? -Infinity) >= seenUntil);
  }

  #reportEmptied({ name }: LoadBalancer) {
    this.#findings.add("Prove, then move", `every node that could serve Service ${name} was excluded`);
  }

  #onServerHalted({ name, nodeName }: Server, how: string) {
    const { store, clock } = this.#world;
    const node = store.nodes.get(nodeName);
    const wasHalted = this.#halted.has(nodeName);
    this.#halted.add(nodeName);
    if (!node?.ready || wasHalted || this.#balancersOf(node).length === 0) return;
    if (!isExcluded(node)) {
      const text = `server ${name} was ${how} while it was in a load balancer`;
      // The request may have been on its way when another member came back.
      const wasMember = (other: Node) => clock.now() - (this.#returnedAt.get(other.name) ?? -Infinity) > WRITE_MS;
      if (this.#canBeSpared(node, wasMember)) this.#findings.add("Prove, then move", text, isForced);
      return;
    }
    const waitedMs = clock.now() - (this.#excludedAt.get(nodeName) ?? -Infinity);
    const isEnough = (goal: Goal) => isForced(goal) || waitedMs + WRITE_MS >= goal.spec.rollout.deregistrationDelay;
    const text = `server ${name} was ${how} ${waitedMs / 1000}s after it left the load balancers`;
    if (waitedMs < Infinity) this.#findings.add("Prove, then move", text, isEnough);
  }
}
