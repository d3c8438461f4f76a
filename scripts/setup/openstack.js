import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { installFromConda } from "./conda.js";
import { versionWithin } from "./programs.js";
import { findOnPath, link, probe, run, say, SetupError } from "./shell.js";
import { unlessDone } from "./stamp.js";

// The versions that the head of requirements.txt names.
const SUPPORTED = { lowest: [3, 10], limit: [3, 14], text: "Python 3.10 to 3.13" };
const NAMES = ["python3", "python3.13", "python3.12", "python3.11", "python3.10"];

/** Installs Keystone, Magnum, Heat and the openstack command in a virtual environment at .tools/openstack. */
export async function installOpenStack(machine) {
  const { layout, env } = machine;
  const requirements = join(layout.root, "test/sandbox/cloud/python/requirements.txt");
  const venv = join(layout.tools, "openstack");
  const python = join(venv, "bin/python");
  const command = join(layout.bin, "openstack");
  const inputs = readFileSync(requirements, "utf8");
  await unlessDone(layout, { name: "openstack", inputs, outputs: [python, command] }, () => {
    const interpreter = obtainPython(machine);
    // Not "venv --clear", which would follow a link here and empty someone else's folder.
    rmSync(venv, { recursive: true, force: true });
    run(interpreter, ["-m", "venv", venv], { env });
    say("installing Keystone, Magnum and Heat from PyPI, which takes a minute or two");
    // The file pins every dependency, so there is nothing to resolve.
    run(python, ["-m", "pip", "install", "--disable-pip-version-check", "--no-deps", "-r", requirements], { env });
    link(join(venv, "bin/openstack"), command);
  });
}

export function obtainPython(machine) {
  const found = NAMES.flatMap((name) => findOnPath(name, machine)).find((file) => {
    // Debian's Python lacks ensurepip, and so cannot make a virtual environment, until python3-venv is installed.
    const version = probe(file, ["-c", "import ensurepip, sys; print(sys.version)"], machine.env);
    return version !== undefined && versionWithin(version, SUPPORTED.lowest, SUPPORTED.limit);
  });
  try {
    return found ?? join(installFromConda("python=3.12", machine), "python3");
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    throw new SetupError(
      `could not get Python.\n  - PATH: no ${SUPPORTED.text} with its venv module\n  - conda-forge: ${error.message}\n` +
        `Install ${SUPPORTED.text} (on Debian and Ubuntu, python3-venv too) or micromamba, then run the command again.`,
    );
  }
}
