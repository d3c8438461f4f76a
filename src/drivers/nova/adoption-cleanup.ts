/** What is due to adopted servers after a run. The journal holds their ids, so the next run makes up for a failure. */
import type { Adopter } from "./adopter.ts";
import type { NovaPool } from "./pool.ts";
import type { Observer, Outcome } from "../../engine/goal.ts";
import type { Adopted } from "../../engine/model/nova-pool.ts";
import type { Cluster } from "../../service/connection/cluster-identity.ts";
import { troubleIn } from "../../service/errors.ts";
import type { Survey } from "../../service/connection/cluster-reader.ts";

export interface Aftermath {
  readonly cluster: Cluster;
  readonly pool: NovaPool;
  readonly outcome: Outcome;
}

async function sweep(adopter: Adopter, adopted: Adopted, mayDelete: boolean, observer: Observer): Promise<void> {
  const leftovers = await adopter.leftoversOf(adopted);
  const names = [...leftovers.ports.map((id) => `port ${id}`), ...leftovers.volumes.map((id) => `volume ${id}`)];
  if (names.length === 0) return;
  if (mayDelete) await adopter.discard(leftovers);
  const [level, text] = mayDelete
    ? (["info", "Deleted what adopted servers left behind"] as const)
    : (["warning", "Adopted servers left these behind. Delete them, or set nova.adopt.deleteLeftovers"] as const);
  observer.notice(level, `${text}: ${names.join(", ")}.`);
}

export async function lookAfterAdopted(survey: Survey, aftermath: Aftermath, observer: Observer): Promise<void> {
  const { cluster, pool, outcome } = aftermath;
  const { name, adopted, specs } = pool;
  if (!adopted || outcome.kind === "refused") return;
  const work = async (): Promise<void> => {
    const { adopter } = await survey.novaDriver(cluster);
    if (outcome.journal) await adopter.mark(name, adopted);
    await sweep(adopter, adopted, specs[0]?.nova?.adopt?.deleteLeftovers ?? false, observer);
  };
  const trouble = await troubleIn(work());
  if (trouble) observer.notice("warning", `Adopted servers could not be marked or tidied up after: ${trouble.message}`);
}
