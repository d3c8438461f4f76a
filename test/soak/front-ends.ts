/** The ways in which a user asks for a rollout. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { QUICK_START } from "../sandbox/pulumi/environment.ts";
import { type PulumiProcess, startProcess } from "../sandbox/pulumi/process.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { APPLY, BIN, fromCheckout, SOURCE, tofuVariables } from "../support/tofu.ts";

export type Pools = Readonly<Record<string, object>>;

export interface FrontEnd {
  configure(cluster: string, pools: Pools): Promise<void> | void;
  up(env: NodeJS.ProcessEnv): PulumiProcess;
  /** Frees the lock on the state, which is the only repair that a round may need. */
  cancel(): Promise<void> | void;
  /** Deletes the state, and starts an empty one of the same name. */
  loseState(): Promise<void> | void;
  close?(): Promise<void>;
}

/** `dir` is a folder that goes with the sandbox, and `env` reaches it without the proxies. */
export type OpenFrontEnd = (dir: string, env: NodeJS.ProcessEnv) => Promise<FrontEnd> | FrontEnd;

const onStack = (stack: Stack, configure: FrontEnd["configure"]): FrontEnd => ({
  configure,
  up: (env) => stack.start(["up", "--yes", "--skip-preview"], { env: { ...QUICK_START, ...env } }),
  cancel: () => stack.cancel(),
  async loseState() {
    rmSync(join(stack.folder, ".pulumi"), { recursive: true });
    const { code, output } = await stack.run(["stack", "init"]);
    if (code !== 0) throw new Error(`No new stack could be made:\n${output}`);
  },
  close: () => stack.dispose(),
});

export const pulumiProgram: OpenFrontEnd = async (_, env) => {
  const stack = await Stack.create({ env });
  return onStack(stack, (cluster, pools) => stack.setConfig({ cluster, pools }));
};

const mapPools = (pools: Pools, change: (name: string, pool: object) => object): Pools =>
  Object.fromEntries(Object.entries(pools).map(([name, pool]) => [name, change(name, pool)]));

export const pulumiPlugin: OpenFrontEnd = async (dir, env) => {
  const programDir = mkdtempSync(join(dir, "yaml-"));
  function configure(cluster: string, pools: Pools): void {
    const resources = mapPools(pools, (_, pool) => ({
      type: "node-rollout:NodePool",
      properties: { cluster, ...pool },
    }));
    // Pulumi's YAML reads a dollar sign as the start of a reference.
    const program = stringify({ name: "nodes", runtime: "yaml", resources }).replaceAll("$", "$$$$");
    writeFileSync(join(programDir, "Pulumi.yaml"), program);
  }
  configure("", {});
  return onStack(await Stack.create({ programDir, env }), configure);
};

const inSnakeCase = (pools: Pools): unknown =>
  JSON.parse(
    JSON.stringify(pools).replace(/"\w+":/g, (key) => key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)),
  );

export const openTofu: OpenFrontEnd = (dir, direct) => {
  const cwd = mkdtempSync(join(dir, "tofu-"));
  const provider = fromCheckout(cwd);
  let lock = "-lock=true";
  return {
    configure(cluster, pools) {
      const terraform = { required_providers: { noderollout: { source: SOURCE } } };
      const resource = { noderollout_pool: inSnakeCase(mapPools(pools, (name, pool) => ({ cluster, name, ...pool }))) };
      writeFileSync(join(cwd, "main.tf.json"), JSON.stringify({ terraform, resource }));
      lock = "-lock=true";
    },
    up: (env) =>
      startProcess([join(BIN, "tofu"), ...APPLY, "-no-color", lock], cwd, {
        env: tofuVariables({ ...direct, ...provider, ...env }),
      }),
    // A local state's lock ends with its process, and cannot be taken from one that lives.
    cancel: () => void (lock = "-lock=false"),
    loseState: () => rmSync(join(cwd, "terraform.tfstate")),
  };
};
