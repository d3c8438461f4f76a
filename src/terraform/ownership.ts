/** Decides in whose name a resource acts. Owners are stored in journals, so their form may not change. */
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, relative, resolve } from "node:path";
import type { Journal, PoolOwner } from "../engine/journal.ts";
import { ConfigError } from "../lib/errors.ts";
import type { ProcessEnvironment } from "../service/index.ts";
import type { PoolInputs } from "./inputs.ts";

const SCOPE_PREFIX = "Terraform ";

/** Many repositories have a folder named "terraform", so the name starts at the repository's own folder. */
function folderNameOf(cwd: string): string {
  for (let folder = cwd; folder !== dirname(folder); folder = dirname(folder))
    if (existsSync(resolve(folder, ".git"))) return relative(dirname(folder), cwd);
  return basename(cwd);
}

/** Terraform tells a provider nothing of whose state it serves, so this is the nearest thing to a stack's name. */
function defaultOwnerName({ env, cwd }: ProcessEnvironment): string {
  const file = resolve(cwd, env.TF_DATA_DIR || ".terraform", "environment");
  const workspace = env.TF_WORKSPACE || (existsSync(file) && readFileSync(file, "utf8").trim()) || "default";
  return `${folderNameOf(cwd)}/${workspace}`;
}

export const ownerOf = (id: string, { spec, ownerName }: PoolInputs, environment: ProcessEnvironment): PoolOwner => ({
  id,
  name: `noderollout_pool ${spec.name}`,
  scope: SCOPE_PREFIX + (ownerName ?? defaultOwnerName(environment)),
});

/** The engine refuses the same at the start of a run. This does so in the plan, with Terraform's remedies. */
export function assertMayOwn(owner: PoolOwner, { pool, owner: present }: Journal, cluster: string): void {
  if (present.id === owner.id || present.scope === owner.scope) return;
  const asOwner = present.scope.startsWith(SCOPE_PREFIX)
    ? ` If this configuration made it, set owner = ${JSON.stringify(present.scope.slice(SCOPE_PREFIX.length))}.`
    : "";
  const message =
    `pool ${pool} of this cluster already belongs to ${present.name} in ${present.scope}. ` +
    `Choose another name, or import the pool with the id "${cluster}/${pool}".${asOwner}`;
  throw new ConfigError([{ path: "name", reason: "OwnershipConflict", message }]);
}
