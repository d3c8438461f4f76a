import { Multimap } from "../../lib/multimap.ts";
import type { VolumeAttachment, Pod, Volume } from "../model/cluster.ts";
import { isFinished, workloadIdOf } from "../model/pods.ts";
import type { SimulationEnv } from "./store.ts";

export const OUT_OF_SERVICE = "node.kubernetes.io/out-of-service";
const FORCE_DETACH_MS = 360_000;

/** The attach and detach controller. */
export class AttachDetachController {
  readonly #env: SimulationEnv;
  readonly #isUnreachable: (nodeName: string) => boolean;
  readonly #attachments = new Multimap<VolumeAttachment>();
  /** By volume name, the mounts to retry once the volume has detached. */
  readonly #waiting = new Map<string, (() => void)[]>();

  constructor(env: SimulationEnv, isUnreachable: (nodeName: string) => boolean) {
    this.#env = env;
    this.#isUnreachable = isUnreachable;
    env.store.onChange.add((change) => {
      if (change.kind !== "attachment" || change.object.volumeName === undefined) return;
      this.#attachments.toggle(change.object.volumeName, change.object, !change.removed);
    });
    env.store.onPod.push((pod, _previous, removed) => {
      if (pod.claims.length > 0 && (removed || isFinished(pod))) this.#release(pod);
    });
  }

  /**
   * Calls back once the pod's volumes are attached to its node. A volume that is not shared must first detach from any
   * other node.
   */
  mount(pod: Pod, nodeName: string, onMounted: () => void): void {
    const { clock, store, timing } = this.#env;
    const volumes = this.#attachable(pod);
    if (volumes.length === 0) {
      onMounted();
      return;
    }
    clock.schedule(timing.attachMs, () => {
      if (!store.pods.has(pod.uid)) return;
      const held = volumes.find(
        ({ name, shared }) => !shared && this.#attachedNodesOf(name).some((n) => n !== nodeName),
      );
      if (held) {
        const again = (): void => this.mount(pod, nodeName, onMounted);
        this.#waiting.set(held.name, [...(this.#waiting.get(held.name) ?? []), again]);
        return;
      }
      for (const volume of volumes) this.#attach(volume, nodeName);
      onMounted();
    });
  }

  #attachedNodesOf(volumeName: string): string[] {
    return [...this.#attachments.get(volumeName)].map(({ nodeName }) => nodeName);
  }

  #attachable(pod: Pod): Volume[] {
    return this.#env.store.index.volumesOf(pod).filter(({ attachedAs }) => attachedAs !== undefined);
  }

  #attach({ name, driver = "", attachedAs = "" }: Volume, nodeName: string): void {
    const { store } = this.#env;
    if (this.#attachedNodesOf(name).includes(nodeName)) return;
    store.apply({ kind: "attachment", object: { name: `csi-${store.serial()}`, nodeName, driver, volumeName: name } });
    store.updateNode(nodeName, {
      attachedVolumes: [...(store.nodes.get(nodeName)?.attachedVolumes ?? []), attachedAs],
    });
  }

  #release(pod: Pod): void {
    const { clock, store, timing, behaviours } = this.#env;
    const { nodeName } = pod;
    if (nodeName === undefined) return;
    const isOutOfService = store.nodes.get(nodeName)?.taints.some(({ key }) => key === OUT_OF_SERVICE);
    const unmountMs = this.#isUnreachable(nodeName) && !isOutOfService ? FORCE_DETACH_MS : 0;
    const detachMs = behaviours.get(workloadIdOf(pod))?.detachMs ?? timing.detachMs;
    for (const volume of this.#attachable(pod)) {
      clock.schedule(unmountMs + detachMs, () => this.#detach(volume, nodeName));
    }
  }

  #detach(volume: Volume, nodeName: string): void {
    const { store } = this.#env;
    const uses = (pod: Pod): boolean => !isFinished(pod) && this.#attachable(pod).includes(volume);
    if (store.podsOn(nodeName).some(uses)) return;
    for (const object of [...this.#attachments.get(volume.name)]) {
      if (object.nodeName === nodeName) store.apply({ kind: "attachment", object, removed: true });
    }
    const attached = store.nodes.get(nodeName)?.attachedVolumes ?? [];
    store.updateNode(nodeName, { attachedVolumes: attached.filter((name) => name !== volume.attachedAs) });
    const waiting = this.#waiting.get(volume.name) ?? [];
    this.#waiting.delete(volume.name);
    for (const again of waiting) again();
  }
}
