/**
 * The cluster autoscaler resizes only a MachineDeployment that has both of its annotations:
 * https://github.com/kubernetes/autoscaler/blob/master/cluster-autoscaler/cloudprovider/clusterapi/README.md
 */
import type { RawMachineDeployment } from "../../clients/cluster-api/objects.ts";
import type { SizeRange } from "../../engine/model/cloud.ts";

const MIN_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
const MAX_SIZE = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";

export const isRangeKey = (key: string): boolean => key === MIN_SIZE || key === MAX_SIZE;

/** These tell the autoscaler the size of a node while the group has none, so they hold for one flavor only. */
export const isCapacityKey = (key: string): boolean =>
  /^capacity\.cluster-autoscaler\.kubernetes\.io\/(cpu|memory|ephemeral-disk|gpu-.+)$/.test(key);

export function rangeOf({ metadata: { annotations = {} } }: RawMachineDeployment): SizeRange | undefined {
  const [min, max] = [Number(annotations[MIN_SIZE]), Number(annotations[MAX_SIZE])];
  return Number.isInteger(min) && Number.isInteger(max) ? { min, max } : undefined;
}

/** For a merge patch, in which null removes a key. */
export const rangeAnnotations = (range: SizeRange | undefined): Record<string, string | null> => ({
  [MIN_SIZE]: range ? String(range.min) : null,
  [MAX_SIZE]: range ? String(range.max) : null,
});
