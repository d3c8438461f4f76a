import assert from "node:assert/strict";
import { importedArguments } from "../../../components/plugin/import.ts";
import { QUIET_MS } from "../../../components/plugin/peers.ts";
import { PoolProvider } from "../../../components/plugin/pool-provider.ts";
import { previewPropertiesOf, rolloutInputsOf } from "../../../components/plugin/properties.ts";
import schema from "../../../components/plugin/schema.json" with { type: "json" };
import { UNKNOWN } from "../../../components/provider/pool-inputs.ts";
import { UpdatePreflight } from "../../../components/provider/preflight.ts";
import { ProgressReporter } from "../../../components/provider/reporter.ts";
import { poolInInputs, resultsIn } from "../../../src/config/plugin-properties.ts";
import { POOL_TYPE } from "../../../src/config/resource-types.ts";
import { poolShape } from "../../../src/config/schema/pool.ts";
import { deployedPoolsOf } from "../../../src/config/stack-state.ts";
import { RolloutError } from "../../../src/lib/errors.ts";
import { journal, World } from "../service/world.ts";

const SECRET = "4dabf18193072939515e22adb298388d";
const ARGS = { cluster: "prod", image: "ubuntu", flavor: "m1.large", size: 2 };
const urnOf = (name) => `urn:pulumi:dev::nodes::${POOL_TYPE}::${name}`;
const URN = urnOf("workers");

/** Pulumi takes the wrappers off before it calls the plugin. */
const plain = (properties) => JSON.parse(JSON.stringify(properties), (_, item) => (item?.[SECRET] ? item.value : item));

describe("the plugin's NodePool", () => {
  let world, provider, timers, plans, blocked, preflights;
  const endBatch = () => [...timers].forEach((timer) => timers.delete(timer) && timer());

  async function check(name, args = {}, olds = {}) {
    const { inputs, failures } = await provider.check(urnOf(name), olds, { ...ARGS, ...args });
    assert.deepEqual(failures, []);
    return plain(inputs);
  }

  async function create(args = {}) {
    const inputs = await check("workers", args);
    endBatch();
    const { id, outputs } = await provider.create(URN, inputs);
    world.journals = [{ ...journal(), owner: world.goals.at(-1).owner }];
    return { urn: URN, id, inputs, outputs: plain(outputs), marked: outputs };
  }

  beforeEach(() => {
    [world, timers, plans, blocked, preflights] = [new World(), new Set(), [], [], []];
    world.outcome = async () => ({ kind: "done", journal: journal(), nodes: ["node-a", "node-b"] });
    const environment = { env: {}, cwd: "/" };
    const after = (delayMs, timer) => (assert.equal(delayMs, QUIET_MS), timers.add(timer), () => timers.delete(timer));
    provider = new PoolProvider({
      pools: world.poolService(),
      environment,
      previews: { register: async (_, { peers }) => void plans.push(peers), show: async () => undefined },
      preflight: new UpdatePreflight(
        environment,
        async ({ specs }) => (preflights.push(specs.map(({ name }) => name)), blocked),
      ),
      reporterFor: () => new ProgressReporter(async () => undefined, { now: () => 0, after: () => () => undefined }),
      findProposals: async () => [{ kind: "adopt", pool: "workers", config: { ...poolInInputs(ARGS), adopt: "blue" } }],
      clock: { now: () => 0, after },
    });
  });

  const refusals = [
    ["a misspelt argument", { flavour: "x" }, /^NodePool "workers", argument flavour: .*flavor/],
    ["an output given as an argument", { nodes: [] }, /argument nodes: /],
    ["a name that a preview does not know", { name: UNKNOWN }, /argument name: must be known in a preview/],
    ["an organization that would change the stack's name", { organization: "a/b" }, /argument organization: /],
    ["a name that is no text", { name: 7 }, /argument name: must be text/],
  ];
  for (const [what, args, pattern] of refusals) {
    it(`refuses ${what}`, async () => {
      assert.match((await provider.check(URN, {}, { ...ARGS, ...args })).failures.join("\n"), pattern);
    });
  }

  it("owns the pool in the name of its stack and organization", async () => {
    const { id } = await create({ organization: "acme" });
    assert.deepEqual(world.goals[0].owner, { id, name: `acme/${URN}`, scope: "acme/nodes/dev" });
  });

  it("marks credentials in the inputs, the outputs and a preview, and nothing else", async () => {
    const args = { kubeconfig: "hidden", hooks: { preDrain: [{ shell: "hidden", timeout: "1m" }] } };
    const { inputs } = await provider.check(URN, {}, { ...ARGS, ...args });
    const { marked } = await create(args);
    for (const properties of [inputs, marked, await provider.preview(URN, plain(inputs))]) {
      const shown = JSON.parse(JSON.stringify(properties), (_, item) => (item?.[SECRET] ? "[secret]" : item));
      assert.deepEqual(shown.hooks, { preDrain: [{ shell: "[secret]", timeout: "1m" }] });
      assert.deepEqual([shown.kubeconfig, shown.cluster], ["[secret]", "prod"]);
      assert.doesNotMatch(JSON.stringify(shown), /hidden/);
    }
  });

  it("needs an update only for a change of an argument or of its URN", async () => {
    const stored = await create();
    assert.equal(await provider.diff(stored, await check("workers", {}, stored.inputs)), false);
    assert.equal(await provider.diff(stored, await check("workers", { size: 3 }, stored.inputs)), true);
    const aliased = await check("renamed", { name: "workers" }, stored.inputs);
    assert.equal(await provider.diff({ ...stored, urn: urnOf("renamed") }, aliased), true);
  });

  it("tells what a held rollout waits for, and needs an update to go on", async () => {
    const held = { reason: "AwaitingApproval", message: "It waits for an approval." };
    world.outcome = async () => ({ kind: "held", ...held, journal: journal(), nodes: [] });
    const stored = await create();
    assert.deepEqual(stored.outputs.held, held);
    assert.equal(await provider.diff(stored, await check("workers", {}, stored.inputs)), true);
  });

  it("lets a cluster that is out of reach pass the check, and makes up for that before it acts", async () => {
    const stored = await create();
    world.clusters.push({ uuid: "uuid-2", name: "other" });
    world.cloudError = new RolloutError("CloudUnreachable", "No route.", { transient: true });
    const moved = await check("workers", { cluster: "other" }, stored.inputs);
    endBatch();
    await assert.rejects(provider.update(stored, moved), { message: /No route/ });
    world.cloudError = undefined;
    await assert.rejects(provider.update(stored, moved), { message: /is in cluster uuid-1 and cannot move/ });
    assert.equal(world.goals.length, 1);
  });

  it("neither acts on a check that could not read the cluster, nor deletes a pool after that", async () => {
    const stored = await create();
    world.cloudError = new RolloutError("CloudUnreachable", "No route.", { transient: true });
    const renamed = await check("apps", { name: "other" });
    endBatch();
    world.cloudError = undefined;
    await assert.rejects(provider.create(urnOf("apps"), renamed), { message: /out of reach when it was checked/ });
    await assert.rejects(provider.delete(stored), { message: /DeletionBlocked/ });
    assert.equal(world.goals.length, 1);
  });

  it("deletes no pool after another has been refused", async () => {
    const stored = await create();
    const inputs = await check("gpu");
    endBatch();
    world.outcome = async () => ({ kind: "refused", fieldErrors: [{ path: "", message: "No room." }] });
    await assert.rejects(provider.create(urnOf("gpu"), inputs), { message: /No room/ });
    await assert.rejects(provider.delete(stored), { message: /DeletionBlocked/ });
  });

  it("boots the image that its check resolved, though the name has moved on since", async () => {
    const inputs = await check("workers");
    world.images = [
      { id: "image-1", name: "retired" },
      { id: "image-2", name: "ubuntu" },
    ];
    endBatch();
    await provider.create(URN, inputs);
    assert.equal(world.goals[0].template.imageId, "image-1");
  });

  it("plans a pool with those that are checked just after it, and a later one behind them", async () => {
    const planning = provider.preview(urnOf("a"), await check("a"));
    await check("b", { size: UNKNOWN });
    await check("elsewhere", { region: "two" });
    endBatch();
    await planning;
    const later = provider.preview(urnOf("c"), await check("c"));
    endBatch();
    await later;
    const summaries = plans.map((peers) => peers.map(({ name, pool, dependsOn }) => [name, pool?.size, dependsOn]));
    const first = [
      ["a", 2, []],
      ["b", undefined, []],
    ];
    assert.deepEqual(summaries, [first, [...first, ["c", 2, ["a", "b"]]]]);
  });

  it("starts no pool while another of its batch is blocked", async () => {
    blocked = [{ name: "b", blockers: [{ path: "", message: "has a budget that allows nothing." }] }];
    const creating = provider.create(urnOf("a"), await check("a"));
    await check("b");
    endBatch();
    await assert.rejects(creating, { message: /NodePool "b": has a budget/ });
    assert.deepEqual([preflights, world.goals], [[["a", "b"]], []]);
  });

  it("imports under an id of its own, changes nothing, and leaves the adoption to the next update", async () => {
    const read = () => provider.read({ urn: URN, id: "prod/blue", inputs: {}, outputs: {} });
    const [found, again] = [await read(), await read()];
    assert.deepEqual(found.inputs, { ...ARGS, name: "workers", adopt: "blue" });
    assert.notEqual(found.id, again.id);
    assert.equal(await provider.diff({ ...found, urn: URN }, await check("workers", found.inputs, found.inputs)), true);
    assert.deepEqual(world.goals, []);
  });

  it("takes a pending create that was given an id for a pool that needs an update", async () => {
    const inputs = await check("workers");
    const found = await provider.read({ urn: URN, id: "any", inputs, outputs: {} });
    assert.deepEqual([found.id, found.outputs.phase, found.outputs.size], ["any", "drifted", 2]);
  });

  it("is found in a stack's state, where the component of the same type is not", async () => {
    const { id, inputs, outputs } = await create({ context: "admin" });
    const component = { type: POOL_TYPE, urn: URN, custom: false, outputs: { nodes: [] } };
    const [found, ...others] = deployedPoolsOf([
      component,
      { type: POOL_TYPE, urn: URN, custom: true, id, inputs, outputs },
    ]);
    assert.deepEqual(others, []);
    assert.deepEqual(
      [found.id, found.name, found.access, found.origin, found.imageId, found.applied.size],
      [id, "workers", { cluster: "prod", context: "admin" }, { urn: URN, declaredIn: "code" }, "image-1", 2],
    );
  });
});

describe("the id of an import", () => {
  const PROPOSALS = [
    { kind: "adopt", pool: "workers", config: { adopt: "default-worker" } },
    { kind: "adopt", pool: "edge", config: { nova: {} } },
    { kind: "succeed", pool: "next", group: "helm", config: {} },
    { kind: "skip", group: "blue", reason: "already belongs to pool apps of acme/nodes/dev." },
  ];
  const find = (id) => importedArguments(id, async () => PROPOSALS);

  it("names a group, or the pool of servers that have none, in a cluster whose name may have a slash", async () => {
    assert.deepEqual(await find("ns/prod/default-worker"), {
      adopt: "default-worker",
      name: "workers",
      cluster: "ns/prod",
    });
    assert.deepEqual(await find("prod/edge"), { nova: {}, name: "edge", cluster: "prod" });
  });

  for (const [id, pattern] of [
    ["workers", /Write the id as CLUSTER\/GROUP/],
    [" /workers", /Write the id as CLUSTER\/GROUP/],
    ["prod/blue", /node group blue already belongs to pool apps/],
    ["prod/next", /has to import is: prod\/default-worker, prod\/edge\./],
  ])
    it(`cannot be "${id}"`, () => assert.rejects(find(id), pattern));
});

describe("the plugin's schema", () => {
  const { inputProperties, properties } = schema.resources[POOL_TYPE];
  const results = Object.keys(properties).filter((key) => !(key in inputProperties));

  it("has every key of a pool, and none that the state uses for something else", () => {
    assert.deepEqual(Object.keys(poolInInputs(inputProperties)), Object.keys(poolShape));
    assert.deepEqual(resultsIn(inputProperties), {});
  });

  it("declares the outputs that are stored, and that a preview leaves unknown", () => {
    const previewed = previewPropertiesOf(rolloutInputsOf(URN, ARGS));
    assert.deepEqual(
      Object.keys(previewed).filter((key) => previewed[key] === UNKNOWN),
      results,
    );
    assert.deepEqual(Object.keys(resultsIn(properties)), results);
  });
});
