import assert from "node:assert/strict";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { findImportProposals } from "../../src/service/import/import.ts";
import { connectPools } from "../../src/service/index.ts";
import { planPools } from "../../src/service/plan/plan.ts";
import { StatusReader } from "../../src/service/status/status-reader.ts";
import { parsePool } from "../../src/config/schema/pool.ts";
import { nodeNameOf } from "../sandbox/cluster/index.ts";
import { joinScript } from "../sandbox/nova-scenario.ts";
import { violations } from "../sandbox/referee/index.ts";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { adoptedPool, describeDraining, Run, sandbox as shared, startRun } from "../support/draining.ts";
import { assertUntouched, assertWhole, POOL_LABEL, pool, sorted, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const ZONES = ["a", "b", "c"];
const USER_DATA = `${joinScript("{{ secrets.token }}")}# private-remark\n`;
const access = { cluster: "edge" };
const CONTROL_PLANE = {
  name: "master",
  nodeLabels: { "node-role.kubernetes.io/control-plane": "", targetCluster: "edge" },
};
const QUIET = { notice: () => undefined, progress: () => undefined };

describe("Nova pools, on a cloud with no Magnum", () => {
  const rig = useRig({ magnum: false });
  const zonesInUse = () => sorted(rig.workers().map(({ zone }) => zone));
  const placementOf = ({ id }) => rig.sandbox.cloud.compute.placement(rig.sandbox.servers.get(id));

  describe("through Pulumi", () => {
    const TOKENS = ["abcdef.1111111111111111", "abcdef.2222222222222222"];
    const outputs = [];
    const workers = (image, token) => ({
      workers: pool(image, 3, {
        rollout: { maxSurge: 1 },
        nova: {
          ...{ networks: ["private"], securityGroups: ["nodes"], keyPair: "ops", zones: ZONES },
          ...{ userData: USER_DATA, secrets: { token }, bootVolume: { size: 20, type: "ssd" } },
          ...{ metadata: { team: "shop" }, configDrive: true, adopt: { nodeSelector: { targetCluster: "edge" } } },
        },
      }),
    });
    const run = async (args, options) => {
      const result = await rig.run(args, options);
      outputs.push(result.output);
      return result;
    };
    const up = async (pools, options) => {
      await rig.configure(pools, access);
      return run(UP, options);
    };

    before(() =>
      rig.beginNova({
        zones: ZONES,
        joinToken: TOKENS[0],
        servers: [
          CONTROL_PLANE,
          ...ZONES.map((zone) => ({
            name: `by-hand-${zone}`,
            zone,
            nodeLabels: { targetCluster: "edge" },
            bootVolumeGiB: 20,
          })),
        ],
        workloads: [daemonSet("network"), deployment("web", { replicas: 4, budget: { maxUnavailable: 1 } })],
      }),
    );

    const test = story("are adopted, rolled and repaired, and leak no secret");

    test.step("adopts the workers that a selector matches, moves nothing, and leaves the control plane alone", async () => {
      assertUntouched((await up(workers("old", TOKENS[0]))).record);
      assert.deepEqual(await rig.nodeNamesOf("workers"), ["by-hand-a", "by-hand-b", "by-hand-c"]);
      const marks = rig.nova.serverIds.map((id) => placementOf({ id }).metadata["node-rollout:pool"]);
      assert.deepEqual(marks, [undefined, "workers", "workers", "workers"]);
    });

    test.step("replaces volume-backed servers one by one, evenly over the zones, through a lost reply and a failed boot", async () => {
      const image = rig.sandbox.cloud.addImage({ name: "new" });
      Object.assign(rig.sandbox.cloud.faults, { loseCreateReplies: 1, failNextServers: 1, listDelayMs: 1500 });
      const limits = { maxServers: 4, minReadyNodes: 3, proveFirst: true };
      const { record } = await up(workers("new", TOKENS[0]), { limits });
      assert.equal(record.serversRequested, 3 + 1);
      assertWhole(record);
      await rig.assertSettled("workers", image, 3);
      assert.deepEqual(zonesInUse(), ZONES);
      const { compute } = rig.sandbox.cloud;
      assert.deepEqual(
        [compute.unattached(), compute.volumes.all.map(({ type }) => type)],
        [[], ["ssd", "ssd", "ssd"]],
      );
      const { keyName, configDrive, metadata, securityGroupIds } = placementOf(rig.workers()[0]);
      const nodes = compute.networking.securityGroups.find(({ name }) => name === "nodes");
      assert.deepEqual([keyName, configDrive, metadata.team, securityGroupIds], ["ops", true, "shop", [nodes.id]]);
    });

    test.step("shows a server that was deleted by hand, and boots only that one again, with a rotated token", async () => {
      const [lost, ...others] = rig.workers();
      rig.sandbox.servers.remove(lost.id, 0);
      await until("the server to go", () => !rig.sandbox.servers.get(lost.id));
      const excused = ["default/web"];
      const { output } = await run(["refresh", "--yes", "--skip-preview"], {
        limits: { allowLeftovers: true, excused },
      });
      assert.match(output, /has size 2, not 3/);
      assert.match(output, new RegExp(`Node ${lost.node} has lost its server`));

      rig.sandbox.servers.joinToken = TOKENS[1];
      const { record } = await up(workers("new", TOKENS[1]), { limits: { maxServers: 3, excused } });
      assert.deepEqual([record.serversRequested, record.removals, record.evictions], [1, [], []]);
      assert.deepEqual(await rig.nodeNamesOf("workers"), sorted(rig.workers().map(({ node }) => node)));
      assert.ok(others.every(({ id }) => rig.sandbox.servers.get(id)));
      assert.deepEqual(zonesInUse(), ZONES);
    });

    test.step("has put neither tokens nor user data in its output, the cluster or the state", async () => {
      const { api } = rig.sandbox.cluster;
      const objects = await Promise.all(["ConfigMap", "Node", "Event"].map((kind) => api.list(kind)));
      const entries = await readdir(rig.stack.folder, { recursive: true, withFileTypes: true });
      // Pulumi's history quotes the stack's config, which this test writes in plain text.
      const stored = entries.filter((entry) => entry.isFile() && /(?<!\.history)\.(json|md|txt)/.test(entry.name));
      const files = await Promise.all(stored.map(({ parentPath, name }) => readFile(join(parentPath, name), "utf8")));
      assert.ok(files.some((text) => text.includes("ciphertext")));
      for (const text of [...outputs, JSON.stringify(objects), ...files]) {
        for (const secret of [...TOKENS, "private-remark"])
          assert.ok(!text.includes(secret), `${secret} is in ${text}`);
      }
    });
  });

  let pools;
  const config = (size, { image = "old", nova = {}, ...rest } = {}) => {
    const secrets = { token: rig.nova.joinToken };
    return pool(image, size, { nova: { networks: ["private"], userData: USER_DATA, secrets, ...nova }, ...rest });
  };
  const place = () => ({ access, env: rig.sandbox.env, cwd: rig.sandbox.dir });
  const start = (settings, options = {}) => new Run(settings, { on: rig.sandbox, access, ...options });
  const request = (settings, name = "workers") => ({
    ...place(),
    spec: parsePool(name, settings),
    owner: { id: "draining", name, scope: "test" },
  });
  const begin = (options) => rig.sandbox.novaScenario({ timing: { bootMs: 50, removeMs: 20 }, ...options });
  const judge = async (limits = {}) => {
    const record = await rig.sandbox.referee.record();
    assert.deepEqual(violations(record, { keptKeys: [POOL_LABEL], ...limits }), []);
    return record;
  };

  const withOwnPools = { beforeStep: () => (pools = connectPools()), afterStep: () => pools.shutdown() };

  describe("of servers that were made by hand", () => {
    const test = story("are adopted only by right, and deleted with what they leave behind", withOwnPools);

    test.step("refuses names that do not resolve, a full server group and a wrong adoption, and plans a right one", async () => {
      const byHand = ["one", "two"].map((name) => ({
        name,
        keyName: "ops",
        keepsPort: true,
        bootVolumeGiB: 9,
        keepsVolume: true,
      }));
      rig.nova = await begin({ servers: [CONTROL_PLANE, ...byHand] });
      const [master, ...servers] = rig.nova.serverIds;
      const fieldErrorsOf = async (settings) =>
        (await pools.inspectPool(request(settings))).fieldErrors.map(({ path, message }) => `${path}: ${message}`);

      const names = { networks: ["x"], securityGroups: ["x"], keyPair: "x", serverGroup: "x", zones: ["x"] };
      const unknown = await fieldErrorsOf(config(1, { nova: { ...names, bootVolume: { size: 1, type: "x" } } }));
      const paths = [...Object.keys(names), "bootVolume.type"].map((key) => `nova.${key}`);
      assert.deepEqual(sorted(unknown.map((line) => line.split(":")[0])), sorted(paths));

      rig.sandbox.cloud.compute.addServerGroup("apart", "anti-affinity");
      rig.sandbox.cloud.quota = { serverGroupMembers: 2 };
      assert.match(
        String(await fieldErrorsOf(config(3, { nova: { serverGroup: "apart" } }))),
        /3 members.* quota is 2/,
      );

      const adopting = (ids, size, rest = {}) =>
        config(size, { nova: { adopt: { servers: ids }, bootVolume: { size: 9 } }, ...rest });
      assert.match(await start(adopting([master], 1)).ends("refused"), /master is of the control plane/);
      assert.match(await start(adopting(servers, 3, { flavor: "m1.medium" })).ends("refused"), /flavor: .*\nsize: /);

      const [imported] = (await findImportProposals(place(), AbortSignal.timeout(60_000))).filter(
        ({ kind }) => kind === "adopt",
      );
      assert.deepEqual([imported.config.nova.adopt.servers, imported.config.nova.keyPair], [servers, "ops"]);
      const plan = await planPools({ ...place(), specs: [parsePool("workers", imported.config)] });
      assert.deepEqual([plan.pools[0].verdict, plan.pools[0].blockers], ["ready", []]);
      assertUntouched(await judge());

      await start(adopting(servers, 2)).ends("done");
      assert.match(await start(adopting(servers, 2), { name: "rival" }).ends("refused"), /belongs to pool workers/);
      assertUntouched(await judge());
    });

    test.step("deletes nothing on a journal that claims another's server, or that a later release wrote", async () => {
      const [master, ...servers] = rig.nova.serverIds;
      const { api } = rig.sandbox.cluster;
      const ref = { namespace: "kube-system", name: "node-rollout-workers" };
      const read = async () => (await api.get("ConfigMap", ref)).data["journal.json"];
      const write = (text) => api.patch("ConfigMap", ref, { data: { "journal.json": text } });
      const settings = config(1, { nova: { adopt: { servers }, bootVolume: { size: 9 } }, onDelete: "force" });
      const own = await read();

      await write(own.replace(servers.join(" "), [...servers, master].join(" ")));
      assert.match(await start(settings).ends("refused"), /says that it adopted server master/);
      assert.equal((await pools.deletePool(request(settings), QUIET)).kind, "refused");

      const later = own.replace('"version":1', '"version":2');
      await write(later);
      await assert.rejects(pools.applyPool(request(settings), QUIET), /has format 2/);
      await assert.rejects(pools.deletePool(request(settings), QUIET), /has format 2/);
      assert.equal(await read(), later);
      assertUntouched(await judge());
      await write(own);
    });

    test.step("names the ports and boot volumes that outlive adopted servers, and deletes them only when told to", async () => {
      const { compute } = rig.sandbox.cloud;
      const shrunk = (size, deleteLeftovers) =>
        config(size, {
          nova: { adopt: { servers: rig.nova.serverIds.slice(1), deleteLeftovers }, bootVolume: { size: 9 } },
        });
      const run = start(shrunk(1, false));
      await run.ends("done");
      assert.equal(compute.unattached().length, 2);
      for (const leftover of compute.unattached())
        run.assertSaid(new RegExp(`warning: .*left these behind.*${leftover}`));

      assert.equal((await pools.deletePool(request(shrunk(1, true)), QUIET)).kind, "done");
      assert.equal((await judge()).removals.length, 2);
      assert.deepEqual(compute.unattached(), []);
    });
  });

  describe("of their own servers", () => {
    const test = story("are created, shrunk, rolled back and deleted", withOwnPools);

    test.step("finishes a create and a shrink that were cut short, with no server too many and the zones even", async () => {
      rig.nova = await begin({ zones: ZONES, servers: [CONTROL_PLANE] });
      const interruptOn = async (event, run) => {
        await new Promise((resolve) => rig.sandbox.servers.once(event, resolve));
        await run.interrupt();
      };
      await interruptOn("requested", start(config(12, { nova: { zones: ZONES } })));
      const resumed = start(config(12, { nova: { zones: ZONES } }));
      await resumed.until("the servers that the first run never asked for", () => rig.workers().length === 12);
      await resumed.ends("done");
      assert.equal((await judge({ maxServers: 12 })).serversRequested, 12);
      assert.deepEqual(zonesInUse(), sorted(Array(4).fill(ZONES).flat()));

      await interruptOn("poweredOff", start(config(3, { nova: { zones: ZONES } })));
      await start(config(3, { nova: { zones: ZONES } })).ends("done");
      assert.equal((await judge()).removals.length, 9);
      assert.deepEqual(zonesInUse(), ZONES);
    });

    test.step("plans a roll, shows its status, and refuses another cluster's name or another project", async () => {
      rig.sandbox.cloud.addImage({ name: "new" });
      const specs = [parsePool("workers", config(3, { image: "new", nova: { zones: ZONES } }))];
      const plan = await planPools({ ...place(), specs });
      assert.deepEqual([plan.pools[0].verdict, plan.pools[0].blockers], ["ready", []]);

      const reader = new StatusReader(place(), AbortSignal.timeout(60_000));
      const status = await reader.read().finally(() => reader.close());
      assert.deepEqual([status.gaps, status.pools[0].nodes.length], [[], 3]);

      assert.match(await start(config(3), { access: { cluster: "core" } }).ends("refused"), /under the name edge/);
      assert.match(await start(config(3), { clusterId: "nova:other:edge" }).ends("refused"), /are in project other/);
    });

    test.step("boots the old generation again, from the previous spec, when the new one fails", async () => {
      await rig.sandbox.referee.start();
      const good = config(3, { nova: { zones: ZONES } });
      const rollout = { maxSurge: 0, maxUnavailable: 1 };
      const changed = config(3, { nova: { zones: ZONES, userData: `${USER_DATA}reboot` }, rollout });
      const failing = (options) => {
        rig.sandbox.cloud.faults.failNextServers = 4;
        return start(changed, options);
      };
      assert.match(await failing({}).ends("stopped"), /Restore the old config/);
      assert.match(await failing({ previous: parsePool("workers", good) }).ends("rolledBack"), /No valid host/);
      const expected = USER_DATA.replace("{{ secrets.token }}", rig.nova.joinToken);
      assert.deepEqual(
        rig.workers().map(({ userData }) => userData),
        Array(3).fill(expected),
      );
      await judge({ maxServers: 3, minReadyNodes: 2 });
      assert.deepEqual(await rig.nodeNamesOf("workers"), sorted(rig.workers().map(({ node }) => node)));
      assert.deepEqual(zonesInUse(), ZONES);
    });

    test.step("is deleted by force with no Kubernetes", async () => {
      const asked = request(config(3, { onDelete: "force" }));
      const { clusterId, journal } = await pools.inspectPool(asked);
      const blind = { access: { ...access, kubeconfig: join(rig.sandbox.dir, "missing") }, clusterId };
      const groups = journal.generations.map(({ group }) => group);
      assert.equal((await pools.deletePool({ ...asked, ...blind, groups }, QUIET)).kind, "done");
      assert.deepEqual(rig.sandbox.servers.list().map(nodeNameOf), ["master"]);
      assert.deepEqual(rig.sandbox.cloud.compute.unattached(), []);
    });
  });
});

describeDraining("a Nova pool in a Magnum cluster", () => {
  it("rolls in one run with a Magnum pool, never takes its place or its servers, and is drained away", async () => {
    const { blue, assertSafe } = await adoptedPool({ workloads: [deployment("web", { replicas: 2 })] });
    const nova = { networks: ["private"] };
    const config = { image: "old", flavor: "m1.large", size: 1, nova, rollout: { soak: "0s" } };
    const options = { access: { cluster: "prod" } };
    assert.match(await startRun(config, options).ends("refused"), /cannot be added to a Magnum pool/);
    const theft = { ...config, nova: { ...nova, adopt: { servers: [shared.serverOf(blue[0]).id] } } };
    assert.match(await startRun(theft, { ...options, name: "extra" }).ends("refused"), /belongs to Magnum/);

    const pools = connectPools();
    const request = (name, settings) => ({
      ...{ ...options, env: shared.env, cwd: shared.dir },
      ...{ spec: parsePool(name, settings), owner: { id: "draining", name, scope: "test" } },
    });
    try {
      const magnum = request("workers", { ...config, nova: undefined, image: "new" });
      const plan = await planPools({ ...magnum, specs: [magnum.spec, parsePool("extra", config)] });
      assert.deepEqual(
        plan.pools.map(({ verdict, blockers }) => [verdict, blockers]),
        Array(2).fill(["ready", []]),
      );
      const outcomes = await Promise.all(
        [magnum, request("extra", config)].map((each) => pools.applyPool(each, QUIET)),
      );
      assert.deepEqual(
        outcomes.map(({ kind, nodes }) => [kind, nodes?.length]),
        Array(2).fill(["done", 1]),
      );
      assert.equal((await pools.deletePool(request("extra", config), QUIET)).kind, "done");
      const { removals } = await assertSafe({ maxServers: 3 });
      assert.deepEqual(sorted(removals.map(({ node }) => node)), sorted([...blue, ...outcomes[1].nodes]));
    } finally {
      await pools.shutdown();
    }
  });
});
