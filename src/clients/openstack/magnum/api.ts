import { z } from "zod";
import { ConfigError } from "../../../lib/errors.ts";
import { isUuid } from "../../../config/schema/values.ts";
import { hasStatus, unlessMissing } from "../http/reply.ts";
import { ServiceClient } from "../http/service-client.ts";
import type { Session } from "../http/session.ts";
import { AsyncCache } from "../../../lib/async-cache.ts";
import { MAGNUM } from "../service-types.ts";
import { MICROVERSIONS } from "./records.ts";
import type { SizeLimits } from "./records.ts";
import * as records from "./records.ts";

const next = z.string().nullish();
const clusterPage = z
  .object({ clusters: z.array(records.clusterSummary), next })
  .transform((page) => ({ items: page.clusters, next: page.next }));
const groupPage = z
  .object({ nodegroups: z.array(records.groupSummary), next })
  .transform((page) => ({ items: page.nodegroups, next: page.next }));
const versionList = z.object({ versions: z.array(z.object({ id: z.string(), max_version: z.string() })) });

const NO_SUCH_CLUSTER = /^Cluster .+ could not be found/i;
const NO_SUCH_GROUP = /^(Cluster|Nodegroup) .+ could not be found/i;

export interface ResizeRequest {
  readonly group: string;
  readonly count: number;
  readonly remove: readonly string[];
}

const groupPath = (cluster: string, group: string): string =>
  `clusters/${cluster}/nodegroups/${encodeURIComponent(group)}`;

/**
 * Each method makes one call to Magnum's API. A write only queues work for the conductor, and is never sent twice:
 * https://github.com/openstack/magnum/blob/22.0.0/magnum/conductor/api.py
 */
export class Magnum {
  readonly #service: ServiceClient;
  readonly #version = new AsyncCache<number>();

  constructor(session: Session) {
    this.#service = new ServiceClient(session, MAGNUM);
  }

  /** Returns the newest microversion that Magnum offers, such as 10 for 1.10. */
  newestMinor(): Promise<number> {
    return this.#version.get("", async () => Number(/1\.(\d+)$/.exec(await this.#newestVersion())?.[1] ?? 1));
  }

  async clusters(): Promise<records.ClusterSummary[]> {
    return this.#service.list("clusters", clusterPage, await this.#forClusters());
  }

  async cluster(uuid: string): Promise<records.ClusterRecord | undefined> {
    const reading = this.#service.get(`clusters/${uuid}`, records.clusterRecord, await this.#forClusters());
    return unlessMissing(reading, NO_SUCH_CLUSTER);
  }

  async findCluster(reference: string): Promise<records.ClusterSummary | undefined> {
    if (isUuid(reference)) {
      const cluster = await this.cluster(reference.toLowerCase());
      return cluster && { uuid: cluster.uuid, name: cluster.name };
    }
    const matches = (await this.clusters()).filter(({ name }) => name === reference);
    if (matches.length <= 1) return matches[0];
    const uuids = matches.map(({ uuid }) => uuid).join(", ");
    const message = `${matches.length} clusters are named "${reference}". Use one of their uuids: ${uuids}.`;
    throw new ConfigError([{ path: "cluster", message, reason: "UnresolvedReference" }]);
  }

  /** Returns undefined if this project may not read the template. */
  async template(uuid: string): Promise<records.TemplateRecord | undefined> {
    try {
      return await this.#service.get(`clustertemplates/${uuid}`, records.templateRecord, await this.#forClusters());
    } catch (error) {
      if (hasStatus(error, 403, 404)) return undefined;
      throw error;
    }
  }

  async groups(cluster: string): Promise<records.GroupSummary[]> {
    const listing = this.#service.list(`clusters/${cluster}/nodegroups`, groupPage, await this.#forGroups());
    return (await unlessMissing(listing, NO_SUCH_CLUSTER)) ?? [];
  }

  async group(cluster: string, nameOrUuid: string): Promise<records.GroupRecord | undefined> {
    const reading = this.#service.get(groupPath(cluster, nameOrUuid), records.groupRecord, await this.#forGroups());
    return unlessMissing(reading, NO_SUCH_GROUP);
  }

  async createGroup(cluster: string, body: object): Promise<void> {
    await this.#service.send("POST", `clusters/${cluster}/nodegroups`, { ...(await this.#forGroups()), body });
  }

  async setLimits(cluster: string, group: string, { min, max }: SizeLimits): Promise<void> {
    const body = [
      { op: "replace", path: "/min_node_count", value: min },
      max === null ? { op: "remove", path: "/max_node_count" } : { op: "replace", path: "/max_node_count", value: max },
    ];
    await this.#service.send("PATCH", groupPath(cluster, group), { ...(await this.#forGroups()), body });
  }

  async deleteGroup(cluster: string, group: string): Promise<void> {
    const options = await this.#forGroups();
    await unlessMissing(this.#service.send("DELETE", groupPath(cluster, group), options), NO_SUCH_GROUP);
  }

  async resize(cluster: string, { group, count, remove }: ResizeRequest): Promise<void> {
    const body = { nodegroup: group, node_count: count, ...(remove.length > 0 && { nodes_to_remove: remove }) };
    await this.#service.send("POST", `clusters/${cluster}/actions/resize`, { ...(await this.#forClusters()), body });
  }

  async #newestVersion(): Promise<string> {
    try {
      const { versions } = await this.#service.get("../", versionList);
      return versions.find(({ id }) => id === "v1")?.max_version ?? "";
    } catch {
      // A gateway may forward only the paths below /v1. Every reply from there names the newest version in a header.
      const { headers } = await this.#service.send("GET", "clusters?limit=1");
      return String(headers["openstack-api-maximum-version"]);
    }
  }

  /** Cluster requests stay below microversion 1.13, which renames a cluster's `stack_id`. */
  async #forClusters(): Promise<{ headers: Record<string, string> }> {
    return microversionHeaders(Math.min(await this.newestMinor(), MICROVERSIONS.zero));
  }

  async #forGroups(): Promise<{ headers: Record<string, string> }> {
    return (await this.newestMinor()) >= MICROVERSIONS.nodeLabels
      ? microversionHeaders(MICROVERSIONS.nodeLabels)
      : this.#forClusters();
  }
}

const microversionHeaders = (minor: number) => ({ headers: { "openstack-api-version": `container-infra 1.${minor}` } });
