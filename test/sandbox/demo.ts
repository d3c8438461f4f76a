/** `npm run demo`: one rollout and one rollback, each judged by the referee. */
import { styleText } from "node:util";
import { isDaemon, isServing, nodeNameOf } from "./cluster/index.ts";
import type { Sandbox } from "./index.ts";
import { digest } from "./pulumi/digest.ts";
import type { Stack } from "./pulumi/stack.ts";
import { formatRecord, isMaster, violations } from "./referee/index.ts";
import { openShop, type Shop, SHOP_LIMITS, SHOP_NODES, shopConfig } from "./shop.ts";
import { withSandbox } from "./with-sandbox.ts";

const REPORT_DIR = ".node-rollout/reports";

type ImageName = keyof Shop["images"];

interface Stage {
  readonly sandbox: Sandbox;
  readonly stack: Stack;
  readonly shop: Shop;
}

/** A step of the demo had another outcome than the demo announced. */
class UnexpectedOutcome extends Error {}

const heading = (text: string): void => console.log(`\n${styleText(["bold", "cyan"], text)}\n`);
const indented = (text: string): string => text.replaceAll(/^(?=.)/gm, "    ");
const workersOf = ({ servers }: Sandbox) => servers.list().filter((server) => !isMaster(server));

function showNodes({ sandbox, shop }: Stage): void {
  const pods = sandbox.cluster.pods.list().filter((pod) => isServing(pod) && !isDaemon(pod));
  const rows = workersOf(sandbox).map((server) => {
    const node = nodeNameOf(server);
    const [image] = Object.entries(shop.images).find(([, id]) => id === server.imageId) ?? [];
    const apps = pods.filter(({ spec }) => spec?.nodeName === node).map(({ metadata }) => metadata.labels?.app);
    return `${node}  image "${image ?? server.imageId}"  runs ${apps.sort().join(" ")}`;
  });
  console.log(indented(rows.join("\n")));
}

/** Returns whether Pulumi succeeded. A quiet run shows its output only if it fails. */
async function up({ stack, shop }: Stage, image: ImageName, { quiet = false } = {}): Promise<boolean> {
  await stack.setConfig(shopConfig(shop, shop.images[image]));
  const args = ["up", "--yes", "--skip-preview", "--suppress-outputs", "--color=never"];
  if (!quiet) {
    const commands = [
      `pulumi config set --path pools.workers.image ${shop.images[image]}`,
      "pulumi up --yes --skip-preview",
    ];
    console.log(`\n${styleText("bold", commands.map((command) => `$ ${command}`).join("\n"))}`);
  }
  const { code, output } = await stack.run(args, {
    // Unlike the sandbox's own folder, this one outlasts the demo.
    env: { NODE_ROLLOUT_REPORT_DIR: REPORT_DIR },
    onOutput: quiet ? undefined : digest(console.log),
  });
  if (quiet && code !== 0) console.log(output);
  return code === 0;
}

async function hearReferee(stage: Stage, image: ImageName): Promise<void> {
  const { sandbox, shop } = stage;
  const record = await sandbox.referee.record();
  console.log("The referee shares no code with the product. It watched the API server and the servers, and saw:\n");
  console.log(`${indented(formatRecord(record, SHOP_LIMITS))}\n\nThe nodes now:\n`);
  showNodes(stage);
  if (violations(record, SHOP_LIMITS).length > 0) throw new UnexpectedOutcome("the referee objects.");
  const workers = workersOf(sandbox);
  if (workers.length !== SHOP_NODES || workers.some(({ imageId }) => imageId !== shop.images[image])) {
    throw new UnexpectedOutcome(`the pool should be ${SHOP_NODES} nodes on the image "${image}".`);
  }
  if (Object.values(record.workloads).some(({ ready, desired }) => ready < desired)) {
    throw new UnexpectedOutcome("the shop is short of pods.");
  }
}

async function adopt(stage: Stage): Promise<void> {
  console.log(
    "\nA small shop runs on three nodes. Its web, checkout and db have disruption budgets; search has none.\n",
  );
  showNodes(stage);
  console.log('\nA first "pulumi up" adopts these nodes as the pool "workers". It moves nothing.');
  if (!(await up(stage, "old", { quiet: true }))) throw new UnexpectedOutcome("the nodes were not adopted.");
}

async function roll(stage: Stage): Promise<void> {
  heading('2/3  Roll the pool to the image "new"');
  console.log("New nodes boot and are proven. Pods move as their budgets allow, and only then do the old servers go.");
  if (!(await up(stage, "new"))) throw new UnexpectedOutcome("the rollout failed.");
  await hearReferee(stage, "new");
}

async function rollBack(stage: Stage): Promise<void> {
  heading('3/3  Try the image "broken"');
  console.log("Its nodes turn Ready, but the shop's pods crash on them. This update should fail, and undo itself.");
  await stage.sandbox.referee.start();
  if (await up(stage, "broken")) throw new UnexpectedOutcome("the broken image was accepted.");
  if ((await stage.sandbox.referee.record()).evictions.length === 0) {
    throw new UnexpectedOutcome("the update failed before it had tried the image.");
  }
  await hearReferee(stage, "new");
}

heading("1/3  Start a cloud and a cluster on this machine");
console.log("Pulumi, Kubernetes' control plane, Keystone and Magnum are real. Servers and kubelets are simulated.");
await withSandbox({}, async (sandbox, stack) => {
  const stage = { sandbox, stack, shop: await openShop(sandbox) };
  try {
    for (const step of [adopt, roll, rollBack]) await step(stage);
    heading(`Done in ${Math.round(process.uptime())} s: one rollout, one rollback, and no workload went down.`);
    console.log(`Each has a report in ${REPORT_DIR}/, to open in a browser.`);
    console.log('Try it by hand with "npm run sandbox". README.md shows how to point it at your own cloud.');
  } catch (error) {
    if (!(error instanceof UnexpectedOutcome)) throw error;
    console.error(`\nThe demo failed: ${error.message}`);
    process.exitCode = 1;
  }
});
