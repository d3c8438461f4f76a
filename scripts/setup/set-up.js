import { build } from "./build.js";
import { placeCommand } from "./command.js";
import { buildCurrentPulumi } from "./current-pulumi.js";
import { installProgram } from "./install-program.js";
import { checkout } from "./layout.js";
import { exclusively } from "./lock.js";
import { installOpenStack } from "./openstack.js";
import { installPackages } from "./packages.js";
import { node, programs } from "./programs.js";
import { SetupError } from "./shell.js";

/** Installs what is missing and builds the package. Everything here must run on Node 20 without node_modules. */
export async function setUp({ nodeOnly = false, currentPulumi = false }) {
  if (process.platform === "win32") throw new SetupError("the sandbox needs Linux or macOS. On Windows, use WSL.");
  const machine = { layout: checkout, env: process.env, os: process.platform, arch: process.arch };
  await exclusively(checkout, async () => {
    for (const program of nodeOnly ? [node] : programs) await installProgram(program, machine);
    installPackages(machine);
    if (nodeOnly) return;
    await installOpenStack(machine);
    if (currentPulumi) await buildCurrentPulumi(machine);
    await build(machine);
    placeCommand(machine);
  });
}
