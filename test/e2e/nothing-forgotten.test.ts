import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { ACCOUNTS, CLOUD_NAMES } from "../sandbox/cloud/accounts.ts";
import { until } from "../sandbox/until.ts";
import { adoptedPool, describeDraining, Run, sandbox } from "../support/draining.ts";
import { assertUntouched, DESTROY, pool, UP, useRig } from "../support/e2e.ts";
import { story } from "../support/independence.ts";

const REFRESH = ["refresh", "--yes", "--skip-preview"];

describe("a pool that Pulumi could lose sight of", () => {
  const rig = useRig();
  const types = async () => ((await rig.stack.exportState()).deployment.resources ?? []).map(({ type }) => type);

  before(() => rig.begin({ groups: [{ name: "default-worker", size: 1 }] }));

  const test = story("stays known through a kill and wrong credentials, until it is really gone");

  test.step("holds up a destroy after its first update was killed", async () => {
    await rig.configure({ apps: pool("old", 2) });
    // With its preview, which finds a stack that has no state yet.
    const up = rig.start(["up", "--yes"]);
    await Promise.race([once(rig.sandbox.servers, "requested"), up.done.then(({ output }) => assert.fail(output))]);
    up.kill("SIGKILL");
    await up.done;
    await rig.stack.cancel();
    await until("the provider to free the lock", async () => !(await rig.lease()), 20_000);

    const { code, output } = await rig.start(DESTROY).done;
    assert.notEqual(code, 0, output);
    assert.match(output, /pools\.apps: has servers in apps-\w+ that are not in the state/);
    assert.equal(rig.workers().length, 3);
  });

  test.step("is taken up by the next update, after which nothing is left to change", async () => {
    assert.equal((await rig.run(UP, { limits: { maxServers: 3 } })).record.serversRequested, 0);
    await rig.assertSettled("apps", rig.scenario.imageId, 2);
    assertUntouched((await rig.run([...UP, "--expect-no-changes"])).record);
  });

  test.step("stays in the state through a refresh and a destroy with another project's credentials", async () => {
    const entry = parse(await readFile(rig.sandbox.env.OS_CLIENT_CONFIG_FILE, "utf8")).clouds[CLOUD_NAMES.password];
    const auth = { ...entry.auth, project_name: ACCOUNTS.member.otherProjectName };
    const file = join(rig.stack.folder, "other-clouds.yaml");
    await writeFile(file, stringify({ clouds: { other: { ...entry, auth } } }));
    const before = await types();
    for (const command of [REFRESH, DESTROY]) {
      const { output, record } = await rig.run(command, {
        env: { OS_CLIENT_CONFIG_FILE: file, OS_CLOUD: "other" },
        fails: true,
      });
      assert.match(output, new RegExp(`has no cluster .*last seen in project ${ACCOUNTS.member.projectId}`));
      assertUntouched(record);
      assert.deepEqual(await types(), before);
    }
  });

  test.step("is then destroyed with the right ones", async () => {
    assert.equal((await rig.run(DESTROY)).record.removals.length, 2);
    assert.deepEqual([await rig.sizes(), await rig.journals(), await types()], [{ "default-worker": 1 }, [], []]);
  });

  test.step("is forgotten by a refresh once its cluster is really gone, and then holds up no destroy", async () => {
    await rig.up({ workers: pool("old", 1, { adopt: "default-worker" }) });
    await rig.sandbox.cloud.deleteCluster("prod");
    for (const command of [REFRESH, DESTROY]) {
      const { code, output } = await rig.start(command, { KUBECONFIG: "/dev/null" }).done;
      assert.equal(code, 0, output);
    }
    assert.deepEqual(await types(), []);
  });
});

describeDraining("what the cloud keeps of a pool", () => {
  const blueGroup = async () => (await sandbox.cloud.groups("prod")).find(({ name }) => name === "default-worker");

  it("has its min_node_count again after an interrupted run and the old config", async () => {
    const { roll } = await adoptedPool({ size: 3, group: { minNodeCount: 3 } });
    const run = roll({ maxSurge: 1 });
    await once(sandbox.servers, "removing");
    await run.interrupt();
    assert.equal((await blueGroup()).minNodeCount, 2);
    await roll({ maxSurge: 1 }, { image: "old" }).ends("done");
    const { count, minNodeCount, maxNodeCount } = await blueGroup();
    assert.deepEqual([count, minNodeCount, maxNodeCount], [3, 3, null]);
  });

  for (const driver of ["vexxhost", "helm"]) {
    it(`is never rebuilt under ${driver}`, async () => {
      const { roll, assertUntouched } = await adoptedPool({ size: 2, driver });
      const refusal = await roll({}, { inPlace: { method: "rebuild" } }).ends("refused");
      assert.match(refusal, /inPlace.method: cannot be rebuild: .*Cluster API/);
      await assertUntouched();
    });
  }
});

describe("a Nova pool's servers", () => {
  const rig = useRig({ magnum: false });
  const start = (image, size, { token = rig.nova.joinToken, ...rest } = {}) => {
    const userData = "kubeadm join --token {{ secrets.token }} --discovery-token-unsafe-skip-ca-verification";
    const nova = { networks: ["private"], userData, secrets: { token } };
    return new Run(pool(image, size, { nova, ...rest }), { on: rig.sandbox, access: { cluster: "edge" } });
  };

  before(async () => {
    const master = { name: "master", nodeLabels: { "node-role.kubernetes.io/control-plane": "" } };
    rig.nova = await rig.sandbox.novaScenario({ servers: [master], timing: { bootMs: 50, removeMs: 20 } });
  });

  const test = story("are neither doubled nor lost through a lost reply, an expired token and a retired image");

  test.step("are not booted twice when a reply is lost, the server is listed late and the run is interrupted", async () => {
    const { faults } = rig.sandbox.cloud;
    Object.assign(faults, { loseCreateReplies: 1, listDelayMs: 8000 });
    // A Node would lead to its server before any list does.
    Object.assign(rig.sandbox.servers.timing, { bootMs: 10_000 });
    const first = start("old", 1);
    await once(rig.sandbox.servers, "requested");
    await first.interrupt();
    faults.listDelayMs = 0;
    Object.assign(rig.sandbox.servers.timing, { bootMs: 50 });
    const second = start("old", 1);
    await second.waitsFor(/that an earlier run asked for/);
    await second.ends("done");
    assert.equal(rig.workers().length, 1);
  });

  test.step("are not rebuilt with a kubeadm token that the cluster no longer signs with", async () => {
    const { api } = rig.sandbox.cluster;
    const metadata = { namespace: "kube-public", name: "cluster-info" };
    await api.create({ apiVersion: "v1", kind: "ConfigMap", metadata, data: { "jws-kubeconfig-future": "a..b" } });
    rig.sandbox.cloud.addImage({ name: "new" });
    try {
      const refusal = await start("new", 1, { inPlace: { method: "rebuild" } }).ends("refused");
      assert.match(refusal, /nova.userData: has a kubeadm token that has expired/);
    } finally {
      await api.delete("ConfigMap", metadata);
    }
  });

  test.step("are not given up for an old image that has been deactivated", async () => {
    await start("old", 2).ends("done");
    const { images } = rig.sandbox.cloud.compute.inventory;
    images.find(({ name }) => name === "old").status = "deactivated";
    rig.sandbox.servers.once(
      "removing",
      () => (images.find(({ name }) => name === "new").behaviour = { node: "not-ready" }),
    );
    const run = start("new", 2, { rollout: { maxSurge: 1, bootTimeout: "8s" } });
    assert.match(await run.ends("stopped"), /was not proven[^]*There is no way back/);
    run.assertSaid(/warning: There is no way back once/);
    assert.deepEqual(
      rig
        .workers()
        .map(({ behaviour }) => behaviour.node)
        .filter((fault) => !fault).length,
      2,
    );
  });
});
