/** How many pods may be on their way to an image at once. It widens as they prove healthy there. */
import type { Pool } from "../pool.ts";
import type { Recovery } from "./recovery.ts";

/** 1, 2, 4, 8, 16, and then four for each healthy pod: doubling further would stake a whole cluster on a few pods. */
export const widthFor = (evidence: number): number => Math.max(1, Math.min(2 ** evidence, 4 * evidence));

export interface Window {
  /** Healthy pods on the new nodes. */
  evidence: number;
  used: number;
}

/** Pools that are heading for one image share a window. Those whose new nodes are not on trial have none. */
export function windowsOf(pools: readonly Pool[], { inFlight }: Recovery): Map<Pool, Window> {
  const byImage = new Map<string | undefined, Window>();
  const windows = new Map<Pool, Window>();
  for (const pool of pools.filter(({ onTrial, bounds }) => onTrial && bounds.proven > 0)) {
    const image = pool.operation.target?.imageId;
    const window = byImage.get(image) ?? { evidence: 0, used: 0 };
    byImage.set(image, window);
    windows.set(pool, window);
    window.used += inFlight.get(pool) ?? 0;
    for (const { node } of pool.roster.staying)
      if (node) window.evidence += pool.snapshot.cluster.loadOf(node.name).healthy;
  }
  return windows;
}
