import { readFileSync } from "node:fs";
import type { PulumiProcess } from "../../sandbox/pulumi/stack.ts";
import type { Point } from "../points.ts";
import { type Call, isWrite, PASS } from "../proxy.ts";
import type { RoundSettings } from "../round-settings.ts";
import type { SoakEnvironment } from "../environment.ts";

/** What a fault can use of the round in which it is injected. */
export interface FaultContext {
  readonly environment: SoakEnvironment;
  readonly plan: RoundSettings;
  /** The round's first `pulumi up`. */
  readonly up: PulumiProcess;
  /** The process id of its provider, which runs the rollout. */
  readonly provider: number;
  /** Starts another `pulumi up`, which the proxies do not touch. */
  readonly startRival: () => PulumiProcess;
  readonly cancel: () => Promise<void>;
}

export interface Fault {
  readonly name: string;
  /** By default, any. */
  readonly points?: readonly Point[];
  /** The fault may end the run. Under any other fault, a good image has to roll out in one `pulumi up`. */
  readonly endsRun?: boolean;
  /** It takes a node down, and with it the pods there. */
  readonly killsNode?: boolean;
  /** The fault can be injected only in a round in which some node drains. */
  readonly needsDrain?: boolean;
  readonly slow?: boolean;
  /** Runs before `pulumi up`, and returns more of the pool's config. */
  prepare?(environment: SoakEnvironment, plan: RoundSettings): object | Promise<object>;
  /** Injects the fault at the chosen point. It resolves with proof that the fault took effect, or else rejects. */
  strike(context: FaultContext): Promise<string>;
}

export function demand(holds: boolean, otherwise: string): asserts holds {
  if (!holds) throw new Error(otherwise);
}

/** In a container with no init, an orphan that has ended stays as a zombie. */
export function isRunning(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return process.platform !== "linux" || !readFileSync(`/proc/${pid}/stat`, "utf8").includes(") Z ");
  } catch {
    return false;
  }
}

/** Keeps the run alive but unable to finish while `work` lasts, by holding back its writes to Kubernetes. */
export async function whileHeld<T>({ proxies }: SoakEnvironment, work: () => Promise<T>): Promise<T> {
  const released = Promise.withResolvers<object>();
  const isHeld = (call: Call): boolean =>
    call.service === "kubernetes" && isWrite(call) && !call.path.includes("/leases");
  proxies.rule = (call) => (isHeld(call) ? released.promise : {});
  try {
    return await work();
  } finally {
    proxies.rule = PASS;
    released.resolve({});
  }
}

/** Refuses evictions while `work` lasts, and passes all else. */
export async function withoutEvictions<T>({ proxies }: SoakEnvironment, work: () => Promise<T>): Promise<T> {
  proxies.rule = ({ path }) => (path.endsWith("/eviction") ? { refuse: 503 } : {});
  try {
    return await work();
  } finally {
    proxies.rule = PASS;
  }
}
