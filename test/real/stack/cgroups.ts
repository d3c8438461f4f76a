/** A cgroup is given as a list of folders: one in each hierarchy under cgroup v1, and a single one under v2. */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../../sandbox/until.ts";

export type Cgroup = readonly string[];

const ROOT = "/sys/fs/cgroup";

export const cgroupVersion = (): 1 | 2 => (existsSync(join(ROOT, "cgroup.controllers")) ? 2 : 1);

/** The cgroup of the stack that this process runs in. Only the supervisor sets the variable. */
export function enclosingCgroup(): Cgroup | undefined {
  const { REAL_STACK_CGROUP } = process.env;
  return REAL_STACK_CGROUP === undefined ? undefined : (JSON.parse(REAL_STACK_CGROUP) as Cgroup);
}

/**
 * Where a new stack's cgroup goes. Under v1 that is our own cgroup, so that its limits still hold. Under v2 our own
 * cannot hand controllers down, since it holds a process. So it is the cgroup of an enclosing stack, or else the root.
 */
export function parentCgroup(): Cgroup {
  if (cgroupVersion() === 2) return enclosingCgroup() ?? [ROOT];
  const memberships = readFileSync("/proc/self/cgroup", "utf8").matchAll(/^\d+:(?:name=)?([^:]+):(.*)$/gm);
  return [...memberships].map(([, hierarchy = "", path = ""]) => join(ROOT, hierarchy, path)).filter(existsSync);
}

export const childOf = (parent: Cgroup, name: string): Cgroup => parent.map((folder) => join(folder, name));

export const childNamesOf = (parent: Cgroup): Set<string> => new Set(parent.flatMap(subfoldersOf));

const subfoldersOf = (folder: string): string[] =>
  readdirSync(folder, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? [entry.name] : []));

export function createCgroup(parent: Cgroup, name: string): Cgroup {
  for (const folder of parent) {
    mkdirSync(join(folder, name));
    // Under v1, a new cpuset has no CPU and no memory node, and so takes no process.
    for (const file of cgroupVersion() === 1 ? ["cpuset.cpus", "cpuset.mems"] : []) {
      if (existsSync(join(folder, file))) writeFileSync(join(folder, name, file), readFileSync(join(folder, file)));
    }
  }
  return childOf(parent, name);
}

/** Under v2, a child has only the controllers that its parent hands down. */
export function delegateControllers(cgroup: Cgroup): void {
  for (const folder of cgroupVersion() === 2 ? cgroup : []) {
    const controllers = readFileSync(join(folder, "cgroup.controllers"), "utf8");
    writeFileSync(join(folder, "cgroup.subtree_control"), controllers.replaceAll(/\S+/g, "+$&"));
  }
}

/**
 * Under v1, a cgroup beside processes gets as much of a busy CPU as one of them, unless it is given more. Under v2 its
 * siblings are whole slices, so its default weight is fair.
 */
export function weighAs(cgroup: Cgroup, processes: number): void {
  for (const file of cgroup.map((folder) => join(folder, "cpu.shares")).filter(existsSync)) {
    writeFileSync(file, String(1024 * processes));
  }
}

/** A command line that runs `command` in the cgroup. */
export function inCgroup(cgroup: Cgroup, command: readonly string[]): [string, ...string[]] {
  const script = 'while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift; exec "$@"';
  return ["sh", "-c", script, "sh", ...cgroup, "--", ...command];
}

/** Removes the cgroup and all below it, as soon as their processes have ended. */
export async function removeCgroup(cgroup: Cgroup): Promise<void> {
  for (const folder of cgroup) await until(`the cgroup ${folder} to be empty`, () => tryToRemove(folder));
}

function tryToRemove(folder: string): boolean {
  try {
    for (const name of subfoldersOf(folder)) tryToRemove(join(folder, name));
    rmdirSync(folder);
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ENOENT";
  }
}
