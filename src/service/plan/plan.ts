/** Plans pools from one read of their cloud and cluster. It takes no lock and writes nothing. */
import type { DriverPlugin } from "../../drivers/plugin.ts";
import type { Image } from "../../engine/model/cloud.ts";
import { type FieldError, type Problem, RolloutError } from "../../lib/errors.ts";
import { forecast } from "../../engine/forecast/forecast.ts";
import {
  assemblePlan,
  blockerOf,
  emptyPoolPlan,
  type ClusterPlan,
  type PlanParts,
  type PoolPlan,
} from "../../engine/forecast/plan.ts";
import { buildClusterIndex, preflight } from "../../engine/forecast/preflight.ts";
import { journalFor, poolNameOf, type ForecastSnapshot, type ForecastRequest } from "../../engine/forecast/snapshot.ts";
import { parseJournals } from "../../engine/journal.ts";
import { parkedControllersOf } from "../../engine/model/parking.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import type { Adapters } from "../connection/adapters.ts";
import { Connections } from "../connection/connections.ts";
import { catchFieldErrors } from "../../lib/field-errors.ts";
import { adapters as realAdapters } from "../connection/real-adapters.ts";
import { withImageNames } from "./image-names.ts";
import { readControllers, readObjects } from "./cluster-objects.ts";
import { classifyPools } from "./classify-pools.ts";
import { resolveTemplate, withPreflightFindings } from "../resolve-template.ts";
import { ClusterReader } from "../connection/cluster-reader.ts";
import type { PlanRequest } from "./request.ts";
import type { Node } from "../../engine/model/cluster.ts";
import { asSentence } from "../../lib/text.ts";
import { certainRefusalOf, withPromotionWaits } from "./promotions.ts";
import { readPromotion } from "../promotion/read-upstream.ts";
import { needsPromotion } from "../../engine/model/promotion.ts";
import { readEtcd } from "./etcd-readings.ts";
import { type ExplainedPool, explainPool } from "./explain-pool.ts";

export type { ClusterPlan } from "../../engine/forecast/plan.ts";

const blocked = (name: string, fieldErrors: readonly FieldError[]): PoolPlan => ({
  ...emptyPoolPlan(name),
  verdict: "blocked",
  blockers: fieldErrors.map(blockerOf),
});

/** The pools as the cloud and the journals show them, before any pod is read. */
interface ClassifiedPools extends Pick<ForecastSnapshot, "cloud" | "journals"> {
  readonly tasks: readonly ForecastRequest[];
  readonly invalid: readonly PoolPlan[];
  readonly unchanged: readonly PoolPlan[];
  readonly nodes: readonly Node[];
  readonly desired: readonly ExplainedPool[];
}

/** The driver that finds the cluster for these pools: the first that a config selects, or else the default. */
const driverForAll = ({ drivers }: ClusterReader, specs: readonly PoolSpec[]): DriverPlugin =>
  specs.map((spec) => drivers.ofConfig(spec)).find((driver) => driver !== drivers.default) ?? drivers.default;

async function findImage(reader: ClusterReader, driver: DriverPlugin, reference: string): Promise<Image | undefined> {
  return (await reader.session(driver.name)).image(reference).catch(() => undefined);
}

async function readAndClassifyPools(
  adapters: Adapters,
  request: PlanRequest & { readonly signal: AbortSignal },
  reader: ClusterReader,
): Promise<ClassifiedPools> {
  const reference = request.clusterId ?? request.access.cluster;
  const cluster = await reader.locate(reference, driverForAll(reader, request.specs).name);
  const { nodes, journals: texts } = await reader.nodesAndJournals();
  const view = await reader.cloudView(cluster, await Promise.all(request.specs.map((spec) => reader.poolOf(spec))));
  const journals = parseJournals(texts);
  const resolve = async (spec: PoolSpec): Promise<ExplainedPool> => {
    const resolved = await resolveTemplate(reader, { spec }, view);
    const prepared = await reader.preparePool(cluster, { spec, template: resolved.template });
    const journal = journals.get(spec.name) ?? journals.get(spec.renamedFrom ?? spec.name);
    const asked = { ...request, spec, journal, image: resolved.template, ownNodeUid: nodes[0]?.uid };
    const upstreamVerdict = needsPromotion(journal, asked.image)
      ? (await readPromotion(adapters, asked)).promotion
      : undefined;
    return {
      spec,
      prepared,
      journal,
      upstreamVerdict,
      promotion: certainRefusalOf(upstreamVerdict, journal),
      ...withPreflightFindings(resolved, prepared),
      driverRules: reader.drivers.rulesOf(reader.drivers.ofConfig(spec)),
    };
  };
  const desired: ExplainedPool[] = [];
  const invalid: PoolPlan[] = [];
  for (const spec of request.specs) {
    const { value, fieldErrors } = await catchFieldErrors(resolve(spec));
    if (value) desired.push(value);
    else invalid.push(blocked(spec.name, fieldErrors));
  }
  const cloud = await reader.cloudView(
    cluster,
    desired.map(({ prepared }) => prepared.pool),
  );
  return {
    cloud,
    journals,
    invalid,
    nodes,
    desired,
    ...classifyPools(request, desired, { cloud, nodes, journals, now: reader.now() }),
  };
}

async function readForecastInput(
  adapters: Adapters,
  request: PlanRequest,
  classified: ClassifiedPools,
  signal: AbortSignal,
): Promise<ForecastSnapshot> {
  const { cloud, tasks } = classified;
  // A plan shows the rollout as it goes once every hold has ended.
  const journals = new Map([...classified.journals].map(([pool, journal]) => [pool, { ...journal, held: undefined }]));
  const connections = new Connections(adapters, request, signal);
  try {
    const [controllers, etcd, contents] = await Promise.all([
      readControllers(connections),
      readEtcd(adapters.etcd?.(request, connections.signal), classified, tasks),
      tasks.length > 0 ? readObjects(connections) : { apiVersion: "", objects: [] },
    ]);
    return { now: adapters.clock.now(), cloud, journals, controllers, etcd, ...contents };
  } finally {
    await connections.close();
  }
}

/** A run may have a way to etcd that a plan lacks, so a failed read leaves the plan partial, and blocks nothing. */
async function forecastWithoutUnreadEtcd(
  input: ForecastSnapshot,
  tasks: readonly ForecastRequest[],
): Promise<PlanParts> {
  const etcd = new Map([...(input.etcd ?? [])].filter(([, reading]) => "members" in reading));
  const parts = await forecast({ ...input, etcd }, tasks);
  const gaps = new Map<string, Problem>();
  for (const { name: pool, action } of parts.pools) {
    const reading = input.etcd?.get(pool);
    // A run that changes no server does not depend on etcd's health.
    if (!reading || !("error" in reading) || action === "update" || action === "adopt") continue;
    const message =
      `The health of pool ${pool}'s etcd is assumed, as it could not be read: ${asSentence(reading.error)} ` +
      "A run is refused unless it can read etcd and finds it healthy.";
    gaps.set(pool, { reason: "EtcdUnreachable", message });
  }
  const pools = parts.pools.map((pool): PoolPlan =>
    gaps.has(pool.name) && pool.verdict === "ready" ? { ...pool, verdict: "partial" } : pool,
  );
  return { ...parts, pools, gaps: [...(parts.gaps ?? []), ...gaps.values()] };
}

async function forecastPools(
  adapters: Adapters,
  request: PlanRequest,
  reader: ClusterReader,
  signal: AbortSignal,
): Promise<PlanParts> {
  const classified = await readAndClassifyPools(adapters, { ...request, signal }, reader);
  const forecastInput = await readForecastInput(adapters, request, classified, signal);
  const parts = await forecastWithoutUnreadEtcd(forecastInput, classified.tasks);
  const named = await withImageNames(
    (imageId) => findImage(reader, driverForAll(reader, request.specs), imageId),
    [...classified.invalid, ...parts.pools, ...classified.unchanged],
  );
  const desiredOf = (pool: string): ExplainedPool | undefined =>
    classified.desired.find(({ spec }) => spec.name === pool);
  const pools = await Promise.all(
    named.map(async (plan) => {
      const pool = desiredOf(plan.name);
      return pool ? explainPool(reader, classified.cloud, pool, plan) : plan;
    }),
  );
  const parked = parkedControllersOf(forecastInput.controllers ?? []);
  return withPromotionWaits({ ...parts, pools, parked }, desiredOf);
}

/** With the cluster out of reach, the cloud may still tell each pool's target. */
async function planFromCloudOnly({ specs }: PlanRequest, reader: ClusterReader): Promise<PoolPlan[]> {
  const one = async (spec: PoolSpec): Promise<PoolPlan> => {
    const { name, image, flavor = "", size } = spec;
    const found = await findImage(reader, reader.drivers.ofConfig(spec), image);
    return {
      ...emptyPoolPlan(name),
      to: found ? { imageId: found.id, imageName: found.name, flavor, size, group: null } : null,
    };
  };
  return Promise.all(specs.map(one));
}

/** Whatever cannot be read or is not known yet makes the plan partial. It rejects only for a defect, or an abort. */
export async function planPools(request: PlanRequest, adapters: Adapters = realAdapters): Promise<ClusterPlan> {
  const { access, specs, unknown = [], signal = new AbortController().signal } = request;
  const now = (): number => adapters.clock.now();
  const reader = new ClusterReader(adapters, request, signal);
  const pending = unknown.map((name): Problem => ({
    reason: "PlanIncomplete",
    message: `Pool ${name} has an input that is not known yet, so it is left out.`,
  }));
  const buildPlan = ({ pools, gaps = [], ...rest }: PlanParts): ClusterPlan => {
    const positionOf = ({ name }: PoolPlan): number =>
      specs.findIndex((spec) => spec.name === name) + 1 || specs.length + 1;
    return assemblePlan(access.cluster, now(), {
      ...rest,
      pools: [...pools.toSorted((a, b) => positionOf(a) - positionOf(b)), ...unknown.map(emptyPoolPlan)],
      gaps: [...gaps, ...pending],
    });
  };
  try {
    if (specs.length === 0 && unknown.length > 0) return buildPlan({ pools: [] });
    return buildPlan(await forecastPools(adapters, request, reader, signal));
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof RolloutError)) throw error;
    const message = `The cluster or its cloud could not be read, so nothing was checked. ${error.message}`;
    const gaps = [{ reason: error.reason, message }];
    return buildPlan({ pools: await planFromCloudOnly(request, reader), gaps });
  } finally {
    await reader.close();
  }
}

export interface BlockedPool {
  readonly name: string;
  readonly blockers: readonly FieldError[];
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
  const reader = new ClusterReader(adapters, request, signal);
  try {
    const classified = await readAndClassifyPools(adapters, { ...request, specs, signal }, reader);
    const tasks = classified.tasks.filter(({ hasDefaultSettings }) => !hasDefaultSettings);
    const isUnderWay = tasks.some(({ goal }) => journalFor(classified, goal)?.operation);
    if (isUnderWay || tasks.length + classified.invalid.length < 2) return [];
    const forecastInput = await readForecastInput(adapters, request, classified, signal);
    const changes = await preflight(forecastInput, buildClusterIndex(forecastInput.objects), tasks);
    // A pool that is left out here may make room for those that wait for it.
    const isPlanned = (pool: string): boolean => specs.some(({ name }) => name === pool);
    const refused = changes.filter(({ fieldErrors, after = [] }) => fieldErrors.length > 0 && after.every(isPlanned));
    return [
      ...classified.invalid,
      ...refused.map((change) => ({ name: poolNameOf(change), blockers: change.fieldErrors })),
    ];
  } catch (error) {
    signal.throwIfAborted();
    // The plan would be partial, and each pool's own run reports what it cannot read.
    if (error instanceof RolloutError) return [];
    throw error;
  } finally {
    await reader.close();
  }
}
