/** Reads how runs stand, from outside them. */
import { connectKubernetes, type KubernetesConnection } from "../kubernetes/index.ts";
import { parseJournals } from "../rollout/journal.ts";
import type { Place } from "./adapters.ts";
import type { RunRecords } from "./steer-answers.ts";

/** A connection that never takes the lock. */
export const connectOnlooker = ({ access, env }: Place, signal: AbortSignal): Promise<KubernetesConnection> =>
  connectKubernetes({ kubeconfig: access.kubeconfig, context: access.context, env, signal, identity: "" });

export async function readRunRecords({ journal, desk }: KubernetesConnection): Promise<RunRecords> {
  const [texts, runner, orders] = await Promise.all([journal.readAll(), desk.runner(), desk.orders()]);
  return { journals: parseJournals(texts), runner, orders };
}
