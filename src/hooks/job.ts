/**
 * Runs a Kubernetes Job as a hook. A Job that has succeeded is kept until the rollout ends, so that a resumed run does
 * not repeat it.
 */
import { createHash } from "node:crypto";
import { messageOf } from "../lib/errors.ts";
import type { JobPort, JobRequest, JobState } from "./ports.ts";
import type { JobSpec } from "../config/schema/hook-kinds.ts";
import type { Hook, HookEvent } from "../config/schema/hooks.ts";
import type { HookAttempt, HookFailure } from "./attempt.ts";
import { isReplacement, contextEnvOf } from "./context.ts";
import { pollUntilDone } from "./poll.ts";

/**
 * These Jobs are deleted at once. The Jobs of a long soak would pile up, and a notification may run after the final
 * cleanup.
 */
const DELETE_ON_SUCCESS = new Set<HookEvent>(["soak", "notify"]);

function requestOf(spec: JobSpec, hook: Hook, { context }: HookAttempt): JobRequest {
  const { event, pool, node, idempotencyKey } = context;
  const identity = JSON.stringify([pool, idempotencyKey, spec, hook.env]);
  const hash = createHash("sha256").update(identity).digest("hex").slice(0, 12);
  const variables = Object.entries(contextEnvOf(context)).filter(
    (pair): pair is [string, string] => pair[1] !== undefined,
  );
  const env = { ...hook.env, ...Object.fromEntries(variables) };
  return { name: `node-rollout-${event.toLowerCase()}-${hash}`, pool, spec, node, env, deadlineMs: hook.timeout };
}

/**
 * Saves the Job's log and deletes the Job, so that the next try starts afresh. Returns a description of the Job's
 * state.
 */
async function collectLogAndDelete(jobs: JobPort, job: JobRequest, { output }: HookAttempt): Promise<string> {
  const unknown = (error: unknown): { summary: string; log: string } => ({
    summary: "has a pod that could not be read",
    log: messageOf(error),
  });
  const { summary, log } = await jobs.diagnostics(job).catch(unknown);
  output.add(Buffer.from(log));
  await jobs.remove(job);
  return `Job ${job.spec.namespace}/${job.name}, which ${summary}`;
}

export async function runJob(spec: JobSpec, hook: Hook, attempt: HookAttempt): Promise<HookFailure> {
  const jobs = await attempt.services.jobs();
  const job = requestOf(spec, hook, attempt);
  let state: JobState | undefined;
  try {
    await pollUntilDone(attempt, async () => {
      state = await jobs.read(job);
      if (!state) await jobs.create(job);
      return state?.phase === "succeeded" || state?.phase === "failed" ? undefined : `Job ${job.name}`;
    });
  } catch (error) {
    // If the rollout was stopped, the Job keeps running, and the next run waits for it.
    if (attempt.timedOut()) attempt.progress.waitingFor = await collectLogAndDelete(jobs, job, attempt);
    throw error;
  }
  if (state?.phase === "failed") {
    const cause = state.reason === "DeadlineExceeded" ? "ran out of time" : "failed";
    return `${cause} as ${await collectLogAndDelete(jobs, job, attempt)}.`;
  }
  if (DELETE_ON_SUCCESS.has(attempt.context.event)) await jobs.remove(job);
  return undefined;
}

export async function dryRunJob(spec: JobSpec, hook: Hook, attempt: HookAttempt): Promise<void> {
  if (!isReplacement(attempt.context)) return;
  await (await attempt.services.jobs()).dryRun(requestOf(spec, hook, attempt));
}

export async function deletePoolJobs({ namespace }: JobSpec, { services, context }: HookAttempt): Promise<void> {
  await (await services.jobs()).removeAll(namespace, context.pool);
}
