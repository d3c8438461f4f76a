import type { MagnumCluster } from "../openstack/index.ts";
import { isSameShape } from "../rollout/generation.ts";
import type { Goal, Observer, Outcome } from "../rollout/goal.ts";
import type { CloudView } from "../rollout/model/cloud.ts";
import type { Adapters } from "./adapters.ts";
import { removeGroups } from "./cloud-only.ts";
import { driftOf, membersOf, nodeNamesOf } from "./drift.ts";
import { orFaults, together, troubleIn, unlessStopped } from "./faults.ts";
import { Guardian } from "./guard/guardian.ts";
import type { Guards } from "./guard/request.ts";
import { chooseOnDelete, needsKubernetes } from "./on-delete.ts";
import type { ApplyRequest, DeleteRequest, Inspection, PoolRequest, Pools } from "./request.ts";
import { Runs, type Site } from "./runs.ts";
import { journalOf, poolsToAvoid, type Resolved, resolveShape } from "./shape.ts";
import type { Contents, Survey } from "./survey.ts";
import { Surveys } from "./surveys.ts";

const DELETED: Outcome = { kind: "done", journal: undefined, nodes: [] };

const clusterOf = ({ clusterId, access }: PoolRequest): string => clusterId ?? access.cluster;

async function reach(survey: Survey, request: PoolRequest): Promise<[MagnumCluster, CloudView, Contents]> {
  const cluster = survey.requireCluster(clusterOf(request));
  return together([cluster, cluster.then((found) => survey.view(found)), survey.contents()]);
}

/** Goes on without the journal if Kubernetes is out of reach, so that a bad image is reported beside that fault. */
async function resolve(survey: Survey, request: PoolRequest): Promise<Resolved> {
  const contents = await survey.contents().catch(() => undefined);
  return resolveShape(survey, request, contents?.journals ?? new Map<string, string>());
}

/** Takes pools from their specs to the loop of their cluster. */
export class Connector implements Pools {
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
      // Any trouble with the lookup comes up again below, beside the other faults.
      const isGone = async (id: string): Promise<boolean> =>
        (await survey.findCluster(id).catch(() => id)) === undefined;
      if (request.clusterId !== undefined && (await isGone(request.clusterId))) return undefined;
      const [reaching, resolving] = [reach(survey, request), resolve(survey, request)];
      const [trouble] = await Promise.allSettled([reaching, resolving]);
      if (trouble.status === "rejected") await together([reaching, resolving]);
      const [[cluster, view, { nodes, journals }], { value, faults }] = await Promise.all([
        reaching,
        orFaults(resolving),
      ]);
      const journal = journalOf(request.spec.name, journals);
      for (const { group } of journal?.generations ?? []) this.#noteOwner(cluster, group, journal?.owner.id ?? "");
      return {
        clusterId: cluster.uuid,
        imageId: value?.shape.imageId,
        faults,
        journal,
        upToDate: !!value && !!journal && !journal.operation && isSameShape(journal.settled, value.shape),
        drift: journal ? driftOf(journal, view, nodes) : [],
        nodes: journal ? nodeNamesOf(journal, view, nodes) : [],
        members: journal ? membersOf(journal, view, nodes) : [],
      };
    });

  readonly applyPool = (request: ApplyRequest, observer: Observer): Promise<Outcome> =>
    this.#orRefusal(async () => {
      const { spec, owner, followers = [], replace } = request;
      const { site, goal } = await this.#look(request, async (survey) => {
        const [[cluster, , { nodes, journals }], resolved] = await together([
          reach(survey, request),
          resolve(survey, request),
        ]);
        const avoid = await poolsToAvoid(survey, followers, journals);
        return { site: { cluster, nodes }, goal: { spec, owner, ...resolved, avoid, ...(replace && { replace }) } };
      });
      const outcome = await this.#join(site, request, goal, observer);
      const journal = outcome.kind === "refused" ? undefined : outcome.journal;
      for (const { group } of journal?.generations ?? []) this.#noteOwner(site.cluster, group, owner.id);
      return outcome;
    });

  readonly deletePool = (asked: DeleteRequest, observer: Observer): Promise<Outcome> =>
    this.#orRefusal(async () => {
      const spec = { ...asked.spec, onDelete: chooseOnDelete(asked.spec.onDelete, asked.env, observer) };
      const request = { ...asked, spec };
      const site = await this.#look(request, (survey) => this.#prepareDelete(survey, request, observer));
      return site ? this.#join(site, request, { spec, owner: request.owner, shape: undefined }, observer) : DELETED;
    });

  readonly shutdown = async (): Promise<void> => {
    this.#stopping.abort();
    this.#surveys.expire();
    await this.#runs.allClosed();
  };

  /** Returns the site if the loop has to finish the delete, and undefined if it is done. */
  async #prepareDelete(survey: Survey, request: DeleteRequest, observer: Observer): Promise<Site | undefined> {
    const { name, onDelete } = request.spec;
    const cluster = await survey.findCluster(clusterOf(request));
    if (!cluster) {
      observer.notice(
        "warning",
        `This project has no cluster ${clusterOf(request)}, so pool ${name} counts as deleted.`,
      );
      return undefined;
    }
    const trouble = await troubleIn(survey.contents());
    this.#stopping.signal.throwIfAborted();
    if (!trouble) {
      await survey.view(cluster);
      return { cluster, nodes: (await survey.contents()).nodes };
    }
    // Only the journal could then tell which servers to remove.
    if (!request.groups && onDelete !== "retain") {
      throw needsKubernetes(
        trouble,
        `retain, and remove the pool's node groups with "openstack coe nodegroup"`,
        onDelete,
      );
    }
    if (onDelete === "drain") {
      throw needsKubernetes(trouble, "force (remove the servers undrained) or retain (leave them running)");
    }
    observer.notice(
      "warning",
      `Pool ${name} is deleted without Kubernetes, so no hook runs and its record stays behind. ` +
        `If the cluster lives on, run "kubectl delete configmap -n kube-system node-rollout-${name}".\n${trouble.message}`,
    );
    if (onDelete === "force") {
      const { id } = request.owner;
      const groups = (request.groups ?? []).filter(
        (group) => (this.#owners.get(`${cluster.uuid}/${group}`) ?? id) === id,
      );
      await removeGroups(
        { pool: name, groups, driver: await survey.driver(cluster), clock: this.#adapters.clock },
        observer,
      );
    }
    return undefined;
  }

  #noteOwner(cluster: MagnumCluster, group: string, id: string): void {
    this.#owners.set(`${cluster.uuid}/${group}`, id);
  }

  #look<T>(request: PoolRequest, work: (survey: Survey) => Promise<T>): Promise<T> {
    return unlessStopped(this.#surveys.use(request, work), this.#stopping.signal);
  }

  async #join(site: Site, place: PoolRequest, goal: Goal, observer: Observer): Promise<Outcome> {
    try {
      return await unlessStopped(this.#runs.join({ site, place, goal, observer }), this.#stopping.signal);
    } finally {
      this.#surveys.expire();
    }
  }

  async #orRefusal(work: () => Promise<Outcome>): Promise<Outcome> {
    const { value, faults } = await orFaults(work());
    return value ?? { kind: "refused", faults };
  }
}
