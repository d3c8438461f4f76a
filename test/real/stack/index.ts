/**
 * The real stack. Each part starts on first use and is shared by all that follow. None has to be stopped, since
 * supervisor.ts ends every process when the program ends.
 */
import { cpSync, globSync, rmSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../../sandbox/pulumi/environment.ts";
import type { Cgroup } from "./cgroups.ts";
import { type RealCloud, startCloud } from "./cloud/index.ts";
import { type RealCluster, startCluster } from "./cluster.ts";

const DIR = "/run/real-stack";
const LOGS = join(CHECKOUT, ".node-rollout/real-stack-logs");

/** Only the supervisor sets this variable, so nothing starts outside its namespaces. */
export function stackCgroup(): Cgroup {
  const { REAL_STACK_CGROUP } = process.env;
  if (REAL_STACK_CGROUP === undefined) throw new Error('Start the real stack with "npm run test:real".');
  return JSON.parse(REAL_STACK_CGROUP) as Cgroup;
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
  rmSync(LOGS, { recursive: true, force: true });
  for (const file of globSync(patterns, { cwd: DIR })) cpSync(join(DIR, file), join(LOGS, file));
  return LOGS;
}
