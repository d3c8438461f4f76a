import type { Driver } from "../../sandbox/cloud/index.ts";
import { workloads } from "../workloads.ts";
import { type Site, type SiteContext, TIMING } from "./setup.ts";

export interface GroupSize {
  readonly name: string;
  readonly count: number;
  readonly imageId: string | undefined;
}

/** An adopted group is not deleted, and each pool keeps one emptied generation by design, but never a broken one. */
export function groupFindings(
  groups: readonly GroupSize[],
  adopted: readonly string[],
  broken: string | undefined,
): string[] {
  const filled = groups.filter(({ count }) => count > 0);
  const spares = groups.filter(({ name, count }) => count === 0 && !adopted.includes(name));
  const isTidy = filled.length === adopted.length && spares.length <= adopted.length;
  if (isTidy && !groups.some(({ imageId }) => broken !== undefined && imageId === broken)) return [];
  return [`Groups are left over: ${groups.map(({ name, count }) => `${name} (${count})`).join(", ")}.`];
}

/** `sizes` is by pool. The first adopts the default workers. */
export const magnum =
  (driver: Driver, sizes: Record<string, number> = { workers: 3 }) =>
  async ({ sandbox }: SiteContext): Promise<Site> => {
    const groups = Object.entries(sizes).map(([pool, size], at) => ({
      pool,
      size,
      name: at === 0 ? "default-worker" : `${pool}-blue`,
    }));
    const { clusterName, clusterId, imageId } = await sandbox.scenario({
      driver,
      groups,
      workloads: workloads(),
      timing: TIMING,
    });
    return {
      cluster: clusterName,
      imageId,
      pools: Object.fromEntries(groups.map(({ pool, size, name }) => [pool, { size, adopt: name }])),
      async findings(broken) {
        const found = (await sandbox.cloud.groups(clusterId)).filter(({ role }) => role !== "master");
        return groupFindings(
          found,
          groups.map(({ name }) => name),
          broken,
        );
      },
    };
  };
