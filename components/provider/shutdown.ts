import { Socket } from "node:net";

/** Within the five seconds that a newer CLI leaves between its signal and its kill. */
const GRACE_MS = 4000;

/**
 * Stops this process when `pulumi` dies or tells it to. Left alone it would roll on as an orphan that nobody watches.
 * A shell stands between the two, so the parent's pid tells nothing, but the pipe on standard input closes.
 */
export function stopWithPulumi(shutdown: () => Promise<void>): void {
  const stop = (): void => {
    // Their reader has gone, and a failed write must not cut the shutdown short.
    for (const stream of [process.stdout, process.stderr]) stream.on("error", () => undefined);
    const exit = (): never => process.exit(1);
    setTimeout(exit, GRACE_MS);
    shutdown().then(exit, exit);
  };
  // Not fstatSync: after one on a pipe, Node's module resolution stops following symbolic links, such as pnpm's.
  if (process.stdin instanceof Socket) process.stdin.once("end", stop).resume();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, stop);
}
