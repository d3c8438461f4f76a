/** Plans against the model, through the service, with ports that can only read. */
import assert from "node:assert/strict";
import { blockedPools, planPools } from "../../../../src/service/plan/plan.ts";
import { ConfigError } from "../../../../src/lib/errors.ts";
import { simulateRun } from "../../../../src/engine/forecast/forecast.ts";
import { planSchema } from "../../../../src/engine/forecast/plan.ts";
import { Runner } from "../../../../src/engine/runner.ts";
import { flavorNamed, recorder, roll } from "../../../support/model/index.ts";
import { onFakeOpenStack } from "../../../support/fake-openstack.ts";

export function adaptersFor({ world }, { kubernetesError = undefined, etcd = undefined, versions = {} } = {}) {
  const image = async (id) => {
    if (id === "missing") throw new ConfigError([{ path: "image", message: "Glance has no such image." }]);
    return { id, name: `name of ${id}`, kubernetesVersion: versions[id] };
  };
  const openStack = {
    catalog: { image, flavor: async (name) => flavorNamed(name) },
    findCluster: async (name) => ({ uuid: "uuid", name }),
    driverFor: async () => ({ observe: async (nodes) => world.cloud.observe(nodes) }),
    close: () => undefined,
  };
  const kubernetes = {
    cluster: {
      version: async () => world.version,
      listNodes: async () => [...world.store.nodes.values()],
      watch: async (onChange) => [...world.store.allObjects()].forEach((change) => onChange(change)),
    },
    journal: { readAll: async () => new Map(world.journals.texts) },
    controllers: { list: async () => world.autoscalers.list() },
    close: () => undefined,
  };
  return {
    clock: world.clock,
    etcd: () => ({ read: async () => etcd ?? world.etcd.read() }),
    ...onFakeOpenStack(async () => openStack),
    kubernetes: async () => (kubernetesError ? Promise.reject(kubernetesError) : kubernetes),
  };
}

const requestOf = (goals, rest) => ({
  access: { cluster: "prod" },
  specs: goals.map(({ spec }) => spec),
  env: {},
  cwd: "/",
  ...rest,
});

export const blockedOf = (sim, goals, rest = {}) => blockedPools(requestOf(goals, rest), adaptersFor(sim));

/** Runs a goal with its dry run, as every front end does. The world stands still while the dry run goes on. */
export async function rollWithDryRun(sim, goal, simulate = simulateRun) {
  const { ports, signal } = sim.runner();
  const observer = recorder();
  let dryRun;
  const runner = new Runner(ports, {
    cluster: "model",
    signal,
    simulate: (...given) => (dryRun = simulate(...given)),
  });
  const outcome = runner.join(goal, observer);
  await sim.clock.until(() => dryRun !== undefined);
  await Promise.allSettled([dryRun]);
  return { ...(await sim.clock.run(outcome)), ...observer };
}

export async function planOf(sim, goals, { kubernetesError, etcd, versions, ...rest } = {}) {
  const plan = await planPools(requestOf(goals, rest), adaptersFor(sim, { kubernetesError, etcd, versions }));
  assert.deepEqual(planSchema.parse(JSON.parse(JSON.stringify(plan))), plan);
  return plan;
}

/** Seconds from the first server request to the end. */
export async function timeRoll(sim, goal) {
  let first;
  sim.world.servers.onChange.push((_, previous) => void (previous || (first ??= sim.clock.now())));
  const { kind, message } = await roll(sim, goal);
  assert.equal(kind, "done", message);
  return (sim.clock.now() - first) / 1000;
}

export function assertNear(estimate, actual, share = 0.15) {
  assert.ok(Math.abs(estimate - actual) <= share * actual, `estimated ${estimate} s, took ${actual} s`);
}
