import { isSameTemplate } from "../engine/model/generation.ts";
import type { Goal, ProgressObserver, Outcome } from "../engine/goal.ts";
import type { Journal, Template } from "../engine/journal.ts";
import type { UpkeepInput } from "../engine/model/node-upkeep.ts";
import type { PoolSpec } from "../config/schema/pool.ts";
import type { CloudView } from "../engine/model/cloud.ts";
import type { Node } from "../engine/model/cluster.ts";
import { assertDeleted } from "./connection/cloud-scope.ts";
import type { Adapters, ConnectionConfig } from "./connection/adapters.ts";
import { deleteWithoutKubernetes } from "./delete/without-kubernetes.ts";
import type { Cluster, DriverPool } from "../drivers/plugin.ts";
import {
  driftOf,
  hasSurplusServers,
  hasUnlabelledNodes,
  imageDriftOf,
  membersOf,
  nodeNamesOf,
  upkeepDriftOf,
} from "./status/drift.ts";
import { catchFieldErrors, allOrFieldErrors, rolloutErrorOf } from "../lib/field-errors.ts";
import { ConfigError } from "../lib/errors.ts";
import { catchAsRefusal, translateAbort } from "./errors.ts";
import { GuardService } from "./drain/guard-service.ts";
import type { GuardApi } from "./drain/requests.ts";
import { chooseOnDelete, ON_DELETE_VARIABLE } from "./delete/on-delete.ts";
import type { ApplyRequest, DeleteRequest, PoolInspection, LoginApi, PoolRequest, PoolApi } from "./requests.ts";
import { RunManager } from "./runs/runs.ts";
import { journalOf, poolsToAvoid, resolveTemplate, withPreflightFindings } from "./resolve-template.ts";
import type { NodesAndJournals, ClusterReader } from "./connection/cluster-reader.ts";
import { ClusterReaderCache } from "./connection/reader-cache.ts";

const DELETED: Outcome = { kind: "done", journal: undefined, nodes: [] };

const clusterOf = ({ clusterId, access }: PoolRequest): string => clusterId ?? access.cluster;

/** A cluster that no API lists has only its name, which is unique in one region of one cloud. */
const keyInCluster = ({ access }: PoolRequest, { uuid, standalone }: Cluster, name: string): string =>
  JSON.stringify([uuid, name, ...(standalone ? [access.cloud, access.region] : [])]);

async function readClusterState(
  reader: ClusterReader,
  request: PoolRequest,
): Promise<[Cluster, CloudView, NodesAndJournals]> {
  const pool = await reader.poolOf(request.spec);
  const cluster = reader.requireCluster(clusterOf(request), pool.driver);
  return allOrFieldErrors([
    cluster,
    cluster.then((found) => reader.cloudView(found, [pool])),
    reader.nodesAndJournals(),
  ]);
}

const viewOf = async (reading: ReturnType<typeof readClusterState>): Promise<CloudView> => (await reading)[1];

/** An error in the lookup comes up again later, beside the other errors. */
async function isClusterDeleted(reader: ClusterReader, { spec, clusterId }: PoolRequest): Promise<boolean> {
  if (clusterId === undefined) return false;
  const { driver } = await reader.poolOf(spec);
  return (await reader.findCluster(clusterId, driver).catch(() => clusterId)) === undefined;
}

/** With `retain` the servers are meant to stay, so the pool may be forgotten whether or not they are gone. */
async function confirmDeleted(reader: ClusterReader, request: DeleteRequest, missing: string): Promise<void> {
  if (request.spec.onDelete === "retain") return;
  const remedy = `set ${ON_DELETE_VARIABLE} to retain, which only forgets the pool`;
  const { driver } = await reader.poolOf(request.spec);
  assertDeleted(await reader.login(driver), { missing, seenIn: request.seenIn, remedy });
}

/** A front end that goes on after an error still deletes a pool's former resource when the rename has failed. */
function assertNotBeingRenamed(
  pool: string,
  newName: string | undefined,
  journals: NodesAndJournals["journals"],
): void {
  if (newName === undefined || !journals.has(pool) || journals.has(newName)) return;
  const message = `is not deleted, because pool ${newName} has yet to take it over. Mend what has stopped that.`;
  throw new ConfigError([{ path: "", reason: "DeletionBlocked", message, next: "rerun" }]);
}

type ObservedPoolState = Pick<PoolInspection, "upToDate" | "drift" | "imageDrift" | "nodesDown" | "nodes" | "members">;

const NO_OBSERVED_STATE: ObservedPoolState = { upToDate: false, drift: [], nodes: [], members: [] };

function observedStateOf(observed: UpkeepInput, spec: PoolSpec, template: Template | undefined): ObservedPoolState {
  const { journal, cloud: view, nodes } = observed;
  const { due, nodesDown } = upkeepDriftOf(observed, spec);
  return {
    upToDate:
      !!template &&
      due.length === 0 &&
      !journal.operation &&
      !journal.held &&
      isSameTemplate(journal.settled, template) &&
      !hasSurplusServers(journal, view, nodes) &&
      !hasUnlabelledNodes(journal, view, nodes),
    drift: [...driftOf(journal, view, nodes), ...due],
    nodesDown,
    imageDrift: template?.imageId === journal.settled?.imageId ? imageDriftOf(journal, view) : undefined,
    nodes: nodeNamesOf(journal, view, nodes),
    members: membersOf(journal, view, nodes),
  };
}

interface PoolRunRequest {
  readonly cluster: Cluster;
  readonly nodes: readonly Node[];
  readonly goal: Goal;
  readonly pool: DriverPool;
  readonly journaledPools: readonly DriverPool[];
}

/** Takes pools from their specs to the loop of their cluster. */
export class PoolService implements PoolApi, LoginApi {
  readonly guards: GuardApi;
  readonly #adapters: Adapters;
  readonly #stopping = new AbortController();
  readonly #readers: ClusterReaderCache;
  readonly #runs: RunManager;
  /** Maps each group to an owner's id, so that deleting a renamed or replaced pool spares its successor's groups. */
  readonly #owners = new Map<string, string>();

  /** Maps the former name of each pool that is being renamed to its new one. */
  readonly #renames = new Map<string, string>();

  constructor(adapters: Adapters, cacheTtlMs = 0) {
    this.#adapters = adapters;
    this.#readers = new ClusterReaderCache(adapters, this.#stopping.signal, cacheTtlMs);
    this.#runs = new RunManager(adapters, this.#stopping.signal);
    this.guards = new GuardService({
      adapters,
      readers: this.#readers,
      runs: this.#runs,
      signal: this.#stopping.signal,
    });
  }

  readonly inspectPool = (request: PoolRequest): Promise<PoolInspection | undefined> =>
    this.#withReader(request, async (reader) => {
      if (await isClusterDeleted(reader, request)) return undefined;
      const reading = readClusterState(reader, request);
      const resolving = resolveTemplate(reader, request, viewOf(reading));
      const [readFailure] = await Promise.allSettled([reading, resolving]);
      if (readFailure.status === "rejected") await allOrFieldErrors([reading, resolving]);
      const [[cluster, view, { nodes, journals }], { value, fieldErrors }] = await Promise.all([
        reading,
        catchFieldErrors(resolving),
      ]);
      const prepared =
        value && (await catchFieldErrors(reader.preparePool(cluster, { ...request, template: value.template })));
      const journal = journalOf(request.spec.name, journals);
      const now = this.#adapters.clock.now();
      const { name, renamedFrom } = request.spec;
      if (journal) this.#recordOwner(request, cluster, journal, journal.owner.id);
      else if (renamedFrom !== undefined) this.#renames.set(keyInCluster(request, cluster, renamedFrom), name);
      return {
        clusterId: cluster.uuid,
        imageId: value?.template.imageId,
        image: value?.template,
        fieldErrors: prepared?.fieldErrors ?? fieldErrors,
        journal,
        ...(journal
          ? observedStateOf({ journal, cloud: view, nodes, now }, request.spec, value?.template)
          : NO_OBSERVED_STATE),
      };
    });

  readonly logIn: LoginApi["logIn"] = (request) =>
    this.#withReader(request, (reader) => reader.login(reader.drivers.ofConfig(request.spec).name));

  readonly applyPool: PoolApi["applyPool"] = (request, observer, signal) =>
    catchAsRefusal(translateAbort(this.#apply(request, observer, signal), signal));

  readonly deletePool: PoolApi["deletePool"] = (request, observer, signal) =>
    catchAsRefusal(translateAbort(this.#delete(request, observer, signal), signal));

  readonly shutdown = async (): Promise<void> => {
    this.#stopping.abort();
    this.#readers.invalidate();
    await this.#runs.allClosed();
  };

  async #apply(request: ApplyRequest, observer: ProgressObserver, signal?: AbortSignal): Promise<Outcome> {
    const { spec, owner, dependents = [], replace, promotion } = request;
    const { warnings, ...runRequest } = await this.#withReader(request, async (reader) => {
      const reading = readClusterState(reader, request);
      const [[cluster, view, { nodes }], resolved] = await allOrFieldErrors([
        reading,
        resolveTemplate(reader, request, viewOf(reading)),
      ]);
      const avoid = await poolsToAvoid(reader, view, dependents);
      const prepared = await reader.preparePool(cluster, { ...request, template: resolved.template });
      const goal: Goal = {
        kind: "apply",
        spec,
        owner,
        ...withPreflightFindings(resolved, prepared),
        avoid,
        dependents: dependents.map(({ name }) => name),
        ...(replace && { replace }),
        ...(promotion && { promotion }),
        ...(request.previous && { existed: true }),
      };
      return { ...prepared, cluster, nodes, goal, journaledPools: await reader.journaledPools() };
    });
    const { cluster } = runRequest;
    for (const { message, reason } of warnings) observer.notice("warning", message, reason);
    const outcome = await this.#join(runRequest, request, observer, signal);
    const journal = outcome.kind === "refused" ? undefined : outcome.journal;
    if (journal) this.#recordOwner(request, cluster, journal, owner.id);
    return outcome;
  }

  async #delete(given: DeleteRequest, observer: ProgressObserver, signal?: AbortSignal): Promise<Outcome> {
    const spec = { ...given.spec, onDelete: chooseOnDelete(given.spec.onDelete, given.env, observer) };
    const request = { ...given, spec };
    const found = await this.#withReader(request, (reader) => this.#prepareDelete(reader, request, observer, signal));
    const goal: Goal = { kind: "delete", spec, owner: request.owner };
    return found ? this.#join({ ...found, goal }, request, observer, signal) : DELETED;
  }

  /** Resolves to what the loop needs to finish the delete, or to undefined if the delete is done. */
  async #prepareDelete(
    reader: ClusterReader,
    request: DeleteRequest,
    observer: ProgressObserver,
    signal: AbortSignal | undefined,
  ): Promise<Omit<PoolRunRequest, "goal"> | undefined> {
    const { name } = request.spec;
    const pool = await reader.poolOf(request.spec);
    const cluster = await reader.findCluster(clusterOf(request), pool.driver);
    if (!cluster) {
      await confirmDeleted(reader, request, `cluster ${clusterOf(request)}`);
      const fate = request.spec.onDelete === "retain" ? "is let go as it is" : "counts as deleted";
      observer.notice(
        "warning",
        `This project has no cluster ${clusterOf(request)}, so pool ${name} ${fate}.`,
        "ClusterNotFound",
      );
      return undefined;
    }
    const readFailure = await rolloutErrorOf(reader.nodesAndJournals());
    this.#stopping.signal.throwIfAborted();
    signal?.throwIfAborted();
    if (!readFailure) {
      await reader.cloudView(cluster, [pool]);
      const { nodes, journals } = await reader.nodesAndJournals();
      assertNotBeingRenamed(name, this.#renames.get(keyInCluster(request, cluster, name)), journals);
      return { cluster, nodes, pool, journaledPools: await reader.journaledPools() };
    }
    const { id } = request.owner;
    const isOwn = (group: string): boolean => (this.#owners.get(keyInCluster(request, cluster, group)) ?? id) === id;
    const confirmEmpty = (): Promise<void> => confirmDeleted(reader, request, `server of pool ${name}`);
    const { clock } = this.#adapters;
    await deleteWithoutKubernetes(
      { reader, cluster, pool, kubernetesError: readFailure, isOwn, confirmEmpty, clock, signal },
      request,
      observer,
    );
    await (await reader.session(pool.driver)).cleanUp?.(cluster, pool, DELETED, observer);
    return undefined;
  }

  #recordOwner(request: PoolRequest, cluster: Cluster, { generations }: Journal, id: string): void {
    for (const { group } of generations) this.#owners.set(keyInCluster(request, cluster, group), id);
  }

  #withReader<T>(connectionConfig: ConnectionConfig, work: (reader: ClusterReader) => Promise<T>): Promise<T> {
    return translateAbort(this.#readers.use(connectionConfig, work), this.#stopping.signal);
  }

  async #join(
    runRequest: PoolRunRequest,
    connectionConfig: PoolRequest,
    observer: ProgressObserver,
    signal?: AbortSignal,
  ): Promise<Outcome> {
    const { cluster, nodes, goal, pool, journaledPools } = runRequest;
    const { drivers } = this.#adapters;
    const joining = this.#runs.join({
      targetCluster: { cluster, nodes },
      goal: { ...goal, driverRules: drivers.rulesOf(drivers.named(pool.driver)) },
      pools: [pool, ...journaledPools],
      connectionConfig,
      observer,
      signal,
    });
    const outcome = await translateAbort(joining, this.#stopping.signal).finally(() => this.#readers.invalidate());
    if (!this.#stopping.signal.aborted) {
      await this.#withReader(connectionConfig, async (reader) =>
        (await reader.session(pool.driver)).cleanUp?.(cluster, pool, outcome, observer),
      );
      // A clean-up may have changed what that reader has read.
      this.#readers.invalidate();
    }
    return outcome;
  }
}
