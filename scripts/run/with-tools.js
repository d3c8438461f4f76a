import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { checkout, envWithTools } from "../setup/layout.js";
import { setUp } from "../setup/set-up.js";

/** Installs one of the sets in setup/toolsets.js, runs the command with the tools on PATH, and returns its exit code. */
export async function runWithTools(toolset, command, args) {
  await setUp(args.includes("--help") ? "node" : toolset, { currentPulumi: process.env.SANDBOX_PULUMI === "current" });
  const child = spawn(command, args, { stdio: "inherit", env: envWithTools(checkout) });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(signal, () => {
      // A terminal sends Ctrl-C to the child as well, and a second one would cut its clean-up short.
      if (signal !== "SIGINT" || !process.stdin.isTTY) child.kill(signal);
    });
  }
  const [code, signal] = await once(child, "exit");
  return code ?? 128 + constants.signals[signal];
}
