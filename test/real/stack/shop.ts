/** The Services that take requests during every rollout on the real stack, and the pool that they run on. */
import { deploy } from "../../sandbox/cluster/deploy.ts";
import { until } from "../../sandbox/until.ts";
import { FLAVOR, NETWORK } from "./cloud/index.ts";
import type { RealCluster } from "./cluster.ts";
import { fetchOnce } from "./traffic.ts";
import { webService, type WebServiceOptions } from "./workloads.ts";

export const SHOP_NODES = 2;
export const MAX_PODS = 64;

/** The single replica takes longer to start than to stop, so it is down unless its successor starts first. */
export const SHOP: Readonly<Record<string, WebServiceOptions>> = {
  web: { nodePort: 30001, replicas: 4, budget: { maxUnavailable: "50%" } },
  search: { nodePort: 30002, replicas: 2 },
  checkout: { nodePort: 30003, replicas: 1, startSeconds: 8 },
};

export const urlOf = ({ ingressAddress }: RealCluster, nodePort: number): string =>
  `http://${ingressAddress}:${nodePort}/`;

export async function untilServing(url: string): Promise<void> {
  await until(`${url} to answer`, () => fetchOnce(url).catch(() => undefined));
}

/** Deploys the Services, and returns the URL of each once it answers. */
export async function openShop(cluster: RealCluster, shop = SHOP): Promise<Record<string, string>> {
  const services = Object.entries(shop);
  await deploy(
    cluster.api,
    services.map(([name, options]) => webService(name, options)),
  );
  const urls = Object.fromEntries(services.map(([name, { nodePort }]) => [name, urlOf(cluster, nodePort)]));
  await Promise.all(Object.values(urls).map(untilServing));
  return urls;
}

/** A server shares the machine's kernel and swap, and has no systemd. */
const KUBEADM = {
  ignorePreflightErrors: ["SystemVerification", "Swap"],
  kubeletExtraArgs: { "max-pods": MAX_PODS },
};

export interface PoolSettings {
  readonly rollout?: object;
  readonly nova?: object;
  readonly [key: string]: unknown;
}

/** A pool's config. The soak is short to save time, and every other setting is the default. */
export const poolOf = (image: string, settings: PoolSettings = {}): object => ({
  image,
  flavor: FLAVOR,
  size: SHOP_NODES,
  ...settings,
  rollout: { soak: "3s", ...settings.rollout },
  nova: { networks: [NETWORK], join: "kubeadm", kubeadm: KUBEADM, ...settings.nova },
});
