/** Pools that an agent runs. All of it goes through OpenStack, so it needs no kubeconfig. */
import type { OpenStack } from "../../clients/openstack/index.ts";
import type { Observer, Outcome } from "../../engine/goal.ts";
import { type Journal, serializeJournal } from "../../engine/journal.ts";
import { agentSchema } from "../../config/schema/agent.ts";
import type { Adapters } from "../../service/connection/adapters.ts";
import { orFaults, orRefusal, unlessStopped } from "../../service/errors.ts";
import { chooseOnDelete, ON_DELETE_VARIABLE } from "../../service/delete/on-delete.ts";
import type { ApplyRequest, DeleteRequest, Inspection, PoolRequest, Pools } from "../../service/requests.ts";
import { resolveShape } from "../../service/resolve-template.ts";
import { type Mail, type Mailbox, mailboxOf } from "../channel/mailbox.ts";
import { journalIn, reportSlot } from "../channel/messages.ts";
import { type Settings, travelling } from "../channel/settings.ts";
import { clusterIdOf } from "./cluster-id.ts";
import { Errand, NoAnswerError, type Wish } from "./request-tracker.ts";
import { Line } from "./mailbox-client.ts";
import { jobFor, newsOf, noAgent } from "./request-state.ts";

interface Reach {
  readonly cloud: OpenStack;
  readonly clusterId: string;
  readonly mailbox: Mailbox;
}

function sentOf({ settings, spec }: PoolRequest): Settings {
  if (!settings) throw new Error(`Pool ${spec.name} is for an agent, and its request has no settings.`);
  return travelling(settings);
}

/** The agent reports no Magnum labels. Taking them for the config's leaves a change of them to the agent's own check. */
const relabelled = (journal: Journal, { spec }: PoolRequest): Journal => ({
  ...journal,
  settled: journal.settled && { ...journal.settled, magnumLabels: spec.magnumLabels },
});

const agentOf = ({ spec }: PoolRequest): Pick<Wish, "wait" | "timeout"> => spec.agent ?? agentSchema.parse({});

export class AgentPools implements Pools {
  readonly #adapters: Adapters;
  readonly #direct: Pools;
  readonly #stopping = new AbortController();
  readonly #clouds = new Map<string, Promise<OpenStack>>();
  readonly #mailboxes = new Map<string, Mailbox>();

  /** `direct` does the deletes that need neither Kubernetes nor an agent. */
  constructor(adapters: Adapters, direct: Pools) {
    this.#adapters = adapters;
    this.#direct = direct;
  }

  readonly inspectPool = (request: PoolRequest): Promise<Inspection | undefined> =>
    unlessStopped(this.#inspect(request), this.#stopping.signal);

  readonly applyPool = (request: ApplyRequest, observer: Observer): Promise<Outcome> =>
    this.#orRefusal(async () => {
      const { owner, imageId, followers = [], replace } = request;
      if (replace) {
        const message = 'cannot carry a "replace". Run it with a kubeconfig, and a spec without this key.';
        return { kind: "refused", faults: [{ path: "agent", message }] };
      }
      const sketches = followers.map((sketch) => ({ ...travelling({ ...sketch }), name: sketch.name }));
      const wish = { action: "apply", owner, imageId, followers: sketches, settings: sentOf(request) } as const;
      const isControlPlane = request.spec.controlPlane !== undefined;
      return this.#send(request, { ...agentOf(request), ...wish, isControlPlane }, observer);
    });

  readonly deletePool = (request: DeleteRequest, observer: Observer): Promise<Outcome> =>
    this.#orRefusal(async () => {
      if (await this.#isGone(request)) return this.#direct.deletePool(request, observer);
      const onDelete = chooseOnDelete(request.spec.onDelete, request.env, observer);
      const settings = { ...sentOf(request), onDelete };
      // Once the pool has left the state, no later run could report how its delete ended.
      const wish = { action: "delete", owner: request.owner, followers: [], settings, wait: true } as const;
      try {
        return await this.#send(request, { ...agentOf(request), ...wish }, observer);
      } catch (error) {
        if (!(error instanceof NoAnswerError)) throw error;
        if (onDelete === "drain") {
          const way = `set ${ON_DELETE_VARIABLE} to force (remove the servers undrained) or retain (leave them running)`;
          throw new NoAnswerError(`${error.message}\nIf the agent is gone for good, ${way}.`);
        }
        observer.notice("warning", error.message);
        return this.#direct.deletePool({ ...request, spec: { ...request.spec, onDelete } }, observer);
      }
    });

  /** The agent goes on with whatever it has taken up. */
  readonly shutdown = async (): Promise<void> => {
    this.#stopping.abort();
    await Promise.allSettled([...this.#clouds.values()].map(async (cloud) => (await cloud).close()));
  };

  async #inspect(request: PoolRequest): Promise<Inspection | undefined> {
    if (request.clusterId !== undefined && (await this.#isGone(request))) return undefined;
    const { name } = request.spec;
    const { cloud, clusterId, mailbox } = await this.#reach(request);
    const mail = await mailbox.read();
    const view = mail?.get(reportSlot(name))?.view;
    const journal = journalIn(name, view);
    const journals = new Map(journal ? [[name, serializeJournal(relabelled(journal, request))]] : []);
    const { value, faults } = await orFaults(resolveShape(cloud.catalog, request, journals));
    const { nodes = [], drift = [] } = view ?? {};
    return {
      ...{ clusterId, imageId: value?.shape.imageId, faults },
      ...{ journal, nodes, drift, members: [] },
      ...this.#standing(request, mail),
    };
  }

  #standing(request: PoolRequest, mail: Mail | undefined): Pick<Inspection, "upToDate" | "news"> {
    // Not a fault, as this very update may be about to install the agent.
    if (!mail) return { upToDate: false, news: [noAgent(request.access.cluster)] };
    const { name } = request.spec;
    const isDone = jobFor(mail, name, "apply", sentOf(request))?.result?.kind === "done";
    return {
      upToDate: isDone && mail.get(reportSlot(name))?.view?.upToDate === true,
      news: newsOf(mail, name, this.#adapters.clock.now(), agentOf(request).timeout),
    };
  }

  async #send(request: PoolRequest, wish: Omit<Wish, "cluster" | "pool">, observer: Observer): Promise<Outcome> {
    const line = new Line((await this.#reach(request)).mailbox, this.#adapters.clock, this.#stopping.signal);
    return new Errand({ ...wish, cluster: request.access.cluster, pool: request.spec.name }, line, observer).run();
  }

  async #isGone(request: PoolRequest): Promise<boolean> {
    const { spec, access, clusterId = access.cluster } = request;
    return !spec.nova && !(await (await this.#cloud(request)).findCluster(clusterId));
  }

  async #reach(request: PoolRequest): Promise<Reach> {
    const { spec, access } = request;
    const cloud = await this.#cloud(request);
    const clusterId = await clusterIdOf(cloud, request.clusterId ?? access.cluster, spec.nova !== undefined);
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
      this.#adapters.openStack(request, this.#stopping.signal).catch((error: unknown) => {
        this.#clouds.delete(key);
        throw error;
      });
    this.#clouds.set(key, opening);
    return opening;
  }

  #orRefusal(work: () => Promise<Outcome>): Promise<Outcome> {
    return orRefusal(unlessStopped(work(), this.#stopping.signal));
  }
}
