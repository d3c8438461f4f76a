/** How many pods may be on their way to an image at once. It widens as they prove healthy there. */
import type { Pod } from "../../model/cluster.ts";
import { isHealthy, podId, workloadIdOf } from "../../model/pods.ts";
import { canarySoakOf } from "../../../config/schema/pool.ts";
import type { Pool } from "../pool-context.ts";
import { hasNode } from "../pool-members.ts";
import { duration } from "../../../lib/text.ts";
import type { Recovery } from "./workload-recovery.ts";

/** 1, 2, 4, 8, 16, and then four for each healthy pod: doubling further would stake a whole cluster on a few pods. */
export const widthFor = (evidence: number): number => Math.max(1, Math.min(2 ** evidence, 4 * evidence));

export interface Window {
  /** Healthy pods on the new nodes, or 0 until one of them has stayed so for `canarySoak`. */
  evidence: number;
  used: number;
  /** A moved pod that is healthy, while there is no evidence yet. */
  canary: Pod | undefined;
}

/** It has been healthy for `canarySoak`. One that never stays so for long is waited for `readyTimeout` more at most. */
export function hasSoaked({ plan, spec, snapshot: { traffic } }: Pool, pod: Pod): boolean {
  const { lastAt = Infinity } = traffic.moves.get(workloadIdOf(pod)) ?? {};
  const since = Math.min(traffic.history.readySince(pod), lastAt + spec.rollout.readyTimeout);
  return isHealthy(pod) && plan.hasCome(since + canarySoakOf(spec.rollout));
}

/** Where no pod can go first without harm, the new nodes and their DaemonSets have to stand for the canary. */
export const haveNodesSoaked = ({ plan, spec, roster }: Pool): boolean =>
  roster.staying.some(
    ({ standing, mark }) => standing !== "proving" && plan.hasCome((mark?.since ?? 0) + canarySoakOf(spec.rollout)),
  );

export const podsOnNewNodes = ({ roster, snapshot }: Pool): IteratorObject<Pod> =>
  roster.staying
    .values()
    .filter(hasNode)
    .flatMap(({ node }) => snapshot.cluster.loadOf(node.name).movable.keys());

function windowOf(pools: readonly Pool[], { inFlight }: Recovery): Window {
  const sumOf = (count: (pool: Pool) => number): number => pools.reduce((sum, pool) => sum + count(pool), 0);
  const used = sumOf((pool) => inFlight.get(pool) ?? 0);
  if (pools.some((pool) => podsOnNewNodes(pool).some((pod) => hasSoaked(pool, pod)))) {
    const evidence = sumOf(({ roster, snapshot }) =>
      roster.staying.reduce((sum, { node }) => sum + snapshot.cluster.loadOf(node?.name ?? "").healthy, 0),
    );
    return { evidence, used, canary: undefined };
  }
  // Other people's pods may be too short-lived ever to soak, so they do not take the canary's place.
  const [canary] = pools.flatMap(
    (pool) =>
      podsOnNewNodes(pool).find((pod) => isHealthy(pod) && pool.snapshot.traffic.moves.has(workloadIdOf(pod))) ?? [],
  );
  return { evidence: 0, used, canary };
}

/** Pools that are heading for one image share a window. Those whose new nodes are not on trial have none. */
export function windowsOf(pools: readonly Pool[], recovery: Recovery): Map<Pool, Window> {
  const onTrial = pools.filter((pool) => pool.onTrial && pool.bounds.proven > 0);
  const windows = new Map<Pool, Window>();
  for (const alike of Map.groupBy(onTrial, ({ operation }) => operation.target?.imageId).values()) {
    const window = windowOf(alike, recovery);
    for (const pool of alike) windows.set(pool, window);
  }
  return windows;
}

export function awaitCanary({ plan, spec }: Pool, canary: Pod): void {
  const soak = duration(canarySoakOf(spec.rollout));
  plan.wait({ describe: () => `the canary, pod ${podId(canary)}, to stay healthy for ${soak}` });
}
