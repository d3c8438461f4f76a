import assert from "node:assert/strict";
import { parsePool } from "../../src/config/schema/pool.ts";
import { renderPlan } from "../../src/reports/plan/index.ts";
import { planPools } from "../../src/service/plan/plan.ts";
import { untilNextSecond } from "../sandbox/until.ts";
import { describeDraining, sandbox, startRun } from "../support/draining.ts";
import { story } from "../support/independence.ts";
import { statusLines } from "../../src/cli/view/status.ts";
import { StatusReader } from "../../src/service/status/status-reader.ts";

const access = { cluster: "edge" };

describeDraining("the plan of a Nova pool", () => {
  const test = story("says why servers are replaced, and keeps them for another spelling");
  let scenario;

  const config = (nova = {}, rest = {}) => ({
    ...{ image: "old", flavor: "m1.large", size: 1, ...rest },
    nova: {
      ...{ networks: ["private"], securityGroups: ["nodes"], bootVolume: { size: 20, type: "ssd" } },
      ...{ userData: `${scenario.userData}# cafe\u0301\n`, metadata: { team: "cafe\u0301" }, ...nova },
    },
  });
  const planOf = (pool) =>
    planPools({ access, env: sandbox.env, cwd: sandbox.dir, specs: [parsePool("workers", pool)] });
  const effectsOf = ({ pools }) => Object.fromEntries(pools[0].changes.map(({ key, effect }) => [key, effect]));
  const serverIds = () => sandbox.servers.list().map(({ id }) => id);

  function respelled(nova = {}, rest = {}) {
    const { networks, securityGroups } = sandbox.cloud.compute.networking;
    const idOf = (all, wanted) => all.find(({ name }) => name === wanted).id;
    const references = { networks: [idOf(networks, "private")], securityGroups: [idOf(securityGroups, "nodes")] };
    const texts = { userData: config().nova.userData.normalize(), metadata: { team: "caf\u00e9" } };
    return config({ ...references, ...texts, ...nova }, { image: scenario.imageId, flavor: "4", ...rest });
  }

  test.step("warns of servers that have no way to join", async () => {
    scenario = await sandbox.novaScenario({
      servers: [{ name: "master" }],
      timing: { bootMs: 50, removeMs: 20, podStartMs: 50, podStopMs: 20 },
    });
    const [without] = (await planOf(config({ userData: undefined }))).pools;
    assert.match(without.mayFail.join(), /no way to join the cluster/);
    assert.deepEqual((await planOf(config())).pools[0].mayFail, []);
    await startRun(config(), { access }).ends("done");
  });

  test.step("shows old and new settings, and user data only as changed", async () => {
    const plan = await planOf(respelled({ keyPair: "ops", userData: `${scenario.userData}# private-remark` }));
    assert.deepEqual(effectsOf(plan), {
      ...{ "nova.networks": "none", "nova.securityGroups": "none" },
      ...{ "nova.keyPair": "replace", "nova.userData or nova.metadata": "replace" },
    });
    assert.match(renderPlan(plan, "text"), /nova.keyPair: not set → ops[^]*nova.metadata: changed, which replaces/);
    assert.doesNotMatch(renderPlan(plan, "json"), /private-remark/);
    assert.deepEqual(effectsOf(await planOf(config({ keyPair: "ops" }))), { "nova.keyPair": "replace" });
  });

  test.step("tells of a newer upload under the pinned name", async () => {
    assert.deepEqual((await planOf(config())).pools[0].warnings, []);
    await untilNextSecond();
    const newer = sandbox.cloud.addImage({ name: "old" });
    const { verdict, pools } = await planOf(config());
    assert.equal(verdict, "unchanged");
    assert.match(pools[0].warnings.join(), new RegExp(`A newer image is named "old".*set image to ${newer}`));
  });

  test.step("has its image named by status", async () => {
    const reader = new StatusReader({ access, env: sandbox.env, cwd: sandbox.dir }, new AbortController().signal);
    const lines = statusLines(await reader.read().finally(() => reader.close()), { isInteractive: false });
    assert.match(lines.join("\n"), new RegExp(`size 1, image old \\(${scenario.imageId}\\)`));
  });

  test.step("keeps the servers for ids and another Unicode form, and then grows the same group", async () => {
    const before = serverIds();
    const plan = await planOf(respelled());
    assert.deepEqual([plan.pools[0].action, ...new Set(Object.values(effectsOf(plan)))], ["update", "none"]);
    await startRun(respelled(), { access }).ends("done");
    assert.deepEqual(serverIds(), before);
    assert.equal((await planOf(respelled())).verdict, "unchanged");
    const growing = startRun(config({}, { image: scenario.imageId, size: 2 }), { access });
    await growing.ends("done");
    assert.deepEqual([serverIds().length, serverIds().slice(0, 2)], [3, before]);
    assert.equal(growing.outcome.journal.settled.group, plan.pools[0].from.group);
  });
});
