import { buildTemplate, drivers } from "../../../src/drivers/index.ts";
import type { Goal, ProgressObserver, Progress } from "../../../src/engine/goal.ts";
import type { Flavor } from "../../../src/engine/model/cloud.ts";
import { parsePool, type PoolConfig } from "../../../src/config/schema/pool.ts";

/** In the model an image's name is its id, and any name will do. */
export const OLD_IMAGE = "image-old";
export const NEW_IMAGE = "image-new";

export const FLAVORS: Record<string, Flavor> = Object.fromEntries(
  Object.entries({ "m1.medium": 2, "m1.large": 4, "m1.xlarge": 8 }).map(([name, vcpus]) => [
    name,
    { id: `id-${name}`, name, vcpus, ramMiB: vcpus * 4096 },
  ]),
);
export const DEFAULT_FLAVOR = "m1.large";

export function flavorNamed(name = DEFAULT_FLAVOR) {
  const flavor = FLAVORS[name];
  if (!flavor) throw new Error(`The model has no flavor ${name}. It has ${Object.keys(FLAVORS).join(", ")}.`);
  return flavor;
}

/** The image is the new one unless the config names another. `{ template: undefined }` as `rest` deletes the pool. */
export function goalOf(pool: string, config: Partial<PoolConfig>, rest: Partial<Goal> = {}): Goal {
  const spec = parsePool(pool, { image: NEW_IMAGE, flavor: DEFAULT_FLAVOR, ...config });
  const owner = { id: `owner-of-${pool}`, name: pool, scope: "test" };
  const driverRules = drivers.rulesOf(drivers.ofConfig(spec));
  return { spec, owner, driverRules, template: buildTemplate(spec, spec.image, flavorNamed(spec.flavor)), ...rest };
}

/** The model has one driver, so a goal gets its control plane without the Nova settings that the schema asks for. */
export function asControlPlane(goal: Goal): Goal {
  const controlPlane = { externalEtcd: false, etcd: { endpoints: [], port: 2379 } };
  return {
    ...goal,
    spec: { ...goal.spec, controlPlane },
    template: goal.template && { ...goal.template, controlPlane: true },
  };
}

/** An observer that keeps what it is told. */
export function recorder() {
  const reports: Progress[] = [];
  const notices: string[] = [];
  const observer: ProgressObserver = {
    progress: (progress) => void reports.push(progress),
    notice: (level, text) => void notices.push(`${level}: ${text}`),
  };
  return { ...observer, reports, notices };
}
