/** One rollout of a random kind on a random cluster, under faults, run again as an operator would until it ends. */
import { RolloutError } from "../../../rollout/errors.ts";
import type { Goal, Outcome } from "../../../rollout/goal.ts";
import type { ImageTraits } from "../../../rollout/simulation/settings.ts";
import { type FaultName, FAULTS } from "./faults.ts";
import { asControlPlane, NEW_IMAGE, OLD_IMAGE } from "./goals.ts";
import { dice, randomMix, randomRollout } from "./mixes.ts";
import { adopted, launch, roll } from "./roll.ts";
import type { Scenario } from "./scenario.ts";

export const KINDS = ["roll", "range", "grow", "rebuild", "replace", "controlPlane"] as const;

export const BAD_IMAGES = {
  absent: { node: "neverRegisters" },
  unready: { node: "neverReady" },
  daemons: { daemonDelayMs: Infinity },
  crashes: { crashes: true },
} satisfies Record<string, ImageTraits>;

export interface Ordeal {
  readonly seed: number;
  readonly kind: (typeof KINDS)[number];
  readonly hasHooks: boolean;
  readonly badImage: keyof typeof BAD_IMAGES | undefined;
  /** Each strikes before or after one of the runners' writes. */
  readonly faults: readonly { readonly name: FaultName; readonly write: number; readonly phase: "before" | "after" }[];
}

const MAX_RUNS = 12;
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

async function goalFor(sim: Scenario, { seed, kind, hasHooks }: Ordeal): Promise<Goal> {
  const { servers, etcd, autoscalers } = sim.world;
  const size = servers.all.size;
  const hooks = hasHooks ? Object.fromEntries(EVENTS.map((event) => [event, [{ run: ["true"] }]])) : {};
  const config = { rollout: randomRollout(seed), hooks };
  const range = { size: undefined, minSize: 1, maxSize: size };
  switch (kind) {
    case "roll":
      return sim.goal("workers", config);
    case "grow":
      return sim.goal("workers", { ...config, size: size + 2 });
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

function arm(sim: Scenario, ordeal: Ordeal, goal: Goal, present: { kill: () => void }) {
  const random = dice(ordeal.seed + 1);
  const first = sim.world.calls.writes;
  const startRival = () => void launch(sim, [goal]).outcomes.catch(() => undefined);
  const theatre = { sim, random, kill: () => present.kill(), startRival };
  sim.world.calls.intercept(({ number = 0, phase }) => {
    for (const fault of ordeal.faults)
      if (fault.write === number - first && fault.phase === phase) FAULTS[fault.name](theatre);
  });
}

export async function undergo(ordeal: Ordeal) {
  const { seed, kind, badImage } = ordeal;
  const mix = randomMix(seed, kind === "controlPlane" ? dice(seed).pick(3, 5) : undefined);
  const sim = await adopted({
    ...mix,
    cloud: { ...mix.cloud, knowsVacancies: true },
    images: badImage ? { [NEW_IMAGE]: BAD_IMAGES[badImage] } : {},
  });
  const goal = { ...(await goalFor(sim, ordeal)), existed: true };
  sim.judge.blindMs = CLOUD_POLL_MS;
  const present = { kill: (): void => undefined };
  arm(sim, ordeal, goal, present);
  const ends: (Outcome | { kind: "interrupted"; message: string })[] = [];
  while (ends.length < MAX_RUNS) {
    // What a replacement has begun, a plain run finishes.
    const { outcomes, kill } = launch(sim, [ends.length > 0 ? { ...goal, replace: undefined } : goal]);
    present.kill = kill;
    const [end] = await sim.clock.run(outcomes, LIMIT_MS).catch((error: unknown) => {
      if (error instanceof RolloutError) return [{ kind: "interrupted", message: error.message } as const];
      throw error;
    });
    if (end) ends.push(end);
    if (end?.kind === "interrupted") await sim.clock.advance(10_000);
    else await sim.clock.advance(CALM_MS);
    const isRepeat = end?.kind !== "interrupted" && end?.kind === ends.at(-2)?.kind;
    if (end?.kind === "done" || end?.kind === "rolledBack" || isRepeat) break;
  }
  return { sim, goal, ends };
}
