import type { Sandbox, Scenario, ScenarioOptions } from "./index.ts";
import type { Limits } from "./referee/index.ts";
import { daemonSet, deployment, type Manifests, statefulSet } from "./workloads.ts";

const namespace = "shop";

/** A small shop with the common kinds of workload: budgets of both forms, no budget, volumes, and a DaemonSet. */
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
    timing: { bootMs: 3000, removeMs: 500, podStartMs: 1000, podStopMs: 1000 },
    ...options,
  });
  const images = {
    old: scenario.imageId,
    new: sandbox.cloud.addImage({ name: "new" }),
    broken: sandbox.cloud.addImage({ name: "broken", behaviour: { crashes: "workloads" } }),
  };
  return { ...scenario, images };
}

/** Stack config that puts the shop's nodes on this image. Its timeouts and soaks are short to keep the demo short. */
export function shopConfig({ clusterName }: Shop, image: string): Record<string, unknown> {
  // A first plan assumes that a StatefulSet's pod takes 24 s to move, and would warn of a shorter readyTimeout.
  const rollout = { soak: "3s", readyTimeout: "30s" };
  const workers = { image, flavor: "m1.large", size: SHOP_NODES, adopt: "default-worker", rollout };
  return { cluster: clusterName, pools: { workers } };
}

/** The promises of a rollout with a full surge. The pool's label is meant to stay. */
export const SHOP_LIMITS: Limits = {
  maxServers: 2 * SHOP_NODES,
  minReadyNodes: SHOP_NODES,
  proveFirst: true,
  keptKeys: ["node-rollout/pool"],
};
