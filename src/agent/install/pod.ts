/** The agent's pod. Pure. */
import { CLOUDS_FILE, type Installation, SPEC_FILE } from "./installation.ts";

export const NAME = "node-rollout-agent";
export const PORT = 9464;
export const SELECTOR = { "app.kubernetes.io/name": NAME };

const FOLDER = "/etc/node-rollout";
/** The user "node" of Node's own images. */
const USER = 1000;

const probe = (path: string, periodSeconds: number): object => ({
  httpGet: { path, port: "metrics" },
  periodSeconds,
  timeoutSeconds: 5,
});

const container = ({ image }: Installation): object => ({
  name: "agent",
  image,
  args: ["agent", "--spec", `${FOLDER}/${SPEC_FILE}`, "--listen", `:${PORT}`],
  workingDir: FOLDER,
  env: [
    { name: "OS_CLIENT_CONFIG_FILE", value: `${FOLDER}/${CLOUDS_FILE}` },
    { name: "NODE_ROLLOUT_EVIDENCE_DIR", value: "/tmp/evidence" },
    { name: "NODE_ROLLOUT_REPORT_DIR", value: "/tmp/reports" },
  ],
  ports: [{ name: "metrics", containerPort: PORT }],
  readinessProbe: probe("/readyz", 5),
  livenessProbe: { ...probe("/healthz", 30), failureThreshold: 5 },
  // No limit on memory, which grows with the cluster.
  resources: { requests: { cpu: "50m", memory: "256Mi" } },
  securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
  volumeMounts: [
    { name: "config", mountPath: FOLDER, readOnly: true },
    { name: "tmp", mountPath: "/tmp" },
  ],
});

export function podSpec(installation: Installation): object {
  const { cloudSecret, imagePullSecrets, nodeSelector, tolerations } = installation;
  const secrets = [NAME, ...(cloudSecret === undefined ? [] : [cloudSecret])];
  const apart = { labelSelector: { matchLabels: SELECTOR }, topologyKey: "kubernetes.io/hostname" };
  return {
    serviceAccountName: NAME,
    enableServiceLinks: false,
    securityContext: {
      ...{ runAsNonRoot: true, runAsUser: USER, runAsGroup: USER, fsGroup: USER },
      seccompProfile: { type: "RuntimeDefault" },
    },
    // Preferred only: a rule would leave a replica with no place to land in a cluster of two nodes.
    affinity: {
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }] },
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
