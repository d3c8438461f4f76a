/** The service with a driver that it has never heard of, and that has no OpenStack credentials and no flavors. */
import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import * as pulumi from "@pulumi/pulumi";
import { driverNameOf } from "../../../components/node-pool/driver-name.ts";
import { FinalizerProvider } from "../../../components/provider/finalizer.ts";
import { parsePool } from "../../../src/config/schema/pool.ts";
import { baseTemplate } from "../../../src/drivers/base-template.ts";
import { drivers } from "../../../src/drivers/index.ts";
import { magnumPlugin } from "../../../src/drivers/magnum/index.ts";
import { novaLabels } from "../../../src/drivers/nova/stored-settings.ts";
import { DriverRegistry } from "../../../src/drivers/registry.ts";
import { DEFAULT_DRIVER_RULES } from "../../../src/engine/model/driver-rules.ts";
import { Connections } from "../../../src/service/connection/connections.ts";
import { connectHooks } from "../../../src/service/connection/hooks.ts";
import { PoolService } from "../../../src/service/pool-service.ts";
import { DriverRouter } from "../../../src/service/runs/driver-router.ts";
import { CONTEXT } from "../hooks/fixtures.ts";
import { group, journal, request, World } from "./world.ts";

const UNKNOWN_SIZE = { id: "", name: "bare-metal", vcpus: 0, ramMiB: 0 };
const SETTINGS = { role: "worker", labels: { rack: "r1" }, nodeLabels: {}, taints: [] };
const CLUSTER = { uuid: "rack:prod", name: "prod", driver: "rack" };

const viewOf = (groups, rest = {}) => ({
  groups: new Map(groups.map((each) => [each.name, each])),
  serverIds: new Set(groups.flatMap(({ members }) => members.map(({ id }) => id))),
  ...rest,
});

const buildTemplate = (spec, imageId, flavor) => baseTemplate(spec, { hash: "0123abcd", imageId, flavor });

const rackPlugin = {
  name: "rack",
  title: "Rack",
  config: { selector: "rack", keys: {}, secretPaths: [], errors: () => [] },
  rules: DEFAULT_DRIVER_RULES,
  buildTemplate,
  serverIdOf: (providerId) => /^rack:\/\/(.+)$/.exec(providerId)?.[1],
  ownsSettings: ({ labels }) => "rack" in labels,
  connect: async () => ({
    login: async () => ({ projectId: "racks", region: "", source: "the kubeconfig" }),
    findCluster: async () => CLUSTER,
    requireCluster: async () => CLUSTER,
    resolveTemplate: async ({ spec }) => ({ template: buildTemplate(spec, spec.image, UNKNOWN_SIZE) }),
    observe: async () => viewOf([]),
    preflight: async (_, { pool }) => ({ pool, warnings: [] }),
    openCluster: async () => ({ observe: async () => viewOf([]) }),
  }),
};

describe("a driver that needs no OpenStack", () => {
  const base = request();
  const rackRequest = { ...base, spec: { ...base.spec, flavor: undefined, rack: {} } };
  let world, pools;

  beforeEach(() => {
    world = new World();
    world.cloudError = new Error("Something has logged in to OpenStack.");
    pools = world.poolService(0, undefined, rackPlugin);
  });
  afterEach(() => pools.shutdown());

  it("is logged in, inspected, applied and deleted without a login to OpenStack", async () => {
    assert.equal((await pools.logIn(rackRequest)).projectId, "racks");
    assert.equal((await pools.inspectPool(rackRequest)).clusterId, CLUSTER.uuid);
    assert.equal((await pools.applyPool(rackRequest, world.observer)).kind, "done");
    assert.equal((await pools.deletePool(rackRequest, world.observer)).kind, "done");
    assert.deepEqual(
      world.goals.map(({ template }) => template?.flavor),
      [UNKNOWN_SIZE, undefined],
    );
  });

  it("shares the service with a Magnum pool, which does log in", () =>
    assert.rejects(pools.applyPool(base, world.observer), /has logged in to OpenStack/));

  it("cannot take over a pool that another driver has made", async () => {
    world.journals = [journal()];
    const { fieldErrors } = await pools.applyPool(rackRequest, world.observer);
    assert.deepEqual(
      fieldErrors.map(({ path, reason }) => [path, reason]),
      [["rack", "ImmutableField"]],
    );
  });

  it("is the one that its pool's hooks ask for load balancers", async () => {
    const { hooks } = parsePool("workers", {
      image: "ubuntu",
      flavor: "m1.large",
      size: 1,
      hooks: { loadBalancers: [{ pool: "ingress", waitForPods: { namespace: "ingress", labels: { app: "router" } } }] },
    });
    const adapters = world.adapters(undefined, rackPlugin);
    let result;
    async function loop(ports, options) {
      const fake = await adapters.loop(ports, options);
      const join = fake.join.bind(fake);
      fake.join = async (goal, ...rest) => {
        result = await ports.hooks.run({ ...hooks.preDrain[0], retries: 0 }, { ...CONTEXT, pool: goal.spec.name });
        return join(goal, ...rest);
      };
      return fake;
    }
    pools = new PoolService({ ...adapters, hooks: connectHooks, loop });
    await pools.applyPool(rackRequest, world.observer);
    assert.equal(result.reason, "UnsupportedByDriver");
  });

  it("has its own form of provider id", () => {
    const registry = new DriverRegistry([magnumPlugin, rackPlugin]);
    const ids = ["rack://R1-7", "openstack:///ABC", "k3s://one"].map((id) =>
      registry.serverIdOf(id, { annotations: {} }),
    );
    assert.deepEqual(ids, ["R1-7", "abc", undefined]);
  });
});

describe("a pool's finalizer", () => {
  const inputsOf = (driver) => ({
    name: "workers",
    access: { cluster: "prod" },
    driver,
    __origin: { urn: "urn", declaredIn: "code" },
  });
  let asked, groups, provider;

  beforeEach(() => {
    [asked, groups] = [new Set(), {}];
    const pluginOf = (name) => ({
      name,
      connect: async () => {
        asked.add(name);
        return {
          login: async () => ({ projectId: name, region: "", source: name }),
          listGroups: async () => groups[name] ?? [],
        };
      },
    });
    const adapters = { drivers: new DriverRegistry(["magnum", "nova", "rack"].map(pluginOf)) };
    provider = new FinalizerProvider(adapters, { env: {}, cwd: "/" }, () => false);
  });

  const leftBehind = [group("workers-1", ["a"], { madeFor: "workers" })];

  it("asks no driver but the pool's", async () => {
    const { id, outs } = await provider.create(inputsOf("rack"));
    await provider.delete(id, outs);
    groups.rack = leftBehind;
    await assert.rejects(provider.delete(id, outs), { message: /has servers in workers-1/ });
    assert.deepEqual([[...asked], outs.seenIn.projectId], [["rack"], "rack"]);
  });

  it("still asks a driver that an earlier update used", async () => {
    const { id, outs } = await provider.create(inputsOf("magnum"));
    assert.deepEqual(provider.diff(id, outs, inputsOf("rack")), { changes: true });
    const updated = await provider.update(id, outs, inputsOf("rack"));
    groups.magnum = leftBehind;
    await assert.rejects(provider.delete(id, updated.outs), { message: /has servers in workers-1/ });
  });

  it("has no change if its state names no driver, and then asks those that there were at the time", async () => {
    const state = { ...inputsOf(undefined), seenIn: { projectId: "magnum", region: "" } };
    assert.deepEqual(provider.diff("id", state, inputsOf("rack")), { changes: false });
    groups.nova = leftBehind;
    await assert.rejects(provider.delete("id", state), { message: /has servers in workers-1/ });
    assert.deepEqual([...asked], ["magnum", "nova"]);
  });

  for (const [what, nova, expected] of [
    ["no key", () => undefined, "magnum"],
    ["a key with an output below it that never resolves", () => ({ userData: new Promise(() => undefined) }), "nova"],
    ["a secret key", () => pulumi.secret({}), "nova"],
    ["a key that resolves to nothing", () => pulumi.output(undefined), "magnum"],
  ]) {
    it(`is told the driver ${expected} for ${what}`, async () => {
      const name = driverNameOf({ nova: nova() });
      assert.deepEqual(
        [await new Promise((resolve) => name.apply(resolve)), await pulumi.isSecret(name)],
        [expected, false],
      );
    });
  }
});

describe("the OpenStack drivers", () => {
  it("log in when one is first used, and share that login", async () => {
    let logins = 0;
    const openClient = async () => ({ projectId: `login ${++logins}`, close: () => undefined });
    const connections = new Connections({ drivers, openClient }, request(), new AbortController().signal);
    const sessions = await Promise.all(["magnum", "nova"].map((name) => connections.driver(name)));
    assert.equal(logins, 0);
    for (const session of sessions) assert.equal((await session.login()).projectId, "login 1");
  });

  it("need a flavor, although a pool as such does not", () => {
    for (const config of [{}, { nova: { networks: ["private"] } }]) {
      assert.throws(() => parsePool("workers", { image: "ubuntu", size: 1, ...config }), /flavor: .*Nova flavor/);
    }
  });
});

describe("two drivers in one cluster", () => {
  const novaSettings = { ...SETTINGS, labels: novaLabels({ cluster: "uuid-1", project: "shop" }) };
  const [blue, edge] = [group("blue", ["a"]), group("edge", ["b"], { settings: novaSettings })];
  const QUOTA = { instances: 3, vcpus: 12, ramMiB: Infinity };
  const novaPool = { driver: "nova", name: "edge", specs: [{}] };
  let calls, router;

  const driverOf = (name, view) => ({
    observe: async () => view,
    empty: async (emptied) => void calls.push(`${name} empties ${emptied.name}`),
    consoleLog: async () => name,
  });

  beforeEach(() => {
    calls = [];
    router = new DriverRouter({
      drivers,
      cluster: { uuid: "uuid-1", name: "prod", driver: "magnum" },
      host: driverOf("magnum", viewOf([blue], { quota: QUOTA, unavailable: "it is being upgraded" })),
      openGuest: async (name) =>
        driverOf(
          name,
          viewOf([edge], { quota: { ...QUOTA, instances: 0, others: { ports: 1 } }, forPool: new Map([["edge", {}]]) }),
        ),
    });
  });

  it("share one quota, and both wait while the cluster is unavailable", async () => {
    await router.addPools([novaPool]);
    const { groups, quota, forPool } = await router.observe([]);
    assert.deepEqual([[...groups.keys()], quota], [["blue", "edge"], { ...QUOTA, others: { ports: 1 } }]);
    assert.equal(forPool.get("edge").unavailable, "it is being upgraded");
  });

  it("each answer for their own groups and servers", async () => {
    await router.addPools([novaPool]);
    await router.observe([]);
    for (const each of [blue, edge]) await router.empty(each);
    assert.deepEqual(calls, ["magnum empties blue", "nova empties edge"]);
    assert.deepEqual([await router.consoleLog("a"), await router.consoleLog("b")], ["magnum", "nova"]);
  });

  it("let a late pool join only after a reading that shows its servers", async () => {
    await router.observe([]);
    let hasJoined = false;
    const joining = router.addPools([novaPool]).then(() => (hasJoined = true));
    await setImmediate();
    assert.equal(hasJoined, false);
    assert.ok((await router.observe([])).groups.has("edge"));
    assert.ok(await joining);
  });
});
