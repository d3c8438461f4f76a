import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Site } from "./sites.ts";
import { type Contender, FLAVOR, type TrialEnvironment } from "./trial.ts";

const PRELOAD = join(import.meta.dirname, "peak-memory.cjs");

function configure(environment: TrialEnvironment<Site>, image: string): Promise<void> {
  const { stack, site, groups, surge, maxUnavailable } = environment;
  const pools = groups.map(({ name, size }, index) => {
    const maxSurge = (100 * surge) % size === 0 ? `${(100 * surge) / size}%` : surge;
    const rollout = { maxSurge, maxUnavailable, soak: "0" };
    return [`pool${index + 1}`, { image, flavor: FLAVOR, size, adopt: name, rollout, ...site.poolKeys }] as const;
  });
  return stack.setConfig({ cluster: site.clusterName, pools: Object.fromEntries(pools) });
}

async function up(
  { stack, site }: TrialEnvironment<Site>,
  flags: readonly string[],
  env: NodeJS.ProcessEnv = {},
): Promise<void> {
  const { code, output } = await stack.run(["up", "--yes", ...flags], {
    env: { ...site.env, ...env },
    onOutput: process.env.BENCH_VERBOSE ? (text) => void process.stdout.write(text) : undefined,
  });
  if (code !== 0) throw new Error(`pulumi up exited with ${code}:\n${output.slice(-4000)}`);
}

/** Adopts the groups before the timing starts, then bumps the image and runs `pulumi up --yes` with its preview. */
export const product: Contender<Site> = async (environment) => {
  await configure(environment, environment.site.imageId);
  await up(environment, ["--skip-preview"]);
  await configure(environment, environment.newImage);
  return async () => {
    const file = join(environment.stack.folder, "peak-memory");
    await up(environment, [], { NODE_OPTIONS: `--require ${JSON.stringify(PRELOAD)}`, BENCH_PEAK_FILE: file });
    const peaksKiB = (await readFile(file, "utf8")).split("\n").map(Number);
    return { providerPeakMB: (Math.max(...peaksKiB) * 1024) / 1e6 };
  };
};
