/** One rollout of a random kind on a random cluster, under faults, run again as an operator would until it ends. */
import { RolloutError } from "../../../src/lib/errors.ts";
import type { Goal, Outcome } from "../../../src/engine/goal.ts";
import type { ImageTraits } from "../../../src/engine/simulation/settings.ts";
import type { PoolConfig } from "../../../src/config/schema/pool.ts";
import { type FaultName, FAULTS } from "./faults.ts";
import { asControlPlane, NEW_IMAGE, OLD_IMAGE } from "./goals.ts";
import { adoptedWithHazards, hazardousMix } from "./hard-clusters.ts";
import { dice, randomMix, randomRollout } from "./workload-mixes.ts";
import { adopted, launch, roll } from "./roll.ts";
import type { Scenario, ScenarioPlan } from "./scenario.ts";

export const KINDS = ["roll", "range", "grow", "rebuild", "replace", "controlPlane"] as const;

export const BAD_IMAGES = {
  absent: { node: "neverRegisters" },
  unready: { node: "neverReady" },
  daemons: { daemonDelayMs: Infinity },
  crashes: { crashes: true },
  crashesLate: { crashes: true, crashAfterMs: 15_000 },
  flaps: { crashes: true, crashAfterMs: 15_000, recoverAfterMs: 120_000, failsBy: "probe" },
} satisfies Record<string, ImageTraits>;

export interface Ordeal {
  readonly seed: number;
  readonly kind: (typeof KINDS)[number];
  /** A cluster in place of the random one. */
  readonly mix?: ScenarioPlan;
  /** The random cluster is a `hazardousMix`. */
  readonly hasHazards?: boolean;
  readonly hasHooks: boolean;
  readonly badImage: keyof typeof BAD_IMAGES | undefined;
  /** Each strikes before or after one of the runners' writes. */
  readonly faults: readonly { readonly name: FaultName; readonly write: number; readonly phase: "before" | "after" }[];
}

const GROWTH = 2;
export const MOST_FAULTS = 3;
const MAX_RUNS = 30;
/** Longer than any fault lasts. */
const CALM_MS = 15 * 60_000;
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

async function goalFor(sim: Scenario, { seed, kind, hasHooks }: Ordeal, rollout: PoolConfig["rollout"]): Promise<Goal> {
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
    case "replace": {
      const serverIds = [dice(seed).pick(...servers.all.keys())];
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

interface Present {
  kill: () => void;
  readonly rivals: Promise<unknown>[];
}

function arm(sim: Scenario, ordeal: Ordeal, goal: Goal, present: Present) {
  const random = dice(ordeal.seed + 1);
  const first = sim.world.calls.writes;
  const startRival = () => void present.rivals.push(launch(sim, [goal]).outcomes);
  const theatre = { sim, random, kill: () => present.kill(), startRival };
  sim.world.calls.intercept(({ number = 0, phase }) => {
    for (const fault of ordeal.faults) {
      if (fault.write === number - first && fault.phase === phase) FAULTS[fault.name](theatre);
    }
  });
}

type End = Outcome | { readonly kind: "interrupted"; readonly message: string };

const causeOf = (end: End) =>
  "faults" in end ? end.faults.map(({ message }) => message).join(" ") : "message" in end ? end.message : "";

/** The judge has followed every change, so this covers every step. */
function brokenPromises(sim: Scenario, { kind, faults }: Ordeal, goal: Goal, ends: readonly End[]) {
  const end = ends.at(-1) as End;
  const strikes = (pattern: RegExp) => faults.some(({ name }) => pattern.test(name));
  // Only the journal knew the count that a pool with a range had.
  const isForgotten = kind === "range" && strikes(/lostJournal/);
  const lame = faults.filter(({ name }) => name === "stoppedServer" || name === "cutOffNode").length;
  const undone = kind === "grow" && end.kind !== "done" ? GROWTH : 0;
  const floor = [{ ...goal, spec: { ...goal.spec, size: isForgotten ? 1 : goal.spec.size - lame - undone } }];
  const losesQuorum = sim.world.etcd.lostQuorum && !strikes(/Server|Node/) ? ["etcd lost its quorum"] : [];
  if (end.kind !== "done" && end.kind !== "rolledBack") {
    const isExplained = end.kind !== "interrupted" && strikes(/Server|Node|Journal/) && /\w\. [A-Z]/.test(causeOf(end));
    const unexplained = isExplained ? [] : [`it ended ${end.kind}: ${causeOf(end)}`];
    return [...sim.judge.harm(goal, ...floor), ...losesQuorum, ...unexplained];
  }
  // A repair after a finished rollout goes back only as far as the new image.
  const image = ends.some((each) => each.kind === "done") ? goal.shape?.imageId : OLD_IMAGE;
  const strays = Object.keys(sim.images()).filter((other) => other !== image);
  return [...sim.judge.violations(goal, ...floor), ...losesQuorum, ...strays.map((other) => `a server runs ${other}`)];
}

async function runOnce(sim: Scenario, goal: Goal, present: Present): Promise<End> {
  const { outcomes, kill } = launch(sim, [goal]);
  present.kill = kill;
  const [end] = (await sim.clock.run(outcomes, LIMIT_MS).catch((error: unknown) => {
    if (error instanceof RolloutError) return [{ kind: "interrupted", message: error.message }];
    throw error;
  })) as [End];
  await sim.clock.run(Promise.allSettled(present.rivals), LIMIT_MS);
  await sim.clock.advance(end.kind === "interrupted" ? 10_000 : CALM_MS);
  return end;
}

function isOver({ world }: Scenario, ends: readonly End[]) {
  const [last, before] = [ends.at(-1)?.kind, ends.at(-2)?.kind];
  // Each hook that hangs may stop one run.
  const mayBeHook = last === "stopped" && /hook failed: it timed out/.test(causeOf(ends.at(-1) as End));
  if (mayBeHook && ends.length <= MOST_FAULTS) return false;
  if (last === undefined || last === "interrupted") return false;
  // A server that was deleted in the last moments is left for the next run to repair.
  const isWhole = world.store.nodes.size === world.servers.all.size;
  return last === "done" || last === "rolledBack" ? isWhole || ends.length > MOST_FAULTS : last === before;
}

async function setUp({ seed, kind, badImage, hasHazards, mix }: Ordeal) {
  const size = kind === "controlPlane" ? dice(seed).pick(3, 5) : undefined;
  const hazards = hasHazards ? hazardousMix(seed, size) : undefined;
  const plan = hazards?.plan ?? mix ?? randomMix(seed, size);
  const rest = {
    cloud: { ...plan.cloud, knowsVacancies: true },
    images: badImage ? { [NEW_IMAGE]: BAD_IMAGES[badImage] } : {},
  };
  const sim = await (hazards ? adoptedWithHazards(hazards, rest) : adopted({ ...plan, ...rest }));
  return { sim, rollout: hazards?.rollout ?? randomRollout(seed) };
}

export async function undergo(ordeal: Ordeal) {
  const { sim, rollout } = await setUp(ordeal);
  const goal = { ...(await goalFor(sim, ordeal, rollout)), existed: true };
  sim.judge.blindMs = CLOUD_POLL_MS;
  const present: Present = { kill: () => undefined, rivals: [] };
  arm(sim, ordeal, goal, present);
  const ends: End[] = [];
  while (ends.length < MAX_RUNS && !isOver(sim, ends)) {
    // What a replacement has begun, a plain run finishes.
    ends.push(await runOnce(sim, ends.length > 0 ? { ...goal, replace: undefined } : goal, present));
  }
  const end = ends.at(-1) as End;
  return { sim, goal, ends, end, cause: causeOf(end), broken: brokenPromises(sim, ordeal, goal, ends) };
}
