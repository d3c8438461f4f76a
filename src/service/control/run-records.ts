/** Reads how runs stand, from outside them. */
import type { KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { parseJournals } from "../../engine/journal.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import type { RunRecords } from "./command-results.ts";
import { openKubernetes } from "../connection/kubernetes.ts";

/** A connection that never takes the lock. */
export const connectWithoutLock = (
  { access, env }: ConnectionConfig,
  signal: AbortSignal,
): Promise<KubernetesConnection> =>
  openKubernetes({ kubeconfig: access.kubeconfig, context: access.context, env, signal, identity: "" });

export async function readRunRecords({ journal, controlClient }: KubernetesConnection): Promise<RunRecords> {
  const [texts, runner, orders] = await Promise.all([
    journal.readAll(),
    controlClient.runner(),
    controlClient.commands(),
  ]);
  return { journals: parseJournals(texts), runner, commands: orders };
}
