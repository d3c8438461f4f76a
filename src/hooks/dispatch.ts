import { setTimeout as delay } from "node:timers/promises";
import type { BuiltIn } from "../config/schema/built-in-hooks.ts";
import type { Hook } from "../config/schema/hooks.ts";
import type { Attempt, Failure } from "./attempt.ts";
import { runPoolStep } from "./load-balancers/octavia-pool.ts";
import { runServiceStep } from "./load-balancers/services.ts";
import { runCommand } from "./command.ts";
import { callUrl } from "./http.ts";
import { rehearseJob, runJob, sweepJobs } from "./job.ts";
import { rehearseQuery, runQuery } from "./prometheus.ts";
import { runSilenceStep } from "./alertmanager-silence.ts";

/** One try of a hook of any kind. It may also fail by throwing a RolloutError. */
export async function perform(hook: Hook, attempt: Attempt): Promise<Failure> {
  const { builtIn, http, job, prometheus } = hook;
  if (prometheus) return builtIn ? rehearseQuery(prometheus, attempt) : runQuery(prometheus, attempt);
  if (builtIn) return performBuiltIn(builtIn, hook, attempt).then(() => undefined);
  if (job) return runJob(job, hook, attempt);
  if (http) return callUrl(http, attempt);
  return runCommand(hook.run ?? ["sh", "-c", hook.shell ?? ""], attempt);
}

async function performBuiltIn(builtIn: BuiltIn, hook: Hook, attempt: Attempt): Promise<void> {
  switch (builtIn.kind) {
    case "pool":
      return runPoolStep(builtIn.step, builtIn.balancer, attempt);
    case "services":
      return runServiceStep(builtIn.step, builtIn.balancers, attempt);
    case "pause":
      return delay(builtIn.ms, undefined, { signal: attempt.signal });
    case "silence":
      return runSilenceStep(builtIn.step, builtIn.silence, attempt);
    case "rehearsal":
      return hook.job && rehearseJob(hook.job, hook, attempt);
    case "sweep":
      return hook.job && sweepJobs(hook.job, attempt);
  }
}
