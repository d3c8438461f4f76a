/** `npm run bench`. It fails if a case fails or the product breaks a promise, but never for a slow result. */
import { fork } from "node:child_process";
import { once } from "node:events";
import { availableParallelism, cpus, totalmem } from "node:os";
import { join } from "node:path";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import type { Case } from "./cases.ts";
import { writeDocs } from "./docs.ts";
import { type Options, parseOptions, USAGE } from "./options.ts";
import { details, report, verdictOf } from "./report.ts";
import { type Measurement, readResults, saveResult } from "./results.ts";

const RESULTS = join(CHECKOUT, ".node-rollout/bench.json");
const VIOLATIONS_SHOWN = 5;

const machine = (): string =>
  `${availableParallelism()} cores of ${cpus()[0]?.model.trim() ?? process.arch}, ` +
  `${Math.round(totalmem() / 2 ** 30)} GiB, Node.js ${process.versions.node}`;

async function measureInChild({ name, nodeFlags = [] }: Case, options: Options): Promise<Measurement | undefined> {
  const child = fork(join(import.meta.dirname, "child.ts"), [name, String(options.timeScale)], {
    execArgv: [...nodeFlags],
    env: { ...process.env, BENCH_VERBOSE: options.details ? "1" : "" },
  });
  const stop = (): boolean => child.kill();
  let measurement: Measurement | undefined;
  child.once("message", (message) => (measurement = message as Measurement));
  process.once("exit", stop);
  await once(child, "close");
  process.off("exit", stop);
  return measurement;
}

async function run(chosen: Case, options: Options): Promise<void> {
  const { name, isBaseline, table } = chosen;
  console.log(`${name}: running`);
  const measurement = await measureInChild(chosen, options);
  const date = new Date().toISOString().slice(0, 10);
  const conditions = { date, machine: machine(), timeScale: table ? options.timeScale : 1 };
  saveResult(RESULTS, name, measurement && { ...measurement, ...conditions });
  if (!measurement || (!isBaseline && measurement.violations.length > 0)) process.exitCode = 1;
  if (!measurement) {
    console.error(`${name}: failed`);
    return;
  }
  const took = measurement.kind === "sandbox" ? `${measurement.seconds.toFixed(1)} s, ` : "";
  console.log(`${name}: ${took}${verdictOf(measurement)}`);
  for (const violation of measurement.violations.slice(0, VIOLATIONS_SHOWN)) console.log(`  ${violation}`);
  if (options.details && measurement.kind === "sandbox") console.log(details(measurement));
}

async function main(options: Options): Promise<void> {
  // A damaged file should show before the first case, not after it.
  readResults(RESULTS);
  for (const chosen of options.cases.filter(({ mostlyWaits }) => !mostlyWaits)) await run(chosen, options);
  await Promise.all(options.cases.filter(({ mostlyWaits }) => mostlyWaits).map((chosen) => run(chosen, options)));
  const results = readResults(RESULTS);
  if (Object.keys(results).length === 0) throw new Error('There are no results yet. Run "npm run bench".');
  console.log(`\n${report(results)}`);
  if (options.write) writeDocs(join(CHECKOUT, "docs/contributing"), results);
}

// By default these would end the process with no "exit" event, and the children would run on.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(1));
try {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) console.log(USAGE);
  else await main(options);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
