import type { NovaPool } from "../drivers/nova/pool.ts";
import { isSameTemplate } from "../engine/model/generation.ts";
import type { ProgressObserver, Outcome } from "../engine/goal.ts";
import type { Journal, Template } from "../engine/journal.ts";
import type { CloudView } from "../engine/model/cloud.ts";
import type { Node } from "../engine/model/cluster.ts";
import { assertDeleted } from "./connection/cloud-scope.ts";
import type { Adapters, ConnectionConfig } from "./connection/adapters.ts";
import { deleteWithoutKubernetes } from "./delete/without-kubernetes.ts";
import type { Cluster } from "./connection/cluster-identity.ts";
import { driftOf, hasSurplusServers, membersOf, nodeNamesOf } from "./status/drift.ts";
import { catchFieldErrors, catchAsRefusal, allOrFieldErrors, rolloutErrorOf, translateAbort } from "./errors.ts";
import { GuardService } from "./drain/guard-service.ts";
import type { GuardApi } from "./drain/requests.ts";
import { finalizeAdoptedServers } from "../drivers/nova/adoption-cleanup.ts";
import { novaPoolOf } from "../drivers/nova/journaled-pools.ts";
import { prepareNovaPool } from "../drivers/nova/preflight.ts";
import { chooseOnDelete, ON_DELETE_VARIABLE } from "./delete/on-delete.ts";
import type { ApplyRequest, DeleteRequest, PoolInspection, LoginApi, PoolRequest, PoolApi } from "./requests.ts";
import { type RunRequest, RunManager, type TargetCluster } from "./runs/runs.ts";
import { journalOf, poolsToAvoid, type ResolvedTemplate, resolveTemplate } from "./resolve-template.ts";
import type { NodesAndJournals, ClusterReader } from "./connection/cluster-reader.ts";
import { ClusterReaderCache } from "./connection/reader-cache.ts";

const DELETED: Outcome = { kind: "done", journal: undefined, nodes: [] };

const clusterOf = ({ clusterId, access }: PoolRequest): string => clusterId ?? access.cluster;

/** None if Kubernetes is out of reach, so that a bad image or cluster is reported beside that fault. */
const journalsIn = async (reader: ClusterReader): Promise<NodesAndJournals["journals"]> =>
  (await reader.nodesAndJournals().catch(() => undefined))?.journals ?? new Map<string, string>();

const asNovaPool = async (reader: ClusterReader, { spec }: PoolRequest): Promise<NovaPool | undefined> =>
  novaPoolOf(spec, await journalsIn(reader));

async function readClusterState(
  reader: ClusterReader,
  request: PoolRequest,
): Promise<[Cluster, CloudView, NodesAndJournals]> {
  const pool = await asNovaPool(reader, request);
  const cluster = pool ? reader.locate(clusterOf(request), true) : reader.requireCluster(clusterOf(request));
  return allOrFieldErrors([
    cluster,
    cluster.then((found) => reader.cloudView(found, pool && [pool])),
    reader.nodesAndJournals(),
  ]);
}

const resolve = async (reader: ClusterReader, request: PoolRequest): Promise<ResolvedTemplate> =>
  resolveTemplate(reader, request, await journalsIn(reader));

/** Nova servers outlive their cluster. Any trouble with the lookup comes up again later, beside the other faults. */
async function isClusterDeleted(reader: ClusterReader, request: PoolRequest): Promise<boolean> {
  const { clusterId } = request;
  if (clusterId === undefined || (await asNovaPool(reader, request))) return false;
  return (await reader.findCluster(clusterId).catch(() => clusterId)) === undefined;
}

/** With `retain` the servers are meant to stay, so the pool may be forgotten whether or not they are gone. */
async function confirmDeleted(reader: ClusterReader, request: DeleteRequest, missing: string): Promise<void> {
  if (request.spec.onDelete === "retain") return;
  const remedy = `set ${ON_DELETE_VARIABLE} to retain, which only forgets the pool`;
  assertDeleted(await reader.login(), { missing, seenIn: request.seenIn, remedy });
}

type ObservedPoolState = Pick<PoolInspection, "upToDate" | "drift" | "nodes" | "members">;

const NO_OBSERVED_STATE: ObservedPoolState = { upToDate: false, drift: [], nodes: [], members: [] };

const observedStateOf = (
  journal: Journal,
  template: Template | undefined,
  view: CloudView,
  nodes: readonly Node[],
): ObservedPoolState => ({
  upToDate:
    !!template &&
    !journal.operation &&
    isSameTemplate(journal.settled, template) &&
    !hasSurplusServers(journal, view, nodes),
  drift: driftOf(journal, view, nodes),
  nodes: nodeNamesOf(journal, view, nodes),
  members: membersOf(journal, view, nodes),
});

type PoolRunRequest = Pick<RunRequest, "targetCluster" | "goal" | "novaPools">;

/** Takes pools from their specs to the loop of their cluster. */
export class PoolService implements PoolApi, LoginApi {
  readonly guards: GuardApi;
  readonly #adapters: Adapters;
  readonly #stopping = new AbortController();
  readonly #readers: ClusterReaderCache;
  readonly #runs: RunManager;
  /** Owner ids by "cluster uuid/group". A rename or a replacement hands groups over, and then deletes their old owner. */
  readonly #owners = new Map<string, string>();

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
      const [reading, resolving] = [readClusterState(reader, request), resolve(reader, request)];
      const [readFailure] = await Promise.allSettled([reading, resolving]);
      if (readFailure.status === "rejected") await allOrFieldErrors([reading, resolving]);
      const [[cluster, view, { nodes, journals }], { value, faults }] = await Promise.all([
        reading,
        catchFieldErrors(resolving),
      ]);
      const nova =
        value && (await catchFieldErrors(prepareNovaPool(reader, cluster, { ...request, template: value.template })));
      const journal = journalOf(request.spec.name, journals);
      for (const { group } of journal?.generations ?? []) this.#recordOwner(cluster, group, journal?.owner.id ?? "");
      return {
        clusterId: cluster.uuid,
        imageId: value?.template.imageId,
        faults: nova?.faults ?? faults,
        journal,
        ...(journal ? observedStateOf(journal, value?.template, view, nodes) : NO_OBSERVED_STATE),
      };
    });

  readonly logIn: LoginApi["logIn"] = (connectionConfig) =>
    this.#withReader(connectionConfig, (reader) => reader.login());

  readonly applyPool: PoolApi["applyPool"] = (request, observer) => catchAsRefusal(this.#apply(request, observer));

  readonly deletePool: PoolApi["deletePool"] = (request, observer) => catchAsRefusal(this.#delete(request, observer));

  readonly shutdown = async (): Promise<void> => {
    this.#stopping.abort();
    this.#readers.invalidate();
    await this.#runs.allClosed();
  };

  async #apply(request: ApplyRequest, observer: ProgressObserver): Promise<Outcome> {
    const { spec, owner, dependents = [], replace } = request;
    const { cluster, nova, ...runRequest } = await this.#withReader(request, async (reader) => {
      const [[cluster, , { nodes, journals }], resolved] = await allOrFieldErrors([
        readClusterState(reader, request),
        resolve(reader, request),
      ]);
      const avoid = await poolsToAvoid(reader, dependents, journals);
      const nova = await prepareNovaPool(reader, cluster, { ...request, template: resolved.template });
      const novaPools = [...(nova ? [nova.pool] : []), ...(await reader.novaPools(cluster))];
      const goal = {
        spec,
        owner,
        ...resolved,
        rollbackBlockedReason: resolved.rollbackBlockedReason ?? nova?.rollbackBlockedReason,
        avoid,
        ...(replace && { replace }),
        ...(request.previous && { existed: true }),
      };
      return { cluster, nova, targetCluster: { cluster, nodes }, goal, novaPools };
    });
    for (const warning of nova?.warnings ?? []) observer.notice("warning", warning);
    const outcome = await this.#join(runRequest, request, observer);
    const journal = outcome.kind === "refused" ? undefined : outcome.journal;
    for (const { group } of journal?.generations ?? []) this.#recordOwner(cluster, group, owner.id);
    return outcome;
  }

  async #delete(asked: DeleteRequest, observer: ProgressObserver): Promise<Outcome> {
    const spec = { ...asked.spec, onDelete: chooseOnDelete(asked.spec.onDelete, asked.env, observer) };
    const request = { ...asked, spec };
    const found = await this.#withReader(request, (reader) => this.#prepareDelete(reader, request, observer));
    const goal = { spec, owner: request.owner, template: undefined };
    return found ? this.#join({ ...found, goal }, request, observer) : DELETED;
  }

  /** Returns the site if the loop has to finish the delete, and undefined if it is done. */
  async #prepareDelete(
    reader: ClusterReader,
    request: DeleteRequest,
    observer: ProgressObserver,
  ): Promise<Omit<PoolRunRequest, "goal"> | undefined> {
    const { name } = request.spec;
    const pool = await asNovaPool(reader, request);
    const cluster = await (pool ? reader.locate(clusterOf(request), true) : reader.findCluster(clusterOf(request)));
    if (!cluster) {
      await confirmDeleted(reader, request, `cluster ${clusterOf(request)}`);
      const fate = request.spec.onDelete === "retain" ? "is let go as it is" : "counts as deleted";
      observer.notice("warning", `This project has no cluster ${clusterOf(request)}, so pool ${name} ${fate}.`);
      return undefined;
    }
    const readFailure = await rolloutErrorOf(reader.nodesAndJournals());
    this.#stopping.signal.throwIfAborted();
    if (!readFailure) {
      const own = pool ? [pool] : [];
      await reader.cloudView(cluster, own);
      const site: TargetCluster = { cluster, nodes: (await reader.nodesAndJournals()).nodes };
      return { targetCluster: site, novaPools: [...own, ...(await reader.novaPools(cluster))] };
    }
    const { id } = request.owner;
    const isOwn = (group: string): boolean => (this.#owners.get(`${cluster.uuid}/${group}`) ?? id) === id;
    const confirmEmpty = (): Promise<void> => confirmDeleted(reader, request, `server of pool ${name}`);
    const { clock } = this.#adapters;
    await deleteWithoutKubernetes(
      { reader, cluster, pool, kubernetesError: readFailure, isOwn, confirmEmpty, clock },
      request,
      observer,
    );
    return undefined;
  }

  #recordOwner(cluster: Cluster, group: string, id: string): void {
    this.#owners.set(`${cluster.uuid}/${group}`, id);
  }

  #withReader<T>(connectionConfig: ConnectionConfig, work: (reader: ClusterReader) => Promise<T>): Promise<T> {
    return translateAbort(this.#readers.use(connectionConfig, work), this.#stopping.signal);
  }

  async #join(runRequest: PoolRunRequest, connectionConfig: PoolRequest, observer: ProgressObserver): Promise<Outcome> {
    const joining = this.#runs.join({ ...runRequest, connectionConfig, observer });
    const outcome = await translateAbort(joining, this.#stopping.signal).finally(() => this.#readers.invalidate());
    const { cluster } = runRequest.targetCluster;
    const pool = runRequest.novaPools?.find(({ specs }) => specs.length > 0);
    if (cluster && pool?.adopted && !this.#stopping.signal.aborted) {
      await this.#withReader(connectionConfig, (reader) =>
        finalizeAdoptedServers(reader, { cluster, pool, outcome }, observer),
      );
    }
    return outcome;
  }
}
