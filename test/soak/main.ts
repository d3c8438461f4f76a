/** `npm run soak`. It fails if a round breaks a promise, or if it is cut short. */
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";
import { withSandbox } from "../sandbox/with-sandbox.ts";
import { accessThrough } from "./access.ts";
import { SoakEnvironment } from "./environment.ts";
import { type Options, parseOptions, USAGE } from "./options.ts";
import { Proxies } from "./proxy.ts";
import { describeRound, type Result, tables } from "./report.ts";
import { Round } from "./round.ts";

async function main({ plans, seed }: Options): Promise<void> {
  const folder = join(CHECKOUT, ".node-rollout/soak", new Date().toISOString().replaceAll(":", "-"));
  mkdirSync(folder, { recursive: true });
  const results: Result[] = [];
  // Ctrl-C and a crash end the process too.
  process.once("exit", () => {
    const passed = results.filter(({ violations }) => violations.length === 0).length;
    console.log(`\n${tables(results)}\n`);
    console.log(`Seed ${seed}: ${results.length} of ${plans.length} rounds ran, and ${passed} passed. See ${folder}`);
    if (passed < plans.length) process.exitCode ||= 1;
  });
  const proxies = new Proxies();
  let environment: SoakEnvironment | undefined;
  await withSandbox(
    {},
    async (sandbox) => {
      const context = { sandbox, proxies, access: await accessThrough(proxies, sandbox) };
      for (const plan of plans) {
        // After a failed round, the next is not to be blamed for what that one left.
        if (environment?.setup !== plan.setup || results.at(-1)?.violations.length) {
          await environment?.close();
          environment = await SoakEnvironment.open(plan.setup, context);
        }
        const round = new Round(environment, plan);
        const save = (): void => writeFileSync(join(folder, `round-${plan.round}.log`), round.transcript);
        const result = await round.play().finally(save);
        results.push(result);
        appendFileSync(join(folder, "results.jsonl"), `${JSON.stringify(result)}\n`);
        console.log(describeRound(result));
      }
    },
    async () => {
      proxies.stop();
      await environment?.close();
    },
  );
}

try {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) console.log(USAGE);
  else await main(options);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
