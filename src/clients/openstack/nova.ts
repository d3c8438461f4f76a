import { z } from "zod";
import { ConfigError, RolloutError } from "../../lib/errors.ts";
import type { Flavor, Quota } from "../../engine/model/cloud.ts";
import { hasStatus, isLostReply, parseReply, unlessMissing } from "./http/reply.ts";
import { nextLink, ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { type Server, serverSchema } from "./nova-server.ts";
import { NOVA } from "./service-types.ts";

const serverPage = <T>(server: z.ZodType<T>) =>
  z
    .object({ servers: z.array(server), servers_links: nextLink })
    .transform((page) => ({ items: page.servers, next: page.servers_links }));
const detailPage = serverPage(serverSchema);
const idPage = serverPage(z.object({ id: z.string() }));
const oneServer = z.object({ server: serverSchema });

const flavorRecord = z.object({
  id: z.string(),
  name: z.string(),
  vcpus: z.number(),
  ram: z.number(),
  "OS-FLV-DISABLED:disabled": z.boolean().optional(),
});
type FlavorRecord = z.infer<typeof flavorRecord>;
const flavorPage = z
  .object({ flavors: z.array(flavorRecord), flavors_links: nextLink })
  .transform((page) => ({ items: page.flavors, next: page.flavors_links }));

const limitsReply = z.object({
  limits: z.object({
    absolute: z.object({
      maxTotalInstances: z.number(),
      maxTotalCores: z.number(),
      maxTotalRAMSize: z.number(),
      totalInstancesUsed: z.number(),
      totalCoresUsed: z.number(),
      totalRAMUsed: z.number(),
    }),
  }),
});

const NO_SUCH_SERVER = /^Instance \S+ could not be found/i;
const CONSOLE_LINES = 200;
const FLAVORS_SHOWN = 12;
const USER_DATA_MICROVERSION = "2.57";
const REIMAGE_MICROVERSION = "2.93";

export const microversion = (version: string): Record<string, string> => ({
  "openstack-api-version": `compute ${version}`,
});

const remainingQuota = (limit: number, used: number): number => (limit < 0 ? Infinity : Math.max(0, limit - used));
const flavorConfigError = (message: string): ConfigError =>
  new ConfigError([{ path: "flavor", message, reason: "ImageOrFlavorUnavailable" }]);
const serverPath = (id: string): string => `servers/${encodeURIComponent(id)}`;

const isRebuilding = (server: Server | undefined, imageId: string): boolean =>
  server?.status === "building" && (server.imageId ?? imageId) === imageId;

function matchFlavors(flavors: readonly FlavorRecord[], reference: string): FlavorRecord[] {
  const byId = flavors.filter(({ id }) => id === reference);
  return byId.length > 0 ? byId : flavors.filter(({ name }) => name === reference);
}

/** Reads at microversion 2.1, which is what a request without one gets. */
export class Nova {
  readonly service: ServiceClient;

  constructor(session: Session) {
    this.service = new ServiceClient(session, NOVA);
  }

  /** The list may miss a server, as when a cell is down. Only `server` can prove that one is gone. */
  async servers(nameContains?: string): Promise<Server[]> {
    const query = nameContains === undefined ? "" : `?name=${encodeURIComponent(nameContains)}`;
    return (await this.service.list(`servers/detail${query}`, detailPage)).filter((server) => server !== undefined);
  }

  async serverIds(): Promise<Set<string>> {
    return new Set((await this.service.list("servers", idPage)).map(({ id }) => id.toLowerCase()));
  }

  async server(id: string): Promise<Server | undefined> {
    return (await unlessMissing(this.service.get(serverPath(id), oneServer), NO_SUCH_SERVER))?.server;
  }

  async deleteServer(id: string): Promise<void> {
    await unlessMissing(this.service.send("DELETE", serverPath(id), { repeatable: true }), NO_SUCH_SERVER);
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
      if (!mayHaveBegun || !isRebuilding(await this.server(id), imageId)) throw error;
    }
  }

  /** Resolves once Nova has accepted the request. It also succeeds if the server is already off, stopping or gone. */
  async stop(id: string): Promise<void> {
    const call = { body: { "os-stop": null }, repeatable: true };
    try {
      await unlessMissing(this.service.send("POST", `${serverPath(id)}/action`, call), NO_SUCH_SERVER);
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      if (error.detail.includes("powering-off")) return;
      const status = (await this.server(id))?.status;
      if (status === "running" || status === "building") throw error;
    }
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

  async quota(): Promise<Quota> {
    const { absolute } = (await this.service.get("limits", limitsReply)).limits;
    return {
      instances: remainingQuota(absolute.maxTotalInstances, absolute.totalInstancesUsed),
      vcpus: remainingQuota(absolute.maxTotalCores, absolute.totalCoresUsed),
      ramMiB: remainingQuota(absolute.maxTotalRAMSize, absolute.totalRAMUsed),
    };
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
    return { id: flavor.id, name: flavor.name, vcpus: flavor.vcpus, ramMiB: flavor.ram };
  }

  /**
   * Returns the name of the flavor that a node group refers to, or the reference itself if the flavor is no longer
   * offered.
   */
  async flavorName(reference: string): Promise<string> {
    return matchFlavors(await this.#flavors(), reference)[0]?.name ?? reference;
  }

  #flavors(): Promise<FlavorRecord[]> {
    return this.service.list("flavors/detail", flavorPage);
  }
}
