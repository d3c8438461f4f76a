/** What the judge counts of each pool, to hold it against the surge and `maxUnavailable`. */

export interface PoolStats {
  readonly servers: Set<string>;
  /** Server ids of the Ready nodes that are not being removed. */
  readonly ready: Set<string>;
  /** The servers that were there at the start, and still are. */
  readonly old: Set<string>;
  start: { servers: number; ready: number };
  peakServers: number;
  lowestReady: number;
  /** The lowest number of Ready nodes just after a runner removed one. */
  lowestCausedByRunner: number;
  booted: number;
  /** Describes a pod that was moved off the pool before any new node was proven. */
  earlyMove?: string;
}

export function nodesIn(
  amount: { count: number } | { percent: number },
  size: number,
  round: (share: number) => number,
) {
  return "count" in amount ? amount.count : round((amount.percent * size) / 100);
}

export function emptyPoolStats(): PoolStats {
  return {
    servers: new Set(),
    ready: new Set(),
    old: new Set(),
    start: { servers: 0, ready: 0 },
    peakServers: 0,
    lowestReady: 0,
    lowestCausedByRunner: Infinity,
    booted: 0,
  };
}
