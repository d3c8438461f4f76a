// Usage: node scripts/with-tools.js TOOLSET COMMAND [ARGUMENT...]
// Installs one of the sets in setup/toolsets.js, and then runs the command with the tools on PATH.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { checkout, envWithTools } from "./setup/layout.js";
import { setUp } from "./setup/set-up.js";
import { reportingSetupErrors } from "./setup/shell.js";

const [toolset, command, ...args] = process.argv.slice(2);

await reportingSetupErrors(async () => {
  await setUp(toolset, { currentPulumi: process.env.SANDBOX_PULUMI === "current" });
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
