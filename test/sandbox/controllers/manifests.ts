/** The controllers' workloads, under the names and with the arguments that Magnum's Heat driver gives them. */
import type { Manifest } from "../cluster/index.ts";
import { daemonSet, deployment, type PodOptions } from "../workloads.ts";

export const AUTOSCALER = { name: "cluster-autoscaler", namespace: "kube-system" } as const;
export const HEALER = { name: "magnum-auto-healer", namespace: "kube-system" } as const;

const onMaster = (container: { name: string; image: string; command?: string[]; args?: string[] }): PodOptions => ({
  namespace: "kube-system",
  spec: {
    nodeSelector: { "node-role.kubernetes.io/control-plane": "" },
    tolerations: [{ operator: "Exists" }],
    containers: [container],
  },
});

/** It heeds `--nodes`, `--node-group-auto-discovery` and `--scale-down-unneeded-time`. */
export const autoscaler = (...flags: string[]): Manifest[] =>
  deployment(
    AUTOSCALER.name,
    onMaster({
      name: AUTOSCALER.name,
      image: "sandbox.test/openstackmagnum/cluster-autoscaler:v1.34.0",
      command: ["./cluster-autoscaler", "--cloud-provider=magnum", ...flags],
    }),
  );

export const healer = (): Manifest[] =>
  daemonSet(
    HEALER.name,
    onMaster({
      name: HEALER.name,
      image: "sandbox.test/provider-os/magnum-auto-healer:v1.34.0",
      args: ["/bin/magnum-auto-healer", "--config=/etc/magnum-auto-healer/config.yaml"],
    }),
  );
