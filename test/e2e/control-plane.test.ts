import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { startEtcd } from "../sandbox/etcd/index.ts";
import { until } from "../sandbox/until.ts";
import { deployment, untilWhole } from "../sandbox/workloads.ts";
import { command, updatedByHook } from "../support/command.ts";
import { assertUntouched, assertWhole, pool, sorted, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const FOUNDERS = ["control-0", "control-1", "control-2"];
const GUARD = { namespace: "default", name: "quorum-guard" };
const WORKLOADS = [
  deployment(GUARD.name, {
    replicas: 3,
    onePerNode: true,
    budget: { minAvailable: 2 },
    spec: { nodeSelector: { tier: "control" } },
  }),
  deployment("web", { replicas: 2, budget: { maxUnavailable: 1 }, spec: { nodeSelector: { tier: "work" } } }),
];
/** Three and one worker, and never more than one new server at a time. */
const SURGE = { maxServers: 5, minReadyNodes: 4, proveFirst: true };

describe("a control plane of three, with real etcd members", () => {
  const rig = useRig({ magnum: false });
  let etcd;

  const controlNodes = () => rig.workers().filter(({ nodeLabels }) => nodeLabels.tier === "control");
  const setBudget = (minAvailable) =>
    rig.sandbox.cluster.api.patch("PodDisruptionBudget", GUARD, { spec: { minAvailable } });

  function pools(image, { workerImage = "old", access = {}, ...more } = {}) {
    const { network, userData } = rig.nova;
    const nova = (tier) => ({
      networks: [network],
      userData: `${userData}\nkubelet --node-labels=tier=${tier}`,
      adopt: { nodeSelector: { tier } },
    });
    const controlPlane = { etcd: { ...etcd.access, key: readFileSync(etcd.access.key, "utf8"), ...access } };
    return {
      workers: pool(workerImage, 1, { nova: nova("work") }),
      control: pool(image, 3, { nova: nova("control"), controlPlane, ...more }),
    };
  }

  async function run(args, config, options = {}) {
    await rig.configure(config);
    return command(rig, [...args, "--stack", "sandbox"], {
      env: rig.stack.variables,
      cwd: rig.stack.folder,
      ...options,
    });
  }

  /** The quorum has held, and etcd's members are now those of the control plane's nodes. Returns each list seen. */
  async function assertQuorate() {
    const { losses, writes, lists } = await etcd.record();
    assert.deepEqual(losses, []);
    assert.ok(writes > 0);
    assert.deepEqual(lists.at(-1), sorted(controlNodes().map(({ node }) => node)));
    return lists;
  }

  before(async () => {
    const servers = [...FOUNDERS, "work-0"].map((name) => ({ name, nodeLabels: { tier: name.split("-")[0] } }));
    await rig.beginNova({ servers, workloads: WORKLOADS });
    const { dir, cloud } = rig.sandbox;
    etcd = await startEtcd({
      dir,
      servers: rig.sandbox.servers,
      hostsMember: ({ nodeLabels }) => nodeLabels.tier === "control",
    });
    etcd.brokenImages.add(cloud.addImage({ name: "bad" }));
    for (const name of ["new", "newer"]) cloud.addImage({ name });
    assertUntouched((await run(["apply"], pools("old"))).record);
  });
  after(() => etcd?.stop());

  const test = story("keeps its quorum through failures, a rollout, a replacement and updates in place");

  test.step("changes nothing if a file cannot be read, etcd is out of reach, or a member is down", async () => {
    const refuses = async (pattern, more) => {
      const { output, record } = await run(["apply"], pools("new", more), { code: 2 });
      assert.match(output, pattern);
      assertUntouched(record);
    };
    await refuses(/cannot read \S+absent\.crt/, { access: { ca: "absent.crt" } });
    const sick = rig.sandbox.serverOf("control-1");
    etcd.crash(sick);
    await refuses(/etcd cannot be read.*ECONNREFUSED/, {
      access: { endpoints: [`https://${sick.address}:${etcd.access.port}`] },
    });
    await refuses(/etcd member control-1 .*ECONNREFUSED.*node-rollout replace control-1/);
    const { output } = await run(["plan"], pools("new"), { code: 2 });
    assert.match(output, /BLOCKER .*etcd member control-1[^]*etcd +2 of 3 members healthy/);
    etcd.revive(sick);
    await etcd.untilServing();
  });

  test.step("stops at the first node on an image whose member never starts, and removes that member", async () => {
    await etcd.watch();
    const config = pools("bad", { workerImage: "new", rollout: { bootTimeout: "12s" } });
    const { output, record } = await run(["apply"], config, { code: 1, limits: SURGE });
    assert.match(output, /has been added and has not started/);
    assert.deepEqual([record.serversRequested, record.evictions], [1, []]);
    assert.deepEqual(await assertQuorate(), [FOUNDERS, [...FOUNDERS, "unstarted"], FOUNDERS]);
  });

  test.step("leaves a node and its member alone while the quorum guard's budget has no room", async () => {
    await etcd.watch();
    const tightened = once(rig.sandbox.servers, "requested").then(() => setBudget(3));
    const config = pools("new", { rollout: { drainTimeout: "5s" } });
    const { output, record } = await run(["apply"], config, { code: 1, limits: { ...SURGE, allowLeftovers: true } });
    await tightened;
    assert.match(output, /default\/quorum-guard/);
    assert.deepEqual([record.evictions, record.removals, record.interruptions], [[], [], []]);
    for (const list of await assertQuorate())
      assert.ok(
        FOUNDERS.every((name) => list.includes(name)),
        list.join(),
      );
    await setBudget(2);
  });

  test.step("goes on one node at a time with pulumi up, and the workers after it", async () => {
    await etcd.watch();
    await rig.configure(pools("new", { workerImage: "new" }));
    const { record } = await rig.judge(rig.start(UP), { limits: SURGE });
    assertWhole(record);
    const gone = record.removals.map(({ node }) => node);
    assert.deepEqual([sorted(gone.slice(0, 3)), gone.slice(3)], [FOUNDERS, ["work-0"]]);
    for (const list of await assertQuorate()) assert.ok([3, 4].includes(list.length), list.join());
    await rig.assertSettled("control", rig.workers().at(-1).imageId, 3);

    const { output: state } = await rig.stack.run(["stack", "export"]);
    assert.ok(state.includes("control") && !state.includes(readFileSync(etcd.access.key, "utf8").split("\n")[1]));
  });

  test.step("replaces a dead node, whose member has to go before the next can join", async () => {
    await etcd.watch();
    const [dead] = controlNodes();
    rig.sandbox.servers.stop(dead.id);
    await until("its Node to be lost", () =>
      rig.sandbox.cluster.nodes.get({ name: dead.node }).status.conditions.some(({ status }) => status === "Unknown"),
    );
    const limits = { maxServers: 5, excused: ["default/quorum-guard"] };
    const { record } = await run(["replace", dead.node, "--yes"], pools("new", { workerImage: "new" }), { limits });
    assert.deepEqual(
      record.removals.map(({ node }) => node),
      [dead.node],
    );
    assert.deepEqual(
      (await assertQuorate()).slice(0, 2).map((list) => list.length),
      [3, 2],
    );
    await untilWhole(rig.sandbox.cluster.api, WORKLOADS);
  });

  test.step("rebuilds its nodes in place, each of which leaves etcd and joins again", async () => {
    await etcd.watch();
    const before = controlNodes().map(({ id }) => id);
    const inPlace = { inPlace: { method: "rebuild" } };
    const limits = { maxServers: 4, minReadyNodes: 3 };
    const { record } = await run(["apply"], pools("newer", { workerImage: "new", ...inPlace }), { limits });
    assertWhole(record);
    assert.deepEqual([record.interruptions.length, controlNodes().map(({ id }) => id)], [3, before]);
    assert.equal((await assertQuorate()).filter((list) => list.length === 2).length, 3);
  });

  test.step("restarts its nodes through an update hook, and they keep their members", async () => {
    await etcd.watch();
    const config = pools("newer", { workerImage: "new", ...updatedByHook(rig, "2") });
    const { record } = await run(["apply"], config, { limits: { maxServers: 4, minReadyNodes: 3 } });
    assert.deepEqual(
      record.interruptions.map(({ action }) => action),
      Array(3).fill("reboot"),
    );
    assert.equal((await assertQuorate()).length, 1);
  });
});
