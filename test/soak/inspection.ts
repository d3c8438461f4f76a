/** What must hold after each round, by the referee, the cloud and the cluster. It never asks the product. */
import { nodeNameOf } from "../sandbox/cluster/index.ts";
import { KUBEVIRT_NODE_LABEL } from "../sandbox/operators/index.ts";
import { type Limits, type RefereeRecord, violations } from "../sandbox/referee/index.ts";
import type { Dip } from "../sandbox/referee/record.ts";
import { LEASE, type SoakEnvironment } from "./environment.ts";
import type { Plan } from "./schedule.ts";
import { CHANGING } from "./workloads.ts";

const POOL_LABEL = "node-rollout/pool";

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

function limitsOf(sizes: readonly number[], { pace }: Plan, deadNodes: number): Limits {
  const surgeOf = (size: number): number => ({ allAtOnce: size, oneByOne: 1, auto: 1, inPlace: 0 })[pace];
  const spareOf = (size: number): number =>
    ({ allAtOnce: 0, oneByOne: 0, auto: Math.floor(size / 2), inPlace: 1 })[pace];
  return {
    maxServers: sum(sizes) + sum(sizes.map(surgeOf)),
    minReadyNodes: sum(sizes) - sum(sizes.map(spareOf)) - deadNodes,
    proveFirst: pace !== "inPlace",
    keptKeys: [POOL_LABEL, KUBEVIRT_NODE_LABEL, /^cluster\.x-k8s\.io\//],
  };
}

export function harm({ sizes }: SoakEnvironment, record: RefereeRecord, plan: Plan): string[] {
  const killsNode = plan.strikes.some(({ fault }) => fault.killsNode);
  const blamed = (dips: readonly Dip[]): Dip[] =>
    dips.filter(({ cause }) => !(killsNode && cause === "server stopped"));
  // A Deployment that is deployed or scaled deletes pods of its own at any moment, so it only has to stay up.
  const isSteady = (id: string): boolean => !plan.hasChanges || id !== `${CHANGING.namespace}/${CHANGING.name}`;
  return violations(
    {
      ...record,
      budgetsBroken: blamed(record.budgetsBroken),
      wentDown: blamed(record.wentDown),
      outpaced: blamed(record.outpaced).filter(({ id }) => isSteady(id)),
      deletedWithoutEviction: record.deletedWithoutEviction.filter(({ workload }) => isSteady(workload)),
    },
    limitsOf(sizes, plan, Number(killsNode)),
  );
}

function serverFindings(environment: SoakEnvironment, image: string): string[] {
  const [servers, size] = [environment.workers(), sum(environment.sizes)];
  return [
    ...(servers.length === size ? [] : [`There are ${servers.length} servers, not ${size}.`]),
    ...servers.filter(({ imageId }) => imageId !== image).map(({ name }) => `Server ${name} runs the wrong image.`),
    ...servers.filter(({ status }) => status !== "ACTIVE").map(({ name, status }) => `Server ${name} is ${status}.`),
  ];
}

async function clusterFindings(environment: SoakEnvironment): Promise<string[]> {
  const { api } = environment.sandbox.cluster;
  const nodes = await api.list("Node");
  const marked = nodes.flatMap(({ metadata, spec }) => {
    const keys = [...Object.keys(metadata.annotations ?? {}), ...(spec?.taints ?? []).map(({ key }) => key)];
    const found = [
      ...keys.filter((key) => key.startsWith("node-rollout/")),
      ...(spec?.unschedulable ? ["a cordon"] : []),
    ];
    return found.length > 0 ? [`Node ${metadata.name} still has ${found.join(", ")}.`] : [];
  });
  const pool = nodes.filter(({ metadata }) => metadata.labels?.[POOL_LABEL]).map(({ metadata }) => metadata.name);
  const missing = environment.workers().filter((server) => !pool.includes(nodeNameOf(server)));
  return [
    ...marked,
    ...missing.map(({ name }) => `Server ${name} has no Node in the pool.`),
    ...((await api.get("Lease", LEASE)) ? ["The Lease is left over."] : []),
  ];
}

/** `tried` is the round's image. If that is broken, the pools have to be back on the one before. */
export async function leftovers(environment: SoakEnvironment, plan: Plan, tried: string): Promise<string[]> {
  const isGood = plan.image === "good";
  return [
    ...serverFindings(environment, isGood ? tried : environment.image),
    ...(await clusterFindings(environment)),
    ...((await environment.site.findings?.(isGood ? undefined : tried)) ?? []),
  ];
}
