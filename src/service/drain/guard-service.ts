import { ConfigError, fieldErrorsOf, RolloutError } from "../../lib/errors.ts";
import type { Goal, ProgressObserver, Outcome, DeleteGoal, DrainGoal } from "../../engine/goal.ts";
import { nodeOfServer } from "../../engine/model/server-node-match.ts";
import type { DrainSettings } from "../../config/schema/drain-settings.ts";
import { assertDeleted } from "../connection/cloud-scope.ts";
import type { Adapters, ConnectionConfig } from "../connection/adapters.ts";
import { Connections } from "../connection/connections.ts";
import { catchAsRefusal, requireDone, translateAbort } from "../errors.ts";
import { KeyedMutex } from "../../lib/keyed-mutex.ts";
import type { Reason } from "../../lib/reasons.ts";
import { rolloutErrorOf } from "../../lib/field-errors.ts";
import { chooseOnDelete, kubernetesRequiredError, ON_DELETE_VARIABLE } from "../delete/on-delete.ts";
import type { RunManager, TargetCluster } from "../runs/runs.ts";
import type { NodesAndJournals, ClusterReader } from "../connection/cluster-reader.ts";
import type { ClusterReaderCache } from "../connection/reader-cache.ts";
import { controlPlaneServersOf } from "./control-plane-check.ts";
import { drainControlPlane, warnOfUncheckedControlPlane } from "./control-plane-gate.ts";
import type { DrainSource } from "./drain-sources.ts";
import { GuardTargetObserver } from "./target-observer.ts";
import { guardsWithNodeState, hasLeftoverState, poolOwning, type TargetServers } from "./target-nodes.ts";
import { describeTarget, guardNameOf, type GuardCall, type GuardRequest, type GuardApi } from "./requests.ts";
import { drivers } from "../../drivers/index.ts";

const DONE: Outcome = { kind: "done", journal: undefined, nodes: [] };

/** The owner is the target itself, so that any guard of it may finish or undo what another began. */
const guardGoalFields = (name: string): Pick<Goal, "owner" | "driverRules"> => ({
  owner: { id: name, name, scope: "a DrainGuard" },
  driverRules: drivers.rulesOf(drivers.default),
});

const drainGoalOf = (name: string, { settings: { rollout, hooks }, cannotBeForced }: GuardRequest): DrainGoal => ({
  kind: "drain",
  cannotBeForced,
  spec: { name, rollout, hooks },
  ...guardGoalFields(name),
});

/** A delete that retains the servers takes off what a drain has put on their nodes, and removes its journal. */
const undoGoalOf = (name: string, { rollout, hooks }: DrainSettings): DeleteGoal => ({
  kind: "delete",
  spec: { name, rollout, hooks, onDelete: "retain" },
  ...guardGoalFields(name),
});

const refusalWithoutKubernetes = (error: RolloutError, canBeForced: boolean): ConfigError =>
  canBeForced
    ? kubernetesRequiredError(error, "force, which lets the servers go undrained")
    : new ConfigError(fieldErrorsOf(error));

/** With another cluster's kubeconfig, a server would look empty. */
function assertJoined({ members }: TargetServers, { nodes }: NodesAndJournals, canBeForced: boolean): void {
  const unjoined = members.find((member) => member.status === "running" && !nodeOfServer(member.id, nodes));
  if (!unjoined) return;
  const message =
    `its cluster has no node for server ${unjoined.name}, which is running. Use the kubeconfig of the server's cluster.` +
    (canBeForced ? ` If the server has left that, set ${ON_DELETE_VARIABLE} to force.` : "");
  throw new ConfigError([{ path: "kubeconfig", message, reason: "ClusterMismatch" }]);
}

interface DrainableTarget {
  readonly targetCluster: TargetCluster;
  readonly servers: TargetServers;
}

interface GuardServiceDependencies {
  readonly adapters: Adapters;
  readonly readers: ClusterReaderCache;
  readonly runs: RunManager;
  readonly signal: AbortSignal;
}

/** This runs each guard in the loop of its cluster, which it shares with the pools. */
export class GuardService implements GuardApi {
  readonly #dependencies: GuardServiceDependencies;
  /** The loop takes a name only once at a time, so calls for the same guard queue up here. */
  readonly #guardTurns = new KeyedMutex();
  /** Control-plane nodes drain one after another, so that the check of each sees which are drained already. */
  readonly #controlPlaneTurns = new KeyedMutex();

  constructor(dependencies: GuardServiceDependencies) {
    this.#dependencies = dependencies;
  }

  readonly logIn: GuardApi["logIn"] = (connectionConfig) =>
    this.#withReader(connectionConfig, (reader) => reader.login());

  hasLeftoverState(request: GuardRequest): Promise<boolean> {
    return this.#withReader(
      request,
      async (reader) =>
        !(await rolloutErrorOf(reader.nodesAndJournals())) &&
        hasLeftoverState(guardNameOf(request), await reader.nodesAndJournals()),
    );
  }

  ensureTargetReady(request: GuardRequest, observer: ProgressObserver, signal?: AbortSignal): Promise<void> {
    const call = { request, observer, signal };
    return this.#withTargetObserver(call, async (targetObserver) => {
      const { access, target } = request;
      const { cluster, contents } = await this.#withReader(request, async (reader) => {
        const cluster = access.cluster ? await reader.requireCluster(access.cluster) : undefined;
        if (cluster) await reader.cloudView(cluster);
        return { cluster, contents: await reader.nodesAndJournals() };
      });
      const pool = target.kind === "group" ? poolOwning(target.name, contents) : undefined;
      if (pool !== undefined) {
        throw new RolloutError(
          "OwnershipConflict",
          `Pool ${pool} owns ${describeTarget(target)}, and drains it itself. Run "pulumi state delete" on the NodeGroup.`,
        );
      }
      const { servers, nodes } = await targetObserver.waitUntilReady(cluster);
      warnOfUncheckedControlPlane(request, { servers, nodes }, observer);
      const own = [guardNameOf(request)].filter((name) => hasLeftoverState(name, contents));
      for (const name of new Set([...own, ...guardsWithNodeState(servers, nodes)])) {
        await this.#undo(name, { cluster, nodes }, call);
      }
    });
  }

  async undoDrain(request: GuardRequest, observer: ProgressObserver, signal?: AbortSignal): Promise<void> {
    if (!(await this.hasLeftoverState(request))) return;
    const { nodes } = await this.#withReader(request, (reader) => reader.nodesAndJournals());
    await this.#undo(guardNameOf(request), { cluster: undefined, nodes }, { request, observer, signal });
  }

  async drain(request: GuardRequest, observer: ProgressObserver, signal?: AbortSignal): Promise<Outcome> {
    const call = { request, observer, signal };
    const work = this.#withTargetObserver(call, async (targetObserver, connections) => {
      const onDelete = chooseOnDelete(request.settings.onDelete, request.env, observer);
      if (onDelete === "retain") {
        const target = describeTarget(request.target);
        observer.notice(
          "warning",
          `onDelete is retain, so ${target} is not drained. That does not keep Pulumi from deleting it.`,
          "WorkloadDisruption",
        );
      }
      const found =
        onDelete === "drain" &&
        (await this.#withReader(request, (reader) => this.#prepare(reader, targetObserver, request, observer)));
      if (found === "unreachable") return DONE;
      if (found === "gone" && request.target.kind === "server")
        await targetObserver.confirmServerDeleted(request.target.id);
      if (typeof found !== "object") return this.undoDrain(request, observer, signal).then(() => DONE);
      const { targetCluster, servers } = found;
      const drainSource = targetObserver.drainSource();
      const goal = drainGoalOf(drainSource.name, request);
      const drain = (): Promise<Outcome> => this.#join({ targetCluster, drainSource, goal }, call);
      if (request.callerChecksControlPlane || controlPlaneServersOf(servers, targetCluster.nodes).length === 0)
        return drain();
      const etcd = this.#dependencies.adapters.etcd?.(request, connections.signal);
      return this.#controlPlaneTurns.runExclusive(
        "control plane",
        () => drainControlPlane({ request, servers, targetObserver, etcd, observer }, drain),
        signal,
      );
    });
    return catchAsRefusal(work);
  }

  /** Returns the servers to drain and their cluster, or why there is nothing to drain. */
  async #prepare(
    reader: ClusterReader,
    targetObserver: GuardTargetObserver,
    { access, target, seenIn, cannotBeForced }: GuardRequest,
    observer: ProgressObserver,
  ): Promise<DrainableTarget | "unreachable" | "gone" | "adopted"> {
    const cluster = access.cluster ? await reader.findCluster(access.cluster) : undefined;
    const kubernetesError = await rolloutErrorOf(reader.nodesAndJournals());
    const confirmGone = async (missing: string, reason: Reason): Promise<void> => {
      const remedy = `set ${ON_DELETE_VARIABLE} to force`;
      // With no record of the project, only the target's Nodes can prove that it is gone, and reading them needs
      // Kubernetes.
      if (seenIn ?? kubernetesError) assertDeleted(await reader.login(), { missing, seenIn, remedy });
      observer.notice("warning", `This project has no ${missing}, so there is nothing to drain.`, reason);
    };
    // A server can be drained without its cluster's driver, so a missing cluster alone does not end its drain.
    if (access.cluster && !cluster && (kubernetesError || target.kind === "group")) {
      if (!kubernetesError && target.kind === "group")
        await targetObserver.confirmGroupDeleted(target.name, await reader.nodesAndJournals());
      await confirmGone(`cluster ${access.cluster}`, "ClusterNotFound");
      return "unreachable";
    }
    const servers = await targetObserver.servers(
      cluster,
      kubernetesError ? [] : (await reader.nodesAndJournals()).nodes,
    );
    if (!servers) {
      await confirmGone(describeTarget(target), "UnresolvedReference");
      return kubernetesError ? "unreachable" : "gone";
    }
    if (kubernetesError) throw refusalWithoutKubernetes(kubernetesError, !cannotBeForced);
    const contents = await reader.nodesAndJournals();
    if (cluster) await reader.cloudView(cluster);
    else assertJoined(servers, contents, !cannotBeForced);
    const pool = target.kind === "group" ? poolOwning(target.name, contents) : undefined;
    if (pool === undefined) return { targetCluster: { cluster, nodes: contents.nodes }, servers };
    observer.notice("info", `Pool ${pool} now owns ${describeTarget(target)}, so the guard leaves it alone.`);
    return "adopted";
  }

  async #undo(name: string, targetCluster: TargetCluster, call: GuardCall): Promise<void> {
    const goal = undoGoalOf(name, call.request.settings);
    requireDone(await this.#join({ targetCluster, drainSource: { name }, goal }, call));
    call.observer.notice("info", "Took off the cordons, taints and annotations that an earlier drain had left.");
  }

  async #join(
    work: { targetCluster: TargetCluster; drainSource: DrainSource; goal: Goal },
    { request, observer, signal }: GuardCall,
  ): Promise<Outcome> {
    const { runs, readers } = this.#dependencies;
    const join = (): Promise<Outcome> => runs.join({ ...work, connectionConfig: request, observer, signal });
    try {
      return await this.#translateAborts(this.#guardTurns.runExclusive(work.drainSource.name, join, signal), signal);
    } finally {
      readers.invalidate();
    }
  }

  #translateAborts<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    return translateAbort(translateAbort(work, this.#dependencies.signal), signal);
  }

  #withReader<T>(connectionConfig: ConnectionConfig, work: (reader: ClusterReader) => Promise<T>): Promise<T> {
    return translateAbort(this.#dependencies.readers.use(connectionConfig, work), this.#dependencies.signal);
  }

  async #withTargetObserver<T>(
    call: GuardCall,
    work: (targetObserver: GuardTargetObserver, connections: Connections) => Promise<T>,
  ): Promise<T> {
    const { adapters, signal } = this.#dependencies;
    // The call's signal must not close these. The shared loop reads through them until the goal has left it.
    const connections = new Connections(adapters, call.request, signal);
    const start = async (): Promise<T> => {
      call.signal?.throwIfAborted();
      return work(new GuardTargetObserver(call, connections, adapters.clock), connections);
    };
    try {
      return await this.#translateAborts(start(), call.signal);
    } finally {
      await connections.close();
    }
  }
}
