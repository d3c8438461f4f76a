/** Runs as `node-rollout terraform-provider`, which the provider starts once for each validate, plan and apply. */
import { createInterface } from "node:readline";
import { connectPools, planPools } from "../service/index.ts";
import { Forecaster } from "./forecast.ts";
import type { Request } from "./protocol.ts";
import { RunMemory } from "./run-memory.ts";
import { RELEASE } from "./schema.ts";
import { createServer } from "./server.ts";

/** After this long the clean-up is given up, and the lock expires by itself. */
const GRACE_MS = 10_000;

// Lingering lets one cluster read serve the refresh, the plan and the start of every pool.
const pools = connectPools({ lingerMs: 3000 });
const send = (message: object): void => void process.stdout.write(`${JSON.stringify(message)}\n`);
const context = { pools, environment: { env: process.env, cwd: process.cwd() }, memory: new RunMemory() };
const handle = createServer(context, new Forecaster(planPools), send);

function stop(): void {
  const exit = (): never => process.exit();
  setTimeout(exit, GRACE_MS);
  pools.shutdown().then(exit, exit);
}

// Once the provider has ended, nothing reads these streams, and a failed write must not cut the clean-up short.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, stop);
send(RELEASE);
createInterface({ input: process.stdin })
  .on("line", (line) => void handle(JSON.parse(line) as Request))
  .once("close", stop);
