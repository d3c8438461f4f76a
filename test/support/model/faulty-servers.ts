import type { Kubelets } from "../../../src/engine/simulation/kubelets.ts";
import type { NodeLifecycle } from "../../../src/engine/simulation/node-lifecycle.ts";
import { type BootRequest, type BootStep, type Server, Servers } from "../../../src/engine/simulation/servers.ts";
import type { SimulationEnv } from "../../../src/engine/simulation/store.ts";
import type { FaultyImage } from "./faulty-kubelets.ts";

/** Runs servers that fail, never join the cluster, or lose contact with it. */
export class FaultyServers extends Servers {
  declare readonly images: Map<string, FaultyImage>;
  /** This many of the next servers go to ERROR. */
  failingBoots = 0;
  /** If this is set, a cloud controller deletes a Node this long after its server has gone. */
  reapNodesAfterMs: number | undefined;
  readonly #env: SimulationEnv;
  readonly #lifecycle: NodeLifecycle;

  constructor(env: SimulationEnv, kubelets: Kubelets, lifecycle: NodeLifecycle) {
    super(env, kubelets, lifecycle);
    this.#env = env;
    this.#lifecycle = lifecycle;
  }

  fail(reference: string, fault = "The hypervisor has failed."): void {
    this.halt({ ...this.find(reference), status: "failed", fault });
  }

  /** The server keeps running, but the cluster cannot reach it. */
  makeUnreachable(reference: string): void {
    this.#lifecycle.loseContact(this.find(reference).nodeName);
  }

  /** Undoes `stop`, `fail` and `makeUnreachable`. */
  recover(reference: string): void {
    const server = this.find(reference);
    this.put({ ...server, status: "running", fault: undefined });
    this.#lifecycle.regainContact(server.nodeName);
  }

  override discard(reference: string): void {
    const { clock, store } = this.#env;
    const { id } = this.find(reference);
    super.discard(reference);
    if (this.reapNodesAfterMs === undefined) return;
    clock.schedule(this.reapNodesAfterMs, () => {
      const object = store.index.nodeOfServer(id);
      if (object) store.apply({ kind: "node", object, removed: true });
    });
  }

  protected override bootSteps(server: Server, request: BootRequest): BootStep[] {
    if (this.failingBoots > 0) {
      this.failingBoots -= 1;
      return [{ from: "building", share: 0.25, action: () => this.fail(server.id, "No valid host was found.") }];
    }
    const steps = super.bootSteps(server, request);
    const node = this.images.get(request.imageId)?.node;
    return node === undefined ? steps : steps.slice(0, node === "neverRegisters" ? 1 : 2);
  }

  protected override afterReboot(image: FaultyImage, action: () => void): void {
    if (image.node === undefined) super.afterReboot(image, action);
  }
}
