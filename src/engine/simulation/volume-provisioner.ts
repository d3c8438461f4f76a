import type { Pod, Volume } from "../model/cluster.ts";
import { selectorOf } from "../model/selectors.ts";
import { HOSTNAME } from "./node-classes.ts";
import type { SimulationEnv } from "./store.ts";

/** Provisions local volumes as WaitForFirstConsumer does: on the node of the first pod that uses the claim. */
export class VolumeProvisioner {
  readonly #env: SimulationEnv;
  /** By claim, the template of the volume that it will get. */
  readonly #unbound = new Map<string, Volume>();

  constructor(env: SimulationEnv) {
    const { store, clock } = env;
    this.#env = env;
    store.onPod.push((pod, previous, removed) => {
      const isScheduled = !removed && pod.nodeName !== undefined && previous?.nodeName === undefined;
      if (isScheduled && this.#unbound.size > 0) clock.schedule(0, () => this.#provisionFor(pod));
    });
  }

  /** Registers an unbound claim. The template's node affinity names the label that will tie the volume to its node. */
  expect(template: Volume): void {
    this.#unbound.set(template.claim ?? "", template);
  }

  replaceClaims({ uid }: Pod, volumes: readonly Volume[]): void {
    const { store } = this.#env;
    const pod = store.pods.get(uid);
    if (!pod || pod.nodeName !== undefined) return;
    for (const object of volumes.filter(({ name }) => store.volumes.has(name))) {
      store.apply({ kind: "volume", object, removed: true });
      this.expect(object);
    }
    store.deletePod(uid);
  }

  #provisionFor({ namespace, claims, nodeName = "" }: Pod): void {
    const { store, clock } = this.#env;
    const labels = store.nodes.get(nodeName)?.labels ?? {};
    for (const claim of claims.map((name) => `${namespace}/${name}`)) {
      const template = this.#unbound.get(claim);
      if (!template) continue;
      this.#unbound.delete(claim);
      const key = template.nodeAffinity?.[0]?.[0]?.key ?? HOSTNAME;
      const own = { name: `pv-${store.serial()}`, nodeAffinity: [selectorOf({ [key]: labels[key] ?? nodeName })] };
      store.apply({ kind: "volume", object: { ...template, ...own, createdAt: clock.now() } });
    }
  }
}
