import type { Sandbox, Scenario, ScenarioOptions } from "./index.ts";
import { daemonSet, deployment, type Manifests, statefulSet } from "./workloads.ts";

const namespace = "shop";

/** A small shop with one of each common shape: budgets of both forms, no budget, volumes, and a DaemonSet. */
export const shop = (): Manifests => [
  deployment("web", { namespace, replicas: 6, budget: { maxUnavailable: "25%" } }),
  deployment("checkout", { namespace, replicas: 2, budget: { minAvailable: 1 }, onePerNode: true }),
  deployment("search", { namespace, replicas: 3 }),
  statefulSet("db", { namespace, replicas: 3, budget: { maxUnavailable: 1 }, onePerNode: true, volumes: true }),
  daemonSet("network", { namespace: "kube-system" }),
];

export const SHOP_NODES = 3;

export interface Shop extends Scenario {
  /** Glance ids. On `broken`, nodes turn Ready but the shop's pods crash. */
  readonly images: { readonly old: string; readonly new: string; readonly broken: string };
}

/** Sets up the shop on a default-worker group, at a pace that a person can follow. */
export async function openShop(sandbox: Sandbox, options: ScenarioOptions = {}): Promise<Shop> {
  const scenario = await sandbox.scenario({
    groups: [{ name: "default-worker", size: SHOP_NODES }],
    workloads: shop(),
    timing: { bootMs: 3000, removeMs: 500, podStartMs: 1000, podStopMs: 300 },
    ...options,
  });
  const images = {
    old: scenario.imageId,
    new: sandbox.cloud.addImage({ name: "new" }),
    broken: sandbox.cloud.addImage({ name: "broken", behaviour: { crashes: "workloads" } }),
  };
  return { ...scenario, images };
}
