/** Deletes a node group's servers through Nova, where Magnum cannot. */
import type { Member } from "../../engine/model/cloud.ts";
import { transientError } from "../../lib/errors.ts";
import { pollUntil } from "../../lib/poll.ts";
import type { MagnumClients } from "./clients.ts";
import { notDeleting } from "./scale-down.ts";

const SERVER_DELETE_TIMEOUT_MS = 120_000;

export async function deleteThroughNova({ nova }: MagnumClients, members: readonly Member[]): Promise<void> {
  for (const { id } of notDeleting(members)) await nova.deleteServer(id);
}

export async function deleteFailedServer({ nova, signal }: MagnumClients, { id, name, status }: Member): Promise<void> {
  const server = await nova.server(id);
  if (!server) return;
  if (![status, "failed", "deleting"].includes(server.status)) {
    throw transientError("ConcurrentChange", `Server ${name} was not discarded, because it is now ${server.status}.`);
  }
  await nova.deleteServer(id);
  if (!(await pollUntil(async () => !(await nova.server(id)), SERVER_DELETE_TIMEOUT_MS, signal))) {
    throw transientError("ServerDeleting", `Nova has not finished deleting the failed server ${name} (${id}).`);
  }
}
