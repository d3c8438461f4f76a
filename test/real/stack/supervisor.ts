/**
 * Usage: node supervisor.ts COMMAND [ARGUMENT...]
 *
 * Runs the command as the only child of new PID, mount and network namespaces. When it ends, the kernel ends every
 * process that it started, and with them go their mounts and namespaces. Only cgroups outlive their processes, so this
 * program stays outside to remove them. It stops the command when its standard input closes, which happens however
 * the caller dies.
 */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { GATEWAY } from "./addresses.ts";
import * as cgroups from "./cgroups.ts";

/** The rest of the name is a process id, which means something only in its own PID namespace. */
const CGROUP_PREFIX = `node-rollout-${statSync("/proc/self/ns/pid").ino}-`;
/** The kubelets must not miss their heartbeats because other work keeps the machine busy. */
const WEIGHT_IN_PROCESSES = 20;

const parent = cgroups.parentCgroup();

/** A supervisor that was itself killed took its processes along, but could not remove its cgroup. */
async function removeAbandonedCgroups(): Promise<void> {
  for (const name of cgroups.childNamesOf(parent)) {
    if (!name.startsWith(CGROUP_PREFIX) || existsSync(`/proc/${name.slice(CGROUP_PREFIX.length)}`)) continue;
    await cgroups.removeCgroup(cgroups.childOf(parent, name));
  }
}

async function supervise(cgroup: cgroups.Cgroup): Promise<number> {
  cgroups.delegateControllers(cgroup);
  cgroups.weighAs(cgroup, WEIGHT_IN_PROCESSES);
  const main = cgroups.createCgroup(cgroup, "main");
  const [program, ...args] = cgroups.inCgroup(main, [
    ...["setpriv", "--pdeathsig", "KILL"],
    ...["unshare", "--pid", "--mount", "--net", "--ipc", "--uts", "--mount-proc", "--fork", "--kill-child"],
    ...["sh", join(import.meta.dirname, "init.sh"), GATEWAY, ...process.argv.slice(2)],
  ]);
  const env = { ...process.env, REAL_STACK_CGROUP: JSON.stringify(cgroup) };
  const child = spawn(program, args, { env, stdio: ["ignore", "inherit", "inherit"] });
  const stop = (): void => void child.kill("SIGKILL");
  process.stdin.on("close", stop).resume();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, stop);
  const [code] = (await once(child, "exit")) as [number | null];
  return code ?? 1;
}

await removeAbandonedCgroups();
const name = `${CGROUP_PREFIX}${process.pid}`;
try {
  process.exitCode = await supervise(cgroups.createCgroup(parent, name));
} finally {
  await cgroups.removeCgroup(cgroups.childOf(parent, name));
  process.stdin.destroy();
}
