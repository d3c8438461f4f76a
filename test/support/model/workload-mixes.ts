import type { PoolConfig } from "../../../src/config/schema/pool.ts";
import type { ScenarioSpec } from "./scenario.ts";
import { daemonSet, deployment, job, statefulSet, type WorkloadOptions, type WorkloadSpec } from "./workloads.ts";

const times = <Item>(count: number, make: (index: number) => Item) => Array.from({ length: count }, (_, i) => make(i));

const standardWorkloads = (namespace: string) => [
  deployment("web", 24, { namespace, maxUnavailable: "25%" }),
  deployment("api", 12, { namespace, maxUnavailable: 2 }),
  statefulSet("db", 3, { namespace, onePerNode: true, maxUnavailable: 1 }),
  statefulSet("queue", 5, { namespace, onePerNode: true, maxUnavailable: 1 }),
  deployment("ingress", 2, { namespace, onePerNode: true, minAvailable: 1 }),
  ...times(20, (index) => deployment(`service${index}`, 3, { namespace, maxUnavailable: 1 })),
  ...times(5, (index) => deployment(`loose${index}`, 4, { namespace })),
];

/** The benchmark's mix: 12 nodes and 126 pods. Each further copy of the workloads has a namespace of its own. */
export function standardMix({ pools = { workers: 12 }, copies = 1 }: MixSize = {}): ScenarioSpec {
  const workloads = times(copies, (copy) => standardWorkloads(copy === 0 ? "default" : `copy${copy}`));
  return { pools, workloads: [daemonSet("network"), ...workloads.flat()] };
}

interface MixSize {
  pools?: ScenarioSpec["pools"];
  copies?: number;
}

/** The standard workloads, repeated until there are about 30 pods to a node. */
export const largeMix = (nodes: number) =>
  standardMix({ pools: { workers: nodes }, copies: Math.max(1, Math.round((nodes * 30) / 126)) });

export function seededRandom(seed: number) {
  let state = seed >>> 0;
  const fraction = () => {
    // A Weyl sequence, scrambled so that neighbouring seeds differ from the first throw.
    state = (state + 0x9e3779b9) >>> 0;
    const mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    return (Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35) >>> 0) / 2 ** 32;
  };
  const between = (least: number, most: number) => least + Math.floor(fraction() * (most - least + 1));
  const pick = <Item>(...items: Item[]) => items[between(0, items.length - 1)] as Item;
  return { between, pick, chance: (odds: number) => fraction() < odds };
}

function randomWorkload(
  { between, pick, chance }: ReturnType<typeof seededRandom>,
  name: string,
  nodes: number,
): WorkloadSpec {
  const options: WorkloadOptions = {
    cpu: pick(50, 100, 100, 250, 500),
    startMs: between(1, 30) * 1000,
    stopMs: between(0, 10) * 1000,
  };
  if (chance(0.08)) return job(name, between(1, 2), { ...options, runMs: between(10, 300) * 1000 });
  const onePerNode = chance(0.25);
  const isStateful = chance(0.25);
  const replicas = between(1, Math.min(onePerNode ? nodes - 1 : Infinity, isStateful ? 5 : 12));
  const budget = pick<WorkloadOptions>(
    {},
    { maxUnavailable: pick<number | string>(1, 1, 2, "25%", "50%") },
    replicas > 1 ? { minAvailable: pick<number | string>(1, replicas - 1, "50%") } : {},
  );
  if (!isStateful) return deployment(name, replicas, { ...options, ...budget, onePerNode });
  return statefulSet(name, replicas, {
    ...options,
    ...budget,
    onePerNode,
    volumes: between(0, 2),
    parallel: chance(0.3),
  });
}

/** One pool, "workers". Every budget has room, and the pods fit with a node to spare, so it can always be rolled. */
export function randomMix(seed: number, size?: number): ScenarioSpec {
  const random = seededRandom(seed);
  const { between, pick, chance } = random;
  const drawn = between(2, 10);
  const nodes = size ?? drawn;
  const workloads = times(between(0, 2), (index) => daemonSet(`daemon${index}`, { startMs: between(1, 10) * 1000 }));
  let freeCpu = ((nodes - 1) * 3800 * between(25, 70)) / 100;
  for (let index = 0; index < nodes * 3; index++) {
    const plan = randomWorkload(random, `app${index}`, nodes);
    const cpu = plan.replicas * (plan.cpu ?? 0);
    if (cpu > freeCpu) continue;
    freeCpu -= cpu;
    workloads.push(plan);
  }
  // A pod that is tied to a zone and needs a node to itself could be left with none.
  const hasZones = nodes >= 6 && chance(0.4) && !workloads.some(({ volumes, onePerNode }) => volumes && onePerNode);
  const lag = () => pick(1, 10, 50, 300);
  return {
    pools: { workers: nodes },
    workloads,
    cloud: { zones: hasZones ? ["a", "b"] : [], registersLabels: chance(0.5) },
    timing: {
      bootMs: between(10, 180) * 1000,
      removeMs: between(1, 30) * 1000,
      detachMs: between(1, 20) * 1000,
      callMs: pick(2, 10, 80),
      budgetLagMs: lag(),
      watchLagByKind: { pod: lag(), node: lag(), budget: lag(), workload: lag(), attachment: lag() },
    },
  };
}

/** Settings under which any `randomMix` can be rolled. */
export function randomRollout(seed: number): NonNullable<PoolConfig["rollout"]> {
  const { pick } = seededRandom(~seed);
  const maxSurge = pick<number | string>("100%", "100%", "50%", "25%", 1, 0);
  return { maxSurge, maxUnavailable: maxSurge === 0 ? 1 : pick(0, 0, 0, 1), soak: pick("0", "30s") };
}
