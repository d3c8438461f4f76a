import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Daemon, startDaemon } from "../../../sandbox/daemon.ts";
import { GATEWAY } from "../addresses.ts";
import { PYTHON_ENVIRONMENT, PYTHON_SCRIPTS, SYSTEM_PATH } from "../paths.ts";
import { type ServiceName, SERVICES } from "./settings.ts";

// Nothing is inherited: the caller's OS_* variables and home directory must not reach these services.
const environment = (dir: string): NodeJS.ProcessEnv => ({
  PATH: `${join(PYTHON_ENVIRONMENT, "bin")}:${SYSTEM_PATH}`,
  HOME: dir,
  PYTHONPATH: PYTHON_SCRIPTS,
  PYTHONWARNINGS: "ignore",
  ...Object.fromEntries(["NOVA", "GLANCE", "PLACEMENT", "NEUTRON"].map((name) => [`OS_${name}_CONFIG_DIR`, dir])),
  OS_NOVA_CONFIG_FILES: `${join(PYTHON_ENVIRONMENT, "etc/nova/api-paste.ini")};nova.conf`,
  OS_NEUTRON_CONFIG_FILES: "neutron.conf",
});

/** Runs a program of the services' Python environment in the folder of their settings. */
export async function runPython(dir: string, program: string, ...args: string[]): Promise<void> {
  await promisify(execFile)(program, args, { cwd: dir, env: environment(dir), maxBuffer: Infinity });
}

export function startService(dir: string, name: ServiceName): Daemon {
  const args = [join(PYTHON_SCRIPTS, "serve.py"), name, GATEWAY, String(SERVICES[name].port)];
  return startDaemon("python", args, { cwd: dir, env: environment(dir), logFile: join(dir, `${name}.log`) });
}
