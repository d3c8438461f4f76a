import assert from "node:assert/strict";
import { adopted, goalOf, NEW_IMAGE, OLD_IMAGE, roll, scenario } from "../../../support/model/index.ts";
import { assertKind, assertRefused, groupSizes, logCalls, nodes, quick, rollCleanly } from "../support.ts";

const STATE_ANNOTATION = "node-rollout/mark";

/** `workers` and `gpu` are pools. Nobody has adopted the rest. */
async function sharedCluster() {
  const sim = scenario({ pools: { workers: 2, gpu: 1, team: 1, idle: 0, masters: { size: 1, controlPlane: true } } });
  for (const pool of ["workers", "gpu"]) assertKind(await roll(sim, sim.adoption(pool)), "done");
  sim.resetChecker();
  return sim;
}

function editJournal({ world: { journals } }, pool, edit) {
  const journal = JSON.parse(journals.texts.get(pool));
  journals.texts.set(pool, JSON.stringify({ ...journal, ...edit(journal) }));
}

const everyChange = (sim) => [
  sim.goal("workers", quick()),
  ...["drain", "force"].map((onDelete) => sim.goal("workers", { onDelete }, { kind: "delete" })),
];

const listing = (group) => (journal) => ({ generations: [...journal.generations, { group, hash: "0123abcd" }] });

describe("a journal that was edited or copied", () => {
  const removing = (group) => () => ({
    operation: {
      ...{ id: "edited", startedAt: 0, startSize: 2, established: [], holes: 0, degraded: {}, surplus: [] },
      ...{ managed: { labels: [], taints: [] }, stage: "moving", changesServers: true, retries: 0, removed: 0 },
      removals: [{ serverId: "any", group, sizeAfter: 0 }],
    },
  });
  const claiming = (group) => (journal) => ({ ...listing(group)(journal), adopted: group });
  const edits = [
    ["lists another team's group", "team-blue", listing],
    ["lists another team's empty group", "idle-blue", listing],
    ["says that it adopted another team's group", "team-blue", claiming],
    ["lists another pool's group", "gpu-blue", listing],
    ["lists the control plane", "masters-blue", claiming],
    ["is about to empty another team's group", "team-blue", removing],
  ];
  for (const [what, group, edit] of edits) {
    it(`is refused if it ${what}, by a rollout and by any delete`, async () => {
      const sim = await sharedCluster();
      editJournal(sim, "workers", edit(group));
      for (const goal of everyChange(sim)) await assertRefused(sim, goal, new RegExp(`names node group ${group}, `));
    });
  }

  it("is refused if it is a copy of another pool's", async () => {
    const sim = await sharedCluster();
    const goal = goalOf("copy", { size: 1, ...quick() });
    sim.world.journals.texts.set("copy", sim.world.journals.texts.get("gpu"));
    editJournal(sim, "copy", () => ({ pool: "copy", owner: goal.owner }));
    await assertRefused(sim, goal, /names node group gpu-blue, /);
  });

  it("can be deleted, as the refusal says, and the pool then keeps to its own groups", async () => {
    const sim = await sharedCluster();
    sim.world.journals.texts.delete("workers");
    assertKind(await roll(sim, sim.adoption("workers")), "done");
    await rollCleanly(sim, sim.goal("workers", quick()));
    assert.deepEqual(sim.images(), { [OLD_IMAGE]: 3, [NEW_IMAGE]: 2 });
  });

  it("adds no hook to those of the config, and changes none", async () => {
    const sim = await adopted({ pools: { workers: 1 } });
    const planted = { hooks: { preDrain: [{ run: ["./planted.sh"] }] }, run: ["./planted.sh"] };
    editJournal(sim, "workers", ({ settled }) => ({ ...planted, spec: planted, settled: { ...settled, ...planted } }));
    const ran = [];
    const runner = sim.runner.bind(sim);
    sim.runner = (options) => {
      const { ports, ...rest } = runner(options);
      const run = async (hook) => ({ ok: ran.push(hook.run) > 0 });
      return { ...rest, ports: { ...ports, hooks: { run } } };
    };
    await rollCleanly(sim, sim.goal("workers", quick({}, { hooks: { preDrain: [{ run: ["./own.sh"] }] } })));
    assert.deepEqual(ran, [["./own.sh"]]);
    const stored = sim.world.journals.texts.get("workers");
    assert.doesNotMatch(stored, /own\.sh/);
    // The history keeps the old template as it was found.
    assert.doesNotMatch(JSON.stringify({ ...JSON.parse(stored), history: undefined }), /planted/);
  });
});

describe("a pool whose config no longer says where its groups came from", () => {
  it("still rolls and is deleted, without adopt and then without renamedFrom", async () => {
    const sim = await adopted({ pools: { workers: 2 } });
    const as = (name, config, rest) => goalOf(name, { size: 2, ...quick(), ...config }, rest);
    assertKind(await roll(sim, as("workers")), "done");
    assertKind(await roll(sim, as("general", { renamedFrom: "workers" })), "done");
    assertKind(await roll(sim, as("general", { image: "image-third" })), "done");
    assertKind(await roll(sim, as("general", {}, { kind: "delete" })), "done");
    assert.deepEqual(groupSizes(sim), {});
  });
});

describe("what a later release has stored", () => {
  it("is left as it is, if it is a journal, by a rollout and by any delete", async () => {
    const sim = await sharedCluster();
    editJournal(sim, "workers", () => ({ version: 2 }));
    const writes = logCalls(sim);
    const retain = sim.goal("workers", { onDelete: "retain" }, { kind: "delete" });
    for (const goal of [...everyChange(sim), retain]) {
      await assert.rejects(roll(sim, goal), /has format 2.*Upgrade pulumi-node-rollout/);
    }
    assert.deepEqual(
      writes.filter(({ kind }) => !kind.startsWith("lock.")),
      [],
    );
  });

  it("is left as it is, if it is a node's state annotation, by a rollout and by any delete", async () => {
    const sim = await sharedCluster();
    const { name } = nodes(sim).find((node) => node.name.startsWith("workers"));
    const annotations = { [STATE_ANNOTATION]: JSON.stringify({ version: 2, pool: "workers", step: "unheard-of" }) };
    sim.world.store.updateNode(name, { annotations });
    for (const goal of everyChange(sim)) await assertRefused(sim, goal, new RegExp(`${name} was annotated by a later`));
    assertKind(await roll(sim, sim.goal("workers", { onDelete: "retain" }, { kind: "delete" })), "done");
    assert.deepEqual(sim.world.store.nodes.get(name).annotations, annotations);
  });
});
