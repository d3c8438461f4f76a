// Usage: node scripts/with-tools.js [--node-only] COMMAND [ARGUMENT...]
// Runs setup, then the command with the tools on PATH. --node-only sets up Node and node_modules alone.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { checkout, envWithTools } from "./setup/layout.js";
import { setUp } from "./setup/set-up.js";
import { reportingFaults } from "./setup/shell.js";

const nodeOnly = process.argv[2] === "--node-only";
const [command, ...args] = process.argv.slice(nodeOnly ? 3 : 2);

await reportingFaults(async () => {
  await setUp({ nodeOnly, currentPulumi: !nodeOnly && process.env.SANDBOX_PULUMI === "current" });
  const child = spawn(command, args, { stdio: "inherit", env: envWithTools(checkout) });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(signal, () => {
      // A terminal sends Ctrl-C to the child as well, and a second one would cut its clean-up short.
      if (signal !== "SIGINT" || !process.stdin.isTTY) child.kill(signal);
    });
  }
  const [code, signal] = await once(child, "exit");
  process.exitCode = code ?? 128 + constants.signals[signal];
});
