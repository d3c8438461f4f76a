import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import { isUuid } from "../../config/schema/values.ts";
import type { Outcome, ProgressObserver } from "../../engine/goal.ts";
import type { CloudView, Group } from "../../engine/model/cloud.ts";
import { rolloutErrorOf } from "../../lib/field-errors.ts";
import { clusterTagOf, parseStandaloneClusterId, standaloneCluster } from "../openstack/cluster-identity.ts";
import { resolveInCatalog } from "../openstack/resolve-template.ts";
import { OpenStackSession } from "../openstack/session.ts";
import type {
  Cluster,
  DriverPool,
  DriverSession,
  ImportProposal,
  ImportRequest,
  ObserveRequest,
  PoolChange,
  PreparedPool,
  ResolvedTemplate,
  SuccessorRequest,
  TemplateRequest,
} from "../plugin.ts";
import type { Adopter } from "./adopter.ts";
import { finalizeAdoptedServers } from "./adoption-cleanup.ts";
import { NovaPoolDriver } from "./driver.ts";
import { assertSameClusterIdentity, assertSameServers, wrongProjectError } from "./identity-checks.ts";
import { proposeNovaImports } from "./import.ts";
import { type NovaPool, poolsInScope, recordedScopes, withJournaledFields } from "./pool.ts";
import { prepareNovaPool } from "./preflight.ts";
import { ServerSettingsReader } from "./server-settings.ts";
import type { NovaPoolScope } from "./stored-settings.ts";
import { proposeSuccessorPools } from "./successor-pools.ts";
import { buildNovaTemplate, novaTemplateHash } from "./template.ts";
import { assertAdopted } from "./verify-adopted.ts";
import type { Template } from "../../engine/journal.ts";
import { templateFieldsOf } from "../openstack/template.ts";
import { recordedSettingsOf } from "./recorded-settings.ts";
import { referenceSpellings } from "./reference-spellings.ts";
import type { NovaPoolSpec } from "./schema.ts";

const SERVER_TIMEOUT_MS = 60_000;

export class NovaSession extends OpenStackSession implements DriverSession {
  /** Nova servers outlive their Kubernetes cluster, so every name resolves to a cluster. */
  findCluster(reference: string, pools: readonly DriverPool[]): Promise<Cluster> {
    return this.requireCluster(reference, pools);
  }

  async requireCluster(reference: string, pools: readonly DriverPool[]): Promise<Cluster> {
    const project = (await this.cloud()).projectId;
    const pinned = parseStandaloneClusterId(reference);
    const identities = pinned ? [pinned] : recordedScopes(pools).filter(({ cluster }) => cluster === reference);
    if (identities[0] && !identities.some((clusterIdentity) => clusterIdentity.project === project))
      throw wrongProjectError(identities[0], project);
    const standalone = standaloneCluster({ cluster: pinned?.cluster ?? reference, project });
    // The Nova pools of a Magnum cluster are recorded under its uuid, and they outlive it.
    if (pinned ?? (identities.length > 0 && !isUuid(reference))) return standalone;
    return this.locateInCloud(reference);
  }

  resolveTemplate(request: TemplateRequest): Promise<ResolvedTemplate> {
    return resolveInCatalog(this, request, buildNovaTemplate, () => this.cloud());
  }

  async referenceSpellings(spec: NovaPoolSpec, earlier: Template): Promise<NovaPoolSpec[]> {
    if (!spec.nova || novaTemplateHash(spec.nova) === templateFieldsOf(earlier).machine) return [spec];
    const spellings = await referenceSpellings((await this.cloud()).clients, spec.nova, recordedSettingsOf(earlier));
    return spellings.map((nova) => ({ ...spec, nova }));
  }

  async observe(cluster: Cluster, { nodes, pools: given }: ObserveRequest): Promise<CloudView> {
    const clusterIdentity = await this.#scopeOf(cluster);
    const pools = poolsInScope(given, clusterIdentity);
    const wanted = pools.filter(({ specs }) => specs.length > 0);
    for (const pool of wanted) assertSameClusterIdentity(pool, clusterIdentity);
    const key = JSON.stringify([cluster.uuid, wanted.map(({ name, adopted }) => [name, adopted])]);
    return this.sharedView(nodes, key, async () => {
      const driver = await this.openCluster(cluster);
      driver.registerPools(pools);
      const nova = await driver.observe(nodes);
      // In a Magnum cluster, Magnum's own groups show whether the kubeconfig is the right one.
      if (cluster.standalone) assertSameServers(clusterIdentity, pools, nodes, nova);
      for (const pool of wanted) await assertAdopted(pool, { nodes, view: nova }, driver.adopter);
      return nova;
    });
  }

  async listGroups(clusterReference: string): Promise<Group[]> {
    const driver = await this.openCluster(await this.locateInCloud(clusterReference));
    return [...(await driver.observe([])).groups.values()];
  }

  async preflight(cluster: Cluster, change: PoolChange): Promise<PreparedPool> {
    return prepareNovaPool(await this.openCluster(cluster), this.context, change);
  }

  /** A driver remembers the pools that it is given, so each caller gets its own. */
  async openCluster(cluster: Cluster): Promise<NovaPoolDriver> {
    const clients = { ...(await this.cloud()).clients, serverTimeoutMs: SERVER_TIMEOUT_MS };
    const openKubernetes = async (): Promise<KubeClient> => (await this.context.kubernetes()).api;
    return new NovaPoolDriver(clients, await this.#scopeOf(cluster), cluster.name, openKubernetes);
  }

  async cleanUp(cluster: Cluster, pool: DriverPool, outcome: Outcome, observer: ProgressObserver): Promise<void> {
    const openAdopter = async (): Promise<Adopter> => (await this.openCluster(cluster)).adopter;
    await finalizeAdoptedServers(openAdopter, withJournaledFields(pool), outcome, observer);
    // A run that has stopped may have lost its lock to one that has just created a port or a token for its next server.
    const hasEnded = outcome.kind === "done" || outcome.kind === "rolledBack";
    const tokenError = await rolloutErrorOf(this.#deleteLeftoverTokens(cluster, pool, hasEnded));
    if (tokenError) {
      const message = `Could not delete the pool's bootstrap tokens, which will expire by themselves: ${tokenError.message}`;
      observer.notice("warning", message, "CleanupIncomplete");
    }
    if (!hasEnded) return;
    const error = await rolloutErrorOf(this.openCluster(cluster).then(({ ports }) => ports.deleteUnused(pool)));
    if (error)
      observer.notice("warning", `Could not delete the pool's unused ports: ${error.message}`, "CleanupIncomplete");
  }

  async proposeImports(cluster: Cluster, request: ImportRequest): Promise<ImportProposal[]> {
    const { adopter, clients } = await this.openCluster(cluster);
    return proposeNovaImports(
      this,
      { adopter, clients, settings: new ServerSettingsReader(clients, this.context, request.nodes) },
      request,
    );
  }

  async proposeSuccessors(cluster: Cluster, request: SuccessorRequest): Promise<ImportProposal[]> {
    const { adopter, clients } = await this.openCluster(cluster);
    const settings = new ServerSettingsReader(clients, this.context, request.nodes);
    return proposeSuccessorPools(this, { adopter, settings }, request);
  }

  async #deleteLeftoverTokens(cluster: Cluster, { name, specs }: NovaPool, hasEnded: boolean): Promise<void> {
    if (!specs.some(({ nova }) => nova?.join)) return;
    const { tokens, clients } = await this.openCluster(cluster);
    const readServerNames = async (): Promise<Set<string>> =>
      new Set((await clients.nova.servers()).flatMap((server) => (server.status === "deleting" ? [] : server.name)));
    const pools = [name, specs[0]?.renamedFrom ?? name];
    await tokens.deleteLeftovers({ pools, readServerNames: hasEnded ? readServerNames : undefined });
  }

  async #scopeOf(cluster: Cluster): Promise<NovaPoolScope> {
    return { cluster: clusterTagOf(cluster), project: (await this.cloud()).projectId };
  }
}
