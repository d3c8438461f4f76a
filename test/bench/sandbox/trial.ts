/** One timed rollout on the sandbox. The set-up, the clock and the verdict are the same whoever does the rolling. */
import type { Sandbox, Scenario } from "../../sandbox/index.ts";
import type { Stack } from "../../sandbox/pulumi/stack.ts";
import { violations } from "../../sandbox/referee/index.ts";
import { withSandbox } from "../../sandbox/with-sandbox.ts";
import { deploy, untilWhole } from "../../sandbox/workloads.ts";
import { floorSeconds } from "../floor.ts";
import type { Mix } from "../mixes.ts";
import type { SandboxResult } from "../results.ts";
import { manifestsOf } from "./manifests.ts";
import { Timeline } from "./timeline.ts";

export const FLAVOR = "m1.large";
export const TIMEOUT_MS = 20 * 60_000;
const MAX_MOVES_PER_POD = 1.05;

export interface TrialEnvironment {
  readonly sandbox: Sandbox;
  readonly stack: Stack;
  readonly scenario: Scenario;
  readonly groups: readonly { readonly name: string; readonly size: number }[];
  /** How many servers each group may have above its size. */
  readonly surge: number;
  readonly newImage: string;
}

/** Does the preparation that is not timed, and returns the rollout that is. */
export type Contender = (
  environment: TrialEnvironment,
) => Promise<() => Promise<Pick<SandboxResult, "providerPeakMB">>>;

export interface Trial {
  readonly mix: Mix;
  readonly contender: Contender;
  /** In servers, for each pool. */
  readonly surge: number;
  readonly pools?: number;
  readonly audit?: boolean;
}

async function setUp(sandbox: Sandbox, stack: Stack, { mix, surge, pools = 1 }: Trial): Promise<TrialEnvironment> {
  const groups = Array.from({ length: pools }, (_, index) => ({ name: `blue${index + 1}`, size: mix.nodes / pools }));
  const scenario = await sandbox.scenario({ groups, zones: mix.zones });
  // In a crowded cluster the big pods must be placed first, or the small ones leave them no room.
  const bySize = Map.groupBy(mix.workloads, ({ kind, cpu }) => (kind === "DaemonSet" ? Infinity : (cpu ?? 0)));
  for (const [, workloads] of [...bySize].sort(([a], [b]) => b - a)) {
    await deploy(sandbox.cluster.api, manifestsOf({ ...mix, workloads }), { timeoutMs: TIMEOUT_MS });
  }
  const { bootMs, removeMs, ...clusterTiming } = mix.timing;
  Object.assign(sandbox.servers.timing, { bootMs, removeMs });
  Object.assign(sandbox.cluster.timing, clusterTiming);
  return { sandbox, stack, scenario, groups, surge, newImage: sandbox.cloud.addImage({ name: "new" }) };
}

async function countRequests({ cluster }: Sandbox): Promise<SandboxResult["requests"]> {
  if (!cluster.audit) return undefined;
  const byKind = Map.groupBy(await cluster.audit.requests("operator"), ({ verb, objectRef, responseStatus }) =>
    [verb, objectRef?.resource, objectRef?.subresource, responseStatus?.code].filter(Boolean).join(" "),
  );
  return Object.fromEntries(byKind.entries().map(([kind, entries]) => [kind, entries.length]));
}

export const runTrial = (trial: Trial): Promise<SandboxResult> =>
  withSandbox({ audit: trial.audit }, async (sandbox, stack) => {
    const { mix, contender, surge, pools = 1 } = trial;
    const roll = await contender(await setUp(sandbox, stack, trial));
    await sandbox.referee.start();
    sandbox.cluster.audit?.mark();

    const timeline = new Timeline(sandbox, mix);
    const startedAt = performance.now();
    const { providerPeakMB } = await roll();
    const commandSeconds = (performance.now() - startedAt) / 1000;
    timeline.note("the command ends");
    await untilWhole(sandbox.cluster.api, manifestsOf(mix), TIMEOUT_MS);

    const record = await sandbox.referee.record();
    const { firstRequestAtMs, finishedAtMs, oldServersLeft } = record;
    if (firstRequestAtMs === undefined || finishedAtMs === undefined || oldServersLeft > 0) {
      throw new Error(`The command ended, but the rollout had not: ${oldServersLeft} old servers are left.`);
    }
    return {
      kind: "sandbox",
      seconds: (finishedAtMs - firstRequestAtMs) / 1000,
      commandSeconds,
      floorSeconds: floorSeconds(mix),
      nodes: mix.nodes,
      podsMoved: Math.round(record.evictions.length / record.movesPerPod),
      movesPerPod: record.movesPerPod,
      workloadsDown: record.wentDown.length,
      violations: violations(record, {
        maxServers: mix.nodes + surge * pools,
        minReadyNodes: mix.nodes,
        maxMovesPerPod: MAX_MOVES_PER_POD,
        proveFirst: true,
        keptKeys: ["node-rollout/pool"],
      }),
      timeline: timeline.milestones(),
      providerPeakMB,
      requests: await countRequests(sandbox),
    };
  });
