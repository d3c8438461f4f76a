/** `npm run demo -- --real`: the same change of image by `pulumi up` and by `kubectl drain`, under steady requests. */
import { styleText } from "node:util";
import { digest } from "../sandbox/pulumi/digest.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { cgroupVersion } from "./stack/cgroups.ts";
import { realCluster, saveLogs } from "./stack/index.ts";
import { replaceWithKubectl } from "./stack/kubectl-drain.ts";
import { uploadImage } from "./stack/server-images.ts";
import { openShop, poolOf, SHOP_NODES, untilServing } from "./stack/shop.ts";
import { type TrafficCount, underTraffic } from "./stack/traffic.ts";

const heading = (text: string): void => console.log(`\n${styleText(["bold", "cyan"], text)}\n`);

function summaryOf({ sent, failures }: TrafficCount, seconds: number): string {
  const services = new Set(failures.map(({ service }) => service));
  const where = services.size > 0 ? ` (${[...services].join(", ")})` : "";
  return `${failures.length} of ${sent} requests failed${where}, in ${seconds} s`;
}

async function demo(): Promise<number> {
  heading("1/3  Start a cloud and a cluster in namespaces of their own");
  console.log(`Nova and its peers, kubeadm, the kubelets and the containers are real (cgroup v${cgroupVersion()}).`);
  const cluster = await realCluster();
  const { member, hypervisor, env } = cluster.cloud;
  const stack = await Stack.create({ env: { ...env, KUBECONFIG: cluster.kubeconfig } });

  async function up(image: string, onOutput?: (text: string) => void): Promise<void> {
    await stack.setConfig({ cluster: "prod", pools: { workers: poolOf(await uploadImage(member, image)) } });
    const args = ["up", "--yes", "--skip-preview", "--suppress-outputs", "--color=never"];
    const { code, output } = await stack.run(args, { onOutput });
    if (code !== 0) throw new Error(`pulumi up failed:\n${output}`);
  }

  await up("first");
  const urls = await openShop(cluster);
  console.log(`
A shop runs on a pool of ${SHOP_NODES} nodes, and each of its Services gets 20 requests a second. No request is retried.
    web       has 4 replicas and a disruption budget.
    search    has 2 replicas and no budget.
    checkout  has 1 replica, which takes 8 s to start.`);

  async function measure(work: () => Promise<void>): Promise<[TrafficCount, number]> {
    const startedAt = Date.now();
    const { traffic } = await underTraffic(urls, async () => {
      await work();
      await Promise.all(Object.values(urls).map(untilServing));
    });
    return [traffic, Math.round((Date.now() - startedAt) / 1000)];
  }

  heading("2/3  Change the image with pulumi up");
  const byPulumi = await measure(() => up("second", digest(console.log)));

  heading("3/3  Change it again with new servers and kubectl drain");
  const old = hypervisor.list().filter(({ address }) => address !== cluster.ingressAddress);
  const byKubectl = await measure(async () => replaceWithKubectl(cluster, old, await uploadImage(member, "third")));

  heading("Result");
  console.log(`pulumi up      ${summaryOf(...byPulumi)}\nkubectl drain  ${summaryOf(...byKubectl)}`);
  return byPulumi[0].failures.length === 0 ? 0 : 1;
}

// The stack's servers would keep this process running.
process.exit(
  await demo().catch((error: unknown) => {
    console.error(`\nThe demo failed: ${String(error)}\nThe logs are in ${saveLogs()}`);
    return 1;
  }),
);
