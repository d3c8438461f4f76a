/** What must hold after each round, by the referee, the cloud and the cluster. It never asks the product. */
import { nodeNameOf } from "../sandbox/cluster/index.ts";
import { type RefereeRecord, violations } from "../sandbox/referee/index.ts";
import type { Dip } from "../sandbox/referee/record.ts";
import type { Plan } from "./schedule.ts";
import { ADOPTED, LEASE, type SoakEnvironment, SIZE } from "./environment.ts";

const POOL_LABEL = "node-rollout/pool";

export function harm(record: RefereeRecord, { fault, smallSurge }: Plan): string[] {
  const blamed = (dips: readonly Dip[]): Dip[] =>
    dips.filter(({ cause }) => !(fault.killsNode && cause === "server stopped"));
  const { budgetsBroken, wentDown, outpaced } = record;
  return violations(
    { ...record, budgetsBroken: blamed(budgetsBroken), wentDown: blamed(wentDown), outpaced: blamed(outpaced) },
    {
      maxServers: SIZE + (smallSurge ? 1 : SIZE),
      minReadyNodes: SIZE - Number(fault.killsNode ?? false),
      proveFirst: true,
      keptKeys: [POOL_LABEL],
    },
  );
}

function serverFindings(environment: SoakEnvironment, image: string): string[] {
  const servers = environment.workers();
  return [
    ...(servers.length === SIZE ? [] : [`There are ${servers.length} servers, not ${SIZE}.`]),
    ...servers.filter(({ imageId }) => imageId !== image).map(({ name }) => `Server ${name} runs the wrong image.`),
    ...servers.filter(({ status }) => status !== "ACTIVE").map(({ name, status }) => `Server ${name} is ${status}.`),
  ];
}

/** The adopted group cannot be deleted, and one emptied generation is kept by design, but never a broken one. */
async function groupFindings({ sandbox, clusterId }: SoakEnvironment, broken: string | undefined): Promise<string[]> {
  const groups = (await sandbox.cloud.groups(clusterId)).filter(({ role }) => role !== "master");
  const filled = groups.filter(({ count }) => count > 0);
  const spares = groups.filter(({ name, count }) => count === 0 && name !== ADOPTED);
  const isTidy = filled.length === 1 && filled[0]?.count === SIZE && spares.length <= 1;
  if (isTidy && !groups.some(({ imageId }) => imageId === broken)) return [];
  return [
    `Groups are left over: ${groups.map(({ name, count, status }) => `${name} (${count}, ${status})`).join(", ")}.`,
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

/** `tried` is the round's image. If that is broken, the pool has to be back on the one before. */
export async function leftovers(environment: SoakEnvironment, plan: Plan, tried: string): Promise<string[]> {
  const isGood = plan.image === "good";
  return [
    ...serverFindings(environment, isGood ? tried : environment.image),
    ...(await groupFindings(environment, isGood ? undefined : tried)),
    ...(await clusterFindings(environment)),
  ];
}
