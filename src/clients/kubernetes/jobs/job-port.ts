/** Creates, reads and deletes the Jobs that hooks run. */
import { HOOK_LABEL } from "../../../engine/model/node-state.ts";
import { RolloutError } from "../../../lib/errors.ts";
import type { JobDiagnostics, JobPort, JobRequest, JobState } from "../../../hooks/ports.ts";
import type { KubeClient } from "../http/client.ts";
import { ignoring, isConflict, isNotFound } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";
import { HOOK_CONTAINER, jobManifestOf } from "./manifest.ts";
import type { RawJob, RawPod } from "../api-types.ts";

const LOG_LINES = 50;
const LOG_TIMEOUT_MS = 10_000;

const readJob = (api: KubeClient, { spec: { namespace }, name }: JobRequest): Promise<RawJob | undefined> =>
  api.find(({ batch }) => batch.readNamespacedJob({ namespace, name }));

export const createJobPort = (api: KubeClient): JobPort => ({
  dryRun: (job) => create(api, job, { dryRun: "All" }),
  create: (job) => create(api, job),
  read: (job) => readJob(api, job).then((raw) => raw && stateOf(raw)),
  diagnostics: (job) => readDiagnostics(api, job),
  remove: (job) => remove(api, job.spec.namespace, job.name),
  async removeAll(namespace, pool) {
    const query = { labelSelector: `${HOOK_LABEL}=${pool}` };
    const { items } = await api.list(pathOf("jobs", { namespace }), (raw: RawJob) => raw.metadata.name, query);
    await Promise.all(items.map((name) => remove(api, namespace, name)));
  },
});

/** Sends the manifest by path, because the generated classes would drop the user's fields that they do not know. */
async function create(api: KubeClient, job: JobRequest, options: Record<string, string> = {}): Promise<void> {
  const call = {
    path: pathOf("jobs", { namespace: job.spec.namespace }),
    query: { ...options, fieldValidation: "Strict" },
  };
  await api.send({ ...call, method: "POST", body: jobManifestOf(job) }).catch(ignoring(isConflict));
}

async function remove(api: KubeClient, namespace: string, name: string): Promise<void> {
  // By default, Kubernetes leaves a deleted Job's pods behind.
  const body = { propagationPolicy: "Background" };
  await api.call(({ batch }) => batch.deleteNamespacedJob({ namespace, name, body })).catch(ignoring(isNotFound));
}

function stateOf({ metadata, status }: RawJob): JobState {
  if (metadata.deletionTimestamp) return { phase: "deleting" };
  const trueConditions = status?.conditions?.filter((condition) => condition.status === "True") ?? [];
  if (trueConditions.some(({ type }) => type === "Complete")) return { phase: "succeeded" };
  const failure = trueConditions.find(({ type }) => type === "Failed");
  return failure ? { phase: "failed", reason: failure.reason } : { phase: "running" };
}

async function readDiagnostics(api: KubeClient, job: JobRequest): Promise<JobDiagnostics> {
  const { namespace } = job.spec;
  const owner = await readJob(api, job);
  const query = { labelSelector: `job-name=${job.name}` };
  const { items } = await api.list(pathOf("pods", { namespace }), (raw: RawPod) => raw, query);
  // The pod of an earlier try may still be terminating.
  const pod = items.find(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uid === owner?.metadata.uid));
  if (!pod) return { summary: "has no pod. Check the namespace's quota and pod security level", log: "" };
  const state = pod.status?.containerStatuses?.find(({ name }) => name === HOOK_CONTAINER)?.state ?? {};
  // The kubelet copies the end of a failed container's log into its status, which can be read without a route to the
  // node.
  const log = state.terminated?.message ?? ((state.terminated ?? state.running) ? await readLog(api, pod) : "");
  return { summary: summaryOf(pod), log };
}

function summaryOf({ status = {} }: RawPod): string {
  const { terminated, waiting } = status.containerStatuses?.find(({ name }) => name === HOOK_CONTAINER)?.state ?? {};
  if (terminated) return `exited with status ${terminated.exitCode}`;
  const unscheduled = status.conditions?.find((condition) => condition.type === "PodScheduled")?.message;
  const why = waiting?.reason ?? unscheduled ?? status.message;
  return `has a pod that is ${status.phase ?? "Pending"}${why ? ` (${why})` : ""}`;
}

async function readLog(api: KubeClient, { metadata }: RawPod): Promise<string> {
  const query = { container: HOOK_CONTAINER, tailLines: String(LOG_LINES) };
  const call = { method: "GET", path: `${pathOf("pods", metadata)}/log`, query } as const;
  const signal = AbortSignal.any([api.signal, AbortSignal.timeout(LOG_TIMEOUT_MS)]);
  const lines: string[] = [];
  try {
    const options = { signal, idleTimeoutMs: LOG_TIMEOUT_MS, onOpen: () => undefined };
    for await (const line of api.transport.lines(call, options)) lines.push(line);
  } catch (error) {
    api.signal.throwIfAborted();
    lines.push(`(The log could not be read${error instanceof RolloutError ? `: ${error.message}` : " in time."})`);
  }
  return lines.join("\n");
}
