/**
 * The real stack. Each part starts on first use and is shared by all that follow. None has to be stopped, since
 * supervisor.ts ends every process when the program ends.
 */
import { cpSync, globSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../../sandbox/pulumi/environment.ts";
import { type Cgroup, enclosingCgroup } from "./cgroups.ts";
import { type RealCloud, startCloud } from "./cloud/index.ts";
import { type RealCluster, startCluster } from "./cluster.ts";

const DIR = "/run/real-stack";
const LOGS = join(CHECKOUT, ".node-rollout/real-stack-logs");

/** Each part asks for this first, so nothing starts outside the supervisor's namespaces. */
export function stackCgroup(): Cgroup {
  const cgroup = enclosingCgroup();
  if (!cgroup) throw new Error('Start the real stack with "npm run test:real".');
  return cgroup;
}

let cloud: Promise<RealCloud> | undefined;
let cluster: Promise<RealCluster> | undefined;

export const realCloud = (): Promise<RealCloud> => (cloud ??= startCloud(join(DIR, "cloud"), stackCgroup()));

export const realCluster = (): Promise<RealCluster> => (cluster ??= startCluster(DIR, realCloud()));

/** Copies the logs of the services and of the servers into the checkout, and returns their folder. */
export function saveLogs(): string {
  const patterns = [
    "*/*.log",
    "cloud/keystone/log",
    "cloud/servers/*.log",
    "cloud/{instances,volumes}/*/root/var/log/*.log",
  ];
  const folder = join(LOGS, new Date().toISOString());
  for (const file of globSync(patterns, { cwd: DIR })) cpSync(join(DIR, file), join(folder, file));
  return folder;
}
