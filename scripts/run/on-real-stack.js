import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { constants, userInfo } from "node:os";
import { join } from "node:path";
import { checkout, envWithTools } from "../setup/layout.js";
import { SetupError } from "../setup/shell.js";

const SUPERVISOR = join(checkout.root, "test/real/stack/supervisor.ts");
const V2_CONTROLLERS = "/sys/fs/cgroup/cgroup.subtree_control";

const succeeds = (script) => spawnSync("sh", ["-c", `PATH=$PATH:/usr/sbin:/sbin; ${script}`]).status === 0;

/** Each need of the real stack, and whether this machine meets it. None of these checks changes the machine. */
const NEEDS = [
  ["Linux", () => process.platform === "linux"],
  ['root, since it makes namespaces, mounts and cgroups. Run it with "sudo -E"', () => process.getuid() === 0],
  ["apt-get, since its servers are made of Debian's packages", () => succeeds("command -v apt-get")],
  ["the packages iproute2 and util-linux", () => succeeds("command -v ip && command -v setpriv")],
  [
    "the right to make namespaces and bridges, which a container has only if it is privileged",
    () => succeeds("unshare --pid --mount --net --cgroup --fork ip link add br0 type bridge"),
  ],
  ["writable cgroups", () => succeeds("test -w /sys/fs/cgroup/cgroup.procs -o -w /sys/fs/cgroup/pids/cgroup.procs")],
  [
    "the controllers cpu, memory and pids in /sys/fs/cgroup/cgroup.subtree_control",
    () =>
      !existsSync(V2_CONTROLLERS) ||
      ["cpu", "memory", "pids"].every((name) => succeeds(`grep -w ${name} ${V2_CONTROLLERS}`)),
  ],
];

export function checkMachine() {
  const [unmet] = NEEDS.find(([, isMet]) => !isMet()) ?? [];
  if (unmet) throw new SetupError(`the real stack needs ${unmet}. "npm test" and "npm run demo" do not.`);
}

/** Runs the command in the real stack's namespaces, and returns its exit code once nothing of the stack is left. */
export async function supervise(command, args) {
  const env = envWithTools(checkout);
  // In a session of its own, the supervisor outlives a kill of our process group, and so can still clean up.
  const supervisor = spawn("node", [SUPERVISOR, command, ...args], {
    env,
    stdio: ["pipe", "inherit", "inherit"],
    detached: true,
  });
  let stoppedBy;
  const stop = (signal) => {
    stoppedBy = signal;
    supervisor.stdin.destroy();
  };
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, stop);
  // npm cannot pass a SIGKILL on, so its death shows only in that we get another parent.
  const parent = process.ppid;
  setInterval(() => process.ppid === parent || stop("SIGHUP"), 200).unref();

  const [code, signal] = await once(supervisor, "exit");
  // Each supervisor begins by removing what a killed one has left.
  if (signal) spawnSync("node", [SUPERVISOR, "true"], { env });
  return (stoppedBy ?? signal) ? 128 + constants.signals[stoppedBy ?? signal] : code;
}

/** Under sudo that is the user who called it, unless root has installed tools here before. */
function ownerOfTools() {
  const owner = statSync(existsSync(checkout.tools) ? checkout.tools : checkout.root);
  return owner.uid === Number(process.env.SUDO_UID) ? owner : userInfo();
}

/** The tools' owner installs them and gets what the run writes, so that later commands still need no root. */
export async function runOnRealStack(command, args) {
  checkMachine();
  const { uid, gid } = ownerOfTools();
  const install = [join(checkout.root, "scripts/with-tools.js"), "real", "true"];
  const { status } = spawnSync(process.execPath, install, { uid, gid, stdio: "inherit" });
  if (status !== 0) return status ?? 1;
  const code = await supervise(command, args);
  if (uid === 0) return code;
  const written = [".tools", ".node-rollout", "test"];
  spawnSync("chown", ["--recursive", "--from=root", `${uid}:${gid}`, ...written], { cwd: checkout.root });
  return code;
}
