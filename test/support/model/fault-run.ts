/** Runs a rollout on a random cluster with injected faults, and reruns it as an operator would until it ends. */
import { RolloutError } from "../../../src/lib/errors.ts";
import { type Goal, type Outcome, templateOf } from "../../../src/engine/goal.ts";
import type { FaultyImage } from "./faulty-kubelets.ts";
import type { PoolConfig } from "../../../src/config/schema/pool.ts";
import { type FaultName, FAULTS } from "./faults.ts";
import { asControlPlane, NEW_IMAGE, OLD_IMAGE } from "./goals.ts";
import { adoptedHardCluster, hardCluster } from "./hard-clusters.ts";
import { seededRandom, randomMix, randomRollout } from "./workload-mixes.ts";
import { adopted, launch, roll } from "./roll.ts";
import type { Scenario, ScenarioSpec } from "./scenario.ts";

export const KINDS = ["roll", "range", "grow", "rebuild", "reboot", "replace", "controlPlane"] as const;

/** Settings that take the place of the random ones. */
export const PACES = {
  asDrawn: {},
  auto: { maxSurge: 1, maxUnavailable: "auto" },
  byZone: { byZone: true },
} satisfies Record<string, PoolConfig["rollout"]>;

export const BAD_IMAGES = {
  absent: { node: "neverRegisters" },
  unready: { node: "neverReady" },
  daemons: { daemonDelayMs: Infinity },
  crashes: { crashes: true },
  crashesLate: { crashes: true, crashAfterMs: 15_000 },
  flaps: { crashes: true, crashAfterMs: 15_000, recoverAfterMs: 120_000, failsBy: "probe" },
} satisfies Record<string, FaultyImage>;

export interface FaultRun {
  readonly seed: number;
  readonly kind: (typeof KINDS)[number];
  /** A cluster in place of the random one. */
  readonly mix?: ScenarioSpec;
  /** The random cluster is a `hardCluster`. */
  readonly hasHazards?: boolean;
  readonly hasHooks: boolean;
  readonly pace?: keyof typeof PACES;
  readonly badImage: keyof typeof BAD_IMAGES | undefined;
  /** Each fault is injected before or after one of the runners' writes. */
  readonly faults: readonly { readonly name: FaultName; readonly write: number; readonly phase: "before" | "after" }[];
}

const GROWTH = 2;
export const MAX_FAULTS = 3;
const MAX_RUNS = 30;
/** This is longer than any fault lasts. */
const SETTLE_MS = 15 * 60_000;
/** A little more than the longest pause between two readings of the cloud. */
const CLOUD_POLL_MS = 11_000;
const LIMIT_MS = 12 * 3_600_000;
const EVENTS = [
  "preRollout",
  "nodeReady",
  "canary",
  "preDrain",
  "postDrain",
  "nodeInService",
  "postDelete",
  "nodeRestored",
];

async function goalFor(
  sim: Scenario,
  { seed, kind, hasHooks }: FaultRun,
  rollout: PoolConfig["rollout"],
): Promise<Goal> {
  const { servers, etcd, autoscalers } = sim.world;
  const size = servers.all.size;
  const hooks = hasHooks ? Object.fromEntries(EVENTS.map((event) => [event, [{ run: ["true"] }]])) : {};
  const config = { rollout, hooks };
  const range = { size: undefined, minSize: 1, maxSize: size };
  switch (kind) {
    case "roll":
      return sim.goal("workers", config);
    case "grow":
      return sim.goal("workers", { ...config, size: size + GROWTH });
    case "rebuild":
      return sim.goal("workers", { ...config, inPlace: { method: "rebuild" } });
    case "reboot":
      return sim.goal("workers", { ...config, image: OLD_IMAGE, revision: "2", inPlace: { method: "reboot" } });
    case "replace": {
      const serverIds = [seededRandom(seed).pick(...servers.all.keys())];
      return sim.goal("workers", { ...config, image: OLD_IMAGE }, { replace: { serverIds, mayStop: false } });
    }
    case "controlPlane":
      etcd.runOn("workers", ["workers-blue"]);
      return asControlPlane(sim.goal("workers", config));
    case "range": {
      autoscalers.installed = true;
      await roll(sim, sim.adoption("workers", range));
      const goal = sim.goal("workers", { ...config, ...range });
      return { ...goal, spec: { ...goal.spec, size } };
    }
  }
}

interface ActiveRunners {
  kill: () => void;
  readonly secondRunners: Promise<Outcome[]>[];
}

function injectFaults(sim: Scenario, faultRun: FaultRun, goal: Goal, active: ActiveRunners) {
  const random = seededRandom(faultRun.seed + 1);
  const first = sim.world.calls.writes;
  const startSecondRunner = () => void active.secondRunners.push(launch(sim, [goal]).outcomes);
  const context = { sim, random, kill: () => active.kill(), startSecondRunner };
  sim.world.calls.intercept(({ number = 0, phase }) => {
    for (const fault of faultRun.faults) {
      if (fault.write === number - first && fault.phase === phase) FAULTS[fault.name](context);
    }
  });
}

type RunEnd = Outcome | { readonly kind: "interrupted"; readonly message: string };

const causeOf = (end: RunEnd) =>
  "fieldErrors" in end ? end.fieldErrors.map(({ message }) => message).join(" ") : "message" in end ? end.message : "";

/** A run may stop or be refused only if a fault took something away, or if the cluster could never be rolled. */
function isExplained({ kind, faults, badImage }: FaultRun, { spec: { rollout } }: Goal, end: RunEnd) {
  // A reboot keeps local volumes, so it cannot empty a node with more of their pods than a budget can spare.
  if (kind === "reboot" && end.kind === "refused" && /down together/.test(causeOf(end))) return true;
  // An image that fails only after `canarySoak` may have several replicas by then, which stay with their data.
  const { crashAfterMs = 0 }: FaultyImage = badImage ? BAD_IMAGES[badImage] : {};
  const failsLate = crashAfterMs > (rollout.canarySoak ?? rollout.soak);
  if (failsLate && /The rollback then stopped.* Ready to restore it from/.test(causeOf(end))) return true;
  const hasLoss = faults.some(({ name }) => /Server|Node|Journal/.test(name));
  return end.kind !== "interrupted" && hasLoss && /[\w)]\. [A-Z]/.test(causeOf(end));
}

/** The checker has followed every change, so this covers every step. */
function brokenPromises(sim: Scenario, faultRun: FaultRun, goal: Goal, ends: readonly RunEnd[]) {
  const { kind, faults } = faultRun;
  const end = ends.at(-1) as RunEnd;
  const hasFault = (pattern: RegExp) => faults.some(({ name }) => pattern.test(name));
  // Only the journal knew the count that a pool with a range had.
  const isForgotten = kind === "range" && hasFault(/lostJournal/);
  const unavailable = faults.filter(({ name }) => name === "stoppedServer" || name === "unreachableNode").length;
  const undone = kind === "grow" && end.kind !== "done" ? GROWTH : 0;
  const floor = [{ ...goal, spec: { ...goal.spec, size: isForgotten ? 1 : goal.spec.size - unavailable - undone } }];
  const losesQuorum = sim.world.etcd.lostQuorum && !hasFault(/Server|Node/) ? ["etcd lost its quorum"] : [];
  if (end.kind !== "done" && end.kind !== "rolledBack") {
    const unexplained = isExplained(faultRun, goal, end) ? [] : [`it ended ${end.kind}: ${causeOf(end)}`];
    return [...sim.checker.safetyViolations(goal, ...floor), ...losesQuorum, ...unexplained];
  }
  // A repair after a finished rollout goes back only as far as the new image.
  const image = ends.some((each) => each.kind === "done") ? templateOf(goal)?.imageId : OLD_IMAGE;
  const unexpectedImages = Object.keys(sim.images()).filter((other) => other !== image);
  return [
    ...sim.checker.violations(goal, ...floor),
    ...losesQuorum,
    ...unexpectedImages.map((other) => `a server runs ${other}`),
  ];
}

async function runOnce(sim: Scenario, goal: Goal, active: ActiveRunners): Promise<RunEnd> {
  const { outcomes, kill } = launch(sim, [goal]);
  active.kill = kill;
  const [end] = (await sim.clock.run(outcomes, LIMIT_MS).catch((error: unknown) => {
    if (error instanceof RolloutError) return [{ kind: "interrupted", message: error.message }];
    throw error;
  })) as [RunEnd];
  const rivals = await sim.clock.run(Promise.allSettled(active.secondRunners.splice(0)), LIMIT_MS);
  // A second runner that gets the lock as the first one ends has the last word.
  const finished = rivals
    .flatMap((rival) => (rival.status === "fulfilled" ? rival.value : []))
    .find(({ kind }) => kind === "done");
  await sim.clock.advance(end.kind === "interrupted" ? 10_000 : SETTLE_MS);
  return end.kind === "rolledBack" ? (finished ?? end) : end;
}

function isOver({ world }: Scenario, ends: readonly RunEnd[]) {
  const [last, before] = [ends.at(-1)?.kind, ends.at(-2)?.kind];
  const hasFaultsLeft = ends.filter(({ kind }) => kind !== "interrupted").length <= MAX_FAULTS;
  if (last === undefined || last === "interrupted") return false;
  // Each hook that hangs, each loss of the quota, and each spell of failing calls may end one run.
  const mayBePassing =
    last !== "rolledBack" && /hook failed: it timed out|quota|is unavailable for/i.test(causeOf(ends.at(-1) as RunEnd));
  if (mayBePassing && hasFaultsLeft) return false;
  // A server that was deleted in the last moments is left for the next run to repair.
  const isWhole = world.store.nodes.size === world.servers.all.size;
  return last === "done" || last === "rolledBack" ? isWhole || !hasFaultsLeft : last === before;
}

async function setUp({ seed, kind, badImage, hasHazards, mix, pace = "asDrawn" }: FaultRun) {
  const size = kind === "controlPlane" ? seededRandom(seed).pick(3, 5) : undefined;
  const hazards = hasHazards ? hardCluster(seed, size) : undefined;
  const plan = hazards?.plan ?? mix ?? randomMix(seed, size);
  const rest = {
    cloud: { ...plan.cloud, knowsVacancies: true },
    images: badImage ? { [NEW_IMAGE]: BAD_IMAGES[badImage] } : {},
  };
  const sim = await (hazards ? adoptedHardCluster(hazards, rest) : adopted({ ...plan, ...rest }));
  return {
    sim,
    rollout: { ...(hazards?.rollout ?? randomRollout(seed)), ...(kind !== "controlPlane" && PACES[pace]) },
  };
}

export async function runWithFaults(faultRun: FaultRun) {
  const { sim, rollout } = await setUp(faultRun);
  const goal = { ...(await goalFor(sim, faultRun, rollout)), existed: true };
  sim.checker.detectionDelayMs = CLOUD_POLL_MS;
  const active: ActiveRunners = { kill: () => undefined, secondRunners: [] };
  injectFaults(sim, faultRun, goal, active);
  const ends: RunEnd[] = [];
  while (ends.length < MAX_RUNS && !isOver(sim, ends)) {
    // What a replacement has begun, a plain run finishes.
    ends.push(await runOnce(sim, ends.length > 0 ? { ...goal, replace: undefined } : goal, active));
  }
  const end = ends.at(-1) as RunEnd;
  return { sim, goal, ends, end, cause: causeOf(end), broken: brokenPromises(sim, faultRun, goal, ends) };
}
