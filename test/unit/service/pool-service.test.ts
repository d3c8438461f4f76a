import assert from "node:assert/strict";
import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { ConfigError, RolloutError } from "../../../src/lib/errors.ts";
import { node } from "../../support/objects.ts";
import { group, journal, OWNER, request, World } from "./world.ts";

const DONE = { kind: "done", journal: undefined, nodes: [] };
const pathsOf = (outcome) => outcome.fieldErrors?.map(({ path }) => path).sort();

describe("PoolService", () => {
  let world;
  let pools;
  const apply = (...args) => pools.applyPool(request(...args), world.observer);
  const remove = (...args) => pools.deletePool(request(...args), world.observer);
  const inspect = (...args) => pools.inspectPool(request(...args));

  beforeEach(() => {
    world = new World();
    pools = world.poolService();
  });
  afterEach(async () => {
    await pools.shutdown();
    await setImmediate();
    assert.equal(world.openConnections, 0);
  });

  it("does not delete a pool that a new name has failed to take over", async () => {
    world.journals = [journal()];
    await inspect({ renamedFrom: "workers" }, { name: "apps" });
    assert.equal((await remove()).fieldErrors[0].reason, "DeletionBlocked");
    world.journals = [journal("apps")];
    assert.equal((await remove()).kind, "done");
  });

  describe("errors", () => {
    it("reports the cluster, the kubeconfig, the image and the flavor together, and starts nothing", async () => {
      world.kubernetesError = new ConfigError([{ path: "kubeconfig", message: "is missing." }]);
      const outcome = await apply({ image: "nope", flavor: "nope" }, { access: { cluster: "prd" } });
      assert.deepEqual(pathsOf(outcome), ["cluster", "flavor", "image", "kubeconfig"]);
      assert.match(outcome.fieldErrors.find(({ path }) => path === "cluster").message, /"prd". Choose one of prod/);
      assert.deepEqual(world.loops, []);
    });

    it("reports a failed login once", async () => {
      world.cloudError = new ConfigError([{ path: "cloud", message: "401." }]);
      assert.deepEqual(pathsOf(await apply()), ["cloud"]);
      await assert.rejects(inspect({}, { clusterId: "uuid-1" }), { message: "cloud: 401." });
    });

    it("keeps an outage apart from an error in the config", async () => {
      world.kubernetesError = new RolloutError("KubernetesUnreachable", "timed out", { transient: true });
      await assert.rejects(apply(), { name: "RolloutError", transient: true });
    });

    const elsewhere = node("other", { serverId: "z" });
    for (const [what, nodes, paths] of [
      ["refuses nodes that are not the cluster's servers", [elsewhere], ["kubeconfig"]],
      ["refuses a cluster with no nodes while servers run", [], ["kubeconfig"]],
      ["accepts a stranger among the nodes", [elsewhere, node("ours", { serverId: "a" })], undefined],
    ]) {
      it(what, async () => {
        world.nodes = nodes;
        assert.deepEqual(pathsOf(await apply()), paths);
        assert.deepEqual(pathsOf(await remove({ onDelete: "force" }, { groups: ["blue"] })), paths);
        assert.equal(world.count("delete blue"), 0);
      });
    }

    it("accepts a cluster with neither nodes nor servers", async () => {
      Object.assign(world, { nodes: [], groups: [] });
      assert.deepEqual(await apply(), DONE);
    });
  });

  describe("an image's name", () => {
    beforeEach(() => {
      world.images = [
        { id: "image-1", name: "retired" },
        { id: "image-2", name: "ubuntu", kubernetesVersion: "v1.35.0" },
      ];
    });

    for (const [what, journals, pool, rest, imageId] of [
      ["is resolved where nothing pins it", [], {}, {}, "image-2"],
      ["stays pinned by the journal", [journal()], {}, {}, "image-1"],
      ["stays pinned by the caller's record", [], {}, { imageId: "image-1" }, "image-1"],
      ["stays pinned across a rename", [journal("former")], { renamedFrom: "former" }, {}, "image-1"],
      ["is resolved again once the text changes", [journal("workers", "image-1", { image: "x" })], {}, {}, "image-2"],
    ]) {
      it(what, async () => {
        world.journals = journals;
        await apply(pool, rest);
        assert.equal(world.goals[0].template.imageId, imageId);
      });
    }

    it("brings the Kubernetes version that the image declares", async () => {
      await apply();
      assert.equal(world.goals[0].imageKubernetesVersion, "v1.35.0");
    });

    it("may be retired, with the flavor, until a server has to boot", async () => {
      Object.assign(world, { images: [], flavors: [], journals: [journal()] });
      assert.equal((await inspect()).upToDate, true);
      assert.deepEqual(await apply({ size: 1 }), DONE);
      const grown = await apply({ size: 3 });
      assert.deepEqual(pathsOf(grown), ["flavor", "image"]);
      assert.match(grown.fieldErrors[0].message, /"ubuntu" stays pinned/);
      assert.deepEqual(pathsOf(await apply({ magnumLabels: { a: "b" } })), ["flavor", "image"]);
    });
  });

  describe("the loop", () => {
    it("is one for pools that start together, which also share their reads", async () => {
      world.outcome = () => setImmediate(DONE);
      await Promise.all([apply(), apply({}, { name: "gpu", access: { cluster: "uuid-1" } })]);
      assert.deepEqual(
        world.loops.map(({ joined }) => joined.length),
        [2],
      );
      assert.equal(world.count("observe"), 1);
    });

    it("is one per cluster", async () => {
      world.clusters.push({ uuid: "uuid-2", name: "staging" });
      await Promise.all([apply(), apply({}, { access: { cluster: "staging" } })]);
      assert.equal(world.loops.length, 2);
    });

    it("releases its lock before the last pool returns, and before the next loop starts", async () => {
      const lock = Promise.withResolvers();
      world.lockReleased = () => lock.promise;
      let returned = false;
      const first = apply().then(() => (returned = true));
      await setImmediate();
      const second = apply({}, { name: "gpu" });
      await setImmediate();
      assert.deepEqual([returned, world.loops.length, world.loops[0].signal.aborted], [false, 1, false]);
      lock.resolve();
      await Promise.all([first, second]);
      assert.deepEqual([world.loops.length, world.loops[0].signal.aborted], [2, true]);
    });

    it("stops on shutdown, and no other starts", async () => {
      world.outcome = (_, signal) => once(signal, "abort").then(() => signal.throwIfAborted());
      const stopped = assert.rejects(apply(), /interrupted/);
      await setImmediate();
      await pools.shutdown();
      await stopped;
      await assert.rejects(apply(), /interrupted/);
      assert.equal(world.loops.length, 1);
    });

    it("avoids only the followers that are going to roll", async () => {
      world.images.push({ id: "image-2", name: "next" });
      world.journals = ["same", "bumped", "unknown"].map((name) => journal(name));
      const settings = { image: "ubuntu", flavor: "m1.large", magnumLabels: {} };
      const followers = [
        { ...settings, name: "same" },
        { ...settings, name: "bumped", image: "next" },
        { name: "unknown", flavor: "m1.large", magnumLabels: {} },
        { ...settings, name: "unborn" },
      ];
      await apply({}, { dependents: followers });
      assert.deepEqual(world.goals[0].avoid, ["bumped", "unknown"]);
    });

    it("lets a reading linger only if asked, and never past a run", async () => {
      await inspect();
      await inspect();
      assert.equal(world.count("observe"), 2);
      pools = world.poolService(60_000);
      await inspect();
      await apply({}, { clusterId: "uuid-1" });
      assert.equal(world.count("observe"), 3);
      await inspect();
      assert.equal(world.count("observe"), 4);
    });
  });

  describe("an inspection", () => {
    it("finds drift in a node that lacks the pool's label, as a healed one does", async () => {
      world.journals = [journal()];
      world.nodes[1] = { ...world.nodes[1], labels: {} };
      assert.match(
        (await world.poolService().inspectPool(request())).drift.join(),
        /1 of the pool's nodes, such as node-b/,
      );
    });

    beforeEach(() => (world.journals = [journal()]));

    it("finds a settled pool up to date, until the request differs", async () => {
      const { upToDate, drift, nodes, clusterId, imageId } = await inspect();
      assert.deepEqual([upToDate, drift, nodes], [true, [], ["node-a", "node-b"]]);
      assert.deepEqual([clusterId, imageId], ["uuid-1", "image-1"]);
      assert.equal((await inspect({ size: 3 })).upToDate, false);
    });

    it("never takes a new cluster for the one of that name that is gone", async () => {
      assert.equal(await inspect({}, { clusterId: "uuid-0" }), undefined);
    });

    const master = group("master", ["a"]);
    for (const [what, groups, pattern] of [
      ["a resize", [group("blue", ["a"])], /has size 1, not 2/],
      ["a lost server", [group("blue", ["a"], { size: 2 })], /has 1 of its 2 servers/],
      ["a lost group", [master], /blue is gone/],
    ]) {
      it(`shows ${what} as drift`, async () => {
        world.groups = groups;
        assert.match((await inspect()).drift.join(), pattern);
      });
    }

    it("shows a lost label as drift", async () => {
      world.journals = [journal("workers", "image-1", { nodeLabels: { tier: "a" } })];
      assert.match((await inspect()).drift.join(), /missing from 2 of the pool's nodes/);
    });
  });

  describe("a delete", () => {
    const env = (choice) => ({ env: { NODE_ROLLOUT_ON_DELETE: choice } });

    it("goes through the loop, whatever became of the image", async () => {
      world.images = [];
      assert.deepEqual(await remove({}, env("retain")), DONE);
      assert.deepEqual([world.goals[0].kind, world.goals[0].spec.onDelete], ["delete", "retain"]);
    });

    it("refuses an override that it does not know", async () => {
      await assert.rejects(remove({}, env("yes")), /NODE_ROLLOUT_ON_DELETE cannot be "yes".*drain, retain, force/);
    });

    it("is done if the cluster is gone", async () => {
      assert.deepEqual(await remove({}, { clusterId: "uuid-0", seenIn: world.scope }), DONE);
      assert.deepEqual(world.loops, []);
      assert.match(world.notices.join(), /counts as deleted/);
    });

    for (const [what, seenIn, pattern] of [
      ["another project", { projectId: "other", region: "one" }, /last seen in project other in region one/],
      ["another region", { projectId: "shop", region: "two" }, /last seen in project shop in region two/],
      ["no known project", undefined, /no record says.*NODE_ROLLOUT_ON_DELETE to retain/],
    ]) {
      it(`is refused if the missing cluster was in ${what}, unless the servers are to stay anyway`, async () => {
        const lost = { clusterId: "uuid-0", seenIn };
        for (const onDelete of ["drain", "force"]) {
          assert.match((await remove({ onDelete }, lost)).fieldErrors[0].message, pattern);
        }
        assert.deepEqual(await remove({}, { ...lost, ...env("retain") }), DONE);
      });
    }

    describe("with Kubernetes out of reach", () => {
      const loseKubernetes = () =>
        (world.kubernetesError = new RolloutError("KubernetesUnreachable", "Connection refused.", {
          transient: true,
        }));
      const writes = () => world.calls.filter((call) => call !== "observe");

      it("cannot drain, and names the override", async () => {
        loseKubernetes();
        const { fieldErrors } = await remove({}, { groups: ["blue"] });
        assert.match(fieldErrors.map(({ message }) => message).join(), /Connection refused.*NODE_ROLLOUT_ON_DELETE/);
        assert.deepEqual(writes(), []);
      });

      it("retains", async () => {
        loseKubernetes();
        assert.deepEqual(await remove({ onDelete: "retain" }, { groups: ["blue"] }), DONE);
        assert.deepEqual(writes(), []);
      });

      it("forces out the groups that it is known to own, and no other", async () => {
        loseKubernetes();
        world.groups.push(
          group("default-worker", ["c"], { can: { reachZero: true, delete: false } }),
          group("stray", ["d"], { madeFor: "workers" }),
        );
        assert.deepEqual(await remove({}, { groups: ["blue", "default-worker", "gone"], ...env("force") }), DONE);
        assert.deepEqual(writes(), ["delete blue", "empty default-worker"]);
        assert.match(world.notices.join(), /stray .* so it stays/);
      });

      for (const onDelete of ["drain", "force"]) {
        it(`refuses to ${onDelete} a pool whose groups the caller does not know, and offers only retain`, async () => {
          loseKubernetes();
          const { fieldErrors } = await remove({ onDelete });
          assert.match(fieldErrors.at(-1).message, /NODE_ROLLOUT_ON_DELETE to retain/);
          assert.deepEqual(writes(), []);
        });
      }

      it("spares groups that have just passed to a new owner", async () => {
        world.outcome = async () => ({ ...DONE, journal: journal() });
        await apply({}, { owner: { ...OWNER, id: "owner-2" } });
        loseKubernetes();
        assert.deepEqual(await remove({ onDelete: "force" }, { groups: ["blue"] }), DONE);
        assert.deepEqual(writes(), []);
      });
    });
  });
});
