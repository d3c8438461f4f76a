/** Plans pools from one look at their cloud and cluster. It takes no lock and writes nothing. */
import type { NovaPool } from "../openstack/nova-pool/pool.ts";
import { type ConfigFault, RolloutError } from "../rollout/errors.ts";
import { forecast } from "../rollout/forecast/forecast.ts";
import { assemble, blankPool, type Plan, type PlanParts, type PoolPlan } from "../rollout/forecast/plan.ts";
import { parseJournals } from "../rollout/journal.ts";
import type { ClusterChange } from "../rollout/model/cluster.ts";
import type { PoolSpec } from "../rollout/spec/pool.ts";
import type { Adapters } from "./adapters.ts";
import { orFaults } from "./faults.ts";
import { adapters as realAdapters } from "./index.ts";
import { novaPoolOf } from "./nova/pools.ts";
import { prepareNova } from "./nova/prepare.ts";
import { nameImages } from "./plan-images.ts";
import { readObjects } from "./plan-objects.ts";
import { sortPools, type Wanted } from "./plan-tasks.ts";
import type { Access, Surroundings } from "./request.ts";
import { resolveShape } from "./shape.ts";
import { Survey } from "./survey.ts";

export type { Plan } from "../rollout/forecast/plan.ts";

export interface PlanRequest extends Surroundings {
  readonly access: Access;
  readonly specs: readonly PoolSpec[];
  /** By pool, the pools that it waits for. */
  readonly dependsOn?: Readonly<Record<string, readonly string[]>> | undefined;
  /** The owners' scope, such as a stack's `organization/project/stack`. Its pools that `specs` lacks would be removed. */
  readonly scope?: string | undefined;
  /** The pools last deployed. Those that `specs` lacks would be removed. */
  readonly deployed?: readonly string[] | undefined;
  /** Pools that are declared, and have an input that is not known yet. */
  readonly unknown?: readonly string[] | undefined;
  /** The uuid that `access.cluster` once resolved to. */
  readonly clusterId?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

const blocked = (name: string, faults: readonly ConfigFault[]): PoolPlan => ({
  ...blankPool(name),
  verdict: "blocked",
  blockers: [...faults],
});

async function look(
  request: PlanRequest,
  survey: Survey,
  objects: () => Promise<[string, ClusterChange[]]>,
  now: () => number,
): Promise<PlanParts> {
  const forNova = request.specs.some(({ nova }) => nova);
  const cluster = await survey.locate(request.clusterId ?? request.access.cluster, forNova);
  const { nodes, journals: texts } = await survey.contents();
  await survey.view(
    cluster,
    request.specs.flatMap((spec) => novaPoolOf(spec, texts) ?? []),
  );
  const journals = parseJournals(texts);
  const novaPools: NovaPool[] = [];
  const resolve = async (spec: PoolSpec): Promise<Wanted> => {
    const resolved = await resolveShape(survey, { spec }, texts);
    const prepared = await prepareNova(survey, cluster, { spec, shape: resolved.shape });
    if (prepared) novaPools.push(prepared.pool);
    else if (cluster.free) await survey.requireCluster(cluster.name);
    return { spec, ...resolved };
  };
  const wanted: Wanted[] = [];
  const faulty: PoolPlan[] = [];
  for (const spec of request.specs) {
    const { value, faults } = await orFaults(resolve(spec));
    if (value) wanted.push(value);
    else faulty.push(blocked(spec.name, faults));
  }
  const cloud = await survey.view(cluster, novaPools);
  const { tasks, unchanged } = sortPools(request, wanted, { cloud, nodes, journals });
  if (tasks.length === 0) return { pools: [...faulty, ...unchanged] };
  const [apiVersion, all] = await objects();
  const parts = await forecast({ now: now(), apiVersion, objects: all, cloud, journals }, tasks);
  return { ...parts, pools: [...faulty, ...parts.pools, ...unchanged] };
}

/** With the cluster out of reach, the cloud may still tell what each pool is heading for. */
async function sketch({ specs }: PlanRequest, survey: Survey): Promise<PoolPlan[]> {
  const one = async ({ name, image, flavor, size }: PoolSpec): Promise<PoolPlan> => {
    const found = await survey.image(image).catch(() => undefined);
    return {
      ...blankPool(name),
      to: found ? { imageId: found.id, imageName: found.name, flavor, size, group: null } : null,
    };
  };
  return Promise.all(specs.map(one));
}

/** Whatever cannot be read or is not known yet makes the plan partial. It rejects only for a defect, or an abort. */
export async function planPools(request: PlanRequest, adapters: Adapters = realAdapters): Promise<Plan> {
  const { access, specs, unknown = [], signal = new AbortController().signal } = request;
  const now = (): number => adapters.clock.now();
  const survey = new Survey(adapters, request, signal);
  const pending = unknown.map((name) => `Pool ${name} has an input that is not known yet, so it is left out.`);
  const conclude = async ({ pools, gaps = [], ...rest }: PlanParts): Promise<Plan> => {
    const place = ({ name }: PoolPlan): number => specs.findIndex((spec) => spec.name === name) + 1 || specs.length + 1;
    const named = await nameImages(
      survey,
      pools.toSorted((a, b) => place(a) - place(b)),
    );
    return assemble(access.cluster, now(), {
      ...rest,
      pools: [...named, ...unknown.map(blankPool)],
      gaps: [...gaps, ...pending],
    });
  };
  try {
    if (specs.length === 0 && unknown.length > 0) return await conclude({ pools: [] });
    return await conclude(await look(request, survey, () => readObjects(adapters, request, signal), now));
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof RolloutError)) throw error;
    const gaps = [`The cluster or its cloud could not be read, so nothing was checked. ${error.message}`];
    return await conclude({ pools: await sketch(request, survey), gaps });
  } finally {
    await survey.close();
  }
}
