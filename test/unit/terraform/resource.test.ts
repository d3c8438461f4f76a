import assert from "node:assert/strict";
import { emptyPoolPlan } from "../../../src/engine/forecast/plan.ts";
import { RolloutError, transientError } from "../../../src/lib/errors.ts";
import { Forecaster } from "../../../src/terraform/forecast.ts";
import { UNKNOWN } from "../../../src/terraform/protocol.ts";
import { RunMemory } from "../../../src/terraform/run-memory.ts";
import { createServer } from "../../../src/terraform/server.ts";
import { journal, World } from "../service/world.ts";

const ARGUMENTS = { cluster: "prod", name: "workers", image: "ubuntu", flavor: "m1.large", size: 2 };
const STATE = { ...ARGUMENTS, id: "id-1", cluster_id: "uuid-1", image_id: "image-1", status: "settled" };
const OWNER = { id: "id-1", name: "noderollout_pool workers", scope: "Terraform infra/default" };
const SEEN_IN = { projectId: "shop", region: "one" };
const STOPPED = { kind: "stopped", reason: "BlockedByPDB", message: "It is stuck.", journal: undefined, nodes: [] };

describe("the Terraform resource", () => {
  let world;
  let forecasts;

  /** Each plan and each apply has a process of its own. */
  function start(env = {}) {
    const replies = new Map();
    const planPools = async ({ specs }) => {
      forecasts.push(specs.map(({ name }) => name));
      return { pools: specs.map(({ name }) => emptyPoolPlan(name)), parked: [], gaps: [], waits: [], assumptions: [] };
    };
    const context = { pools: world.poolService(), environment: { env, cwd: "/no/infra" }, memory: new RunMemory() };
    const handle = createServer(context, new Forecaster(planPools), (reply) => replies.set(reply.id, reply));
    let lastId = 0;
    return async (method, request, isCancelled = false) => {
      const id = ++lastId;
      const handling = handle(JSON.parse(JSON.stringify({ id, method, ...request })));
      if (isCancelled) await handle({ id, method: "cancel" });
      await handling;
      const reply = replies.get(id);
      const errors = reply.diagnostics.filter(({ severity }) => severity === "error");
      return { ...reply, error: errors.map(({ attribute = "", detail }) => `${attribute}|${detail}`).join("\n") };
    };
  }

  const update = (changes) => ({ prior: STATE, planned: { ...STATE, status: UNKNOWN, ...changes } });
  const goals = () => world.goals.map(({ kind, owner }) => [kind, owner.id]);

  beforeEach(() => {
    world = new World();
    world.journals = [{ ...journal(), owner: OWNER }];
    forecasts = [];
  });

  describe("in a plan", () => {
    it("changes only if the pool is not at rest", async () => {
      const plan = () => start()("plan", { prior: STATE, planned: STATE });
      assert.equal((await plan()).attributes, undefined);
      world.groups[0].size = 1;
      const { id, cluster_id, nodes } = (await plan()).attributes;
      assert.deepEqual([id, cluster_id, nodes], ["id-1", "uuid-1", UNKNOWN]);
    });

    it("is forecast with the pools that are planned beside it", async () => {
      const call = start();
      await Promise.all([call("plan", update({ size: 3 })), call("plan", { planned: { ...ARGUMENTS, name: "gpu" } })]);
      assert.deepEqual(
        forecasts.map((names) => names.toSorted()),
        [["gpu", "workers"]],
      );
    });

    it("updates with a warning while the cloud is out of reach", async () => {
      world.cloudError = transientError("CloudUnreachable", "No answer.");
      const { attributes, diagnostics } = await start()("plan", { prior: STATE, planned: STATE });
      assert.deepEqual([attributes.status, diagnostics.map(({ severity }) => severity)], [UNKNOWN, ["warning"]]);
    });

    it("names the argument that keeps it from being forecast", async () => {
      const { diagnostics } = await start()("plan", update({ rollout: { max_surge: UNKNOWN } }));
      assert.match(diagnostics[0].detail, /only during the apply, which first learns rollout\.max_surge\./);
    });

    it("ends at Ctrl-C, although the cloud does not answer", async () => {
      const adapters = world.adapters();
      world.adapters = () => ({ ...adapters, kubernetes: () => new Promise(() => undefined) });
      assert.match((await start()("plan", update({}), true)).error, /\[Interrupted\]/);
    });

    it("takes a new name only with renamed_from", async () => {
      assert.match((await start()("plan", update({ name: "blue" }))).error, /^name\|.*renamed_from = "workers"/);
      assert.equal((await start()("plan", update({ name: "blue", renamed_from: "workers" }))).error, "");
    });

    it("takes another cluster only if its own is gone", async () => {
      const plan = (cluster) => start()("plan", { ...update({ cluster }), private: { seenIn: SEEN_IN } });
      world.clusters.push({ uuid: "uuid-2", name: "other" });
      assert.equal((await plan("uuid-1")).error, "");
      assert.match((await plan("other")).error, /^cluster\|.*cannot move/);
      world.clusters.shift();
      assert.equal((await plan("other")).error, "");
    });

    it("takes a pool over only from the same owner", async () => {
      const plan = (more) => start({ TF_WORKSPACE: "test" })("plan", { planned: { ...ARGUMENTS, ...more } });
      assert.match((await plan({})).error, /set owner = "infra\/default"/);
      assert.equal((await plan({ owner: "infra/default" })).error, "");
    });

    it("is refused if another resource declares the same pool", async () => {
      const call = start();
      await call("plan", { prior: STATE, planned: STATE });
      assert.match((await call("plan", { planned: { ...ARGUMENTS, cluster: "uuid-1" } })).error, /Another resource/);
    });

    it("is refused, in either order, if one address is destroyed and another takes its pool", async () => {
      const destroy = { prior: STATE };
      const renamed = { planned: { ...ARGUMENTS, name: "blue", renamed_from: "workers" } };
      const imported = { prior: { ...STATE, status: "imported" }, planned: STATE };
      for (const [first, second] of [
        [destroy, renamed],
        [renamed, destroy],
        [imported, destroy],
        [destroy, { planned: { ...ARGUMENTS, cluster: UNKNOWN } }],
        [destroy, { planned: { ...ARGUMENTS, cloud: "same" } }],
      ]) {
        const call = start();
        assert.equal((await call("plan", first)).error, "");
        assert.match((await call("plan", second)).error, /"moved" block/);
      }
    });
  });

  describe("in an apply", () => {
    async function replace(planned) {
      const plan = await start()("plan", { planned });
      const call = start();
      return { call, deleted: await call("delete", { prior: STATE, private: plan.private }) };
    }

    it("deletes the pool only if the plan was a destroy", async () => {
      assert.equal((await replace(ARGUMENTS)).deleted.error, "");
      assert.match((await start()("delete", { prior: STATE })).error, /needs Terraform 1.3/);
      assert.deepEqual(goals(), []);
      const plan = await start()("plan", { prior: STATE });
      await start()("delete", { prior: STATE, private: plan.private });
      assert.deepEqual(goals(), [["delete", "id-1"]]);
    });

    it("does not let a replacement leave the pool behind under its old name", async () => {
      assert.match((await replace({ ...ARGUMENTS, name: "blue" })).deleted.error, /cannot change the pool's name/);
    });

    it("does not let a replacement leave it behind under a name that is not known yet", async () => {
      assert.match((await replace({ ...ARGUMENTS, name: UNKNOWN })).deleted.error, /leave the name unknown/);
    });

    it("lets a replacement reach the same pool in another way", async () => {
      for (const change of [{ region: "one" }, { cluster: UNKNOWN }])
        assert.equal((await replace({ ...ARGUMENTS, ...change })).deleted.error, "");
    });

    it("keeps the old name if a replacement's rename is refused", async () => {
      const planned = { ...ARGUMENTS, name: "blue", renamed_from: "workers" };
      const { call } = await replace(planned);
      world.outcome = async () => ({ kind: "refused", fieldErrors: [{ path: "", message: "No room." }] });
      assert.equal((await call("apply", { planned })).attributes.name, "workers");
    });

    it("does not end the old pool when create_before_destroy has made one of another name", async () => {
      const call = start();
      await call("apply", { planned: { ...ARGUMENTS, name: "blue" } });
      assert.match((await call("plan", { prior: STATE })).error, /DeletionBlocked/);
    });

    it("deletes a pool whose name another has left behind in renamed_from", async () => {
      world.journals.push({ ...journal("blue"), owner: { ...OWNER, id: "id-2" } });
      const blue = { ...STATE, id: "id-2", name: "blue", renamed_from: "workers" };
      const [plan, call] = [await start()("plan", { prior: STATE }), start()];
      await call("apply", { prior: blue, planned: blue });
      await call("delete", { prior: STATE, private: plan.private });
      assert.deepEqual(goals().at(-1), ["delete", "id-1"]);
    });

    it("stores a failed create that has taken a finished pool over, whatever that once adopted", async () => {
      world.outcome = async () => STOPPED;
      const { attributes } = await start()("apply", { planned: { ...ARGUMENTS, adopt: "blue" } });
      assert.equal(attributes.id, world.goals[0].owner.id);
    });

    it("stays in the state if the second half of a replacement is refused", async () => {
      const { call } = await replace(ARGUMENTS);
      world.images = [];
      world.journals = [];
      const { attributes, error } = await call("apply", { planned: ARGUMENTS });
      assert.match(error, /^image\|/);
      assert.deepEqual([attributes.id, attributes.cluster_id], ["id-1", "uuid-1"]);
    });

    it("spares the pool of a successor that has not written the journal yet", async () => {
      const call = start();
      world.outcome = async () => ({ kind: "done", underWay: true, journal: world.journals[0], nodes: [] });
      const { attributes } = await call("apply", { planned: ARGUMENTS });
      await call("delete", { prior: STATE, private: (await call("plan", { prior: STATE })).private });
      assert.deepEqual(goals(), [["apply", attributes.id]]);
    });

    const failures = [
      ["stores a failed create, so that a destroy finds its servers", { planned: ARGUMENTS }, "unfinished"],
      ["stores nothing of a failed create that adopts", { planned: { ...ARGUMENTS, adopt: "blue" } }, undefined],
      ["keeps the old arguments after a failed update", update({ size: 3 }), undefined],
      ["stores the new name after a failed rename", update({ name: "blue", renamed_from: "workers" }), "unfinished"],
    ];
    for (const [behaviour, request, status] of failures) {
      it(behaviour, async () => {
        world.outcome = async () => STOPPED;
        if (!request.prior) world.journals = [];
        const { attributes, error } = await start()("apply", request);
        assert.deepEqual([attributes?.status, error], [status, "|It is stuck. [BlockedByPDB]"]);
      });
    }

    it("does not destroy a pool that was only imported", async () => {
      assert.match((await start()("plan", { prior: { ...STATE, status: "imported" } })).error, /Apply it first/);
    });
  });

  describe("in a refresh", () => {
    const read = () => start()("read", { prior: STATE, private: { seenIn: SEEN_IN } });

    it("leaves the state only on proof that its cluster is gone", async () => {
      world.clusters = [];
      assert.equal((await read()).gone, true);
      world.scope = { projectId: "other", region: "one" };
      const { gone, error } = await read();
      assert.equal(gone, undefined);
      assert.match(error, /\[ClusterMismatch\]/);
    });

    it("does not block the plan that replaces its expired credentials", async () => {
      world.kubernetesError = new RolloutError("KubernetesAuthFailed", "It has expired.");
      const { gone, error, diagnostics } = await read();
      assert.deepEqual([gone, error, diagnostics[0].summary], [undefined, "", "Pool workers was not refreshed (prod)"]);
    });
  });
});
