import { Socket } from "node:net";

/** This fits in the five seconds that newer Pulumi releases leave between their signal and their kill. */
const GRACE_MS = 4000;

/**
 * Stops this process when `pulumi` dies or signals it, so that no rollout continues unwatched. The parent process is a
 * shell, so its pid does not show that `pulumi` has died, but the pipe on standard input closes.
 */
export function stopWithPulumi(shutdown: () => Promise<void>): void {
  const stop = (): void => {
    // Nothing may be reading these streams now, and a failed write must not cut the shutdown short.
    for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);
    const exit = (): never => process.exit(1);
    setTimeout(exit, GRACE_MS);
    shutdown().then(exit, exit);
  };
  // This avoids fstatSync. After a call to it on a pipe, Node's module resolution stops following symbolic links, such
  // as pnpm's.
  if (process.stdin instanceof Socket) process.stdin.once("end", stop).resume();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, stop);
}
