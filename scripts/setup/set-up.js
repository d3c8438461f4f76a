import { build } from "./build.js";
import { buildClusterApi } from "./cluster-api.js";
import { placeCommand } from "./command.js";
import { buildCurrentPulumi } from "./current-pulumi.js";
import { installProgram } from "./install-program.js";
import { checkout } from "./layout.js";
import { exclusively } from "./lock.js";
import { installOpenStack, installRealOpenStack } from "./openstack.js";
import { installPackages } from "./packages.js";
import { programs } from "./programs.js";
import { installPulumiLanguages } from "./pulumi-languages.js";
import { installRootFileSystem, rootFileSystems } from "./root-file-systems.js";
import { SetupError } from "./shell.js";
import { buildGoProgram, goPrograms } from "./terraform.js";
import { toolsOf } from "./toolsets.js";

/** Installs what is missing of a set of tools. Everything here must run on Node 20 without node_modules. */
export async function setUp(toolset, { currentPulumi = false } = {}) {
  if (process.platform === "win32") throw new SetupError("the sandbox needs Linux or macOS. On Windows, use WSL.");
  const tools = toolsOf(toolset);
  const machine = { layout: checkout, env: process.env, os: process.platform, arch: process.arch };
  const isWanted = ({ name }) => tools.includes(name);
  await exclusively(checkout, async () => {
    for (const program of programs.filter(isWanted)) await installProgram(program, machine);
    for (const root of rootFileSystems.filter(isWanted)) await installRootFileSystem(root, machine);
    installPackages(machine);
    if (tools.includes("openstack")) await installOpenStack(machine);
    if (tools.includes("real-openstack")) await installRealOpenStack(machine);
    if (!tools.includes("node-rollout")) return;
    await build(machine);
    placeCommand(machine);
  });
  // These builds take minutes, so each has a lock of its own and holds up no command that does not need it.
  if (tools.includes("cluster-api")) await exclusively(checkout, () => buildClusterApi(machine), "cluster-api");
  for (const program of goPrograms.filter(isWanted))
    await exclusively(checkout, () => buildGoProgram(program, machine), program.name);
  if (tools.includes("pulumi-languages"))
    await exclusively(checkout, () => installPulumiLanguages(machine), "pulumi-languages");
  if (currentPulumi && tools.includes("pulumi")) await exclusively(checkout, () => buildCurrentPulumi(machine), "go");
}
