/**
 * Cleans up after a run when its process was killed. On a second Ctrl-C, Pulumi kills the process group of each provider,
 * which runs no handler of ours. So this module also runs as a program, in a process group of its own.
 */
import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import type { ConnectionConfig } from "../connection/adapters.ts";

interface WatchdogInput {
  readonly kubeconfig: string | undefined;
  readonly context: string | undefined;
  /** This is the runner's name in the lock. */
  readonly identity: string;
}

/** No other runner takes a Lease until it has stood unchanged for 15 s, and the last renewal may be 4 s old. */
const LIMIT_MS = 10_000;

/** Returns the function that stops the watchdog. */
export function startWatchdog(
  { access: { kubeconfig, context }, env, cwd }: ConnectionConfig,
  identity: string,
): () => void {
  const child = spawn(process.execPath, [import.meta.filename], {
    env,
    cwd,
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
    windowsHide: true,
  });
  // If the watchdog cannot start, the rollout goes on without it.
  child.on("error", () => undefined).stdin.on("error", () => undefined);
  // A kubeconfig may be a secret, and other users can read a program's arguments.
  child.stdin.write(JSON.stringify({ kubeconfig, context, identity } satisfies WatchdogInput));
  child.unref();
  return () => void child.kill();
}

async function watch(): Promise<void> {
  // The pipe closes only when the runner's process has ended.
  const { identity, ...access } = JSON.parse(await text(process.stdin)) as WatchdogInput;
  const signal = AbortSignal.timeout(LIMIT_MS);
  const [{ openKubernetes }, { cleanUpAfterAbort }] = await Promise.all([
    import("../connection/kubernetes.ts"),
    import("../../engine/loop/abort-cleanup.ts"),
  ]);
  const kubernetes = await openKubernetes({ ...access, env: process.env, signal, identity: "" });
  try {
    // The watchdog acts under the dead runner's Lease, since taking it over would lock out a run that starts meanwhile.
    if ((await kubernetes.controlClient.runner())?.identity !== identity) return;
    await cleanUpAfterAbort(kubernetes, [...(await kubernetes.journal.readAll()).keys()]);
  } finally {
    await kubernetes.close();
  }
}

if (import.meta.main) void watch();
