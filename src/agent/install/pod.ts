/** Builds the agent's pod spec. */
import type { types } from "@pulumi/kubernetes";
import { CLOUDS_FILE, type Installation, SPEC_FILE } from "./installation.ts";

export const AGENT_NAME = "node-rollout-agent";
export const METRICS_PORT = 9464;
export const AGENT_LABELS = { "app.kubernetes.io/name": AGENT_NAME };
/** This names the Cluster whose Machines the pods hook. A pod that stops removes the hooks if its successors lack it. */
export const DRAINS_FOR_ANNOTATION = "node-rollout/drains-for";
/** This tells a pod where its own Deployment is. */
export const NAMESPACE_VARIABLE = "NODE_ROLLOUT_AGENT_NAMESPACE";

/** A dead worker is replaced only once its hook is off, so the agent must be able to run when no worker is left. */
const CONTROL_PLANE_TOLERATION = { key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" } as const;

const CONFIG_DIR = "/etc/node-rollout";
/** This is the uid of the user "node" in the official Node.js images. */
const RUN_AS_USER = 1000;

const probe = (path: string, periodSeconds: number): types.input.core.v1.Probe => ({
  httpGet: { path, port: "metrics" },
  periodSeconds,
  timeoutSeconds: 5,
});

const container = ({ image, namespace, config }: Installation): types.input.core.v1.Container => ({
  name: "agent",
  image,
  args: ["agent", "--spec", `${CONFIG_DIR}/${SPEC_FILE}`, "--listen", `:${METRICS_PORT}`],
  workingDir: CONFIG_DIR,
  env: [
    { name: "OS_CLIENT_CONFIG_FILE", value: `${CONFIG_DIR}/${CLOUDS_FILE}` },
    { name: "NODE_ROLLOUT_EVIDENCE_DIR", value: "/tmp/evidence" },
    { name: "NODE_ROLLOUT_REPORT_DIR", value: "/tmp/reports" },
    ...(config.clusterApi ? [{ name: NAMESPACE_VARIABLE, value: namespace }] : []),
  ],
  ports: [{ name: "metrics", containerPort: METRICS_PORT }],
  readinessProbe: probe("/readyz", 5),
  livenessProbe: { ...probe("/healthz", 30), failureThreshold: 5 },
  // There is no memory limit, because the agent's memory use grows with the cluster.
  resources: { requests: { cpu: "50m", memory: "256Mi" } },
  securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
  volumeMounts: [
    { name: "config", mountPath: CONFIG_DIR, readOnly: true },
    { name: "tmp", mountPath: "/tmp" },
  ],
});

export function podSpec(installation: Installation): types.input.core.v1.PodSpec {
  const { cloudSecret, imagePullSecrets, nodeSelector, config } = installation;
  const tolerations: Installation["tolerations"] = [
    ...installation.tolerations,
    ...(config.clusterApi ? [CONTROL_PLANE_TOLERATION] : []),
  ];
  const secrets = [AGENT_NAME, ...(cloudSecret === undefined ? [] : [cloudSecret])];
  const antiAffinityTerm = { labelSelector: { matchLabels: AGENT_LABELS }, topologyKey: "kubernetes.io/hostname" };
  return {
    serviceAccountName: AGENT_NAME,
    enableServiceLinks: false,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: RUN_AS_USER,
      runAsGroup: RUN_AS_USER,
      fsGroup: RUN_AS_USER,
      seccompProfile: { type: "RuntimeDefault" },
    },
    // The anti-affinity is only preferred. In a cluster of two nodes, a required one would leave a replica
    // unschedulable.
    affinity: {
      podAntiAffinity: {
        preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: antiAffinityTerm }],
      },
    },
    ...(Object.keys(nodeSelector).length > 0 && { nodeSelector }),
    ...(tolerations.length > 0 && {
      tolerations: tolerations.map((item) => ({ ...item, operator: item.value === undefined ? "Exists" : "Equal" })),
    }),
    ...(imagePullSecrets.length > 0 && { imagePullSecrets: imagePullSecrets.map((name) => ({ name })) }),
    containers: [container(installation)],
    volumes: [
      { name: "config", projected: { defaultMode: 0o550, sources: secrets.map((name) => ({ secret: { name } })) } },
      { name: "tmp", emptyDir: { medium: "Memory", sizeLimit: "64Mi" } },
    ],
  };
}
