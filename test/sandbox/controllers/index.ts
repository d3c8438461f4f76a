/** Simulated autoscalers and a healer, which act on a sandbox's Magnum cluster for as long as their pods run. */
import { setTimeout as delay } from "node:timers/promises";
import type { Sandbox } from "../index.ts";
import { Autoscaler } from "./autoscaler.ts";
import { Healer, type HealerTiming } from "./healer.ts";
import { AUTOSCALER, HEALER } from "./manifests.ts";
import { type Deed, inPod, type Process } from "./process.ts";
import { clusterApiProvider, magnumProvider, valuesOf } from "./providers.ts";
import { Tenant } from "./tenant.ts";

export { AUTOSCALER, autoscaler, HEALER, healer } from "./manifests.ts";

const STEP_MS = 250;
const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000 };

export interface ControllerOptions {
  /** Adds an autoscaler that runs in the management cluster, and so has no pod to stop. */
  readonly managed?: { readonly driver: "vexxhost" | "helm"; readonly unneededMs: number };
}

export interface Controllers {
  /** All that they have done, in order. */
  readonly deeds: Deed[];
  /** What the real ones would have logged as errors, or exited on. */
  readonly errors: Set<string>;
  readonly healerTiming: HealerTiming;
  stop(): Promise<void>;
}

function unneededMsIn(args: readonly string[]): number {
  const [time = "10m"] = valuesOf(args, "scale-down-unneeded-time");
  return parseFloat(time) * (UNIT_MS[time.slice(-1)] ?? NaN);
}

export async function startControllers(
  { cloud, cluster }: Sandbox,
  clusterId: string,
  { managed }: ControllerOptions = {},
): Promise<Controllers> {
  const tenant = await Tenant.logIn(cloud, clusterId);
  const deeds: Deed[] = [];
  const errors = new Set<string>();
  const healerTiming = { unhealthyMs: 3000, rebuildDelayMs: 2000 };
  const report = (deed: Deed): void => void deeds.push(deed);
  const processes: Process[] = [
    inPod(
      cluster.pods,
      AUTOSCALER.name,
      async (args) => new Autoscaler(cluster, await magnumProvider(tenant, args), unneededMsIn(args), report),
    ),
    inPod(cluster.pods, HEALER.name, () => new Healer(cluster, tenant, healerTiming, report)),
  ];
  if (managed) {
    processes.push(
      new Autoscaler(cluster, clusterApiProvider(cloud, clusterId, managed.driver), managed.unneededMs, report),
    );
  }
  const stopping = new AbortController();
  const loops = processes.map(async (process) => {
    while (!stopping.signal.aborted) {
      await process.step().catch((error: unknown) => errors.add(String(error)));
      await delay(STEP_MS);
    }
  });
  const stop = async (): Promise<void> => {
    stopping.abort();
    await Promise.all(loops);
  };
  return { deeds, errors, healerTiming, stop };
}
