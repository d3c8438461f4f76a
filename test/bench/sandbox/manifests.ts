import { daemonSet, deployment, type Manifests, statefulSet, type WorkloadOptions } from "../../sandbox/workloads.ts";
import type { Mix, Workload } from "../mixes.ts";

const spreadOf = (app: string): WorkloadOptions["spec"] => ({
  topologySpreadConstraints: [
    {
      maxSkew: 1,
      topologyKey: "topology.kubernetes.io/zone",
      whenUnsatisfiable: "DoNotSchedule",
      labelSelector: { matchLabels: { app } },
    },
  ],
});

function optionsOf(workload: Workload): WorkloadOptions {
  const { name, namespace, replicas, cpu = 100, onePerNode, minAvailable, maxUnavailable, startMs, stopMs } = workload;
  return {
    namespace,
    replicas,
    onePerNode,
    cpu: `${cpu}m`,
    budget: (minAvailable ?? maxUnavailable) === undefined ? undefined : { minAvailable, maxUnavailable },
    annotations: {
      ...(startMs !== undefined && { "sandbox/start-ms": String(startMs) }),
      ...(stopMs !== undefined && { "sandbox/stop-ms": String(stopMs) }),
    },
    spec: workload.spreadOverZones ? spreadOf(name) : undefined,
  };
}

export const manifestsOf = ({ workloads, zones }: Mix): Manifests =>
  workloads.map((workload) => {
    const { kind, name, volumes } = workload;
    const options = optionsOf(workload);
    if (kind === "Deployment") return deployment(name, options);
    if (kind === "DaemonSet") return daemonSet(name, options);
    if (kind === "StatefulSet") return statefulSet(name, { ...options, volumeZones: volumes ? zones : undefined });
    throw new Error(`The benchmark cannot deploy a ${kind}.`);
  });
