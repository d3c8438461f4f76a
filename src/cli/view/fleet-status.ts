import { oneLine } from "../../reports/escape.ts";
import type { ClusterStatus } from "../../service/index.ts";
import type { UnreadableCluster } from "../status-feed.ts";
import { statusLines, type StatusViewOptions } from "./status.ts";

export interface FleetStatus {
  readonly version: 1;
  readonly clusters: readonly (ClusterStatus | UnreadableCluster)[];
}

/** Each cluster is one paragraph. Its nodes are left out, so that a dozen clusters fit on a screen. */
export const fleetStatusLines = ({ clusters }: FleetStatus, { isInteractive }: StatusViewOptions): string[] =>
  clusters.flatMap((status, index) => {
    const pools = "error" in status ? [] : status.pools.map((pool) => ({ ...pool, nodes: [] }));
    const [heading = "", ...details] =
      "error" in status
        ? [`Cluster ${status.cluster}: cannot be read`, oneLine(status.error)]
        : statusLines({ ...status, pools, oldImages: [] }, { isInteractive });
    return [...(index > 0 ? [""] : []), heading, ...details.filter(Boolean).map((line) => `  ${line}`)];
  });

/** Returns the clusters in which anything is new, for output to a log. Two clusters often have the same line. */
export function changedParagraphs(before: readonly string[], after: readonly string[]): string[] {
  const known = new Set(before.join("\n").split("\n\n"));
  return after
    .join("\n")
    .split("\n\n")
    .filter((paragraph) => !known.has(paragraph));
}
