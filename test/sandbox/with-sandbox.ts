import { constants } from "node:os";
import { join } from "node:path";
import { type Sandbox, type SandboxOptions, startSandbox } from "./index.ts";
import { Stack } from "./pulumi/stack.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Keeps the files that a rollout saves out of the checkout. They go when the sandbox stops. */
export const savedFilesIn = ({ dir }: Sandbox): Record<string, string> => ({
  NODE_ROLLOUT_EVIDENCE_DIR: join(dir, "evidence"),
  NODE_ROLLOUT_REPORT_DIR: join(dir, "reports"),
});

/**
 * For a script: runs `work` with a sandbox and a stack, and removes both when it ends or Ctrl-C ends the process.
 * `release` first stops whatever else `work` has started.
 */
export async function withSandbox<Result>(
  options: SandboxOptions,
  work: (sandbox: Sandbox, stack: Stack) => Promise<Result>,
  release?: () => Promise<void>,
): Promise<Result> {
  const interruption = Promise.withResolvers<never>();
  let signal: NodeJS.Signals | undefined;
  const interrupt = (received: NodeJS.Signals): void => {
    signal = received;
    interruption.reject(new Error(`Interrupted by ${received}.`));
  };
  interruption.promise.catch(() => undefined);
  for (const name of SIGNALS) process.on(name, interrupt);
  let sandbox: Sandbox | undefined;
  let stack: Stack | undefined;
  try {
    sandbox = await startSandbox(options);
    stack = await Stack.create({ env: { ...sandbox.env, ...savedFilesIn(sandbox) } });
    return await Promise.race([interruption.promise, work(sandbox, stack)]);
  } finally {
    await release?.().catch(console.error);
    await Promise.all([stack?.dispose(), sandbox?.stop()]);
    for (const name of SIGNALS) process.off(name, interrupt);
    if (signal) process.exit(128 + constants.signals[signal]);
  }
}
