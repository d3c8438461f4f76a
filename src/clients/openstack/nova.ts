import { z } from "zod";
import { ConfigError, RolloutError, transientError } from "../../lib/errors.ts";
import type { Flavor } from "../../engine/model/cloud.ts";
import { hasStatus, isLostReply, parseReply, unlessMissing, unlessStatus } from "./http/reply.ts";
import { nextLink, ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import {
  type ComputeQuota,
  computeQuotaOf,
  type DefaultLimits,
  defaultLimitsReply,
  limitsReply,
  NO_COMPUTE_LIMITS,
} from "./nova-limits.ts";
import { type Server, serverSchema } from "./nova-server.ts";
import { NOVA } from "./service-types.ts";
import { withName } from "./names.ts";

const serverPage = <T>(server: z.ZodType<T>) =>
  z
    .object({ servers: z.array(server), servers_links: nextLink })
    .transform((page) => ({ items: page.servers, next: page.servers_links }));
const detailPage = serverPage(serverSchema);
const summary = z.object({ id: z.string().toLowerCase(), name: z.string().default("") });
export type ServerSummary = z.infer<typeof summary>;
const summaryPage = serverPage(summary);
const oneServer = z.object({ server: serverSchema });

const flavorRecord = z.object({
  id: z.string(),
  name: z.string(),
  vcpus: z.number(),
  ram: z.number(),
  disk: z.number().optional(),
  "OS-FLV-DISABLED:disabled": z.boolean().optional(),
});
type FlavorRecord = z.infer<typeof flavorRecord>;
const flavorPage = z
  .object({ flavors: z.array(flavorRecord), flavors_links: nextLink })
  .transform((page) => ({ items: page.flavors, next: page.flavors_links }));

const serverGroupsReply = z.object({
  server_groups: z.array(
    z.object({
      id: z.string(),
      name: z.string(),
      policies: z.array(z.string()).default([]),
      members: z.array(z.string()).default([]),
    }),
  ),
});
const zonesReply = z.object({
  availabilityZoneInfo: z.array(z.object({ zoneName: z.string(), zoneState: z.object({ available: z.boolean() }) })),
});
const createdReply = z.object({ server: z.object({ id: z.string() }) });

export interface ServerGroupRecord {
  readonly id: string;
  readonly name: string;
  readonly policy: string;
  readonly members: readonly string[];
}

const NO_SUCH_SERVER = /^Instance \S+ (could not be found|has no mapping to a cell)/i;
const CONSOLE_LINES = 200;
const FLAVORS_SHOWN = 12;
const LOCKED_MICROVERSION = "2.9";
const USER_DATA_MICROVERSION = "2.57";
const REIMAGE_MICROVERSION = "2.93";

export const microversion = (version: string): Record<string, string> => ({
  "openstack-api-version": `compute ${version}`,
});

const asFlavor = ({ id, name, vcpus, ram }: FlavorRecord): Flavor => ({ id, name, vcpus, ramMiB: ram });
const flavorConfigError = (message: string): ConfigError =>
  new ConfigError([{ path: "flavor", message, reason: "ImageOrFlavorUnavailable" }]);
const serverPath = (id: string): string => `servers/${encodeURIComponent(id)}`;

const isRebuilding = (server: Server | undefined, imageId: string): boolean =>
  server?.status === "building" && (server.imageId ?? imageId) === imageId;

/** The next read shows the lock, and the engine then waits for it to be removed. */
function translateLock(error: unknown): never {
  if (!hasStatus(error, 409) || !/is locked/i.test(error.detail)) throw error;
  throw transientError("ServerLocked", `${error.message} Find out why, and run "openstack server unlock".`);
}

function matchFlavors(flavors: readonly FlavorRecord[], reference: string): FlavorRecord[] {
  const byId = flavors.filter(({ id }) => id === reference);
  return byId.length > 0 ? byId : withName(flavors, reference);
}

/** Reads servers at microversion 2.9, which shows their locks, and all else at 2.1. */
export class Nova {
  readonly service: ServiceClient;
  readonly #session: Session;
  readonly #defaultLimits = new AsyncCache<DefaultLimits | undefined>();
  #showsLocks = true;

  constructor(session: Session) {
    this.#session = session;
    this.service = new ServiceClient(session, NOVA);
  }

  /** The list may miss a server, as when a cell is down. Only `server` can prove that one is gone. */
  async servers(nameContains?: string): Promise<Server[]> {
    const query = nameContains === undefined ? "" : `?name=${encodeURIComponent(nameContains)}`;
    const servers = await this.#readServers((options) =>
      this.service.list(`servers/detail${query}`, detailPage, options),
    );
    return servers.filter((server) => server !== undefined);
  }

  serverSummaries(): Promise<ServerSummary[]> {
    return this.service.list("servers", summaryPage);
  }

  async server(id: string): Promise<Server | undefined> {
    const read = this.#readServers((options) => this.service.get(serverPath(id), oneServer, options));
    return (await unlessMissing(read, NO_SUCH_SERVER))?.server;
  }

  async deleteServer(id: string): Promise<void> {
    await unlessMissing(this.service.send("DELETE", serverPath(id), { repeatable: true }), NO_SUCH_SERVER).catch(
      translateLock,
    );
  }

  /** Leaves the other keys as they are, and succeeds if the server is already gone. */
  async addMetadata(id: string, metadata: Readonly<Record<string, string>>): Promise<void> {
    const call = { body: { metadata }, repeatable: true };
    await unlessMissing(this.service.send("POST", `${serverPath(id)}/metadata`, call), NO_SUCH_SERVER);
  }

  /**
   * Resolves once Nova shows the rebuild as begun. It wipes the root disk, and keeps the id and the ports.
   * `userData`, in base64, takes the place of what the server has, unless the cloud is too old for that.
   */
  async rebuild(id: string, imageId: string, userData?: string): Promise<void> {
    const server = await this.server(id);
    if (!server) throw new RolloutError("ConcurrentChange", `Server ${id} cannot be rebuilt, as it no longer exists.`);
    const onVolume = server.imageId === undefined;
    const version = onVolume ? REIMAGE_MICROVERSION : userData && USER_DATA_MICROVERSION;
    const body = { rebuild: { imageRef: imageId, user_data: userData } };
    try {
      await this.service.send("POST", `${serverPath(id)}/action`, { body, headers: microversion(version ?? "2.1") });
    } catch (error) {
      if (version && hasStatus(error, 406)) {
        if (!onVolume) return this.rebuild(id, imageId);
        throw new RolloutError(
          "RebuildNotPossible",
          `Server ${server.name} boots from a volume, and Nova rebuilds those only from microversion ` +
            `${REIMAGE_MICROVERSION} (Zed), which this cloud lacks. Remove inPlace, or set inPlace.method to hook.`,
        );
      }
      const mayHaveBegun = isLostReply(error) || hasStatus(error, 409);
      if (!mayHaveBegun || !isRebuilding(await this.server(id), imageId)) translateLock(error);
    }
  }

  /** Asks the system to restart, and resolves once Nova has accepted that. A reboot that is under way is success. */
  async reboot(id: string): Promise<void> {
    try {
      await this.#changePowerState(id, { reboot: { type: "SOFT" } });
    } catch (error) {
      if (!hasStatus(error, 409) || !error.detail.includes("task_state reboot")) translateLock(error);
    }
  }

  /** Resolves once Nova has accepted the request. It also succeeds if the server is already off, stopping or gone. */
  async stop(id: string): Promise<void> {
    try {
      await unlessMissing(this.#changePowerState(id, { "os-stop": null }), NO_SUCH_SERVER);
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      if (error.detail.includes("powering-off")) return;
      const status = (await this.server(id))?.status;
      if (status === "running" || status === "building") translateLock(error);
    }
  }

  /** Nova answers 409 for a server that is starting, running, locked or broken. Its status then tells which. */
  async start(id: string): Promise<void> {
    try {
      await unlessMissing(this.#changePowerState(id, { "os-start": null }), NO_SUCH_SERVER);
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
    }
  }

  /** Such an action may be sent again, because Nova answers 409 while it is under way. */
  #changePowerState(id: string, body: object): Promise<unknown> {
    return this.service.send("POST", `${serverPath(id)}/action`, { body, repeatable: true });
  }

  /**
   * Finds out which rebuild features this cloud has. Nova answers 406 to any request at a microversion that it lacks.
   */
  async rebuildSupport(): Promise<{ replaceUserData: boolean; reimageVolumes: boolean }> {
    const offers = async (version: string): Promise<boolean> => {
      try {
        await this.service.send("GET", "limits", { headers: microversion(version) });
        return true;
      } catch (error) {
        if (hasStatus(error, 406)) return false;
        throw error;
      }
    };
    const [replaceUserData, reimageVolumes] = await Promise.all([
      offers(USER_DATA_MICROVERSION),
      offers(REIMAGE_MICROVERSION),
    ]);
    return { replaceUserData, reimageVolumes };
  }

  async consoleLog(id: string): Promise<string> {
    const body = { "os-getConsoleOutput": { length: CONSOLE_LINES } };
    const reply = await this.service.send("POST", `${serverPath(id)}/action`, { body, repeatable: true });
    return parseReply(reply, z.object({ output: z.string().nullable() })).output ?? "";
  }

  /** Returns no limits to a user who may not read them, since Nova still enforces its own. */
  async quota(): Promise<ComputeQuota> {
    const limits = await unlessStatus(this.service.get("limits", limitsReply), 403);
    if (!limits) return NO_COMPUTE_LIMITS;
    const hasZero = Object.values(limits).some(({ limit }) => limit === 0);
    return computeQuotaOf(
      limits,
      hasZero ? await this.#defaultLimits.get("", () => this.#readDefaultLimits()) : undefined,
    );
  }

  async serverGroups(): Promise<ServerGroupRecord[]> {
    const { server_groups } = await this.service.get("os-server-groups", serverGroupsReply);
    return server_groups.map(({ id, name, policies, members }) => ({ id, name, policy: policies[0] ?? "", members }));
  }

  /** Nova's default policy takes anyone with this role for an administrator. */
  isAdministrator(): Promise<boolean> {
    return this.#session.hasRole("admin");
  }

  /** A key pair belongs to a user, and not to the project. */
  async hasKeyPair(name: string): Promise<boolean> {
    return (await unlessStatus(this.service.send("GET", `os-keypairs/${encodeURIComponent(name)}`), 404)) !== undefined;
  }

  /** Tells for each zone whether it is available. */
  async zones(): Promise<Map<string, boolean>> {
    const { availabilityZoneInfo } = await this.service.get("os-availability-zone", zonesReply);
    return new Map(availabilityZoneInfo.map(({ zoneName, zoneState }) => [zoneName, zoneState.available]));
  }

  /** Resolves to the new server's id. */
  async createServer(body: object, version?: string): Promise<string> {
    const headers = version === undefined ? {} : microversion(version);
    return parseReply(
      await this.service.send("POST", "servers", { body, headers }),
      createdReply,
    ).server.id.toLowerCase();
  }

  async flavor(reference: string): Promise<Flavor> {
    const flavors = await this.#flavors();
    const matches = matchFlavors(flavors, reference);
    const [flavor] = matches;
    if (!flavor) {
      const names = flavors.map(({ name }) => name).sort();
      const rest = names.length > FLAVORS_SHOWN ? ', or another from "openstack flavor list"' : "";
      const shown = names.slice(0, FLAVORS_SHOWN).join(", ");
      throw flavorConfigError(`this project has no flavor "${reference}". Choose one of ${shown}${rest}.`);
    }
    if (matches.length > 1) {
      const ids = matches.map(({ id }) => id).join(", ");
      throw flavorConfigError(`${matches.length} flavors are named "${reference}". Use one of their ids: ${ids}.`);
    }
    if (flavor["OS-FLV-DISABLED:disabled"])
      throw flavorConfigError(`flavor "${reference}" is disabled. Choose another.`);
    return asFlavor(flavor);
  }

  /** Finds a flavor even if it is disabled, with the size of its root disk. */
  async findFlavor(reference: string): Promise<(Flavor & { readonly diskGiB: number | undefined }) | undefined> {
    const [flavor] = matchFlavors(await this.#flavors(), reference);
    return flavor && { ...asFlavor(flavor), diskGiB: flavor.disk };
  }

  /**
   * Returns the name of the flavor that a node group refers to, or the reference itself if the flavor is no longer
   * offered.
   */
  async flavorName(reference: string): Promise<string> {
    return (await this.findFlavor(reference))?.name ?? reference;
  }

  async #readDefaultLimits(): Promise<DefaultLimits | undefined> {
    const path = `os-quota-sets/${await this.#session.projectId()}/defaults`;
    return unlessStatus(this.service.get(path, defaultLimitsReply), 403, 404);
  }

  async #readServers<T>(read: (options: { headers: Record<string, string> }) => Promise<T>): Promise<T> {
    try {
      return await read({ headers: this.#showsLocks ? microversion(LOCKED_MICROVERSION) : {} });
    } catch (error) {
      if (!hasStatus(error, 406)) throw error;
      this.#showsLocks = false;
      return read({ headers: {} });
    }
  }

  #flavors(): Promise<FlavorRecord[]> {
    return this.service.list("flavors/detail", flavorPage);
  }
}
