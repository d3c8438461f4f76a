/** Checks a Nova pool against the cloud, and finds what it adopts. It writes nothing. */
import type { NovaPoolDriver } from "./driver.ts";
import type { NovaPool } from "./pool.ts";
import { ConfigError, type ConfigFault } from "../../lib/errors.ts";
import { generationName, hashInName } from "../../engine/model/generation.ts";
import { isOutdated } from "../../engine/model/in-place.ts";
import type { Shape } from "../../engine/journal.ts";
import { changeOfKind, homeOf, machineDigest } from "../../engine/model/nova-pool.ts";
import type { Group, Member } from "../../engine/model/cloud.ts";
import type { NovaSpec } from "./schema.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import type { Cluster } from "../../service/connection/cluster-identity.ts";
import { together } from "../../service/errors.ts";
import type { ApplyRequest } from "../../service/requests.ts";
import type { Survey } from "../../service/connection/cluster-reader.ts";
import { adoptionFaults, chosenIds, type Scene } from "./adoption-checks.ts";
import { apiServerFaults, discoveryTokenIds, rebuildFaults, tokenFaults } from "./join-checks.ts";
import { novaPoolOf } from "./journaled-pools.ts";
import { checkServerGroup } from "./server-group-checks.ts";

export interface Prepared {
  readonly pool: NovaPool;
  readonly warnings: readonly string[];
  readonly cannotBootSettled: string | undefined;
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

/** The pool's servers that outlast this change, and those that do not. */
function sortServers({ pool, spec, shape, groups }: Subject): { staying: Member[]; leaving: Member[] } {
  const hashOf = ({ name }: Group): string | undefined =>
    pool.journal?.generations.find(({ group }) => group === name)?.hash ?? hashInName(pool.name, name);
  const staying = groups
    .filter((group) => spec.inPlace !== undefined || hashOf(group) === shape.hash)
    .flatMap(({ members }) => members.filter(({ id }) => !pool.leaving?.includes(id)));
  return { staying, leaving: groups.flatMap(({ members }) => members).filter((member) => !staying.includes(member)) };
}

/** A pool that boots nothing goes on working while a zone is down, or after its key pair has been retired. */
async function checkFittings(subject: Subject): Promise<readonly string[]> {
  const { driver, pool, spec, nova, shape } = subject;
  const { journal } = pool;
  const servers = sortServers(subject);
  const [staying, leaving] = [servers.staying.map(({ id }) => id), servers.leaving.map(({ id }) => id)];
  const isAsBefore = journal?.settled?.machine === shape.machine;
  if (isAsBefore && leaving.length === 0 && staying.length >= spec.size) return [];
  const { serverGroup } = await driver.fittings(nova);
  // Servers that are about to be adopted are in the group already, and a way back must not be barred.
  if (!serverGroup || (nova.adopt && !journal) || journal?.operation) return [];
  const { faults, warnings } = checkServerGroup(serverGroup, { spec, leaving, staying });
  if (faults.length > 0) throw new ConfigError(faults);
  return warnings;
}

async function joinFaults(survey: Survey, subject: Subject, rebuilt: readonly Member[]): Promise<ConfigFault[]> {
  const { driver, pool, spec, nova, nodes } = subject;
  const isAdopting = nova.adopt !== undefined && !pool.journal;
  const joins = rebuilt.length > 0 || (!isAdopting && sortServers(subject).staying.length < spec.size);
  const info = joins && discoveryTokenIds(nova).length > 0 ? await survey.clusterInfo() : undefined;
  const faults = info ? tokenFaults(nova, info) : [];
  if (rebuilt.length === 0) return faults;
  const [adoptedIds, can] = [pool.adopted?.serverIds ?? [], await driver.rebuildSupport()];
  return [...faults, ...rebuildFaults({ spec, nova, servers: rebuilt, adoptedIds, nodes, can })];
}

/** Refuses a change after which a server, or this run, could not reach the cluster. */
async function checkJoining(survey: Survey, subject: Subject): Promise<void> {
  const { spec, shape } = subject;
  const { staying, leaving } = sortServers(subject);
  const rebuilt = staying.filter(
    (member) => spec.inPlace?.method === "rebuild" && isOutdated(shape, member, undefined),
  );
  const faults = [
    ...(await joinFaults(survey, subject, rebuilt)),
    ...(spec.controlPlane ? apiServerFaults(await survey.apiServerUrl(), [...leaving, ...rebuilt]) : []),
  ];
  if (faults.length > 0) throw new ConfigError(faults);
}

/** User data is stored nowhere but in the config, so the old generation can boot only from an earlier one. */
function lostSettings({ journal, specs }: NovaPool): string | undefined {
  const machine = journal?.settled?.machine;
  const isKnown = machine === undefined || specs.some(({ nova }) => nova && machineDigest(nova) === machine);
  return isKnown ? undefined : "the old servers' nova settings are no longer in the config";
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
  const [adopting, warnings] = await together([adopt(subject), checkFittings(subject), checkJoining(survey, subject)]);
  return { pool: adopting, warnings, cannotBootSettled: lostSettings(pool) };
}
