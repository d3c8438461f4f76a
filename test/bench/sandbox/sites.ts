/** The kinds of cluster on which a trial runs. */
import { startManagementCluster } from "../../sandbox/cluster-api/index.ts";
import type { Objects } from "../../sandbox/cluster-api/objects.ts";
import type { Sandbox, Scenario } from "../../sandbox/index.ts";
import type { Mix } from "../mixes.ts";

export interface Group {
  readonly name: string;
  readonly size: number;
}

/** What the product has to be told of a cluster. */
export interface Site {
  readonly clusterName: string;
  readonly imageId: string;
  readonly poolKeys?: object;
  readonly env?: NodeJS.ProcessEnv;
  readonly stop?: () => Promise<void>;
}

export interface ClusterApiSite extends Site {
  readonly objects: Objects;
}

export const onMagnum = (sandbox: Sandbox, groups: readonly Group[], { zones }: Mix): Promise<Scenario> =>
  sandbox.scenario({ groups, zones });

export async function onClusterApi(sandbox: Sandbox, deployments: readonly Group[]): Promise<ClusterApiSite> {
  const management = await startManagementCluster("v1beta2");
  const stop = (): Promise<void> => management.stop();
  try {
    const { cluster, imageId, objects } = await management.scenario(sandbox, { deployments });
    const env = { NODE_ROLLOUT_MANAGEMENT_KUBECONFIG: management.kubeconfigOf("admin") };
    const poolKeys = { clusterApi: { version: sandbox.cluster.version } };
    return { clusterName: cluster, imageId, objects, poolKeys, env, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
