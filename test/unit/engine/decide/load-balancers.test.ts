import assert from "node:assert/strict";
import { matches, selectorOf } from "../../../../src/engine/model/selectors.ts";
import { NODE_GROUP_LABEL } from "../../../../src/lib/well-known-labels.ts";
import { adopted, daemonSet, deployment, launch, NEW_IMAGE, roll } from "../../../support/model/index.ts";
import { assertKind, assertRefused, isOld, MINUTE, nodes, quick, rollCleanly } from "../support.ts";
import { EXCLUSION_LABEL } from "../../../../src/engine/model/well-known.ts";

const label = (sim, name, labels) =>
  sim.world.store.updateNode(name, { labels: { ...sim.world.store.nodes.get(name).labels, ...labels } });

/** A pool behind a Service, with a record of the members that its cloud controller would have. */
async function balanced({ selector = {}, ...rest } = {}) {
  const sim = await adopted({
    pools: { workers: 3 },
    workloads: [daemonSet("network"), deployment("web", 4)],
    ...rest,
  });
  const { store, servers, clock } = sim.world;
  const nodeSelector = selectorOf(selector);
  store.apply({ kind: "loadBalancer", object: { name: "default/web", nodeSelector } });
  const isMember = ({ labels }) => labels[EXCLUSION_LABEL] !== "true" && matches(nodeSelector, labels);
  const record = { fewest: Infinity, memberMs: new Map(), leftAt: new Map(), outMs: [] };
  const joinedAt = new Map();
  store.onNode.push((node, previous, removed) => {
    const [was, is] = [previous !== undefined && isMember(previous), !removed && isMember(node)];
    if (is && !was) joinedAt.set(node.name, clock.now());
    if (was && !is) record.leftAt.set(node.name, clock.now());
    if (was && !is && joinedAt.has(node.name)) record.memberMs.set(node.name, clock.now() - joinedAt.get(node.name));
    record.fewest = Math.min(record.fewest, nodes(sim).filter((each) => each.ready && isMember(each)).length);
  });
  const goes = ({ nodeName }) =>
    record.outMs.push(isMember(store.nodes.get(nodeName)) ? 0 : clock.now() - record.leftAt.get(nodeName));
  servers.onChange.push(
    (server, previous) => server.status === "deleting" && previous.status !== "deleting" && goes(server),
  );
  servers.onRestart.push(goes);
  return { sim, record };
}

const excluded = (sim) =>
  nodes(sim)
    .filter(({ labels }) => EXCLUSION_LABEL in labels)
    .map(({ name }) => name);

describe("the load balancer of a Service, on the model", () => {
  const ways = {
    "a full surge": quick(),
    "a surge of 1": quick({ maxSurge: 1 }),
    "no surge": quick({ maxSurge: 0, maxUnavailable: 1 }),
    "a rebuild": quick({}, { inPlace: { method: "rebuild" } }),
  };
  for (const [how, config] of Object.entries(ways)) {
    it(`loses each old node 30 s before its server, and keeps others, with ${how}`, async () => {
      const { sim, record } = await balanced();
      await rollCleanly(sim, sim.goal("workers", config));
      assert.deepEqual(
        [record.outMs.map((ms) => ms >= 29_900), record.fewest >= 2, excluded(sim)],
        [[true, true, true], true, []],
      );
    });
  }

  for (const image of [{ node: "neverReady" }, { daemonDelayMs: Infinity }]) {
    it(`has an unproven node only until it is first seen, for ${Object.keys(image)[0]}`, async () => {
      const { sim, record } = await balanced({ images: { [NEW_IMAGE]: image } });
      assertKind(await roll(sim, sim.goal("workers")), "rolledBack");
      assert.deepEqual([[...record.memberMs.values()].map((ms) => ms < 500), record.fewest], [[true, true, true], 3]);
    });
  }

  it("gets the old nodes back in a rollback", async () => {
    const { sim, record } = await balanced({ images: { [NEW_IMAGE]: { crashes: true, crashAfterMs: 4 * MINUTE } } });
    const { outcomes } = launch(sim, [sim.goal("workers")]);
    await sim.clock.until(() => excluded(sim).filter(isOld).length === 3);
    assertKind((await sim.clock.run(outcomes))[0], "rolledBack");
    assert.deepEqual([excluded(sim), record.fewest, record.outMs.every((ms) => ms >= 29_900)], [[], 3, true]);
  });

  it("keeps its last nodes to the end when their pool is deleted", async () => {
    const { sim } = await balanced({ workloads: [] });
    sim.world.store.onNode.push((node) => assert.equal(node.labels[EXCLUSION_LABEL], undefined));
    assertKind(await roll(sim, sim.goal("workers", {}, { kind: "delete" })), "done");
  });

  it("has let go of a guard's nodes before they are handed over", async () => {
    const { sim, record } = await balanced({ pools: { workers: 1, others: 2 } });
    assertKind(await roll(sim, sim.goal("workers", {}, { kind: "drain" })), "done");
    assert.ok(sim.clock.now() - record.leftAt.get("workers-blue-0") >= 29_900);
    assert.deepEqual(excluded(sim), ["workers-blue-0"]);
  });

  it("leaves other people's labels as they were", async () => {
    const { sim } = await balanced({ images: { [NEW_IMAGE]: { crashes: true, crashAfterMs: 4 * MINUTE } } });
    label(sim, "workers-blue-0", { [EXCLUSION_LABEL]: "" });
    label(sim, "workers-blue-1", { [EXCLUSION_LABEL]: "false" });
    assertKind(await roll(sim, sim.goal("workers")), "rolledBack");
    assert.deepEqual(
      nodes(sim).map(({ labels }) => labels[EXCLUSION_LABEL]),
      ["", "false", undefined],
    );
  });

  it("labels no node in a cluster that has none", async () => {
    const sim = await adopted({ pools: { workers: 2 }, workloads: [deployment("web", 2)] });
    sim.world.store.onNode.push((node) => assert.equal(node.labels[EXCLUSION_LABEL], undefined));
    await rollCleanly(sim, sim.goal("workers", quick()));
  });

  it("refuses a selector on the old group", async () => {
    const { sim } = await balanced({ selector: { [NODE_GROUP_LABEL]: "workers-blue" } });
    await assertRefused(
      sim,
      sim.goal("workers"),
      /Service default\/web selects nodes with .*=workers-blue.*node-rollout\/pool=workers/,
    );
  });

  it("refuses a selector on a label that was set by hand, until the config has it", async () => {
    const { sim, record } = await balanced({ selector: { edge: "yes" } });
    for (const { name } of nodes(sim)) label(sim, name, { edge: "yes" });
    await assertRefused(sim, sim.goal("workers"), /nodeLabels: .* selects nodes with edge=yes/);
    record.fewest = Infinity;
    await rollCleanly(sim, sim.goal("workers", quick({}, { nodeLabels: { edge: "yes" } })));
    assert.equal(record.fewest, 3);
  });

  it("keeps the last nodes of a Service that appears in the middle", async () => {
    const { sim } = await balanced();
    const nodeSelector = selectorOf({ [NODE_GROUP_LABEL]: "workers-blue" });
    sim.clock.schedule(5000, () =>
      sim.world.store.apply({ kind: "loadBalancer", object: { name: "default/late", nodeSelector } }),
    );
    assertKind(await roll(sim, sim.goal("workers", quick())), "stopped", /another node to serve Service default\/late/);
    assert.ok(nodes(sim).some(({ name }) => isOld(name) && !excluded(sim).includes(name)));
  });
});
