/**
 * Sets the metadata of adopted servers after a run, and cleans up after those that have gone. The journal holds their
 * ids, so the next run repeats whatever fails here.
 */
import type { Adopter } from "./adopter.ts";
import type { NovaPool } from "./pool.ts";
import type { ProgressObserver, Outcome } from "../../engine/goal.ts";
import type { AdoptedServers } from "./stored-settings.ts";
import { rolloutErrorOf } from "../../lib/field-errors.ts";

async function cleanUpLeftovers(
  adopter: Adopter,
  adopted: AdoptedServers,
  mayDelete: boolean,
  observer: ProgressObserver,
): Promise<void> {
  const leftovers = await adopter.leftoversOf(adopted);
  const names = [...leftovers.ports.map((id) => `port ${id}`), ...leftovers.volumes.map((id) => `volume ${id}`)];
  if (names.length === 0) return;
  if (mayDelete) {
    await adopter.deletePortsAndVolumes(leftovers);
    observer.notice("info", `Deleted what adopted servers left behind: ${names.join(", ")}.`);
    return;
  }
  const text = `Adopted servers left these behind. Delete them, or set nova.adopt.deleteLeftovers: ${names.join(", ")}.`;
  observer.notice("warning", text, "CleanupIncomplete");
}

export async function finalizeAdoptedServers(
  openAdopter: () => Promise<Adopter>,
  pool: NovaPool,
  outcome: Outcome,
  observer: ProgressObserver,
): Promise<void> {
  const { name, adopted, specs } = pool;
  if (!adopted || outcome.kind === "refused") return;
  const work = async (): Promise<void> => {
    const adopter = await openAdopter();
    if (outcome.journal) await adopter.ensureOwnershipMetadata(name, adopted);
    await cleanUpLeftovers(adopter, adopted, specs[0]?.nova?.adopt?.deleteLeftovers ?? false, observer);
  };
  const error = await rolloutErrorOf(work());
  if (error)
    observer.notice(
      "warning",
      `Could not set the metadata of adopted servers, or clean up after them: ${error.message}`,
      "CleanupIncomplete",
    );
}
