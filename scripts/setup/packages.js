import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { envWithTools } from "./layout.js";
import { run, say } from "./shell.js";

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"));

/** Whether node_modules holds every package of the lock file at its version, whoever installed it. */
export function satisfiesLock(root) {
  // npm writes this record last, so without it an install was cut short.
  const record = join(root, "node_modules/.package-lock.json");
  if (!existsSync(record)) return false;
  const installed = readJson(record).packages;
  return Object.entries(readJson(join(root, "package-lock.json")).packages)
    .filter(([path]) => path.startsWith("node_modules/"))
    .every(([path, locked]) =>
      existsSync(join(root, path)) ? installed[path]?.version === locked.version : locked.optional === true,
    );
}

export function installPackages({ layout, env }) {
  if (satisfiesLock(layout.root)) return;
  say("installing node_modules");
  // The install script of @pulumi/kubernetes downloads a provider that nothing here runs.
  run("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"], {
    cwd: layout.root,
    env: envWithTools(layout, env),
  });
}
