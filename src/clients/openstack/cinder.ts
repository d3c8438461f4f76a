import { z } from "zod";
import { ConfigError } from "../../lib/errors.ts";
import { hasStatus } from "./http/reply.ts";
import { ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { AsyncCache } from "../../lib/async-cache.ts";
import { remainingQuota } from "./nova-limits.ts";
import type { Server } from "./nova-server.ts";
import { CINDER } from "./service-types.ts";

const volumeReply = z.object({
  volume: z.object({
    id: z.string().optional(),
    status: z.string().optional(),
    size: z.number().optional(),
    volume_type: z.string().nullish(),
    volume_image_metadata: z.object({ image_id: z.string().optional() }).nullish(),
    attachments: z.array(z.object({ device: z.string().nullish() })).default([]),
  }),
});
type Volume = z.infer<typeof volumeReply>["volume"];

const typesReply = z.object({ volume_types: z.array(z.object({ id: z.string(), name: z.string() })) });

const defaultTypeReply = z.object({ volume_type: z.object({ name: z.string() }) });

const usage = z.object({ limit: z.number(), in_use: z.number().default(0), reserved: z.number().default(0) });
const quotaReply = z.object({ quota_set: z.record(z.string(), z.unknown()) });

const isFirstDisk = ({ attachments }: Volume): boolean =>
  attachments.some(({ device }) => /^\/dev\/(s|v|xv)da$/.test(device ?? ""));

export class Cinder {
  readonly #service: ServiceClient;
  readonly #session: Session;
  readonly #images = new AsyncCache<string | undefined>();

  constructor(session: Session) {
    this.#session = session;
    this.#service = new ServiceClient(session, CINDER);
  }

  /**
   * Returns the image of a volume-backed server's root disk. It is undefined while the server builds, or if Cinder does
   * not report it.
   */
  async bootImage({ id, status, volumeIds, revision }: Server): Promise<string | undefined> {
    if (status === "building" || volumeIds.length === 0) return undefined;
    // A rebuild writes another image to the same volume.
    return this.#images.get(
      `${id} ${revision}`,
      async () => (await this.#findRootVolume(volumeIds))?.volume_image_metadata?.image_id,
    );
  }

  /**
   * Returns the boot volume, with its size in GiB. The caller may later delete it, so only a volume that is attached as
   * the first disk counts.
   */
  async bootVolume({ volumeIds }: Server): Promise<Pick<Volume, "id" | "size" | "volume_type"> | undefined> {
    const volumes = await Promise.all(volumeIds.map((volumeId) => this.#volume(volumeId)));
    return volumes.find((volume) => volume !== undefined && isFirstDisk(volume));
  }

  /** Tells whether the volume exists and nothing uses it. */
  async isUnattached(id: string): Promise<boolean> {
    const volume = await this.#volume(id);
    return volume?.status === "available" && volume.attachments.length === 0;
  }

  async deleteVolume(id: string): Promise<void> {
    try {
      await this.#service.send("DELETE", `volumes/${encodeURIComponent(id)}`, { repeatable: true });
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
    }
  }

  async volumeTypes(): Promise<{ id: string; name: string }[]> {
    return (await this.#service.get("types", typesReply)).volume_types;
  }

  /** Returns the name of the type that a volume gets if its request names none. */
  async defaultVolumeType(): Promise<string> {
    return (await this.#service.get("types/default", defaultTypeReply)).volume_type.name;
  }

  /**
   * Returns what is free under Cinder's own names, such as `volumes`, `gigabytes` and `gigabytes_ssd`. `Infinity` means
   * no limit. The request is not repeated, since a rollout can do without the answer.
   */
  async quota(): Promise<Map<string, number>> {
    const path = `os-quota-sets/${await this.#session.projectId()}?usage=true`;
    const { quota_set } = await this.#service.get(path, quotaReply, { repeatable: false });
    return new Map(
      Object.entries(quota_set).flatMap(([name, entry]) => {
        const { data } = usage.safeParse(entry);
        return data ? [[name, remainingQuota(data.limit, data.in_use + data.reserved)]] : [];
      }),
    );
  }

  async #findRootVolume(volumeIds: readonly string[]): Promise<Volume | undefined> {
    const volumes = await Promise.all(volumeIds.map((volumeId) => this.#volume(volumeId)));
    // A pod's volume may have been made from an image too.
    const imaged = volumes.flatMap((volume) => (volume?.volume_image_metadata?.image_id ? volume : []));
    return imaged.length === 1 ? imaged[0] : imaged.find(isFirstDisk);
  }

  async #volume(id: string): Promise<Volume | undefined> {
    try {
      return (await this.#service.get(`volumes/${id}`, volumeReply)).volume;
    } catch (error) {
      if (error instanceof ConfigError || hasStatus(error, 401, 403, 404)) return undefined;
      throw error;
    }
  }
}
