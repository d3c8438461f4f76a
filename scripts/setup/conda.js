import { existsSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { findOnPath, isExecutable, run, say, SetupError } from "./shell.js";

function findClient(machine) {
  const onPath = ["micromamba", "mamba", "conda"].flatMap((name) => findOnPath(name, machine));
  // Their installers often define a shell function and leave only these variables.
  const named = [machine.env.MAMBA_EXE, machine.env.CONDA_EXE].filter((file) => file && isExecutable(file));
  return [...onPath, ...named][0];
}

/** Installs one conda-forge package in an environment of its own, and returns the folder of its programs. */
export function installFromConda(spec, machine) {
  const prefix = join(machine.layout.tools, "conda", spec.replace("=", "-"));
  const finished = join(prefix, ".installed");
  if (!existsSync(finished)) {
    const client = findClient(machine);
    if (!client) throw new SetupError("there is no micromamba, mamba or conda on PATH");
    say(`installing ${spec} from conda-forge with ${basename(client)}`);
    rmSync(prefix, { recursive: true, force: true });
    const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
    run(client, [...args, spec], { env: machine.env });
    writeFileSync(finished, "");
  }
  return join(prefix, "bin");
}
