/** Runs the command in this process, with its signals and streams. */
import { EXIT } from "./exit-codes.ts";
import { runCommand } from "./program.ts";
import { openTerminal } from "./terminal.ts";

/** The process ends this long after a first signal, or at a second one. The lock then expires by itself. */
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
// A closed output stops the command. Otherwise a watch would never end, and a rollout would run unseen.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => stopping.abort());

const context = { env: process.env, cwd: process.cwd(), terminal: openTerminal(process), signal: stopping.signal };
process.exitCode = await runCommand(process.argv.slice(2), context);
