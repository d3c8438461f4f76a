/** Reads the journals, the lock and the commands, for a process that is not the runner. */
import type { KubernetesConnection } from "../../clients/kubernetes/index.ts";
import { parseJournals } from "../../engine/journal.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import type { RunRecords } from "./command-results.ts";
import { openKubernetes } from "../connection/kubernetes.ts";

/** The connection has no identity, because it never takes the lock. */
export const connectWithoutLock = (
  { access, env }: ConnectionConfig,
  signal: AbortSignal,
): Promise<KubernetesConnection> =>
  openKubernetes({ kubeconfig: access.kubeconfig, context: access.context, env, signal, identity: "" });

export async function readRunRecords({ journal, controlClient }: KubernetesConnection): Promise<RunRecords> {
  const [texts, runner, commands] = await Promise.all([
    journal.readAll(),
    controlClient.runner(),
    controlClient.commands(),
  ]);
  return { journals: parseJournals(texts), runner, commands };
}
