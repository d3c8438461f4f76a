/** The plugin's process. Pulumi passes its engine's address as the last argument, and reads our port from the output. */
import { createRequire } from "node:module";
import { systemClock } from "../../src/lib/system-clock.ts";
import { connectPools, findImportProposals } from "../../src/service/index.ts";
import { UpdatePreflight } from "../provider/preflight.ts";
import { createPlanPreviewer } from "../provider/preview.ts";
import { createPulumiLog } from "../provider/pulumi-log.ts";
import { ProgressReporter } from "../provider/reporter.ts";
import { stopWithPulumi } from "../provider/shutdown.ts";
import { PoolProvider } from "./pool-provider.ts";
import schema from "./schema.json" with { type: "json" };
import { serve } from "./server.ts";

const { version } = createRequire(import.meta.url)("#package.json") as { version: string };
const environment = { env: process.env, cwd: process.cwd() };
/** Pulumi checks pools one by one. Sharing one cluster read between the checks lets the pools start together. */
const pools = connectPools({ lingerMs: 3000, watchdog: true });
const writerFor = createPulumiLog(process.argv.at(-1) ?? "", console.log);

const provider = new PoolProvider({
  pools,
  environment,
  previews: createPlanPreviewer(environment),
  preflight: new UpdatePreflight(environment),
  reporterFor: (urn, name) => new ProgressReporter(writerFor(urn, name), systemClock),
  findProposals: (access) => findImportProposals({ access, ...environment }, new AbortController().signal),
  clock: systemClock,
});

stopWithPulumi(pools.shutdown);
console.log(String(await serve({ version, schema, provider, cancel: pools.shutdown })));
