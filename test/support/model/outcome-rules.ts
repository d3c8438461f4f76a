/**
 * Checks that a plan is true, that a failure names its cause, and that a run is done only once workloads are healthy.
 */
import type { PoolPlan } from "../../../src/engine/forecast/plan.ts";
import type { Goal, Outcome } from "../../../src/engine/goal.ts";
import type { World } from "../../../src/engine/simulation/world.ts";
import type { Findings } from "./findings.ts";
import { type AvailabilityTracker, type TrackedWorkload, workloadOf } from "./availability-tracker.ts";

/** A pod that fails after a run's last decision is not held against that run. */
const CLOSING_MS = 5000;
/** The causes that are no object of the cluster or the cloud. */
const OTHER_CAUSE =
  /\b([a-z]+[A-Z]\w+|canary|soak|update) hook|\bhooks\.\w+|\b(etcd|API server|OpenStack API)\b|\bquota\b|\baborted\b|\brollout\.maxRunTime\b/;

export class OutcomeRules {
  readonly #world: World;
  readonly #findings: Findings;
  readonly #availability: AvailabilityTracker;
  /** The names of all the servers, nodes, groups and pods that have existed. */
  readonly #names = new Set<string>();
  /** How many pods of each workload served when the rollout began, which may have been in an earlier run. */
  #before: Map<TrackedWorkload, number> | undefined;
  /** A run that only adds servers takes nothing from any workload. */
  #hasTakenServers = false;
  #isStarting = false;
  /** A rollout begins with its first write other than the lock's, since a run that ends earlier leaves no record. */
  #hasWritten = false;
  #plan: (PoolPlan & { hasWritten: boolean }) | undefined;

  constructor(world: World, findings: Findings, availability: AvailabilityTracker) {
    const { store, servers, calls } = world;
    this.#world = world;
    this.#findings = findings;
    this.#availability = availability;
    for (const { id, name, group } of servers.all.values()) this.#names.add(id).add(name).add(group);
    store.onPod.push(({ namespace, name }, _, removed) => removed && this.#names.add(`${namespace}/${name}`));
    servers.onChange.push(({ id, name, group }, previous) => {
      this.#names.add(id).add(name).add(group);
      this.#hasTakenServers ||= findings.isCausedByRunner && previous !== undefined;
    });
    calls.onCall.add(({ kind, subject, isWrite, phase }) => {
      if (!isWrite) return;
      // A run takes its baseline between its lock and its first other write, which an outage may hold up.
      if (kind === "lock.acquire" || this.#isStarting) this.#exemptPodsOnDownNodes();
      if (kind === "lock.acquire") this.#isStarting = true;
      else if (phase === "after" && !/^lock\./.test(kind)) [this.#isStarting, this.#hasWritten] = [false, true];
      if (this.#plan?.verdict !== "blocked" || this.#plan.hasWritten || phase !== "after" || /^lock\./.test(kind))
        return;
      this.#plan.hasWritten = true;
      findings.add("The plan is true", `the plan was blocked, and the run called ${kind} on ${subject}`);
    });
  }

  /** Runs are checked against this plan until the next outcome. */
  notePlan(plan: PoolPlan) {
    this.#plan = { ...plan, hasWritten: false };
  }

  noteStart() {
    if (this.#before) return;
    const workloads = [...this.#availability.workloads.values()];
    for (const tracked of workloads) tracked.best = tracked.serving.size;
    this.#before = new Map(workloads.map((tracked) => [tracked, tracked.best]));
  }

  /** A run does not answer for the pods that it finds on a node that is down. */
  #exemptPodsOnDownNodes() {
    const { nodes, pods } = this.#world.store;
    for (const pod of pods.values().filter(({ nodeName = "" }) => nodes.get(nodeName)?.ready === false)) {
      const tracked = this.#availability.workloads.get(workloadOf(pod));
      if (!tracked) continue;
      this.#before?.set(tracked, Math.min(this.#before.get(tracked) ?? 0, tracked.serving.size));
      if (!this.#hasWritten) tracked.best = tracked.serving.size;
    }
  }

  /** A runner has just taken this workload's last serving pod. */
  noteOutage({ id }: TrackedWorkload) {
    if (!this.#plan || this.#plan.workloads.some((workload) => workload.id === id && workload.down)) return;
    this.#findings.add("The plan is true", `${id} went down, and the plan did not say so`);
  }

  /** `isLast`: no other pool's run is still moving pods. `seenUntil`: the run cannot know what has happened since. */
  noteOutcome(goal: Goal, outcome: Outcome, { isLast, seenUntil }: { isLast: boolean; seenUntil: number }) {
    if (outcome.kind === "done" && isLast && goal.kind === "apply") this.#checkHealth(seenUntil);
    if (outcome.kind === "stopped" || outcome.kind === "rolledBack") this.#checkNamed(outcome.message);
    if (outcome.kind === "refused" && this.#plan && this.#plan.verdict !== "blocked") {
      this.#findings.add(
        "The plan is true",
        `the run was refused, and the plan was not: ${outcome.fieldErrors[0]?.message}`,
      );
    }
    if (!isLast) return;
    this.#plan = undefined;
    if (outcome.kind === "stopped") return this.#exemptReportedWorkloads(outcome.message);
    this.forgetRollout();
  }

  forgetRollout() {
    this.#before = undefined;
    this.#hasTakenServers = false;
    this.#hasWritten = false;
  }

  /** The stop has told the operator about these workloads, so the next run is not blamed for them. */
  #exemptReportedWorkloads(message: string) {
    const unnamed = /Ready\) and \d+ more/.test(message) ? this.#availability.degraded : undefined;
    for (const tracked of this.#before?.keys() ?? [])
      if (message.includes(`${tracked.id} (`) || unnamed?.has(tracked)) this.#before?.delete(tracked);
  }

  #checkHealth(seenUntil: number) {
    if (!this.#hasTakenServers) return;
    for (const tracked of this.#availability.degraded) {
      const due = Math.min(this.#before?.get(tracked) ?? 0, this.#availability.expectedServing(tracked));
      if (tracked.serving.size >= due || tracked.degradedSince > seenUntil - CLOSING_MS) continue;
      const text = `the run was done while ${tracked.id} had ${tracked.serving.size} of ${due} pods serving`;
      this.#findings.add("Prove, then move", text);
    }
  }

  #checkNamed(message: string) {
    const { store, cloud } = this.#world;
    const names = new Set([
      ...this.#names,
      ...[store.nodes, store.budgets, store.loadBalancers, cloud.groups].flatMap((byName) => [...byName.keys()]),
      ...[...store.workloads.values(), ...store.pods.values()].map(({ namespace, name }) => `${namespace}/${name}`),
    ]);
    // Every failure names the diagnostics file, whatever its cause.
    const cause = message.replace(/^Conditions, events .*$/m, "");
    const words = cause.match(/[\w/-]+(\.[\w/-]+)*/g) ?? [];
    if (words.some((word) => names.has(word)) || OTHER_CAUSE.test(cause)) return;
    this.#findings.add("Say why", `this failure names no object: ${message}`);
  }
}
