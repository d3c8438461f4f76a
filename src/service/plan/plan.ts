/** Plans pools from one look at their cloud and cluster. It takes no lock and writes nothing. */
import type { NovaPool } from "../../drivers/nova/pool.ts";
import { type ConfigFault, RolloutError } from "../../lib/errors.ts";
import { forecast } from "../../engine/forecast/forecast.ts";
import { assemble, blankPool, type Plan, type PlanParts, type PoolPlan } from "../../engine/forecast/plan.ts";
import { indexOf, preflight } from "../../engine/forecast/preflight.ts";
import { journalFor, nameOf, type Scene, type Task } from "../../engine/forecast/snapshot.ts";
import { parseJournals, type PoolOwner } from "../../engine/journal.ts";
import { parkedAmong } from "../../engine/model/parking.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import type { Adapters } from "../connection/adapters.ts";
import { Connections } from "../connection/connections.ts";
import { orFaults } from "../errors.ts";
import { adapters as realAdapters } from "../index.ts";
import { novaPoolOf } from "../../drivers/nova/journaled-pools.ts";
import { prepareNova } from "../../drivers/nova/preflight.ts";
import { nameImages } from "./image-names.ts";
import { readControllers, readObjects } from "./cluster-objects.ts";
import { sortPools, type Wanted } from "./classify-pools.ts";
import type { Access, Surroundings } from "../requests.ts";
import { resolveShape } from "../resolve-template.ts";
import { Survey } from "../connection/cluster-reader.ts";

export type { Plan } from "../../engine/forecast/plan.ts";

export interface PlanRequest extends Surroundings {
  readonly access: Access;
  readonly specs: readonly PoolSpec[];
  /** By pool, the pools that it waits for. */
  readonly dependsOn?: Readonly<Record<string, readonly string[]>> | undefined;
  /** The owners' scope, such as a stack's `organization/project/stack`. Its pools that `specs` lacks would be removed. */
  readonly scope?: string | undefined;
  /** The run removes no pool of the scope, as `node-rollout apply` does not. */
  readonly keepsUndeclared?: boolean | undefined;
  /** By pool, the owner that a run would act for, where that is known. */
  readonly owners?: ReadonlyMap<string, PoolOwner> | undefined;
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

/** The pools as the cloud and the journals show them, before any pod is read. */
interface Sorted extends Pick<Scene, "cloud" | "journals"> {
  readonly tasks: readonly Task[];
  readonly faulty: readonly PoolPlan[];
  readonly unchanged: readonly PoolPlan[];
}

async function sort(request: PlanRequest, survey: Survey): Promise<Sorted> {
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
  return { cloud, journals, faulty, ...sortPools(request, wanted, { cloud, nodes, journals }) };
}

async function readScene(
  adapters: Adapters,
  request: PlanRequest,
  sorted: Sorted,
  signal: AbortSignal,
): Promise<Scene> {
  const { cloud, journals, tasks } = sorted;
  const connections = new Connections(adapters, request, signal);
  try {
    const [controllers, contents] = await Promise.all([
      readControllers(connections),
      tasks.length > 0 ? readObjects(connections) : { apiVersion: "", objects: [] },
    ]);
    return { now: adapters.clock.now(), cloud, journals, controllers, ...contents };
  } finally {
    await connections.close();
  }
}

async function look(adapters: Adapters, request: PlanRequest, survey: Survey, signal: AbortSignal): Promise<PlanParts> {
  const sorted = await sort(request, survey);
  const scene = await readScene(adapters, request, sorted, signal);
  const parts = await forecast(scene, sorted.tasks);
  const pools = [...sorted.faulty, ...parts.pools, ...sorted.unchanged];
  return { ...parts, pools, parked: parkedAmong(scene.controllers ?? []) };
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
    return await conclude(await look(adapters, request, survey, signal));
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof RolloutError)) throw error;
    const gaps = [`The cluster or its cloud could not be read, so nothing was checked. ${error.message}`];
    return await conclude({ pools: await sketch(request, survey), gaps });
  } finally {
    await survey.close();
  }
}

export interface BlockedPool {
  readonly name: string;
  readonly blockers: readonly ConfigFault[];
}

/**
 * The plan's blockers, for a run to refuse before any of its pools starts. It finds none if only one pool changes,
 * since the loop refuses that one itself, and none while a rollout is under way, which must be free to go on or back.
 */
export async function blockedPools(request: PlanRequest, adapters: Adapters = realAdapters): Promise<BlockedPool[]> {
  const { signal = new AbortController().signal } = request;
  // A pool that the agent runs may have no way to Kubernetes from here.
  const specs = request.specs.filter(({ agent }) => !agent);
  if (specs.length < 2) return [];
  const survey = new Survey(adapters, request, signal);
  try {
    const sorted = await sort({ ...request, specs }, survey);
    const tasks = sorted.tasks.filter(({ hasDefaultSettings }) => !hasDefaultSettings);
    const isUnderWay = tasks.some(({ goal }) => journalFor(sorted, goal)?.operation);
    if (isUnderWay || tasks.length + sorted.faulty.length < 2) return [];
    const scene = await readScene(adapters, request, sorted, signal);
    const changes = await preflight(scene, indexOf(scene.objects), tasks);
    // A pool that is left out here may make room for those that wait for it.
    const isPlanned = (pool: string): boolean => specs.some(({ name }) => name === pool);
    const refused = changes.filter(({ faults, after = [] }) => faults.length > 0 && after.every(isPlanned));
    return [...sorted.faulty, ...refused.map((change) => ({ name: nameOf(change), blockers: change.faults }))];
  } catch (error) {
    signal.throwIfAborted();
    // The plan would be partial, and each pool's own run tells of what it cannot read.
    if (error instanceof RolloutError) return [];
    throw error;
  } finally {
    await survey.close();
  }
}
