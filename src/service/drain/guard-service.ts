import { ConfigError, RolloutError } from "../../lib/errors.ts";
import type { Goal, Observer, Outcome } from "../../engine/goal.ts";
import { parsePool } from "../../config/schema/pool.ts";
import { assertGone } from "../connection/cloud-scope.ts";
import type { Adapters, Place } from "../connection/adapters.ts";
import { Connections } from "../connection/connections.ts";
import { orRefusal, requireDone, troubleIn, unlessStopped } from "../errors.ts";
import { chooseOnDelete, needsKubernetes, ON_DELETE_VARIABLE } from "../delete/on-delete.ts";
import type { Runs, Site } from "../runs/runs.ts";
import type { Contents, Survey } from "../connection/cluster-reader.ts";
import type { Surveys } from "../connection/reader-cache.ts";
import type { Cover } from "./drain-only-driver.ts";
import { Lookout } from "./target-observer.ts";
import { guardsThatMarked, hasTraces, nodeOf, poolOwning, type Servers } from "./target-nodes.ts";
import { describeTarget, guardNameOf, type GuardRequest, type Guards } from "./requests.ts";

const DONE: Outcome = { kind: "done", journal: undefined, nodes: [] };

/** The owner is the target itself, so that any guard of it may finish or undo what another began. */
function goalOf(name: string, settings: GuardRequest["settings"], drainOnly: boolean): Goal {
  const blank = parsePool(name, { image: "none", flavor: "none", size: 0 });
  const spec = { ...blank, ...settings, onDelete: drainOnly ? "drain" : "retain" } as const;
  return { spec, owner: { id: name, name, scope: "a DrainGuard" }, shape: undefined, drainOnly };
}

/** With another cluster's kubeconfig, a server would look empty. */
function assertJoined({ members }: Servers, { nodes }: Contents): void {
  const stranger = members.find((member) => member.status === "running" && !nodeOf(member, nodes));
  if (!stranger) return;
  const message =
    `its cluster has no node for server ${stranger.name}, which is running. Use the kubeconfig of the server's ` +
    `cluster. If the server has left that, set ${ON_DELETE_VARIABLE} to force.`;
  throw new ConfigError([{ path: "kubeconfig", message }]);
}

interface Shared {
  readonly adapters: Adapters;
  readonly surveys: Surveys;
  readonly runs: Runs;
  readonly signal: AbortSignal;
}

/** Takes guards to the loop of their cluster, which they share with its pools. */
export class Guardian implements Guards {
  readonly #shared: Shared;
  /** By guard name: the loop takes a name once at a time. */
  readonly #turns = new Map<string, Promise<unknown>>();

  constructor(shared: Shared) {
    this.#shared = shared;
  }

  readonly logIn: Guards["logIn"] = (place) => this.#look(place, (survey) => survey.login());

  hasTraces(request: GuardRequest): Promise<boolean> {
    return this.#look(
      request,
      async (survey) =>
        !(await troubleIn(survey.contents())) && hasTraces(guardNameOf(request), await survey.contents()),
    );
  }

  admit(request: GuardRequest, observer: Observer): Promise<void> {
    return this.#withLookout(request, observer, async (lookout) => {
      const { access, target } = request;
      const { cluster, contents } = await this.#look(request, async (survey) => {
        const cluster = access.cluster ? await survey.requireCluster(access.cluster) : undefined;
        if (cluster) await survey.view(cluster);
        return { cluster, contents: await survey.contents() };
      });
      const pool = target.kind === "group" ? poolOwning(target.name, contents) : undefined;
      if (pool !== undefined) {
        throw new RolloutError(
          `Pool ${pool} owns ${describeTarget(target)}, and drains it itself. Run "pulumi state delete" on the NodeGroup.`,
        );
      }
      const { servers, nodes } = await lookout.untilReady(cluster);
      const own = [guardNameOf(request)].filter((name) => hasTraces(name, contents));
      for (const name of new Set([...own, ...guardsThatMarked(servers, nodes)])) {
        await this.#undo(name, { cluster, nodes }, request, observer);
      }
    });
  }

  async release(request: GuardRequest, observer: Observer): Promise<void> {
    if (!(await this.hasTraces(request))) return;
    const { nodes } = await this.#look(request, (survey) => survey.contents());
    await this.#undo(guardNameOf(request), { cluster: undefined, nodes }, request, observer);
  }

  async drain(request: GuardRequest, observer: Observer): Promise<Outcome> {
    const work = this.#withLookout(request, observer, async (lookout) => {
      const onDelete = chooseOnDelete(request.settings.onDelete, request.env, observer);
      if (onDelete === "retain") {
        const target = describeTarget(request.target);
        observer.notice(
          "warning",
          `onDelete is retain, so ${target} is not drained. That does not keep Pulumi from deleting it.`,
        );
      }
      const site =
        onDelete === "drain" &&
        (await this.#look(request, (survey) => this.#prepare(survey, lookout, request, observer)));
      if (site === "unreachable") return DONE;
      if (site === "gone" && request.target.kind === "server") await lookout.confirmGone(request.target.id);
      if (typeof site !== "object") return this.release(request, observer).then(() => DONE);
      const cover = await lookout.cover();
      return this.#join({ site, cover, goal: goalOf(cover.name, request.settings, true) }, request, observer);
    });
    return orRefusal(work);
  }

  /** Returns where to drain, or why there is nothing to. */
  async #prepare(
    survey: Survey,
    lookout: Lookout,
    { access, target, seenIn }: GuardRequest,
    observer: Observer,
  ): Promise<Site | "unreachable" | "gone" | "adopted"> {
    const cluster = access.cluster ? await survey.findCluster(access.cluster) : undefined;
    const trouble = await troubleIn(survey.contents());
    const gone = async (missing: string): Promise<void> => {
      const wayOut = `set ${ON_DELETE_VARIABLE} to force`;
      // With no record of the project, the target's Nodes are the proof, and they take Kubernetes.
      if (seenIn ?? trouble) assertGone(await survey.login(), { missing, seenIn, wayOut });
      observer.notice("warning", `This project has no ${missing}, so there is nothing to drain.`);
    };
    // A server can be drained without Magnum, so for one it takes more than a missing cluster.
    if (access.cluster && !cluster && (trouble || target.kind === "group")) {
      if (!trouble && target.kind === "group") await lookout.confirmGroupGone(target.name, await survey.contents());
      await gone(`cluster ${access.cluster}`);
      return "unreachable";
    }
    const servers = await lookout.servers(cluster, trouble ? [] : (await survey.contents()).nodes);
    if (!servers) {
      await gone(describeTarget(target));
      return trouble ? "unreachable" : "gone";
    }
    if (trouble) throw needsKubernetes(trouble, "force, which lets the servers go undrained");
    const contents = await survey.contents();
    if (cluster) await survey.view(cluster);
    else assertJoined(servers, contents);
    const pool = target.kind === "group" ? poolOwning(target.name, contents) : undefined;
    if (pool === undefined) return { cluster, nodes: contents.nodes };
    observer.notice("info", `Pool ${pool} now owns ${describeTarget(target)}, so the guard leaves it alone.`);
    return "adopted";
  }

  async #undo(name: string, site: Site, request: GuardRequest, observer: Observer): Promise<void> {
    const goal = goalOf(name, request.settings, false);
    const outcome = await this.#join({ site, cover: { name }, goal }, request, observer);
    requireDone(outcome);
    observer.notice("info", "Took off the cordons and marks that an earlier drain had left.");
  }

  async #join(
    part: { site: Site; cover: Cover; goal: Goal },
    place: GuardRequest,
    observer: Observer,
  ): Promise<Outcome> {
    const { runs, surveys, signal } = this.#shared;
    const join = (): Promise<Outcome> => runs.join({ ...part, place, observer });
    const turn = this.#turns.get(part.cover.name)?.then(join, join) ?? join();
    this.#turns.set(part.cover.name, turn);
    try {
      return await unlessStopped(turn, signal);
    } finally {
      surveys.expire();
    }
  }

  #look<T>(place: Place, work: (survey: Survey) => Promise<T>): Promise<T> {
    return unlessStopped(this.#shared.surveys.use(place, work), this.#shared.signal);
  }

  async #withLookout<T>(request: GuardRequest, observer: Observer, work: (lookout: Lookout) => Promise<T>): Promise<T> {
    const { adapters, signal } = this.#shared;
    const connections = new Connections(adapters, request, signal);
    try {
      return await unlessStopped(work(new Lookout(request, connections, adapters.clock, observer)), signal);
    } finally {
      await connections.close();
    }
  }
}
