/** One timed rollout on the sandbox. The set-up, the clock and the verdict are the same whoever does the rolling. */
import type { Sandbox } from "../../sandbox/index.ts";
import type { Stack } from "../../sandbox/pulumi/stack.ts";
import { type Limits, violations } from "../../sandbox/referee/index.ts";
import { withSandbox } from "../../sandbox/with-sandbox.ts";
import { deploy, untilWhole } from "../../sandbox/workloads.ts";
import { floorSeconds, simpleFloorSeconds } from "../floor.ts";
import type { Mix, Pace } from "../mixes.ts";
import type { SandboxResult } from "../results.ts";
import { manifestsOf } from "./manifests.ts";
import type { Group, Site } from "./sites.ts";
import { Timeline } from "./timeline.ts";

export const FLAVOR = "m1.large";
export const TIMEOUT_MS = 20 * 60_000;
const MAX_MOVES_PER_POD = 1.05;

export interface TrialEnvironment<Site> extends Pace {
  readonly sandbox: Sandbox;
  readonly stack: Stack;
  readonly site: Site;
  readonly groups: readonly Group[];
  readonly newImage: string;
}

/** Does the preparation that is not timed, and returns the rollout that is. */
export type Contender<Site> = (
  environment: TrialEnvironment<Site>,
) => Promise<() => Promise<Pick<SandboxResult, "providerPeakMB">>>;

export interface Trial<Kind extends Site = Site> extends Pace {
  readonly mix: Mix;
  readonly build: (sandbox: Sandbox, groups: readonly Group[], mix: Mix) => Promise<Kind>;
  readonly contender: Contender<Kind>;
  readonly pools?: number;
  readonly audit?: boolean;
}

async function deployMix(sandbox: Sandbox, mix: Mix): Promise<void> {
  // In a crowded cluster the big pods must be placed first, or the small ones leave them no room.
  const bySize = Map.groupBy(mix.workloads, ({ kind, cpu }) => (kind === "DaemonSet" ? Infinity : (cpu ?? 0)));
  for (const [, workloads] of [...bySize].sort(([a], [b]) => b - a)) {
    await deploy(sandbox.cluster.api, manifestsOf({ ...mix, workloads }), { timeoutMs: TIMEOUT_MS });
  }
  const { bootMs, removeMs, ...clusterTiming } = mix.timing;
  Object.assign(sandbox.servers.timing, { bootMs, removeMs });
  Object.assign(sandbox.cluster.timing, clusterTiming);
}

function limitsOf({ mix: { nodes }, surge, maxUnavailable = 0, pools = 1 }: Omit<Trial, "contender">): Limits {
  return {
    maxServers: nodes + surge * pools,
    minReadyNodes: maxUnavailable === "auto" ? nodes / 2 : nodes - maxUnavailable,
    maxMovesPerPod: MAX_MOVES_PER_POD,
    proveFirst: true,
    keptKeys: ["node-rollout/pool", /^cluster\.x-k8s\.io\//],
  };
}

async function countRequests({ cluster }: Sandbox): Promise<SandboxResult["requests"]> {
  if (!cluster.audit) return undefined;
  const byKind = Map.groupBy(await cluster.audit.requests("operator"), ({ verb, objectRef, responseStatus }) =>
    [verb, objectRef?.resource, objectRef?.subresource, responseStatus?.code].filter(Boolean).join(" "),
  );
  return Object.fromEntries(byKind.entries().map(([kind, entries]) => [kind, entries.length]));
}

async function measure<Kind extends Site>(
  trial: Trial<Kind>,
  environment: TrialEnvironment<Kind>,
): Promise<SandboxResult> {
  const { mix, surge, maxUnavailable, pools = 1 } = trial;
  const { sandbox } = environment;
  const roll = await trial.contender(environment);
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
    // A tool that takes nodes away is not done until it has brought them back.
    seconds: Math.max((finishedAtMs - firstRequestAtMs) / 1000, timeline.secondsUntilNodesReady()),
    commandSeconds,
    floorSeconds: floorSeconds(mix, { surge: surge * pools, maxUnavailable }),
    simpleFloorSeconds: simpleFloorSeconds(mix),
    nodes: mix.nodes,
    podsMoved: Math.round(record.evictions.length / record.movesPerPod),
    movesPerPod: record.movesPerPod,
    workloadsDown: new Set(record.wentDown.map(({ id }) => id)).size,
    violations: violations(record, limitsOf(trial)),
    timeline: timeline.milestones(),
    providerPeakMB,
    requests: await countRequests(sandbox),
  };
}

export const runTrial = <Kind extends Site>(trial: Trial<Kind>): Promise<SandboxResult> =>
  withSandbox({ audit: trial.audit }, async (sandbox, stack) => {
    const { mix, surge, maxUnavailable, pools = 1 } = trial;
    const groups = Array.from({ length: pools }, (_, index) => ({ name: `blue${index + 1}`, size: mix.nodes / pools }));
    const site = await trial.build(sandbox, groups, mix);
    try {
      await deployMix(sandbox, mix);
      const newImage = sandbox.cloud.addImage({ name: "new" });
      return await measure(trial, { sandbox, stack, site, groups, surge, maxUnavailable, newImage });
    } finally {
      await site.stop?.();
    }
  });
