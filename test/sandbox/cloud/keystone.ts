import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { ACCOUNTS } from "./accounts.ts";
import { type PythonService, runScript, SCRIPTS, startService, TOOLS } from "./python.ts";

/** Starts the real Keystone. `catalog` maps each service type to its URL. */
export async function startKeystone(
  dir: string,
  port: number,
  catalog: Readonly<Record<string, string>>,
): Promise<PythonService> {
  const template = await templateDatabase(Object.keys(catalog));
  return startService("run_keystone.py", { dir, port, catalog, template });
}

/** Migrating and bootstrapping take seconds, so the result is kept for as long as its inputs stay the same. */
async function templateDatabase(serviceTypes: readonly string[]): Promise<string> {
  const contents = { accounts: ACCOUNTS, serviceTypes };
  const hash = createHash("sha256").update(JSON.stringify(contents));
  for (const input of ["requirements.txt", "keystone_template.py", "keystone_config.py"]) {
    hash.update(await readFile(join(SCRIPTS, input)));
  }
  const cache = join(TOOLS, "keystone-templates");
  const template = join(cache, `${hash.digest("hex").slice(0, 16)}.db`);
  if (existsSync(template)) return template;

  await mkdir(cache, { recursive: true });
  const dir = await mkdtemp(join(cache, "building-"));
  try {
    await runScript("keystone_template.py", { dir, ...contents });
    // A rename is atomic, so sandboxes that start together each see a whole database.
    await rename(join(dir, "keystone.db"), template);
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
  return template;
}
