import { HOOK_LABEL } from "../../../engine/model/node-state.ts";
import type { JobRequest } from "../../../hooks/ports.ts";
import type { RawPodSpec } from "../api-types.ts";

export const HOOK_CONTAINER = "hook";

/** Kubernetes deletes a finished Job after this time, in case its rollout is never resumed. */
const TTL_SECONDS = 86_400;
/**
 * The Job's deadline is later than the hook's timeout, so that the pod still exists when we ask why it has not
 * finished.
 */
const DEADLINE_MARGIN_SECONDS = 60;

/**
 * Setting `nodeName` bypasses the scheduler, and with it the cordon and NoSchedule taints. NoExecute taints still need
 * a toleration.
 */
const pinToNode = (node: string | undefined): Partial<RawPodSpec> => ({
  nodeName: node,
  tolerations: [{ operator: "Exists" }],
});

function avoidNode(node: string | undefined, { affinity }: Partial<RawPodSpec>): Partial<RawPodSpec> {
  if (node === undefined) return {};
  const elsewhere = { key: "metadata.name", operator: "NotIn", values: [node] };
  const terms = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [{}];
  const nodeSelectorTerms = terms.map((term) => ({ ...term, matchFields: [...(term.matchFields ?? []), elsewhere] }));
  const required = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
  return { affinity: { ...affinity, nodeAffinity: { ...affinity?.nodeAffinity, ...required } } };
}

function containerOf({ spec: { image, command, container }, env }: JobRequest): object {
  // The kubelet would expand $(NAME) in a value.
  const variables = Object.entries(env).map(([name, value]) => ({ name, value: value.replaceAll("$", "$$$$") }));
  return {
    terminationMessagePolicy: "FallbackToLogsOnError",
    command,
    ...container,
    name: HOOK_CONTAINER,
    image,
    env: [...variables, ...[container.env ?? []].flat()],
  };
}

export function jobManifestOf(job: JobRequest): object {
  const { name, pool, spec, node, deadlineMs } = job;
  const labels = { [HOOK_LABEL]: pool };
  // A drain skips a pod that has to run on the draining node. On any other node the pod is ordinary work, and a drain
  // waits for it.
  const podLabels = spec.onNode ? { ...labels, "cluster.x-k8s.io/drain": "skip" } : labels;
  const placement = spec.onNode ? pinToNode(node) : avoidNode(node, spec.podSpec);
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name, namespace: spec.namespace, labels },
    spec: {
      backoffLimit: 0,
      activeDeadlineSeconds: Math.ceil(deadlineMs / 1000) + DEADLINE_MARGIN_SECONDS,
      ttlSecondsAfterFinished: TTL_SECONDS,
      template: {
        metadata: { labels: podLabels },
        spec: { ...spec.podSpec, ...placement, restartPolicy: "Never", containers: [containerOf(job)] },
      },
    },
  };
}
