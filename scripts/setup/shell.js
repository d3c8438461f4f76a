import { spawnSync } from "node:child_process";
import { accessSync, constants, mkdirSync, rmSync, statSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join, resolve, sep } from "node:path";
import { parseArgs } from "node:util";

/** An error that the user can mend. Its message says how, so it is shown without a stack trace. */
export class SetupError extends Error {}

export async function reportingSetupErrors(main) {
  try {
    await main();
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    console.error(`setup: ${error.message}`);
    process.exitCode = 1;
  }
}

/** Reads the options of a script of package.json, none of which takes a value. */
export function parseFlags(script, flags) {
  try {
    return parseArgs({ options: Object.fromEntries(flags.map((flag) => [flag, { type: "boolean" }])) }).values;
  } catch (error) {
    const usage = flags.map((flag) => `[--${flag}]`).join(" ");
    throw new SetupError(`${error.message}. Usage: npm run ${script} [-- ${usage}]`);
  }
}

/** Standard output is left to the command that setup precedes. */
export function say(message) {
  console.error(`setup: ${message}`);
}

/** Runs a command quietly, and fails with the end of what it printed. */
export function run(command, args, options = {}) {
  const result = spawnSync(command, args, { encoding: "utf8", maxBuffer: Infinity, ...options });
  if (result.status === 0) return result.stdout;
  const detail = result.error?.message ?? `${result.stdout}${result.stderr}`.trim().slice(-3000);
  throw new SetupError(`"${[command, ...args].join(" ")}" failed:\n${detail}`);
}

/** What a command prints, or undefined if it does not work. */
export function probe(command, args, env) {
  // Asked for their version, pulumi would look for updates and some builds of kubectl would call the user's cluster.
  const offline = { ...env, PULUMI_SKIP_UPDATE_CHECK: "true", KUBECONFIG: "/dev/null" };
  const result = spawnSync(command, args, { encoding: "utf8", env: offline, timeout: 30_000 });
  return result.status === 0 ? result.stdout : undefined;
}

export const quoted = (path) => `'${path.replaceAll("'", `'\\''`)}'`;

export function isExecutable(file) {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** Every `command` on PATH, in order, less those that setup itself put there. */
export function findOnPath(command, { layout, env }) {
  return (env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => folder !== "")
    .map((folder) => resolve(join(folder, command)))
    .filter((file) => !file.startsWith(layout.tools + sep) && isExecutable(file));
}

export function link(target, file) {
  mkdirSync(dirname(file), { recursive: true });
  rmSync(file, { force: true });
  symlinkSync(target, file);
}
