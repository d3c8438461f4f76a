/** Runs the command in this process, with its signals and streams. */
import { EXIT } from "./exit-codes.ts";
import { runCommand } from "./program.ts";
import { openTerminal } from "./terminal.ts";

/** A second signal, or this long after the first, ends the process. The lock then runs out by itself. */
const GRACE_MS = 10_000;

const stopping = new AbortController();
const quit = (): never => process.exit(EXIT.interrupted);
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => {
    if (stopping.signal.aborted) quit();
    stopping.abort();
    setTimeout(quit, GRACE_MS).unref();
  });
}
// With its reader gone, a watch would go on for ever and a rollout would run unseen.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => stopping.abort());

const context = { env: process.env, cwd: process.cwd(), terminal: openTerminal(process), signal: stopping.signal };
process.exitCode = await runCommand(process.argv.slice(2), context);
