import { readFileSync } from "node:fs";
import type { PulumiProcess } from "../../sandbox/pulumi/stack.ts";
import { type Call, isWrite, type Rule } from "../proxy.ts";
import type { Point, RoundSettings } from "../round-settings.ts";
import type { SoakEnvironment } from "../environment.ts";

export interface FaultSetting {
  readonly environment: SoakEnvironment;
  readonly plan: RoundSettings;
  readonly point: Point;
}

/** What a fault can use of the round in which it is injected. */
export interface FaultContext extends FaultSetting {
  /** The front end's run that is under way. */
  readonly up: PulumiProcess;
  /** The id of the process that runs the rollout, which is a provider or the agent. */
  readonly runner: number;
  /** Resolves once the round's last run has ended. */
  readonly over: Promise<unknown>;
  /** Starts another run, which the proxies do not touch. */
  readonly startRival: () => PulumiProcess;
  readonly cancel: () => Promise<void>;
}

export interface Fault {
  readonly name: string;
  /** By default, any. */
  readonly points?: readonly Point[];
  /** The fault may end the run. Under any other fault, a good image has to roll out in one run. */
  readonly endsRun?: boolean;
  /** It takes a node down, and with it the pods there. */
  readonly killsNode?: boolean;
  /** The fault can be injected only in a round in which some node drains. */
  readonly needsDrain?: boolean;
  /** It goes on until the round is over, through any further runs. */
  readonly lasts?: boolean;
  readonly slow?: boolean;
  /** Runs before the first run, and returns more of the pool's config. */
  prepare?(setting: FaultSetting): object | Promise<object>;
  /** Undoes `prepare` after the last run, whether or not the fault was injected. */
  cleanUp?(environment: SoakEnvironment): Promise<void>;
  /** Injects the fault at the chosen point. It resolves with proof that the fault took effect, or else rejects. */
  strike(context: FaultContext): Promise<string>;
}

/** The fault had no effect, which says nothing about the product. */
export class MissedError extends Error {}

export function demand(holds: boolean, otherwise: string): asserts holds {
  if (!holds) throw new MissedError(otherwise);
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

function under<T>({ proxies }: SoakEnvironment, rule: Rule, work: () => Promise<T>): Promise<T> {
  const lift = proxies.apply(rule);
  return work().finally(lift);
}

/** Keeps the run alive but unable to finish while `work` lasts, by holding back its writes to Kubernetes. */
export function whileHeld<T>(environment: SoakEnvironment, work: () => Promise<T>): Promise<T> {
  const released = Promise.withResolvers<object>();
  const isHeld = (call: Call): boolean =>
    call.service === "kubernetes" && isWrite(call) && !call.path.includes("/leases");
  return under(environment, (call) => (isHeld(call) ? released.promise : {}), work).finally(() => released.resolve({}));
}

const isEviction = ({ path }: Call): boolean => path.endsWith("/eviction");

/** Refuses evictions while `work` lasts, which begins once the referee has seen the earlier ones. */
export const withoutEvictions = <T>(environment: SoakEnvironment, work: () => Promise<T>): Promise<T> =>
  under(
    environment,
    (call) => (isEviction(call) ? { refuse: 503 } : {}),
    async () => {
      await environment.proxies.untilAnswered(isEviction);
      await environment.sandbox.cluster.pods.catchUp();
      return work();
    },
  );
