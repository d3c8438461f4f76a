import { Etcd } from "../../../src/engine/simulation/etcd.ts";
import type { Server } from "../../../src/engine/simulation/servers.ts";
import type { World } from "../../../src/engine/simulation/world.ts";
import type { FaultyImage } from "./faulty-kubelets.ts";

/** Runs an etcd whose new members never start on an image with `breaksEtcd`. */
export class FaultyEtcd extends Etcd {
  readonly #images: ReadonlyMap<string | undefined, FaultyImage>;

  constructor(world: World, isUnreachable: (nodeName: string) => boolean) {
    super(world, isUnreachable);
    this.#images = world.servers.images;
  }

  protected override addMember(id: string, server: Server): void {
    super.addMember(id, server);
    if (this.#images.get(server.imageId)?.breaksEtcd) this.broken.add(id);
  }
}
