import type { Pod, Volume } from "../model/cluster.ts";
import { selectorOf } from "../model/selectors.ts";
import { HOSTNAME } from "./node-classes.ts";
import type { SimulationEnv } from "./store.ts";

/** A provisioner of local volumes, which waits for the first pod of a claim and makes the volume on that pod's node. */
export class VolumeProvisioner {
  readonly #env: SimulationEnv;
  /** By claim: a volume like the one that it is to get. */
  readonly #unbound = new Map<string, Volume>();

  constructor(env: SimulationEnv) {
    const { store, clock } = env;
    this.#env = env;
    store.onPod.push((pod, previous, removed) => {
      const isPlaced = !removed && pod.nodeName !== undefined && previous?.nodeName === undefined;
      if (isPlaced && this.#unbound.size > 0) clock.schedule(0, () => this.#provisionFor(pod));
    });
  }

  /** The volume's affinity tells which label is to tie it to its node. */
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
    const { store } = this.#env;
    const labels = store.nodes.get(nodeName)?.labels ?? {};
    for (const claim of claims.map((name) => `${namespace}/${name}`)) {
      const template = this.#unbound.get(claim);
      if (!template) continue;
      this.#unbound.delete(claim);
      const key = template.nodeAffinity?.[0]?.[0]?.key ?? HOSTNAME;
      const own = { name: `pv-${store.serial()}`, nodeAffinity: [selectorOf({ [key]: labels[key] ?? nodeName })] };
      store.apply({ kind: "volume", object: { ...template, ...own } });
    }
  }
}
