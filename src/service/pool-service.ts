import type { NovaPool } from "../drivers/nova/pool.ts";
import { isSameShape } from "../engine/model/generation.ts";
import type { Observer, Outcome } from "../engine/goal.ts";
import type { Journal, Shape } from "../engine/journal.ts";
import type { CloudView } from "../engine/model/cloud.ts";
import type { Node } from "../engine/model/cluster.ts";
import { assertGone } from "./connection/cloud-scope.ts";
import type { Adapters, Place } from "./connection/adapters.ts";
import { deleteBlind } from "./delete/without-kubernetes.ts";
import type { Cluster } from "./connection/cluster-identity.ts";
import { driftOf, hasSurplus, membersOf, nodeNamesOf } from "./status/drift.ts";
import { orFaults, orRefusal, together, troubleIn, unlessStopped } from "./errors.ts";
import { Guardian } from "./drain/guard-service.ts";
import type { Guards } from "./drain/requests.ts";
import { lookAfterAdopted } from "../drivers/nova/adoption-cleanup.ts";
import { novaPoolOf } from "../drivers/nova/journaled-pools.ts";
import { prepareNova } from "../drivers/nova/preflight.ts";
import { chooseOnDelete, ON_DELETE_VARIABLE } from "./delete/on-delete.ts";
import type { ApplyRequest, DeleteRequest, Inspection, Logins, PoolRequest, Pools } from "./requests.ts";
import { type Participant, Runs, type Site } from "./runs/runs.ts";
import { journalOf, poolsToAvoid, type Resolved, resolveShape } from "./resolve-template.ts";
import type { Contents, Survey } from "./connection/cluster-reader.ts";
import { Surveys } from "./connection/reader-cache.ts";

const DELETED: Outcome = { kind: "done", journal: undefined, nodes: [] };

const clusterOf = ({ clusterId, access }: PoolRequest): string => clusterId ?? access.cluster;

/** None if Kubernetes is out of reach, so that a bad image or cluster is reported beside that fault. */
const journalsIn = async (survey: Survey): Promise<Contents["journals"]> =>
  (await survey.contents().catch(() => undefined))?.journals ?? new Map<string, string>();

const asNovaPool = async (survey: Survey, { spec }: PoolRequest): Promise<NovaPool | undefined> =>
  novaPoolOf(spec, await journalsIn(survey));

async function reach(survey: Survey, request: PoolRequest): Promise<[Cluster, CloudView, Contents]> {
  const pool = await asNovaPool(survey, request);
  const cluster = pool ? survey.locate(clusterOf(request), true) : survey.requireCluster(clusterOf(request));
  return together([cluster, cluster.then((found) => survey.view(found, pool && [pool])), survey.contents()]);
}

const resolve = async (survey: Survey, request: PoolRequest): Promise<Resolved> =>
  resolveShape(survey, request, await journalsIn(survey));

/** Nova servers outlive their cluster. Any trouble with the lookup comes up again later, beside the other faults. */
async function hasLostItsCluster(survey: Survey, request: PoolRequest): Promise<boolean> {
  const { clusterId } = request;
  if (clusterId === undefined || (await asNovaPool(survey, request))) return false;
  return (await survey.findCluster(clusterId).catch(() => clusterId)) === undefined;
}

/** With `retain` the servers are meant to stay, so the pool may be forgotten whether or not they are gone. */
async function confirmGone(survey: Survey, request: DeleteRequest, missing: string): Promise<void> {
  if (request.spec.onDelete === "retain") return;
  const wayOut = `set ${ON_DELETE_VARIABLE} to retain, which only forgets the pool`;
  assertGone(await survey.login(), { missing, seenIn: request.seenIn, wayOut });
}

type Standing = Pick<Inspection, "upToDate" | "drift" | "nodes" | "members">;

const NO_STANDING: Standing = { upToDate: false, drift: [], nodes: [], members: [] };

const standingOf = (journal: Journal, shape: Shape | undefined, view: CloudView, nodes: readonly Node[]): Standing => ({
  upToDate: !!shape && !journal.operation && isSameShape(journal.settled, shape) && !hasSurplus(journal, view, nodes),
  drift: driftOf(journal, view, nodes),
  nodes: nodeNamesOf(journal, view, nodes),
  members: membersOf(journal, view, nodes),
});

type Ticket = Pick<Participant, "site" | "goal" | "novaPools">;

/** Takes pools from their specs to the loop of their cluster. */
export class Connector implements Pools, Logins {
  readonly guards: Guards;
  readonly #adapters: Adapters;
  readonly #stopping = new AbortController();
  readonly #surveys: Surveys;
  readonly #runs: Runs;
  /** Owner ids by "cluster uuid/group". A rename or a replacement hands groups over, and then deletes their old owner. */
  readonly #owners = new Map<string, string>();

  constructor(adapters: Adapters, lingerMs = 0) {
    this.#adapters = adapters;
    this.#surveys = new Surveys(adapters, this.#stopping.signal, lingerMs);
    this.#runs = new Runs(adapters, this.#stopping.signal);
    this.guards = new Guardian({ adapters, surveys: this.#surveys, runs: this.#runs, signal: this.#stopping.signal });
  }

  readonly inspectPool = (request: PoolRequest): Promise<Inspection | undefined> =>
    this.#look(request, async (survey) => {
      if (await hasLostItsCluster(survey, request)) return undefined;
      const [reaching, resolving] = [reach(survey, request), resolve(survey, request)];
      const [trouble] = await Promise.allSettled([reaching, resolving]);
      if (trouble.status === "rejected") await together([reaching, resolving]);
      const [[cluster, view, { nodes, journals }], { value, faults }] = await Promise.all([
        reaching,
        orFaults(resolving),
      ]);
      const nova = value && (await orFaults(prepareNova(survey, cluster, { ...request, shape: value.shape })));
      const journal = journalOf(request.spec.name, journals);
      for (const { group } of journal?.generations ?? []) this.#noteOwner(cluster, group, journal?.owner.id ?? "");
      return {
        clusterId: cluster.uuid,
        imageId: value?.shape.imageId,
        faults: nova?.faults ?? faults,
        journal,
        ...(journal ? standingOf(journal, value?.shape, view, nodes) : NO_STANDING),
      };
    });

  readonly logIn: Logins["logIn"] = (place) => this.#look(place, (survey) => survey.login());

  readonly applyPool: Pools["applyPool"] = (request, observer) => orRefusal(this.#apply(request, observer));

  readonly deletePool: Pools["deletePool"] = (request, observer) => orRefusal(this.#delete(request, observer));

  readonly shutdown = async (): Promise<void> => {
    this.#stopping.abort();
    this.#surveys.expire();
    await this.#runs.allClosed();
  };

  async #apply(request: ApplyRequest, observer: Observer): Promise<Outcome> {
    const { spec, owner, followers = [], replace } = request;
    const { cluster, nova, ...ticket } = await this.#look(request, async (survey) => {
      const [[cluster, , { nodes, journals }], resolved] = await together([
        reach(survey, request),
        resolve(survey, request),
      ]);
      const avoid = await poolsToAvoid(survey, followers, journals);
      const nova = await prepareNova(survey, cluster, { ...request, shape: resolved.shape });
      const novaPools = [...(nova ? [nova.pool] : []), ...(await survey.novaPools(cluster))];
      const goal = {
        spec,
        owner,
        ...resolved,
        cannotBootSettled: resolved.cannotBootSettled ?? nova?.cannotBootSettled,
        avoid,
        ...(replace && { replace }),
        ...(request.previous && { existed: true }),
      };
      return { cluster, nova, site: { cluster, nodes }, goal, novaPools };
    });
    for (const warning of nova?.warnings ?? []) observer.notice("warning", warning);
    const outcome = await this.#join(ticket, request, observer);
    const journal = outcome.kind === "refused" ? undefined : outcome.journal;
    for (const { group } of journal?.generations ?? []) this.#noteOwner(cluster, group, owner.id);
    return outcome;
  }

  async #delete(asked: DeleteRequest, observer: Observer): Promise<Outcome> {
    const spec = { ...asked.spec, onDelete: chooseOnDelete(asked.spec.onDelete, asked.env, observer) };
    const request = { ...asked, spec };
    const found = await this.#look(request, (survey) => this.#prepareDelete(survey, request, observer));
    const goal = { spec, owner: request.owner, shape: undefined };
    return found ? this.#join({ ...found, goal }, request, observer) : DELETED;
  }

  /** Returns the site if the loop has to finish the delete, and undefined if it is done. */
  async #prepareDelete(
    survey: Survey,
    request: DeleteRequest,
    observer: Observer,
  ): Promise<Omit<Ticket, "goal"> | undefined> {
    const { name } = request.spec;
    const pool = await asNovaPool(survey, request);
    const cluster = await (pool ? survey.locate(clusterOf(request), true) : survey.findCluster(clusterOf(request)));
    if (!cluster) {
      await confirmGone(survey, request, `cluster ${clusterOf(request)}`);
      const fate = request.spec.onDelete === "retain" ? "is let go as it is" : "counts as deleted";
      observer.notice("warning", `This project has no cluster ${clusterOf(request)}, so pool ${name} ${fate}.`);
      return undefined;
    }
    const trouble = await troubleIn(survey.contents());
    this.#stopping.signal.throwIfAborted();
    if (!trouble) {
      const own = pool ? [pool] : [];
      await survey.view(cluster, own);
      const site: Site = { cluster, nodes: (await survey.contents()).nodes };
      return { site, novaPools: [...own, ...(await survey.novaPools(cluster))] };
    }
    const { id } = request.owner;
    const isOwn = (group: string): boolean => (this.#owners.get(`${cluster.uuid}/${group}`) ?? id) === id;
    const confirmEmpty = (): Promise<void> => confirmGone(survey, request, `server of pool ${name}`);
    const { clock } = this.#adapters;
    await deleteBlind({ survey, cluster, pool, trouble, isOwn, confirmEmpty, clock }, request, observer);
    return undefined;
  }

  #noteOwner(cluster: Cluster, group: string, id: string): void {
    this.#owners.set(`${cluster.uuid}/${group}`, id);
  }

  #look<T>(place: Place, work: (survey: Survey) => Promise<T>): Promise<T> {
    return unlessStopped(this.#surveys.use(place, work), this.#stopping.signal);
  }

  async #join(ticket: Ticket, place: PoolRequest, observer: Observer): Promise<Outcome> {
    const joining = this.#runs.join({ ...ticket, place, observer });
    const outcome = await unlessStopped(joining, this.#stopping.signal).finally(() => this.#surveys.expire());
    const { cluster } = ticket.site;
    const pool = ticket.novaPools?.find(({ specs }) => specs.length > 0);
    if (cluster && pool?.adopted && !this.#stopping.signal.aborted) {
      await this.#look(place, (survey) => lookAfterAdopted(survey, { cluster, pool, outcome }, observer));
    }
    return outcome;
  }
}
