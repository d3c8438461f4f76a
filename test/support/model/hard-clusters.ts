/** Random clusters with what makes real ones hard to roll, and images that fail only after a while. */
import type { LoadBalancer, Pod } from "../../../src/engine/model/cluster.ts";
import { selectorOf } from "../../../src/engine/model/selectors.ts";
import type { ImageTraits } from "../../../src/engine/simulation/settings.ts";
import type { PoolConfig } from "../../../src/config/schema/pool.ts";
import { HOST } from "../objects.ts";
import { dice, randomMix, randomRollout } from "./workload-mixes.ts";
import { adopted } from "./roll.ts";
import type { ScenarioPlan } from "./scenario.ts";
import { deployment, idOf, statefulSet, type WorkloadOptions, type WorkloadPlan } from "./workloads.ts";

type Dice = ReturnType<typeof dice>;

const EDGE = { "example.com/edge": "true" };
/** One of its pods is unready before the rollout. */
const LAME = "lame";

export interface HazardousMix {
  readonly plan: ScenarioPlan & { workloads: WorkloadPlan[] };
  readonly loadBalancers: readonly LoadBalancer[];
  /** Settings under which it can be rolled. They name all its local data. */
  readonly rollout: NonNullable<PoolConfig["rollout"]>;
  /** What else is the matter with the pod that is unready before. */
  readonly illness: Partial<Pod>;
  readonly hasLocalData: boolean;
  /** Names of the replicated workloads that are whole at the start. */
  readonly healthy: readonly string[];
}

const small = ({ between }: Dice): WorkloadOptions => ({
  cpu: 20,
  startMs: between(1, 30) * 1000,
  stopMs: between(0, 10) * 1000,
});

function withLocalData(random: Dice) {
  const { between, pick, chance } = random;
  const budget = () => pick<WorkloadOptions>({}, { maxUnavailable: 1 }, { maxUnavailable: 2 });
  const store = statefulSet("store", between(1, 4), {
    ...small(random),
    ...budget(),
    volumes: between(1, 2),
    localBy: pick(HOST, "topology.topolvm.io/node"),
    parallel: chance(0.5),
  });
  const pod = { hostDirectories: ["/srv/cache"] };
  const cache = pick(statefulSet, deployment)("cache", between(1, 3), { ...small(random), ...budget(), pod });
  return pick([], [], [], [store], [store], [cache], [store, cache]);
}

function singleReplicas(random: Dice) {
  const kinds: WorkloadOptions[] = [
    {},
    { minAvailable: 1 },
    { maxUnavailable: 1 },
    { exclusive: true },
    { volumes: 1 },
  ];
  return Array.from({ length: random.between(0, 3) }, (_, index) =>
    deployment(`single${index}`, 1, { ...small(random), ...random.pick(...kinds) }),
  );
}

function illBefore(random: Dice) {
  const { between, pick } = random;
  const broken = deployment("broken", between(1, 3), { ...small(random), neverReady: true });
  const lame = deployment(LAME, between(3, 6), { ...small(random), ...pick({}, { minAvailable: 1 }) });
  return pick([], [], [broken], [lame], [broken, lame]);
}

function dependents(random: Dice) {
  const { between, pick } = random;
  const backend = pick(statefulSet, deployment)("backend", pick(1, 1, 2), small(random));
  const budget = pick({}, { maxUnavailable: 1 });
  const client = deployment("client", between(1, 4), { ...small(random), ...budget, dependsOn: idOf(backend) });
  return pick([], [], [backend, client]);
}

/** A `randomMix` with local data, single replicas, ill pods, dependencies and load balancers, each now and then. */
export function hazardousMix(seed: number, size?: number): HazardousMix {
  const random = dice(seed + 0x5bd1e995);
  const { pick, chance } = random;
  const base = randomMix(seed, size);
  const [local, ill] = [withLocalData(random), illBefore(random)];
  const workloads = [...(base.workloads ?? []), ...local, ...singleReplicas(random), ...ill, ...dependents(random)];
  const everywhere = { name: "default/front", nodeSelector: [] };
  const atEdge = { name: "default/edge", nodeSelector: selectorOf(EDGE) };
  const needsSurge = workloads.some(({ replicas, minAvailable }) => replicas === minAvailable);
  return {
    plan: { ...base, pools: { workers: { size: base.pools.workers as number, nodeLabels: EDGE } }, workloads },
    loadBalancers: pick([], [everywhere], [atEdge], [everywhere, atEdge]),
    rollout: {
      ...randomRollout(seed),
      soak: pick("0", "30s", "2m", "5m"),
      canarySoak: pick(undefined, undefined, "20s", "90s"),
      deregistrationDelay: pick("0", "30s", "30s", "2m"),
      surgeSingletons: needsSurge || chance(0.9),
      discardLocalData: local.length > 0 ? ["default/data-*-store-*", "default/cache"] : [],
    },
    illness: pick({}, { restarts: 7, trouble: "CrashLoopBackOff" }),
    hasLocalData: local.length > 0,
    healthy: workloads
      .filter((plan) => plan.kind !== "Job" && plan.kind !== "DaemonSet" && !ill.includes(plan))
      .map(({ name }) => name),
  };
}

/** The mix at rest and adopted, with a fresh judge. `rest` overrides parts of its plan. */
export async function adoptedWithHazards(
  { plan, loadBalancers, illness }: HazardousMix,
  rest: Partial<ScenarioPlan> = {},
) {
  const sim = await adopted({ ...plan, ...rest });
  const { store } = sim.world;
  for (const object of loadBalancers) store.apply({ kind: "loadBalancer", object });
  const [lame] = sim.pods(LAME);
  if (lame) store.updatePod(lame.uid, { ready: false, ...illness });
  // The budgets have to catch up.
  await sim.clock.advance(20_000);
  sim.newJudge();
  return sim;
}

/** Its pods are Ready for up to a minute. Then they crash, fail their probes, or do either over and over. */
export function lateFailure(seed: number, crashes: NonNullable<ImageTraits["crashes"]>) {
  const { between, pick } = dice(seed + 0x27d4eb2f);
  const recoverAfterMs = between(50, 240) * 1000;
  const manner = pick<ImageTraits>({}, { failsBy: "probe" }, { recoverAfterMs }, { failsBy: "probe", recoverAfterMs });
  return { crashes, crashAfterMs: between(1, 60) * 1000, ...manner };
}
