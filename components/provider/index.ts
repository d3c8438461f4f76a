/** The dynamic provider. Every stack's state names this module and these exports, so they are permanent. */
import { adapters, connectPools } from "../../src/service/index.ts";
import { systemClock } from "../../src/lib/system-clock.ts";
import { DrainProvider } from "./drain-guard.ts";
import { PoolChecker } from "./checker.ts";
import { createPulumiLog } from "./pulumi-log.ts";
import { FinalizerProvider } from "./finalizer.ts";
import { PoolLifecycle } from "./lifecycle.ts";
import { stopWithPulumi } from "./shutdown.ts";
import { ProgressReporter } from "./reporter.ts";

/** Pulumi checks pools one by one. Sharing one cluster read between the checks lets the pools start together. */
const pools = connectPools({ lingerMs: 3000, watchdog: true });
const environment = { env: process.env, cwd: process.cwd() };
const writerFor = createPulumiLog(process.argv.at(-1) ?? "", console.log);
const checker = new PoolChecker(pools, environment);
const reporterFor = (urn: string, name: string): ProgressReporter =>
  new ProgressReporter(writerFor(urn, name), systemClock);
const lifecycle = new PoolLifecycle(pools, environment, reporterFor);

/** Pulumi calls this once, before any other method. */
export const configure = (): void => stopWithPulumi(pools.shutdown);
export const check = checker.check.bind(checker);
export const diff = checker.diff.bind(checker);
export const create = lifecycle.create.bind(lifecycle);
export const update = lifecycle.update.bind(lifecycle);
export const read = lifecycle.read.bind(lifecycle);
const remove = lifecycle.delete.bind(lifecycle);
export { remove as delete };

/** The provider of a DrainGuard's drains. It shares the pools' loops, and so their locks. */
export const guard = Object.assign(new DrainProvider(pools.guards, environment, reporterFor), { configure });

/** The provider of each pool's finalizer. */
export const finalizer = Object.assign(
  new FinalizerProvider(
    adapters,
    environment,
    (inputs) => lifecycle.deleted.has(inputs.__origin.urn) || checker.isOwnedByOther(inputs),
  ),
  { configure },
);
