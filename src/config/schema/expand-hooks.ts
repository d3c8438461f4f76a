/** Expands each load balancer and silence into hooks under several events, so that no undo can be forgotten. */
import type { Hook, HookEvent, Hooks } from "./hooks.ts";
import type { BalancerSpec, SilenceSpec } from "./balancers-and-silences.ts";
import type { BalancerPoolStep, BuiltInHook, ServiceStep, SilenceStep } from "./built-in-hooks.ts";

export interface DeclaredHooks extends Hooks {
  readonly loadBalancers: readonly BalancerSpec[];
  readonly silences: readonly SilenceSpec[];
}

const SHORT_TIMEOUT_MS = 60_000;

const hookOf = (builtIn: BuiltInHook, settings: Partial<Hook>): Hook => ({
  env: {},
  timeout: SHORT_TIMEOUT_MS,
  retries: 0,
  onFailure: "fail",
  ...settings,
  builtIn,
});

const mayFail = (hook: Hook): Hook => ({ ...hook, onFailure: "continue" });

function poolHooks(all: readonly BalancerSpec[], step: BalancerPoolStep): Hook[] {
  const balancers = all.filter(({ pool }) => pool !== undefined);
  return balancers.map((balancer) => hookOf({ kind: "pool", step, balancer }, { timeout: balancer.timeout }));
}

function serviceHooks(all: readonly BalancerSpec[], step: ServiceStep): Hook[] {
  const balancers = all.filter(({ service }) => service !== undefined);
  const timeout = Math.max(...balancers.map((balancer) => balancer.timeout));
  return balancers.length > 0 ? [hookOf({ kind: "services", step, balancers }, { timeout })] : [];
}

const silenceHooks = (silences: readonly SilenceSpec[], step: SilenceStep): Hook[] =>
  silences.map((silence) => {
    const { timeout, retries, onFailure } = silence;
    return hookOf({ kind: "silence", step, silence }, { timeout, retries, onFailure });
  });

function connectionDrainHooks(balancers: readonly BalancerSpec[]): Hook[] {
  const ms = Math.max(0, ...balancers.map(({ drain }) => drain));
  return ms > 0 ? [hookOf({ kind: "pause", ms }, { timeout: ms + SHORT_TIMEOUT_MS })] : [];
}

function registrationHooks(balancers: readonly BalancerSpec[]): Hooks["nodeInService"] {
  return balancers.flatMap((balancer) =>
    [...poolHooks([balancer], "enter"), ...serviceHooks([balancer], "enter")].map((hook) => ({
      ...hook,
      waitForPods: balancer.waitForPods,
    })),
  );
}

function dryRunHooks(events: Hooks): Hook[] {
  const later = (Object.keys(events) as HookEvent[]).filter((event) => event !== "preRollout" && event !== "notify");
  return later
    .flatMap((event): Hook[] => events[event])
    .filter(({ job, prometheus }) => job ?? prometheus)
    .map(({ job, prometheus, env, timeout, retries, onFailure }) =>
      hookOf({ kind: "dryRun" }, { job, prometheus, env, timeout, retries: Math.min(retries, 3), onFailure }),
    );
}

function jobCleanupHooks(events: Hooks): Hook[] {
  const jobs = Object.values<Hook[]>(events).flatMap((hooks) => hooks.flatMap(({ job }) => job ?? []));
  const byNamespace = new Map(jobs.map((job) => [job.namespace, job]));
  return [...byNamespace.values()].map((job) => mayFail(hookOf({ kind: "deleteJobs" }, { job })));
}

/** Traffic leaves a node before the user's own hooks run, and returns after them. */
export function expandBuiltInHooks({ loadBalancers, silences, ...events }: DeclaredHooks): Hooks {
  const pools = (step: BalancerPoolStep): Hook[] => poolHooks(loadBalancers, step);
  const services = (step: ServiceStep): Hook[] => serviceHooks(loadBalancers, step);
  // A silence ends by itself, so failing to end it early is no reason to stop.
  const unsilence = silenceHooks(silences, "end").map(mayFail);
  const checks = [...pools("check"), ...services("check"), ...silenceHooks(silences, "check"), ...dryRunHooks(events)];
  const deregistration = [...pools("withdraw"), ...services("withdraw"), ...connectionDrainHooks(loadBalancers)];
  return {
    ...events,
    // The user's hooks come first, because they may create what the checks look for.
    preRollout: [...events.preRollout, ...checks],
    preDrain: [...silenceHooks(silences, "begin"), ...deregistration, ...events.preDrain],
    nodeInService: [...events.nodeInService, ...registrationHooks(loadBalancers), ...unsilence],
    nodeRestored: [...events.nodeRestored, ...pools("restore"), ...services("enter"), ...unsilence],
    postDelete: [...pools("remove"), ...unsilence, ...events.postDelete],
    postRollout: [...pools("settle"), ...events.postRollout, ...jobCleanupHooks(events)],
    rolloutFailed: [...pools("settle").map(mayFail), ...events.rolloutFailed, ...jobCleanupHooks(events)],
  };
}
