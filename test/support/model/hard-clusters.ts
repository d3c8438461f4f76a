/** Random clusters with what makes real ones hard to roll, and images that fail only after a while. */
import type { LoadBalancer, Pod } from "../../../src/engine/model/cluster.ts";
import { selectorOf } from "../../../src/engine/model/selectors.ts";
import type { FaultyImage } from "./faulty-kubelets.ts";
import type { PoolConfig } from "../../../src/config/schema/pool.ts";
import { HOST } from "../objects.ts";
import { seededRandom, randomMix, randomRollout } from "./workload-mixes.ts";
import { adopted } from "./roll.ts";
import type { ScenarioSpec } from "./scenario.ts";
import { deployment, idOf, statefulSet, type WorkloadOptions, type WorkloadSpec } from "./workloads.ts";

type SeededRandom = ReturnType<typeof seededRandom>;

const EDGE = { "example.com/edge": "true" };
/** This workload has a pod that is unready before the rollout. */
const DEGRADED = "degraded";

export interface HardCluster {
  readonly plan: ScenarioSpec & { workloads: WorkloadSpec[] };
  readonly loadBalancers: readonly LoadBalancer[];
  /** Settings under which the cluster can be rolled. They allow all its local data to be discarded. */
  readonly rollout: NonNullable<PoolConfig["rollout"]>;
  /** The rest of the status of the pod that is unready before the rollout. */
  readonly unreadyPodStatus: Partial<Pod>;
  readonly hasLocalData: boolean;
  /** The names of the replicated workloads whose pods are all Ready at the start. */
  readonly healthy: readonly string[];
}

const small = ({ between }: SeededRandom): WorkloadOptions => ({
  cpu: 20,
  startMs: between(1, 30) * 1000,
  stopMs: between(0, 10) * 1000,
});

function withLocalData(random: SeededRandom) {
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

function singleReplicas(random: SeededRandom) {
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

function alreadyUnhealthy(random: SeededRandom) {
  const { between, pick } = random;
  const broken = deployment("broken", between(1, 3), { ...small(random), neverReady: true });
  const degraded = deployment(DEGRADED, between(3, 6), { ...small(random), ...pick({}, { minAvailable: 1 }) });
  return pick([], [], [broken], [degraded], [broken, degraded]);
}

function dependents(random: SeededRandom) {
  const { between, pick } = random;
  const backend = pick(statefulSet, deployment)("backend", pick(1, 1, 2), small(random));
  const budget = pick({}, { maxUnavailable: 1 });
  const client = deployment("client", between(1, 4), { ...small(random), ...budget, dependsOn: idOf(backend) });
  return pick([], [], [backend, client]);
}

/**
 * Builds a `randomMix` that may also have local data, single replicas, unhealthy pods, dependencies and load balancers.
 */
export function hardCluster(seed: number, size?: number): HardCluster {
  const random = seededRandom(seed + 0x5bd1e995);
  const { pick, chance } = random;
  const base = randomMix(seed, size);
  const [local, unhealthy] = [withLocalData(random), alreadyUnhealthy(random)];
  const workloads = [
    ...(base.workloads ?? []),
    ...local,
    ...singleReplicas(random),
    ...unhealthy,
    ...dependents(random),
  ];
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
    unreadyPodStatus: pick({}, { restarts: 7, notRunningReason: "CrashLoopBackOff" }),
    hasLocalData: local.length > 0,
    healthy: workloads
      .filter((plan) => plan.kind !== "Job" && plan.kind !== "DaemonSet" && !unhealthy.includes(plan))
      .map(({ name }) => name),
  };
}

/** Returns the cluster at rest and adopted, with a fresh checker. `rest` overrides parts of its spec. */
export async function adoptedHardCluster(
  { plan, loadBalancers, unreadyPodStatus }: HardCluster,
  rest: Partial<ScenarioSpec> = {},
) {
  const sim = await adopted({ ...plan, ...rest });
  const { store } = sim.world;
  for (const object of loadBalancers) store.apply({ kind: "loadBalancer", object });
  const [degraded] = sim.pods(DEGRADED);
  if (degraded) store.updatePod(degraded.uid, { ready: false, ...unreadyPodStatus });
  // The budgets have to catch up.
  await sim.clock.advance(20_000);
  sim.resetChecker();
  return sim;
}

/**
 * Builds an image whose pods are Ready for up to a minute. Then they crash or fail their probes, once or repeatedly.
 */
export function lateFailure(seed: number, crashes: NonNullable<FaultyImage["crashes"]>) {
  const { between, pick } = seededRandom(seed + 0x27d4eb2f);
  const recoverAfterMs = between(50, 240) * 1000;
  const failureMode = pick<FaultyImage>(
    {},
    { failsBy: "probe" },
    { recoverAfterMs },
    { failsBy: "probe", recoverAfterMs },
  );
  return { crashes, crashAfterMs: between(1, 60) * 1000, ...failureMode };
}
