import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Sandbox, startSandbox } from "./index.ts";
import { CHECKOUT } from "./pulumi/environment.ts";
import { Stack } from "./pulumi/stack.ts";
import { formatRecord } from "./referee/index.ts";
import { openShop, type Shop, shopConfig } from "./shop.ts";
import { savedFilesIn } from "./with-sandbox.ts";

const quoted = (value: string): string => `'${value.replaceAll("'", String.raw`'\''`)}'`;

function shellExports(sandbox: Sandbox, stack: Stack, shop: Shop): string {
  const { PATH = "", ...pulumi } = stack.variables;
  const tools = PATH.slice(0, PATH.length - (process.env.PATH ?? "").length);
  const variables = {
    ...sandbox.env,
    KUBECACHEDIR: join(sandbox.dir, "kubectl-cache"),
    // Without this, "openstack coe" first prints a warning about one of its libraries.
    PYTHONWARNINGS: "ignore:::oslo_concurrency.lockutils",
    ...pulumi,
    ...savedFilesIn(sandbox),
    CONFIG: stack.configFile,
    OLD_IMAGE: shop.images.old,
    NEW_IMAGE: shop.images.new,
    BROKEN_IMAGE: shop.images.broken,
  };
  return [
    `export PATH=${quoted(tools)}"$PATH"`,
    ...Object.entries(variables).map(([name, value]) => `export ${name}=${quoted(value)}`),
  ].join("\n");
}

const instructions = (exports: string, file: string, cluster: string): string => `
The sandbox is up. In another shell, run ". ${file}", which sets:

${exports}

Look around:

  kubectl get nodes
  kubectl get pods,pdb -n shop -o wide
  openstack coe nodegroup list ${cluster}
  openstack server list

Adopt the nodes, then roll them to a new image. $BROKEN_IMAGE shows a rollback.

  cd ${quoted(CHECKOUT)}
  pulumi up --stack sandbox --config-file "$CONFIG"
  pulumi config set --stack sandbox --config-file "$CONFIG" --path pools.workers.image "$NEW_IMAGE"
  pulumi up --stack sandbox --config-file "$CONFIG"

Ctrl-C prints the referee's record and removes everything.`;

// The listeners stay, since npm passes on a Ctrl-C that the terminal has already delivered.
const interrupted = new Promise((resolve) => {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, resolve);
});

console.log("Starting Kubernetes, Keystone and Magnum...");
const sandbox = await startSandbox();
let stack: Stack | undefined;
try {
  stack = await Stack.create();
  const shop = await openShop(sandbox);
  await stack.setConfig(shopConfig(shop, shop.images.old));
  const exports = shellExports(sandbox, stack, shop);
  const file = join(sandbox.dir, "env.sh");
  writeFileSync(file, `${exports}\n`);
  console.log(instructions(exports, file, shop.clusterName));
  await interrupted;
  console.log(`\n${formatRecord(await sandbox.referee.record(), { allowLeftovers: true })}`);
} finally {
  await Promise.all([sandbox.stop(), stack?.dispose()]);
}
