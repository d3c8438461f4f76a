/** Drives the model's ports by hand, as a person with kubectl would. */
import { flavorNamed, NEW_IMAGE, scenario, type ScenarioSpec } from "../../../support/model/index.ts";

export function operate(plan: ScenarioSpec) {
  const sim = scenario(plan);
  const { world, clock } = sim;
  const { ports } = sim.runner();
  const run = <Result>(work: Promise<Result>) => clock.run(work);
  const node = (name: string) => world.store.nodes.get(name);
  const group = async (name: string) =>
    (await run(ports.driver.observe([...world.store.nodes.values()]))).groups.get(name);
  const settings = world.cloud.traits.defaultSettings;
  return {
    sim,
    world,
    clock,
    ports,
    run,
    node,
    group,
    budget: (name: string) => world.store.budgets.get(`default/${name}`),
    evict: async (pod) => {
      const reply = await run(ports.cluster.evict(pod));
      return reply.kind === "refused" ? reply.by : reply.kind;
    },
    patch: (name: string, patch) => run(ports.cluster.patchNode(node(name), patch)),
    boot: (size: number, imageId = NEW_IMAGE) =>
      run(ports.driver.create({ name: "green", pool: "workers", size, imageId, flavor: flavorNamed(), settings })),
  };
}

/** A plain and safe rollout: a full surge, then one pod of each workload at a time. */
export async function rollByHand({ sim, world, clock, ports, run, group, boot }: ReturnType<typeof operate>) {
  const old = [...world.store.nodes.values()];
  const names = new Set(old.map(({ name }) => name));
  await boot(old.length);
  await clock.settle();
  await run(
    Promise.all(old.map(({ name }) => ports.cluster.patchNode(world.store.nodes.get(name), { cordoned: true }))),
  );
  for (;;) {
    const left = [...world.store.pods.values()].filter(
      ({ nodeName, owner, phase }) => names.has(nodeName) && owner.kind !== "DaemonSet" && phase !== "Succeeded",
    );
    if (left.length === 0) break;
    await run(Promise.all([...new Map(left.map((pod) => [pod.owner.id, pod])).values()].map(ports.cluster.evict)));
    await clock.settle();
  }
  await run(ports.driver.empty(await group("workers-blue")));
  await clock.advance(world.timing.removeMs);
  await run(Promise.all(old.map(ports.cluster.deleteNode)));
  return sim.checker.record();
}
