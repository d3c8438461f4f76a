import type { BuiltInHook } from "../config/schema/built-in-hooks.ts";
import type { Hook } from "../config/schema/hooks.ts";
import type { HookAttempt, HookFailure } from "./attempt.ts";
import { runPoolStep } from "./load-balancers/octavia-pool.ts";
import { runServiceStep } from "./load-balancers/services.ts";
import { runCommand } from "./command.ts";
import { runHttpHook } from "./http.ts";
import { dryRunJob, runJob, deletePoolJobs } from "./job.ts";
import { dryRunQuery, runQuery } from "./prometheus.ts";
import { runSilenceStep } from "./alertmanager-silence.ts";
import { sleep } from "../lib/clock.ts";
import { monotonicClock } from "../lib/system-clock.ts";

/** Runs one try of a hook of any kind. The try may also fail by throwing a RolloutError or a HookFailedError. */
export async function dispatchHook(hook: Hook, attempt: HookAttempt): Promise<HookFailure> {
  const { builtIn, http, job, prometheus } = hook;
  if (prometheus) return builtIn ? dryRunQuery(prometheus, attempt) : runQuery(prometheus, attempt);
  if (builtIn) return dispatchBuiltIn(builtIn, hook, attempt).then(() => undefined);
  if (job) return runJob(job, hook, attempt);
  if (http) return runHttpHook(http, attempt);
  return runCommand(hook.run ?? ["sh", "-c", hook.shell ?? ""], attempt);
}

async function dispatchBuiltIn(builtIn: BuiltInHook, hook: Hook, attempt: HookAttempt): Promise<void> {
  switch (builtIn.kind) {
    case "pool":
      return runPoolStep(builtIn.step, builtIn.balancer, attempt);
    case "services":
      return runServiceStep(builtIn.step, builtIn.balancers, attempt);
    case "pause":
      await sleep(monotonicClock, builtIn.ms, attempt.signal);
      attempt.signal.throwIfAborted();
      return;
    case "silence":
      return runSilenceStep(builtIn.step, builtIn.silence, attempt);
    case "dryRun":
      return hook.job && dryRunJob(hook.job, hook, attempt);
    case "deleteJobs":
      return hook.job && deletePoolJobs(hook.job, attempt);
  }
}
