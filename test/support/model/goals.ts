import { buildTemplate, drivers } from "../../../src/drivers/index.ts";
import type { Goal, ProgressObserver, Progress, ApplyGoal } from "../../../src/engine/goal.ts";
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

/** A test gives either another kind of goal, or fields to add to an apply goal. */
export type GoalOptions = Partial<ApplyGoal> | { readonly kind: "delete" | "drain" };

/** The image is the new one unless the config names another. */
export function goalOf(pool: string, config: Partial<PoolConfig>, rest: GoalOptions = {}): Goal {
  const spec = parsePool(pool, { image: NEW_IMAGE, flavor: DEFAULT_FLAVOR, ...config });
  const owner = { id: `owner-of-${pool}`, name: pool, scope: "test" };
  const driverRules = drivers.rulesOf(drivers.ofConfig(spec));
  if (rest.kind === "delete") return { spec, owner, driverRules, ...rest, kind: "delete" };
  if (rest.kind === "drain") {
    return { kind: "drain", spec: { name: pool, rollout: spec.rollout, hooks: spec.hooks }, owner, driverRules };
  }
  const template = buildTemplate(spec, spec.image, flavorNamed(spec.flavor));
  return { spec, owner, driverRules, template, ...rest, kind: "apply" };
}

/** The model has one driver, so a goal gets its control plane without the Nova settings that the schema asks for. */
export function asControlPlane(goal: Goal): Goal {
  const controlPlane = { externalEtcd: false, etcd: { endpoints: [], port: 2379 } };
  if (goal.kind === "drain") throw new Error("A drain has no pool, so it cannot be a control plane.");
  if (goal.kind === "delete") return { ...goal, spec: { ...goal.spec, controlPlane } };
  return { ...goal, spec: { ...goal.spec, controlPlane }, template: { ...goal.template, controlPlane: true } };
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
