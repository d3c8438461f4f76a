import assert from "node:assert/strict";
import { until } from "../sandbox/until.ts";
import { daemonSet, deployment } from "../sandbox/workloads.ts";
import { startCommand } from "../support/command.ts";
import { assertUntouched, assertWhole, pool, sorted, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const ZONES = ["a", "b", "c"];
const SURGE_OF_ONE = { maxServers: 4, minReadyNodes: 3, proveFirst: true };

describe("a pool that keeps its image", () => {
  const rig = useRig({ magnum: false });
  const ids = () => sorted(rig.workers().map(({ id }) => id));
  const zones = () => sorted(rig.workers().map(({ zone }) => zone));
  let nova;

  async function up(config, options) {
    await rig.configure({ workers: pool("old", 3, { nova, ...config }) }, { cluster: "edge" });
    return rig.run(UP, options);
  }

  before(async () => {
    await rig.beginNova({ zones: ZONES, servers: [] });
    nova = { networks: [rig.nova.network], userData: rig.nova.userData, zones: ZONES };
    await up({});
    await rig.sandbox.deploy([daemonSet("network"), deployment("web", { replicas: 6, budget: { maxUnavailable: 2 } })]);
  });

  const test = story("is replaced, rebooted and repaired by a plain pulumi up");

  test.step("replaces every node for a new revision, zone by zone", async () => {
    const zoneOf = new Map(rig.workers().map(({ node, zone }) => [node, zone]));
    const { record } = await up({ revision: 1, rollout: { byZone: true, maxSurge: 1 } }, { limits: SURGE_OF_ONE });
    assert.deepEqual([record.removals.map(({ node }) => zoneOf.get(node)), zones()], [ZONES, ZONES]);
    assertWhole(record);
  });

  test.step("reboots each drained server through Nova", async () => {
    const before = ids();
    const { record } = await up(
      { revision: 2, inPlace: { method: "reboot" } },
      { limits: { maxServers: 3, minReadyNodes: 2 } },
    );
    assert.deepEqual(
      [record.interruptions.map(({ action }) => action), ids()],
      [["reboot", "reboot", "reboot"], before],
    );
    assertWhole(record);
  });

  test.step("names a node that is down, and leaves it", async () => {
    assertUntouched((await up({ revision: 2, repairAfter: "1h" })).record);
    const { id, node } = rig.workers().find(({ zone }) => zone === "b");
    rig.sandbox.servers.stop(id);
    await until(`${node} to be lost`, () =>
      rig.sandbox.cluster.nodes.get({ name: node }).status.conditions.some(({ status }) => status === "Unknown"),
    );
    const limits = { excused: ["default/web"], allowLeftovers: true };
    const refresh = await rig.run(["refresh", "--yes", "--skip-preview"], { limits });
    const status = await startCommand(rig, ["status", "--cluster", "edge"]).done;
    const { verdict, pools } = await rig.plan();
    assert.equal(verdict, "unchanged");
    for (const text of [refresh.output, status.output, pools[0].warnings[0]])
      assert.match(text, new RegExp(`Node ${node} is down, as its server is off`));
  });

  test.step("replaces it in its own zone once repairAfter has passed", async () => {
    const { record } = await up(
      { revision: 2, repairAfter: "1s" },
      { limits: { excused: ["default/web"], maxServers: 4 } },
    );
    assert.deepEqual([record.serversRequested, record.removals.length, zones()], [1, 1, ZONES]);
  });

  test.step("replaces nodes that are too old, although neither the config nor the state has changed", async () => {
    await up({ revision: 2, maxNodeAge: "1s", rollout: { maxSurge: 1 } }, { limits: SURGE_OF_ONE });
    const before = ids();
    await until("every node to be too old", async () => (await rig.plan()).pools[0].quota?.needed.instances === 1);
    const { output, record } = await rig.run(UP, { limits: SURGE_OF_ONE });
    assert.match(output, /older than the maxNodeAge of 1s/);
    assert.deepEqual([ids().filter((id) => before.includes(id)), zones()], [[], ZONES]);
    assertWhole(record);
  });
});
