import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { installFromConda } from "./conda.js";
import { versionWithin } from "./programs.js";
import { findOnPath, link, probe, run, say, SetupError } from "./shell.js";
import { unlessDone } from "./stamp.js";

const NAMES = ["python3", "python3.13", "python3.12", "python3.11", "python3.10"];
const NEWEST_PYTHON = 13;

// `oldestPython` is the minor version that the head of each requirements.txt names.
const SANDBOX = {
  name: "openstack",
  services: "Keystone, Magnum and Heat",
  requirements: "test/sandbox/cloud/python/requirements.txt",
  oldestPython: 10,
  commands: ["openstack"],
};
const REAL_STACK = {
  name: "real-openstack",
  services: "Nova, Placement, Glance, Neutron, Cinder and Octavia",
  requirements: "test/real/stack/python/requirements.txt",
  oldestPython: 11,
  commands: [],
};

/** Installs Keystone, Magnum, Heat and the openstack command in a virtual environment at .tools/openstack. */
export const installOpenStack = (machine) => installEnvironment(SANDBOX, machine);

/** These services are of a later release than the last Magnum with a Heat driver, so they have their own environment. */
export const installRealOpenStack = (machine) => installEnvironment(REAL_STACK, machine);

export async function installEnvironment({ name, services, requirements, oldestPython, commands }, machine) {
  const { layout, env } = machine;
  const pins = join(layout.root, requirements);
  const venv = join(layout.tools, name);
  const python = join(venv, "bin/python");
  const outputs = [python, ...commands.map((command) => join(layout.bin, command))];
  await unlessDone(layout, { name, inputs: readFileSync(pins, "utf8"), outputs }, () => {
    const interpreter = obtainPython(machine, oldestPython);
    // Not "venv --clear", which would follow a link here and empty someone else's folder.
    rmSync(venv, { recursive: true, force: true });
    run(interpreter, ["-m", "venv", venv], { env });
    say(`installing ${services} from PyPI, which takes a minute or two`);
    // The file pins every dependency, so there is nothing to resolve. Most modules are never imported, so Python
    // compiles the others when it first needs them.
    const flags = ["--disable-pip-version-check", "--no-deps", "--no-compile"];
    run(python, ["-m", "pip", "install", ...flags, "-r", pins], { env });
    for (const command of commands) link(join(venv, "bin", command), join(layout.bin, command));
  });
}

export function obtainPython(machine, oldest = SANDBOX.oldestPython) {
  const wanted = `Python 3.${oldest} to 3.${NEWEST_PYTHON}`;
  const found = NAMES.flatMap((name) => findOnPath(name, machine)).find((file) => {
    // Debian's Python lacks ensurepip, and so cannot make a virtual environment, until python3-venv is installed.
    const version = probe(file, ["-c", "import ensurepip, sys; print(sys.version)"], machine.env);
    return version !== undefined && versionWithin(version, [3, oldest], [3, NEWEST_PYTHON + 1]);
  });
  try {
    return found ?? join(installFromConda("python=3.12", machine), "python3");
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    throw new SetupError(
      `could not get Python.\n  - PATH: no ${wanted} with its venv module\n  - conda-forge: ${error.message}\n` +
        `Install ${wanted} (on Debian and Ubuntu, python3-venv too) or micromamba, then run the command again.`,
    );
  }
}
