import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import { startDaemon } from "../daemon.ts";

export const TOOLS = join(import.meta.dirname, "../../../.tools");
export const SCRIPTS = join(import.meta.dirname, "python");
const PYTHON = join(TOOLS, "openstack/bin/python");
const START_TIMEOUT_MS = 120_000;

interface Settings {
  readonly dir: string;
  readonly [name: string]: unknown;
}

export interface PythonService {
  /** Calls one of the controls that the script serves under /sandbox/. */
  control<T = void>(name: string, args?: object): Promise<T>;
  stop(): Promise<void>;
}

// Nothing is inherited: the caller's proxies, OS_* variables and home directory must not reach these services.
const environment = (dir: string): NodeJS.ProcessEnv => ({
  PATH: process.env.PATH,
  HOME: dir,
  PYTHONWARNINGS: "ignore",
  PYTHONUNBUFFERED: "1",
  EVENTLET_NO_GREENDNS: "yes",
});

function commandLine(script: string, settings: Settings): string[] {
  if (!existsSync(PYTHON)) throw new Error(`Keystone and Magnum are not installed. Run "npm run setup -- --all".`);
  return [join(SCRIPTS, script), JSON.stringify(settings)];
}

export async function runScript(script: string, settings: Settings): Promise<void> {
  await promisify(execFile)(PYTHON, commandLine(script, settings), { env: environment(settings.dir) });
}

/** Starts a script that serves HTTP on `settings.port`, and waits until it answers. It logs to `<dir>/log`. */
export async function startService(script: string, settings: Settings & { port: number }): Promise<PythonService> {
  const { dir, port } = settings;
  const url = `http://127.0.0.1:${port}`;
  await mkdir(dir, { recursive: true });
  const daemon = startDaemon(PYTHON, commandLine(script, settings), {
    logFile: join(dir, "log"),
    cwd: dir,
    env: environment(dir),
  });
  try {
    const deadline = Date.now() + START_TIMEOUT_MS;
    while (!(await answers(url))) {
      if (Date.now() > deadline) throw new Error(`${script} did not start. See ${join(dir, "log")}.`);
      await Promise.race([delay(50), daemon.crashed]);
    }
  } catch (error) {
    await daemon.stop();
    throw error;
  }
  return {
    async control<T>(name: string, args: object = {}): Promise<T> {
      const response = await fetch(`${url}/sandbox/${name}`, { method: "POST", body: JSON.stringify(args) });
      const { result, message } = (await response.json()) as { result: T; message: string };
      if (!response.ok) throw new Error(`The sandbox's ${name} failed: ${message}`);
      return result;
    },
    stop: () => daemon.stop(),
  };
}

const answers = (url: string): Promise<boolean> =>
  fetch(url, { method: "HEAD", redirect: "manual" }).then(
    () => true,
    () => false,
  );
