import { delimiter, dirname, join } from "node:path";
import { installFromConda } from "./conda.js";
import { installFromDebian } from "./debian.js";
import { placePulumi } from "./pulumi-host.js";
import { installRelease } from "./release.js";
import { findOnPath, isExecutable, link, probe, say, SetupError } from "./shell.js";
import { unlessDone } from "./stamp.js";

/** Makes a program of programs.js available in .tools/bin. `machine` is { layout, env, os, arch }. */
export async function installProgram(program, machine) {
  const { layout } = machine;
  const outputs = program.commands.map((command) => join(layout.bin, command));
  const inputs = [program.wanted, program.conda, program.release?.(machine)];
  await unlessDone(layout, { name: program.name, inputs, outputs }, async () => {
    const folder = await obtain(program, machine);
    if (program.name === "pulumi") placePulumi(join(folder, "pulumi"), layout.bin, layout);
    else for (const command of program.commands) link(join(folder, command), join(layout.bin, command));
  });
}

const sourcesOf = (program) => ({
  PATH: fromPath,
  ...(program.conda && { "conda-forge": fromConda }),
  ...(program.debian && { Debian: installFromDebian }),
  ...(program.release && { "its makers' release": fromRelease }),
});

async function obtain(program, machine) {
  const reasons = [];
  for (const [name, source] of Object.entries(sourcesOf(program))) {
    try {
      const folder = await source(program, machine);
      if (suits(program, folder, machine.env)) return folder;
      reasons.push(`${name}: the one in ${folder} does not run here`);
    } catch (error) {
      if (!(error instanceof SetupError)) throw error;
      reasons.push(`${name}: ${error.message}`);
    }
  }
  const alternative = program.conda ? "or install micromamba (https://mamba.readthedocs.io), " : "";
  throw new SetupError(
    `could not get ${program.name}.\n${reasons.map((reason) => `  - ${reason}\n`).join("")}` +
      `Put ${program.wanted} on PATH, ${alternative}then run the command again.`,
  );
}

function suits(program, folder, env) {
  if (!program.commands.every((command) => isExecutable(join(folder, command)))) return false;
  const version = probe(join(folder, program.name), program.versionArgs, {
    ...env,
    PATH: [folder, env.PATH].join(delimiter),
  });
  return version !== undefined && program.accepts(version);
}

function fromPath(program, machine) {
  const found = findOnPath(program.name, machine);
  const file = found.find((candidate) => suits(program, dirname(candidate), machine.env));
  if (!file) throw new SetupError(found.length === 0 ? "not found" : `${found[0]} is not ${program.wanted}`);
  say(`using ${file}`);
  return dirname(file);
}

function fromConda(program, machine) {
  return installFromConda(program.conda, machine);
}

function fromRelease(program, machine) {
  const published = ["linux", "darwin"].includes(machine.os) && ["x64", "arm64"].includes(machine.arch);
  const release = published ? program.release(machine) : undefined;
  if (!release) throw new SetupError(`there is none for ${machine.os} on ${machine.arch}`);
  say(`downloading ${release.url}`);
  return installRelease(release, join(machine.layout.tools, "releases", program.name));
}
