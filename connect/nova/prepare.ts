/** Checks a Nova pool against the cloud, and finds what it adopts. It writes nothing. */
import type { NovaPoolDriver } from "../../openstack/nova-pool/driver.ts";
import type { NovaPool } from "../../openstack/nova-pool/pool.ts";
import { ConfigError } from "../../rollout/errors.ts";
import { generationName, hashInName } from "../../rollout/generation.ts";
import type { Shape } from "../../rollout/journal.ts";
import { changeOfKind, homeOf } from "../../rollout/machine.ts";
import type { Group } from "../../rollout/model/cloud.ts";
import type { NovaSpec } from "../../rollout/spec/nova.ts";
import type { PoolSpec } from "../../rollout/spec/pool.ts";
import type { Cluster } from "../cluster.ts";
import { together } from "../faults.ts";
import type { ApplyRequest } from "../request.ts";
import type { Survey } from "../survey.ts";
import { adoptionFaults, chosenIds, type Scene } from "./adoption.ts";
import { novaPoolOf } from "./pools.ts";
import { checkServerGroup } from "./server-group.ts";

export interface Prepared {
  readonly pool: NovaPool;
  readonly warnings: readonly string[];
}

type Wish = Pick<ApplyRequest, "spec" | "previous" | "replace"> & { readonly shape: Shape };

interface Subject extends Scene {
  readonly driver: NovaPoolDriver;
  readonly pool: NovaPool;
  readonly spec: PoolSpec;
  readonly nova: NovaSpec;
  readonly shape: Shape;
  /** The pool's groups that have servers. */
  readonly groups: readonly Group[];
}

const idsIn = (groups: readonly Group[]): string[] => groups.flatMap(({ members }) => members.map(({ id }) => id));

function refuseLateAdoption({ nova, groups, view }: Subject): void {
  const own = new Set(idsIn(groups));
  const late = nova.adopt?.servers?.find((id) => view.serverIds.has(id) && !own.has(id));
  if (late === undefined) return;
  const message = `only a new pool can adopt servers. Restore this key, or declare another pool for ${late}.`;
  throw new ConfigError([{ path: "nova.adopt", message }]);
}

/** The servers become the generation that the config describes, so that nothing has to move. */
async function adopt(subject: Subject): Promise<NovaPool> {
  const { driver, pool, nova, shape, nodes, view, groups } = subject;
  if (!nova.adopt || pool.journal || groups.length > 0) {
    refuseLateAdoption(subject);
    return pool;
  }
  const serverIds = chosenIds(nova, shape, nodes);
  const found = new Map(
    await Promise.all(serverIds.map(async (id) => [id, await driver.adopter.candidate(id)] as const)),
  );
  const faults = adoptionFaults(found, subject, subject);
  if (faults.length > 0) throw new ConfigError(faults);
  const group = generationName(pool.name, shape.hash, (name) => view.groups.has(name));
  const belongings = await driver.adopter.belongingsOf([...found.values()].filter((server) => server !== undefined));
  return { ...pool, adopted: { group, serverIds, ...belongings } };
}

/** A pool that boots nothing goes on working while a zone is down, or after its key pair has been retired. */
async function checkFittings(subject: Subject, replaced: readonly string[]): Promise<readonly string[]> {
  const { driver, pool, spec, nova, shape, groups } = subject;
  const { journal } = pool;
  const hashOf = ({ name }: Group): string | undefined =>
    journal?.generations.find(({ group }) => group === name)?.hash ?? hashInName(pool.name, name);
  const kept = idsIn(groups.filter((group) => spec.inPlace !== undefined || hashOf(group) === shape.hash));
  const staying = kept.filter((id) => !replaced.includes(id));
  const leaving = idsIn(groups).filter((id) => !staying.includes(id));
  const isAsBefore = journal?.settled?.machine === shape.machine;
  if (isAsBefore && leaving.length === 0 && staying.length >= spec.size) return [];
  const { serverGroup } = await driver.fittings(nova);
  // Servers that are about to be adopted are in the group already, and a way back must not be barred.
  if (!serverGroup || (nova.adopt && !journal) || journal?.operation) return [];
  const { faults, warnings } = checkServerGroup(serverGroup, { spec, leaving, staying });
  if (faults.length > 0) throw new ConfigError(faults);
  return warnings;
}

/** Undefined for a Magnum pool. Throws a ConfigError with every fault. */
export async function prepareNova(survey: Survey, cluster: Cluster, wish: Wish): Promise<Prepared | undefined> {
  const { spec, shape, previous, replace } = wish;
  const { nodes, journals } = await survey.contents();
  const known = novaPoolOf(spec, journals);
  if (!known) return undefined;
  const { journal } = known;
  const { nova } = spec;
  if (!nova || (journal && !homeOf(journal.inherited))) throw new ConfigError([changeOfKind(nova !== undefined)]);
  const leaving = [...(known.leaving ?? []), ...(replace?.serverIds ?? [])];
  const pool = { ...known, leaving, specs: previous ? [spec, previous] : [spec] };
  const [view, driver] = await Promise.all([survey.view(cluster, [pool]), survey.novaDriver(cluster)]);
  const isOwn = ({ name, madeFor }: Group): boolean =>
    journal ? journal.generations.some(({ group }) => group === name) : madeFor === pool.name;
  const groups = [...view.groups.values()].filter((group) => isOwn(group) && group.size > 0);
  const subject = { driver, pool, spec, nova, shape, nodes, view, groups };
  const [adopting, warnings] = await together([adopt(subject), checkFittings(subject, leaving)]);
  return { pool: adopting, warnings };
}
