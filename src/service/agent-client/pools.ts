/** Pools that an agent runs. All of it goes through OpenStack, so it needs no kubeconfig. */
import type { OpenStack } from "../../clients/openstack/index.ts";
import type { ProgressObserver, Outcome } from "../../engine/goal.ts";
import type { Journal } from "../../engine/journal.ts";
import { agentSchema } from "../../config/schema/agent.ts";
import type { Adapters } from "../connection/adapters.ts";
import { catchFieldErrors } from "../../lib/field-errors.ts";
import { catchAsRefusal, translateAbort } from "../errors.ts";
import { chooseOnDelete, ON_DELETE_VARIABLE } from "../delete/on-delete.ts";
import type { ApplyRequest, DeleteRequest, PoolInspection, PoolRequest, PoolApi } from "../requests.ts";
import { buildTemplate } from "../../drivers/index.ts";
import { resolveInCatalog } from "../../drivers/openstack/resolve-template.ts";
import { type MailboxSnapshot, type Mailbox, mailboxOf } from "../../clients/mailbox/mailbox.ts";
import { parseReportedJournal, reportSlot } from "../../clients/mailbox/messages.ts";
import { type RawPoolSettings, requestSettings } from "../../config/agent-settings.ts";
import { resolveClusterId } from "./cluster-id.ts";
import { AgentRequestTracker, NoAnswerError, type AgentRequestOptions } from "./request-tracker.ts";
import { MailboxClient } from "./mailbox-client.ts";
import { jobFor, agentWarnings, noAgentMessage } from "./request-state.ts";
import { openStackClient } from "../../drivers/openstack/client.ts";
import { withReason } from "../../reports/problem.ts";

interface AgentConnection {
  readonly cloud: OpenStack;
  readonly clusterId: string;
  readonly mailbox: Mailbox;
}

function requestSettingsOf({ settings, spec }: PoolRequest): RawPoolSettings {
  if (!settings) throw new Error(`Pool ${spec.name} is for an agent, and its request has no settings.`);
  return requestSettings(settings);
}

/** The agent reports no Magnum labels, so the config's are assumed here. The agent itself detects a change to them. */
const withConfiguredMagnumLabels = (journal: Journal, { spec }: PoolRequest): Journal => ({
  ...journal,
  settled: journal.settled && { ...journal.settled, magnumLabels: spec.magnumLabels },
});

const agentSettingsOf = ({ spec }: PoolRequest): Pick<AgentRequestOptions, "wait" | "timeout"> =>
  spec.agent ?? agentSchema.parse({});

export class AgentPools implements PoolApi {
  readonly #adapters: Adapters;
  readonly #direct: PoolApi;
  readonly #stopping = new AbortController();
  readonly #clouds = new Map<string, Promise<OpenStack>>();
  readonly #mailboxes = new Map<string, Mailbox>();

  /** `direct` does the deletes that need neither Kubernetes nor an agent. */
  constructor(adapters: Adapters, direct: PoolApi) {
    this.#adapters = adapters;
    this.#direct = direct;
  }

  readonly inspectPool = (request: PoolRequest): Promise<PoolInspection | undefined> =>
    translateAbort(this.#inspect(request), this.#stopping.signal);

  readonly applyPool = (
    request: ApplyRequest,
    observer: ProgressObserver,
    callSignal?: AbortSignal,
  ): Promise<Outcome> =>
    this.#orRefusal(callSignal, async (signal) => {
      const { owner, imageId, dependents = [], replace } = request;
      if (replace) {
        const message = 'cannot carry a "replace". Run it with a kubeconfig, and a spec without this key.';
        return { kind: "refused", fieldErrors: [{ path: "agent", message, reason: "AgentRefused" }] };
      }
      const summaries = dependents.map((summary) => ({ ...requestSettings({ ...summary }), name: summary.name }));
      const options = {
        action: "apply",
        owner,
        imageId,
        followers: summaries,
        returnsWhenHeld: request.spec.rollout.whenHeld === "return",
        settings: requestSettingsOf(request),
      } as const;
      const isControlPlane = request.spec.controlPlane !== undefined;
      return this.#send(request, { ...agentSettingsOf(request), ...options, isControlPlane }, observer, signal);
    });

  readonly deletePool = (
    request: DeleteRequest,
    observer: ProgressObserver,
    callSignal?: AbortSignal,
  ): Promise<Outcome> =>
    this.#orRefusal(callSignal, async (signal) => {
      if (await this.#isClusterGone(request)) return this.#direct.deletePool(request, observer, signal);
      const onDelete = chooseOnDelete(request.spec.onDelete, request.env, observer);
      const settings = { ...requestSettingsOf(request), onDelete };
      // Once the pool has left the state, no later run could report how its delete ended.
      const options = { action: "delete", owner: request.owner, followers: [], settings, wait: true } as const;
      try {
        return await this.#send(request, { ...agentSettingsOf(request), ...options }, observer, signal);
      } catch (error) {
        if (!(error instanceof NoAnswerError)) throw error;
        if (onDelete === "drain") {
          const advice = `set ${ON_DELETE_VARIABLE} to force (remove the servers undrained) or retain (leave them running)`;
          throw new NoAnswerError("WaitingForAgent", `${error.message}\nIf the agent is gone for good, ${advice}.`);
        }
        observer.notice("warning", error.message, error.reason);
        return this.#direct.deletePool({ ...request, spec: { ...request.spec, onDelete } }, observer, signal);
      }
    });

  /** The agent goes on with whatever it has taken up. */
  readonly shutdown = async (): Promise<void> => {
    this.#stopping.abort();
    await Promise.allSettled([...this.#clouds.values()].map(async (cloud) => (await cloud).close()));
  };

  async #inspect(request: PoolRequest): Promise<PoolInspection | undefined> {
    if (request.clusterId !== undefined && (await this.#isClusterGone(request))) return undefined;
    const { name } = request.spec;
    const { cloud, clusterId, mailbox } = await this.#connect(request);
    const snapshot = await mailbox.read();
    const view = snapshot?.get(reportSlot(name))?.view;
    const journal = parseReportedJournal(name, view);
    const templateRequest = { ...request, journal: journal && withConfiguredMagnumLabels(journal, request) };
    const { value, fieldErrors } = await catchFieldErrors(
      resolveInCatalog(cloud.catalog, templateRequest, buildTemplate, () => Promise.resolve(cloud)),
    );
    const { nodes = [], drift = [], imageDrift, nodesDown } = view ?? {};
    return {
      clusterId,
      imageId: value?.template.imageId,
      image: value?.template,
      fieldErrors,
      journal,
      nodes,
      drift,
      nodesDown,
      imageDrift: value?.template.imageId === journal?.settled?.imageId ? imageDrift : undefined,
      members: [],
      ...this.#syncStatus(request, snapshot),
    };
  }

  #syncStatus(
    request: PoolRequest,
    snapshot: MailboxSnapshot | undefined,
  ): Pick<PoolInspection, "upToDate" | "agentWarnings"> {
    // A missing agent is no error, as this very update may be about to install it.
    if (!snapshot)
      return {
        upToDate: false,
        agentWarnings: [withReason(noAgentMessage(request.access.cluster), "WaitingForAgent")],
      };
    const { name } = request.spec;
    const isDone = jobFor(snapshot, name, "apply", requestSettingsOf(request))?.result?.kind === "done";
    return {
      upToDate: isDone && snapshot.get(reportSlot(name))?.view?.upToDate === true,
      agentWarnings: agentWarnings(snapshot, name, this.#adapters.clock.now(), agentSettingsOf(request).timeout),
    };
  }

  async #send(
    request: PoolRequest,
    options: Omit<AgentRequestOptions, "cluster" | "pool">,
    observer: ProgressObserver,
    signal: AbortSignal,
  ): Promise<Outcome> {
    signal.throwIfAborted();
    const client = new MailboxClient((await this.#connect(request)).mailbox, this.#adapters.clock, signal);
    return new AgentRequestTracker(
      { ...options, cluster: request.access.cluster, pool: request.spec.name },
      client,
      observer,
    ).run();
  }

  async #isClusterGone(request: PoolRequest): Promise<boolean> {
    const { spec, access, clusterId = access.cluster } = request;
    return !spec.nova && !(await (await this.#cloud(request)).findCluster(clusterId));
  }

  async #connect(request: PoolRequest): Promise<AgentConnection> {
    const { spec, access } = request;
    const cloud = await this.#cloud(request);
    const clusterId = await resolveClusterId(cloud, request.clusterId ?? access.cluster, spec.nova !== undefined);
    const key = JSON.stringify([access.cloud, access.region, clusterId]);
    const mailbox = this.#mailboxes.get(key) ?? mailboxOf(cloud, clusterId);
    this.#mailboxes.set(key, mailbox);
    return { cloud, clusterId, mailbox };
  }

  #cloud(request: PoolRequest): Promise<OpenStack> {
    const { access, env, cwd } = request;
    const key = JSON.stringify([access.cloud, access.region, cwd, env]);
    const opening =
      this.#clouds.get(key) ??
      this.#adapters.openClient(openStackClient, request, this.#stopping.signal).catch((error: unknown) => {
        this.#clouds.delete(key);
        throw error;
      });
    this.#clouds.set(key, opening);
    return opening;
  }

  #orRefusal(callSignal: AbortSignal | undefined, work: (signal: AbortSignal) => Promise<Outcome>): Promise<Outcome> {
    const signal = AbortSignal.any([this.#stopping.signal, ...(callSignal ? [callSignal] : [])]);
    return catchAsRefusal(translateAbort(work(signal), signal));
  }
}
