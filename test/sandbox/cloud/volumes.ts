import { randomUUID } from "node:crypto";
import type { Server } from "../servers.ts";
import type { Image } from "./inventory.ts";

export interface VolumeRequest {
  readonly sizeGiB: number;
  readonly boots: boolean;
  readonly deleteOnTermination: boolean;
  /** The name of its type. */
  readonly type: string;
  readonly image?: Image;
}

export interface Volume extends Omit<VolumeRequest, "image"> {
  readonly id: string;
  readonly zone: string;
  image?: Image;
  serverId?: string;
}

export const DEFAULT_VOLUME_TYPE = "__DEFAULT__";

/** What Cinder holds: the volumes that Nova has made for servers. */
export class Volumes {
  all: Volume[] = [];
  readonly types = [DEFAULT_VOLUME_TYPE, "ssd"].map((name) => ({ id: randomUUID(), name }));

  add(request: VolumeRequest, { id, zone }: Server): void {
    this.all.push({ ...request, id: randomUUID(), zone, serverId: id });
  }

  of(serverId: string): Volume[] {
    return this.all.filter((volume) => volume.serverId === serverId);
  }

  release(serverId: string): void {
    this.all = this.all.filter((volume) => volume.serverId !== serverId || !volume.deleteOnTermination);
    for (const volume of this.of(serverId)) volume.serverId = undefined;
  }
}

export const totalGiB = (volumes: readonly VolumeRequest[]): number =>
  volumes.reduce((sum, { sizeGiB }) => sum + sizeGiB, 0);
