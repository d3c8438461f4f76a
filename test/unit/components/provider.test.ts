import assert from "node:assert/strict";
import { PoolChecker } from "../../../components/provider/checker.ts";
import { UNKNOWN } from "../../../components/provider/pool-inputs.ts";
import { PoolLifecycle } from "../../../components/provider/lifecycle.ts";
import { ProgressReporter } from "../../../components/provider/reporter.ts";
import { ConfigError, RolloutError } from "../../../src/lib/errors.ts";
import { journal, World } from "../service/world.ts";

const inputsOf = (pool = {}, rest = {}) => ({
  name: "workers",
  access: { cluster: "prod" },
  pool: { image: "ubuntu", flavor: "m1.large", size: 2, ...pool },
  __origin: { urn: "urn:workers", stack: "organization/project/stack", declaredIn: "config" },
  __provider: "stub",
  ...rest,
});

const progress = (phase, rest = {}) => ({
  phase,
  rollingBack: false,
  newNodes: { proven: 0, total: 0 },
  oldNodes: { drained: 0, removed: 0, total: 0 },
  podsLeft: 0,
  waitingFor: [],
  ...rest,
});

const stillClock = { now: () => 0, after: () => () => undefined };

describe("the provider", () => {
  let world;
  let checker;
  let lifecycle;
  const reporterFor = () => new ProgressReporter(async () => undefined, stillClock);
  const reasonOf = async (olds, news) => (await checker.check(olds, news)).failures[0]?.reason;

  async function create(news = inputsOf()) {
    const { inputs } = await checker.check({}, news);
    const { id, outs } = await lifecycle.create(inputs);
    world.journals = [{ ...journal(), owner: world.goals.at(-1).owner }];
    return { id, inputs, outs };
  }

  async function changes({ id, inputs, outs }, news = inputsOf()) {
    const checked = await checker.check(inputs, news);
    assert.deepEqual(checked.failures, []);
    const diff = await checker.diff(id, outs, checked.inputs);
    assert.deepEqual(Object.keys(diff), ["changes"]);
    return diff.changes;
  }

  beforeEach(() => {
    world = new World();
    world.outcome = async () => ({ kind: "done", journal: journal(), nodes: ["node-b", "node-a"] });
    const pools = world.poolService();
    checker = new PoolChecker(pools, { env: {}, cwd: "/" });
    lifecycle = new PoolLifecycle(pools, { env: {}, cwd: "/" }, reporterFor);
  });

  describe("check", () => {
    it("names the argument for a pool in code, and passes over what is not known yet", async () => {
      const __origin = { ...inputsOf().__origin, declaredIn: "code" };
      const reason = await reasonOf(
        {},
        inputsOf({ size: UNKNOWN, taints: UNKNOWN, rollout: { soak: 5 } }, { __origin }),
      );
      assert.match(reason, /^NodePool "workers", argument rollout.soak: cannot be 5. It has no unit[^\n]*$/);
    });

    it("reports the field errors of the stack's other pools before the first can start", async () => {
      const __siblings = [{ name: "gpu", image: "ubuntu", flavor: "g9" }];
      assert.equal(
        await reasonOf({}, inputsOf({ image: "nope" }, { __siblings })),
        "node-rollout:pools.workers.image: no nope.\nnode-rollout:pools.gpu.flavor: no g9.",
      );
    });

    it("keeps an image's name pinned though the journal is lost, until the text changes", async () => {
      const { inputs } = await checker.check({}, inputsOf());
      world.images = [
        { id: "image-1", name: "retired" },
        { id: "image-2", name: "ubuntu" },
      ];
      assert.equal((await checker.check(inputs, inputsOf())).inputs.targetImageId, "image-1");
      assert.equal((await checker.check(inputs, inputsOf({ image: "image-2" }))).inputs.targetImageId, "image-2");
    });

    it("refuses a move to another cluster, and points to refresh once the cluster is gone", async () => {
      const { inputs } = await create();
      world.clusters = [{ uuid: "uuid-2", name: "prod" }];
      assert.match(
        await reasonOf(inputs, inputsOf({}, { access: { cluster: "uuid-2" } })),
        /cannot move.* \[ImmutableField\]$/,
      );
      assert.match(await reasonOf(inputs, inputsOf()), /node-rollout:cluster: .*"pulumi refresh"/);
    });
  });

  describe("diff", () => {
    for (const [what, news, expected] of [
      ["the same config", inputsOf(), false],
      [
        "another spelling",
        inputsOf({ size: "2", rollout: { soak: "300s" } }, { access: { cluster: "uuid-1" } }),
        false,
      ],
      ["another release's stub", inputsOf({}, { __provider: "later" }), false],
      ["a size", inputsOf({ size: 3 }), true],
      ["a setting that only a delete reads", inputsOf({ onDelete: "retain" }), true],
      ["an unknown value", inputsOf({ image: UNKNOWN }), true],
    ]) {
      it(`finds ${expected ? "a change" : "no change"} in ${what}`, async () => {
        assert.equal(await changes(await create(), news), expected);
      });
    }

    it("finds a killed update in the journal, though config and state agree", async () => {
      const created = await create();
      const [settled] = world.journals;
      const operation = {
        ...{ id: "1", startedAt: 0, startSize: 2, established: [], holes: 0, degraded: {}, surplus: [], removals: [] },
        ...{ managed: { labels: [], taints: [] }, stage: "moving", changesServers: true, retries: 0, removed: 0 },
      };
      world.journals = [{ ...settled, operation }];
      assert.equal(await changes(created), true);
      assert.equal((await lifecycle.read(created.id, created.outs)).props.phase, "unfinished");
      world.journals = [{ ...settled, settled: { ...settled.settled, size: 5 } }];
      assert.equal(await changes(created), true);
    });

    it("refuses the state of a later release", async () => {
      const created = await create();
      await assert.rejects(changes({ ...created, outs: { ...created.outs, format: 2 } }), {
        message: /Upgrade pulumi-node-rollout/,
      });
    });
  });

  describe("create and update", () => {
    it("give each incarnation its own id under one name", async () => {
      await create();
      await create();
      const [first, second] = world.goals.map(({ owner }) => owner);
      assert.notEqual(first.id, second.id);
      assert.equal(first.name, second.name);
    });

    it("store a rollback, so that the next update runs with any config", async () => {
      const created = await create();
      world.outcome = async () => ({ kind: "rolledBack", message: "No good.", journal: journal(), nodes: [] });
      const error = await lifecycle.update(created.id, created.outs, created.inputs).catch((caught) => caught);
      assert.deepEqual([error.id, error.reasons, error.properties.__provider], [created.id, ["No good."], "stub"]);
      assert.deepEqual(error.properties, JSON.parse(JSON.stringify(error.properties)));
      assert.equal(await changes({ ...created, outs: error.properties }), true);
    });

    for (const [phase, error, stored] of [
      ["waiting", new RolloutError("LockHeld", "Another runner holds the lock."), false],
      ["booting", new RolloutError("LockLost", "The lock was lost."), true],
    ]) {
      it(`${stored ? "store" : "store nothing of"} a new pool whose run fails while ${phase}`, async () => {
        const applyPool = async (_, observer) => {
          observer.progress(progress(phase));
          throw error;
        };
        const failure = await new PoolLifecycle({ applyPool, logIn: async () => world.scope }, {}, reporterFor)
          .create(inputsOf())
          .catch((caught) => caught);
        assert.deepEqual([failure.message, failure.id !== undefined], [`${error.message} [${error.reason}]`, stored]);
      });
    }

    it("show a refusal with its config path and no stack", async () => {
      world.outcome = async () => ({ kind: "refused", fieldErrors: [{ path: "adopt", message: "differs." }] });
      const error = await create().catch((caught) => caught);
      assert.deepEqual([error.message, error.id], ["node-rollout:pools.workers.adopt: differs.", undefined]);
      assert.doesNotMatch(error.stack, /\bat /);
    });
  });

  describe("read", () => {
    it("changes nothing in a settled pool", async () => {
      const { id, outs } = await create();
      assert.deepEqual(await lifecycle.read(id, outs), { id, props: outs });
    });

    it("has the next update repair drift", async () => {
      const created = await create();
      world.groups[0].size = 5;
      const { props } = await lifecycle.read(created.id, created.outs);
      assert.equal(await changes({ ...created, outs: props }), true);
    });

    it("forgets a pool whose cluster is gone, but not one that is out of reach", async () => {
      const { id, outs } = await create();
      world.cloudError = new ConfigError([{ path: "cloud", message: "401." }]);
      await assert.rejects(lifecycle.read(id, outs), { message: /node-rollout:cloud: 401/ });
      Object.assign(world, { cloudError: undefined, clusters: [] });
      assert.deepEqual(await lifecycle.read(id, outs), {});
    });

    it("keeps a pool that another project's credentials cannot see, and so does a delete", async () => {
      const { id, outs } = await create();
      Object.assign(world, { clusters: [], scope: { ...world.scope, projectId: "other" } });
      const message =
        /node-rollout:cloud: project other .* has no cluster uuid-1, but it was last seen in project shop/;
      await assert.rejects(lifecycle.read(id, outs), { message });
      await assert.rejects(lifecycle.delete(id, outs), { message });
    });

    it("records the project in a state that lacks it, and forgets no such pool before that", async () => {
      const { id, outs } = await create();
      const { seenIn, ...older } = outs;
      assert.deepEqual((await lifecycle.read(id, older)).props.seenIn, seenIn);
      world.clusters = [];
      await assert.rejects(lifecycle.read(id, older), { message: /no record says/ });
    });
  });

  it("fails a delete that did not finish", async () => {
    const { id, outs } = await create();
    world.outcome = async () => ({ kind: "stopped", message: "A pod is stuck.", journal: journal(), nodes: [] });
    await assert.rejects(lifecycle.delete(id, outs), { message: /A pod is stuck/ });
  });
});

describe("ProgressReporter", () => {
  it("shows a new phase at once, and only the latest figures in between", async () => {
    const lines = [];
    let tick;
    const clock = { after: (_, callback) => ((tick = callback), () => undefined) };
    const reporter = new ProgressReporter(async ({ text }) => void lines.push(text), clock);
    reporter.progress(progress("booting", { newNodes: { proven: 1, total: 3 } }));
    for (const podsLeft of [9, 8, 7]) reporter.progress(progress("draining", { podsLeft, waitingFor: ["a", "b"] }));
    tick();
    reporter.notice("warning", "\u0007\u001b[31mred");
    await reporter.close();
    assert.deepEqual(lines, [
      "booting: 1/3 new nodes proven",
      "draining: 9 pods left; waiting: a (+1 more)",
      "draining: 7 pods left; waiting: a (+1 more)",
      "red",
    ]);
  });
});
