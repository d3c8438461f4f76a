import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { QUICK_START } from "../sandbox/pulumi/environment.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { violations } from "../sandbox/referee/index.ts";
import { deployment } from "../sandbox/workloads.ts";
import { startCommand } from "../support/command.ts";
import { assertUntouched, assertWhole, POOL_LABEL, pool, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { bindRoles, rolesTo } from "../support/rights.ts";

const HOUR = 3_600_000;
const JOURNAL = { namespace: "kube-system", name: "node-rollout-workers" };

describe("a fleet of three clusters, each in a cloud of its own", () => {
  const rigs = { staging: useRig({ magnum: false }), east: useRig({ magnum: false }), west: useRig({ magnum: false }) };
  const { staging, east, west } = rigs;
  const all = Object.values(rigs);
  const images = {};
  let stack, env;

  // The clusters of the second wave have one name, as those of two regions often do.
  const accessTo = (site) => ({
    cluster: site === "staging" ? "staging" : "prod",
    cloud: site,
    kubeconfig: rigs[site].sandbox.cluster.kubeconfig,
  });
  const workers = (image) =>
    pool(image, 2, {
      rollout: { whenHeld: "return", bootTimeout: image === "bad" ? "5s" : undefined },
      nova: { networks: ["private"], userData: staging.nova.userData, adopt: { nodeSelector: { tier: "worker" } } },
    });
  /** West follows staging as another stack would, under an account with the documented rights. */
  const readOnly = () => ({ cluster: "staging", kubeconfig: staging.sandbox.cluster.kubeconfigOf("guest-2") });
  const fleet = (image) => ({
    pools: { workers: workers(image) },
    clusters: {
      staging: accessTo("staging"),
      east: { ...accessTo("east"), pools: { workers: { promoteFrom: [{ cluster: "staging", after: "1h" }] } } },
      west: { ...accessTo("west"), pools: { workers: { promoteFrom: [{ ...readOnly(), after: "1h" }] } } },
    },
  });

  async function begin(programDir) {
    const servers = ["a", "b"].map((name) => ({ name, nodeLabels: { tier: "worker" } }));
    const workloads = [deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })];
    await Promise.all(all.map((rig) => rig.beginNova({ servers, workloads })));
    const cloudOf = ({ sandbox }) =>
      parse(readFileSync(sandbox.env.OS_CLIENT_CONFIG_FILE, "utf8")).clouds[sandbox.env.OS_CLOUD];
    const file = join(staging.sandbox.dir, "fleet-clouds.yaml");
    writeFileSync(
      file,
      JSON.stringify({ clouds: { staging: cloudOf(staging), east: cloudOf(east), west: cloudOf(west) } }),
    );
    env = {
      OS_CLIENT_CONFIG_FILE: file,
      NODE_ROLLOUT_EVIDENCE_DIR: staging.sandbox.dir,
      NODE_ROLLOUT_REPORT_DIR: staging.sandbox.dir,
    };
    stack = await Stack.create({ programDir, env: { ...QUICK_START, ...env } });
    for (const [site, { sandbox }] of Object.entries(rigs)) {
      images[site] = sandbox.cloud.addImage({ name: "new", data: "new" });
      sandbox.cloud.addImage({ name: "bad", data: "bad", behaviour: { node: "not-ready" } });
    }
    await bindRoles(staging.sandbox.cluster.api, "plan", rolesTo("promote"));
  }
  afterEach(() => stack?.dispose());

  const ask = (...args) =>
    startCommand(staging, [...args, "--stack", stack.name], { cwd: stack.folder, env: { ...env, ...stack.variables } })
      .done;

  /** Each cluster's referee judges the update. */
  async function up({ fails = false, args = [] } = {}) {
    await Promise.all(all.map(({ sandbox }) => sandbox.referee.start()));
    const { code, output } = await stack.run([...UP, ...args]);
    assert.equal(code !== 0, fails, output);
    const records = await Promise.all(all.map(({ sandbox }) => sandbox.referee.record()));
    for (const record of records) assert.deepEqual(violations(record, { keptKeys: [POOL_LABEL] }), [], output);
    return { output, records };
  }

  /** Staging's history is all that tells how long it has run an image. */
  async function letAnHourPass() {
    const { api } = staging.sandbox.cluster;
    const stored = await api.get("ConfigMap", JOURNAL);
    const journal = JSON.parse(stored.data["journal.json"]);
    for (const record of journal.history) record.endedAt = new Date(Date.parse(record.endedAt) - HOUR).toISOString();
    const path = `/api/v1/namespaces/${JOURNAL.namespace}/configmaps/${JOURNAL.name}`;
    await api.request("PUT", path, { ...stored, data: { "journal.json": JSON.stringify(journal) } });
  }

  const holds = async () =>
    Object.entries((await stack.outputs()).pools).flatMap(([name, { held }]) => (held ? `${name} ${held.reason}` : []));

  const test = story("takes a good image through two waves, and a bad one no further than the first");

  test.step("grows from a stack of one cluster, and moves nothing", async () => {
    await begin();
    await stack.setConfig({ ...accessTo("staging"), pools: { workers: workers("old") } });
    await up();
    await stack.setConfig({ cluster: "staging", ...fleet("old") });
    (await up()).records.forEach(assertUntouched);
    assert.deepEqual(Object.keys((await stack.outputs()).pools).sort(), [
      "east/workers",
      "staging/workers",
      "west/workers",
    ]);
  });

  test.step("plans the new image for all clusters at once", async () => {
    await stack.setConfig(fleet("new"));
    const { code, output } = await ask("plan", "--format", "json");
    assert.equal(code, 0, output);
    const summaryOf = ({ cluster, pools: [{ action, warningDetails }] }) => [
      cluster,
      action,
      warningDetails.some(({ reason }) => reason === "AwaitingPromotion"),
    ];
    assert.deepEqual(JSON.parse(output).clusters.map(summaryOf), [
      ["staging", "replace", false],
      ["east", "replace", true],
      ["west", "replace", true],
    ]);
  });

  test.step("rolls the first wave, and returns with the second held", async () => {
    const { records } = await up();
    await staging.assertSettled("workers", images.staging, 2);
    records.slice(1).forEach(assertUntouched);
    assert.deepEqual((await holds()).sort(), ["east/workers AwaitingPromotion", "west/workers AwaitingPromotion"]);
    const status = await ask("status");
    assert.match(
      status.output,
      /Cluster staging.*\n +workers: settled.*Cluster east.*\n +workers: held.*Cluster west.*\n +workers: held/s,
    );
  });

  test.step("changes nothing before the time is up, and says when that is", async () => {
    const { records, output } = await up();
    records.forEach(assertUntouched);
    assert.match(output, /waits for pool workers of cluster staging to have run image new for 1h, at/);
  });

  test.step("rolls the second wave, whose clouds have the image under other ids", async () => {
    await letAnHourPass();
    const { records } = await up();
    assertUntouched(records[0]);
    records.forEach(assertWhole);
    for (const site of ["east", "west"]) await rigs[site].assertSettled("workers", images[site], 2);
    assert.deepEqual(await holds(), []);
    const { code, output } = await stack.run(["preview", "--expect-no-changes"]);
    assert.equal(code, 0, output);
  });

  test.step("shows a bad image to the first cluster alone, and to that only twice", async () => {
    await stack.setConfig(fleet("bad"));
    for (const isTried of [true, true, false]) {
      const { records } = await up({ fails: true, args: ["--continue-on-error"] });
      assert.equal(records[0].serversRequested > 0, isTried);
      records.slice(1).forEach(assertUntouched);
    }
    await letAnHourPass();
    const { code, output } = await ask("apply", "--cluster", "west");
    assert.equal(code, 2, output);
    assert.match(
      output,
      /clusters\.west\.pools\.workers\.promoteFrom\[0\]: .*staging has rolled image bad back.*RolledBackUpstream/,
    );
    for (const [site, rig] of Object.entries(rigs)) await rig.assertSettled("workers", images[site], 2);
  });

  test.step("plans the removal of a cluster that has left the config", async () => {
    const config = fleet("new");
    await stack.setConfig({ ...config, clusters: { ...config.clusters, west: undefined } });
    const { cluster, pools } = JSON.parse((await ask("plan", "--format", "json")).output).clusters.at(-1);
    assert.deepEqual([cluster, pools[0].action], ["west", "remove"]);
  });

  test.step("deletes nothing when a cluster's entry is renamed, although errors are passed over", async () => {
    const {
      pools,
      clusters: { west: renamed, ...others },
    } = fleet("new");
    await stack.setConfig({ pools, clusters: { ...others, renamed } });
    const { output, records } = await up({ fails: true, args: ["--continue-on-error"] });
    assert.match(output, /already belongs to resource west\/workers of this stack/);
    records.forEach(assertUntouched);
    const plan = await ask("plan", "--cluster", "renamed");
    assert.deepEqual([plan.code, /OwnershipConflict/.test(plan.output)], [2, true], plan.output);
    await stack.setConfig(fleet("new"));
    (await up()).records.forEach(assertUntouched);
    await west.assertSettled("workers", images.west, 2);
  });

  it("has one pool name in two clusters of a program, whose second waits for the first in one update", async () => {
    await begin(join(import.meta.dirname, "fleet-program"));
    const sites = (image, name = "workers") => ({
      east: {
        ...accessTo("east"),
        ...workers(image),
        rollout: { soak: "0s" },
        promoteFrom: [{ ...readOnly(), after: "1s" }],
      },
      staging: { ...accessTo("staging"), ...workers(image), name },
    });
    await stack.setConfig({ sites: { staging: sites("old").staging } });
    await up();
    await stack.setConfig({ sites: sites("old") });
    await up();
    await stack.setConfig({ sites: sites("new") });
    assert.match((await up()).output, /pool workers of cluster staging to (run|finish its rollout of) image new/);
    for (const site of ["staging", "east"]) await rigs[site].assertSettled("workers", images[site], 2);
    const { clusters } = JSON.parse((await ask("status", "--json")).output);
    assert.deepEqual(clusters.map(({ cluster, pools }) => `${cluster} ${pools[0].state}`).sort(), [
      "prod settled",
      "staging settled",
    ]);

    await stack.setConfig({ sites: sites("new", "other") });
    const { output, records } = await up({ fails: true });
    assert.match(output, /renamedFrom: must be workers/);
    records.forEach(assertUntouched);
  });
});
