/** How long the simulated parts take. Change a field at any time; a reset restores the defaults. */
export interface ClusterTiming {
  /** From Running to Ready. */
  podStartMs: number;
  /** From a pod's deletion until it is gone, within its grace period. */
  podStopMs: number;
  /** The first pause of a crash loop. It doubles up to ten times this. */
  crashBackoffMs: number;
  /** From registration until the flavor's extended resources are allocatable. */
  extendedResourcesMs: number;
  /** The time from a kubelet becoming unreachable until its Node's status is Unknown. */
  nodeLostMs: number;
  attachMs: number;
  detachMs: number;
}

export const DEFAULT_TIMING: Readonly<ClusterTiming> = {
  podStartMs: 200,
  podStopMs: 100,
  crashBackoffMs: 500,
  extendedResourcesMs: 0,
  nodeLostMs: 100,
  attachMs: 0,
  detachMs: 100,
};
