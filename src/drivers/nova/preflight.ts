/** Checks a Nova pool against the cloud, and finds what it adopts. It writes nothing. */
import type { NovaPoolDriver } from "./driver.ts";
import { type NovaPool, withJournaledFields } from "./pool.ts";
import { ConfigError, type FieldError, type Problem } from "../../lib/errors.ts";
import { generationName, parseGenerationHash } from "../../engine/model/generation.ts";
import { isOutdated } from "../../engine/model/in-place.ts";
import type { Journal, Template } from "../../engine/journal.ts";
import { novaTemplateHash } from "./template.ts";
import type { Group, Member } from "../../engine/model/cloud.ts";
import type { NovaSpec } from "./schema.ts";
import type { NovaPoolSpec } from "./schema.ts";
import { allOrFieldErrors } from "../../lib/field-errors.ts";
import { adoptionErrors, selectedServerIds, type AdoptionContext } from "./adoption-checks.ts";
import {
  apiServerErrors,
  type ClusterInfo,
  discoveryTokenIds,
  rebuildErrors,
  bootstrapTokenErrors,
} from "./join-checks.ts";
import { imageFitErrors } from "../openstack/image-fit.ts";
import { kubeadmErrors } from "./kubeadm/checks.ts";
import { lostSettingsOf } from "./lost-settings.ts";
import type { NetworkRefs } from "./network-refs.ts";
import { hasPortSecurity } from "./port-plans.ts";
import { ServerSettingsReader } from "./server-settings.ts";
import { adoptedServersOf } from "./stored-settings.ts";
import { checkServerGroup } from "./server-group-checks.ts";
import type { DriverContext, PoolChange, PreparedPool } from "../plugin.ts";
import { templateFieldsOf } from "../openstack/template.ts";
import { ignoring, isForbidden } from "../../clients/kubernetes/http/errors.ts";
import { pathOf } from "../../clients/kubernetes/http/paths.ts";
import type { RawConfigMap } from "../../clients/kubernetes/api-types.ts";
import { nodeOfServer } from "../../engine/model/server-node-match.ts";

interface PreflightContext extends AdoptionContext {
  readonly driver: NovaPoolDriver;
  readonly pool: NovaPool;
  readonly spec: NovaPoolSpec;
  readonly nova: NovaSpec;
  readonly template: Template;
  /** The pool's groups that have servers. */
  readonly groups: readonly Group[];
}

const idsIn = (groups: readonly Group[]): string[] => groups.flatMap(({ members }) => members.map(({ id }) => id));

const appliedSettingsHash = (journal: Journal | undefined): string | undefined =>
  journal?.settled && templateFieldsOf(journal.settled).machine;

/** Returns undefined if the cluster has no cluster-info ConfigMap, or if we may not read it. */
async function readClusterInfo(connections: DriverContext): Promise<ClusterInfo | undefined> {
  const { api } = await connections.kubernetes();
  const path = pathOf("configmaps", { namespace: "kube-public", name: "cluster-info" });
  return (await api.get<RawConfigMap>(path).catch(ignoring(isForbidden)))?.data;
}

function refuseLateAdoption({ nova, groups, view }: PreflightContext): void {
  const own = new Set(idsIn(groups));
  const late = nova.adopt?.servers?.find((id) => view.serverIds.has(id) && !own.has(id));
  if (late === undefined) return;
  const message = `only a new pool can adopt servers. Restore this key, or declare another pool for ${late}.`;
  throw new ConfigError([{ path: "nova.adopt", message, reason: "ImmutableField" }]);
}

/** Adopted servers become the generation that the config describes, so no pod has to move. */
async function adopt(context: PreflightContext): Promise<NovaPool> {
  const { driver, pool, nova, template, nodes, view, groups } = context;
  if (!nova.adopt || pool.journal || groups.length > 0) {
    refuseLateAdoption(context);
    return pool;
  }
  const serverIds = selectedServerIds(nova, template, nodes);
  const found = new Map(
    await Promise.all(serverIds.map(async (id) => [id, await driver.adopter.candidate(id)] as const)),
  );
  const fieldErrors = adoptionErrors(found, context, context);
  if (fieldErrors.length > 0) throw new ConfigError(fieldErrors);
  const group = generationName(pool.name, template.hash, (name) => view.groups.has(name));
  const portsAndVolumes = await driver.adopter.portsAndVolumesOf(
    [...found.values()].filter((server) => server !== undefined),
  );
  return { ...pool, adopted: { group, serverIds, ...portsAndVolumes } };
}

/** Splits the pool's servers into those that stay after this change and those that it replaces. */
function partitionServers({ pool, spec, template, groups }: PreflightContext): {
  staying: Member[];
  leaving: Member[];
} {
  const hashOf = ({ name }: Group): string | undefined =>
    pool.journal?.generations.find(({ group }) => group === name)?.hash ?? parseGenerationHash(pool.name, name);
  const staying = groups
    .filter((group) => spec.inPlace !== undefined || hashOf(group) === template.hash)
    .flatMap(({ members }) => members.filter(({ id }) => !pool.leaving?.includes(id)));
  return { staying, leaving: groups.flatMap(({ members }) => members).filter((member) => !staying.includes(member)) };
}

/** Neutron's default policy keeps these settings for a network's owner, but many clouds relax it. */
function sharedNetworkWarnings({ networks }: NetworkRefs): Problem[] {
  return networks
    .filter(
      (network) =>
        !network.isOwn &&
        (network.port.allowedAddressPairs?.length || hasPortSecurity(network) !== network.portSecurity),
    )
    .map(({ reference }) => ({
      reason: "ServerCreateFailed",
      message:
        `Network ${reference} belongs to another project, and by default only its owner may set a port's address pairs or ` +
        "port security. If Neutron refuses, no new server is created. Ask the cloud's operator to allow it.",
    }));
}

function serverGroupWarnings(context: PreflightContext, { serverGroup }: NetworkRefs): Problem[] {
  const {
    pool: { journal },
    spec,
    nova,
  } = context;
  // Servers that are about to be adopted are in the server group already. An unfinished operation is not checked
  // either, because that could block its rollback.
  if (!serverGroup || (nova.adopt && !journal) || journal?.operation) return [];
  const servers = partitionServers(context);
  const [staying, leaving] = [servers.staying.map(({ id }) => id), servers.leaving.map(({ id }) => id)];
  const { fieldErrors, warnings } = checkServerGroup(serverGroup, { spec, leaving, staying });
  if (fieldErrors.length > 0) throw new ConfigError(fieldErrors);
  return warnings.map((message) => ({ reason: "QuotaExceeded", message }));
}

/**
 * The lookup is skipped for a pool that boots no server, so that the pool keeps working while a zone is down or after
 * its key pair has been deleted.
 */
async function checkNetworkRefs(context: PreflightContext): Promise<{ refs?: NetworkRefs; warnings: Problem[] }> {
  const { driver, pool, spec, nova, template } = context;
  const { staying, leaving } = partitionServers(context);
  const isTemplateUnchanged = appliedSettingsHash(pool.journal) === templateFieldsOf(template).machine;
  if (isTemplateUnchanged && leaving.length === 0 && staying.length >= spec.size) return { warnings: [] };
  const refs = await driver.resolveNetworkRefs(nova);
  return { refs, warnings: [...serverGroupWarnings(context, refs), ...sharedNetworkWarnings(refs)] };
}

/**
 * An adoption is refused if its config overlooks a setting of the servers. They are compared again before they are
 * replaced, since they may have changed, or an earlier release may have adopted them. That refuses only a vital loss,
 * and only if the `nova` settings are as they were, so that a setting can be dropped on purpose.
 */
async function checkLostSettings(
  connections: DriverContext,
  context: PreflightContext,
  { adopted, journal }: NovaPool,
  refs: NetworkRefs,
): Promise<Problem[]> {
  const { driver, nova, template, nodes } = context;
  if (!adopted || journal?.operation) return [];
  const leaving = new Set(partitionServers(context).leaving.map(({ id }) => id));
  const reader = new ServerSettingsReader(driver.clients, connections, nodes);
  const read = adopted.serverIds
    .filter((id) => !journal || leaving.has(id))
    .map(async (id) => {
      const server = await driver.adopter.candidate(id);
      return server ? reader.read(server) : [];
    });
  const lost = lostSettingsOf(nova, refs, (await Promise.all(read)).flat());
  const keepsSettings =
    journal?.settled?.hash !== template.hash && appliedSettingsHash(journal) === templateFieldsOf(template).machine;
  const refused = lost.filter(({ isOverlooked, isVital }) => isOverlooked && (!journal || (isVital && keepsSettings)));
  if (refused.length > 0)
    throw new ConfigError(refused.map(({ path, message }) => ({ path, message, reason: "AdoptionRefused" })));
  return lost.map(({ message }) => ({ reason: "DriftDetected", message: `Adopted ${message}` }));
}

function checkImageFit(
  { driver, nova, template, view }: PreflightContext,
  { adopted }: NovaPool,
): Promise<FieldError[]> {
  // Somebody else created the adopted servers, perhaps as an administrator.
  const precedents = [...view.groups.values()].map((group) => {
    const ids = new Set([adopted, adoptedServersOf(group.settings)].flatMap((each) => each?.serverIds ?? []));
    return { ...group, members: group.members.filter(({ id }) => !ids.has(id)) };
  });
  const volumeKey = nova.bootVolume ? "nova.bootVolume.size" : "nova.bootVolume";
  return imageFitErrors(driver.clients, template, { volumeGiB: nova.bootVolume?.size, volumeKey, precedents });
}

async function joinErrors(
  connections: DriverContext,
  context: PreflightContext,
  rebuilt: readonly Member[],
): Promise<FieldError[]> {
  const { driver, pool, spec, nova, nodes } = context;
  const isAdopting = nova.adopt !== undefined && !pool.journal;
  const joins = rebuilt.length > 0 || (!isAdopting && partitionServers(context).staying.length < spec.size);
  const info = joins && discoveryTokenIds(nova).length > 0 ? await readClusterInfo(connections) : undefined;
  const fieldErrors = info ? bootstrapTokenErrors(nova, info) : [];
  // An adoption boots nothing, but is checked too, because a later change of `join` replaces the servers.
  if (nova.join && (joins || isAdopting))
    fieldErrors.push(...(await kubeadmErrors((await connections.kubernetes()).api)));
  if (rebuilt.length === 0) return fieldErrors;
  const [adoptedIds, can] = [pool.adopted?.serverIds ?? [], await driver.rebuildSupport()];
  return [...fieldErrors, ...rebuildErrors({ spec, nova, servers: rebuilt, adoptedIds, nodes, can })];
}

/** This is no refusal, because an image or the cloud's vendor data may do the joining. */
function missingJoinWarnings(context: PreflightContext, { adopted, journal }: NovaPool): Problem[] {
  const { spec, nova, template, nodes, groups } = context;
  const isAdopting = adopted !== undefined && !journal;
  if (nova.join || nova.userData !== undefined || isAdopting) return [];
  if (partitionServers(context).staying.length >= spec.size) return [];
  const joined = idsIn(groups).filter((id) => !adopted?.serverIds.includes(id) && nodeOfServer(id, nodes));
  if (joined.length > 0 && journal?.settled?.hash === template.hash) return [];
  const message =
    "The new servers have no way to join the cluster unless their image does it, as the pool has neither nova.join " +
    "nor nova.userData. Set one of them.";
  return [{ reason: "NodeNotRegistered", message }];
}

/** Refuses a change after which a server, or this run, could not reach the cluster. */
async function checkJoining(connections: DriverContext, context: PreflightContext, updatesAll: boolean): Promise<void> {
  const { spec, template } = context;
  const { staying, leaving } = partitionServers(context);
  const rebuilt = staying.filter(
    (member) => spec.inPlace?.method === "rebuild" && (updatesAll || isOutdated(template, member, undefined)),
  );
  const fieldErrors = [
    ...(await joinErrors(connections, context, rebuilt)),
    ...(spec.controlPlane ? apiServerErrors((await connections.kubernetes()).server, [...leaving, ...rebuilt]) : []),
  ];
  if (fieldErrors.length > 0) throw new ConfigError(fieldErrors);
}

/**
 * User data is stored only in the config, so a rollback can boot the old generation only if the earlier config is
 * known.
 */
function missingSettingsReason({ journal, specs }: NovaPool): string | undefined {
  const settingsHash = appliedSettingsHash(journal);
  const isKnown =
    settingsHash === undefined || specs.some(({ nova }) => nova && novaTemplateHash(nova) === settingsHash);
  return isKnown ? undefined : "the old servers' nova settings are no longer in the config";
}

/** Throws a ConfigError with every field error. */
export async function prepareNovaPool(
  driver: NovaPoolDriver,
  connections: DriverContext,
  change: PoolChange,
): Promise<PreparedPool> {
  const { template, nodes, replacing } = change;
  const spec: NovaPoolSpec = change.spec;
  const { nova } = spec;
  if (!nova) throw new Error(`Pool ${spec.name} was given to the Nova driver without a nova key.`);
  const known = withJournaledFields(change.pool);
  const { journal } = known;
  const pool = { ...known, leaving: [...(known.leaving ?? []), ...replacing] };
  const view = await change.readView();
  const isOwn = ({ name, madeFor }: Group): boolean =>
    journal ? journal.generations.some(({ group }) => group === name) : madeFor === pool.name;
  const groups = [...view.groups.values()].filter((group) => isOwn(group) && group.size > 0);
  const context = { driver, pool, spec, nova, template, nodes, view, groups };
  const [adopting, { refs, warnings }] = await allOrFieldErrors([
    adopt(context),
    checkNetworkRefs(context),
    checkJoining(connections, context, change.updatesAll === true),
  ]);
  const [losses, bootErrors] = await Promise.all([
    refs ? checkLostSettings(connections, context, adopting, refs) : [],
    checkImageFit(context, adopting),
  ]);
  return {
    pool: adopting,
    warnings: [...missingJoinWarnings(context, adopting), ...warnings, ...losses],
    bootErrors,
    rollbackBlockedReason: missingSettingsReason(pool),
  };
}
