/** What runs on the cluster in every round, and how its owners change it meanwhile. */
import { setTimeout as delay } from "node:timers/promises";
import type { Api, Manifest } from "../sandbox/cluster/index.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment, job, statefulSet } from "../sandbox/workloads.ts";
import { draw } from "./draw.ts";

/**
 * If the disruption controller never sees a pod stop, it counts the next pod of that name as disrupted for two minutes.
 */
const SLOW_STOP = { "sandbox/stop-ms": "1000" };
export const CHANGING = { namespace: "default", name: "cart" };
const CHANGE_EVERY_MS = 1500;
/** A rollout waits for the cluster to be whole at its end, so the changes must end too. */
const CHANGES = 12;

/** Each call makes new volumes, as Kubernetes may still count those of a failed round as attached. */
export const workloads = (): Manifest[][] => [
  deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } }),
  deployment(CHANGING.name, { replicas: 3, strategy: { rollingUpdate: { maxUnavailable: 0 } } }),
  statefulSet("db", { replicas: 2, volumes: true, budget: { maxUnavailable: 1 }, annotations: SLOW_STOP }),
  daemonSet("network"),
];
export const WORKLOADS = workloads().flat();

function change(api: Api, id: string): Promise<unknown> {
  const kind = draw(id, "kind");
  if (kind < 1 / 3) return api.patch("Deployment", CHANGING, { spec: { replicas: draw(id, "size") < 0.5 ? 3 : 4 } });
  const template = { metadata: { annotations: { release: id } } };
  if (kind < 2 / 3) return api.patch("Deployment", CHANGING, { spec: { template } });
  return Promise.all(job(`task-${id.replaceAll("/", "-")}`, { runMs: 1000 }).map((each) => api.create(each)));
}

/** Scales and deploys one Deployment and starts Jobs. Returns the function that ends this, and undoes it. */
export function changeWorkloads(api: Api, seed: string): () => Promise<void> {
  let isOver = false;
  async function keepChanging(): Promise<void> {
    for (let at = 0; at < CHANGES && !isOver; at++) {
      // A fault may have the API server down, and then the owner's change fails too.
      await change(api, `${seed}/${at}`).catch(() => undefined);
      await delay(CHANGE_EVERY_MS);
    }
  }
  const changing = keepChanging();
  return async () => {
    isOver = true;
    await changing;
    await api.patch("Deployment", CHANGING, { spec: { replicas: 3 } });
  };
}

/** Call this once the referee is done, or it would take the Jobs' pods for ones that were deleted without an eviction. */
export async function deleteJobs(api: Api): Promise<void> {
  for (const { metadata } of await api.list("Job"))
    await api.delete("Job", metadata, { propagationPolicy: "Foreground" });
  await until("the Jobs to be gone", async () => (await api.list("Job")).length === 0);
}
