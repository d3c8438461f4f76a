/** The habits of Magnum's two Cluster API drivers that a rollout has to allow for. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { parsePool } from "../../src/config/schema/pool.ts";
import { connectPools } from "../../src/service/index.ts";
import { inheritedVariables } from "../sandbox/pulumi/environment.ts";
import { until } from "../sandbox/until.ts";
import { deployment } from "../sandbox/workloads.ts";
import { adoptedPool, describeDraining, sandbox, startRun } from "../support/draining.ts";

const workloads = [deployment("web", { replicas: 2, budget: { maxUnavailable: 1 } })];
const LARGER = { image: "old", flavor: "m1.xlarge" };

const removedNodes = ({ removals }) => removals.map(({ node }) => node);

const workerGroups = async (cluster = "prod") =>
  (await sandbox.cloud.groups(cluster)).filter(({ role }) => role !== "master");

describeDraining("Magnum's helm driver", () => {
  it("rolls a pool whose name is too long for the chart, while Helm is slow", async () => {
    const cluster = "a-cluster-with-a-very-long-name";
    const groups = [{ name: "default-worker", size: 1, minNodeCount: 1 }];
    await sandbox.scenario({ name: cluster, driver: "helm", groups, timing: { bootMs: 50, removeMs: 20 } });
    const apply = (flavor) =>
      startRun(
        { adopt: "default-worker", image: "old", flavor, size: 1 },
        { name: "general-purpose-pool", access: { cluster } },
      );
    await apply("m1.large").ends("done");
    sandbox.cloud.clusterApi.helm.upgradeMs = 1500;
    const run = apply("m1.xlarge");
    await run.ends("done");
    assert.deepEqual(run.warnings, []);
    const [emptied, made] = await until("every group to be complete", async () => {
      const found = await workerGroups(cluster);
      return found.every(({ status }) => status.endsWith("_COMPLETE")) && found;
    });
    assert.match(made.name, /^general-pu-[0-9a-f]{8}$/);
    assert.deepEqual([emptied.count, emptied.serverIds, made.serverIds.length], [0, [], 1]);
  });

  it("is sent nothing while its template's image has moved or is deleted, or for a label that it ignores", async () => {
    const { cloud } = sandbox;
    const { roll, assertUntouched } = await adoptedPool({ driver: "helm" });
    const relabelled = roll({}, { image: "old", magnumLabels: { boot_volume_size: "30" } });
    await relabelled.ends("done");
    relabelled.assertSaid(/magnumLabels.boot_volume_size has no effect and replaces no node/);
    await assertUntouched();

    await sandbox.upgradeCluster("prod", "new");
    const image = cloud.compute.inventory.resolveImage("new").id;
    await roll({}, { image }).ends("done");
    await sandbox.referee.start();
    Object.assign(cloud.compute.inventory.resolveImage(image), { name: "former" });
    assert.match(await roll({}, { image, size: 2 }).ends("refused"), /template's image, new, is deleted/);
    cloud.addImage({ name: "new" });
    assert.match(await roll({}, { image, size: 2 }).ends("refused"), /would replace every node, those of the control/);
    await assertUntouched();
  });

  it("brings a new image once a group shows that the driver boots a group's own", async () => {
    const { cloud } = sandbox;
    const { blue, roll, assertSafe } = await adoptedPool({ driver: "helm", workloads });
    cloud.clusterApi.helm.bootsGroupImages = true;
    assert.match(await roll().ends("refused"), /^refused: image: /);

    const image = cloud.compute.inventory.resolveImage("new").id;
    const create = ["coe", "nodegroup", "create", "prod", "trial", "--node-count", "1", "--image", image];
    await promisify(execFile)("openstack", create, { env: { ...inheritedVariables(), ...sandbox.env } });
    await until("the trial group", async () =>
      (await workerGroups()).some(({ name, status }) => name === "trial" && status === "CREATE_COMPLETE"),
    );
    await sandbox.referee.start();
    await roll().ends("done");
    assert.deepEqual(removedNodes(await assertSafe({ maxServers: 3, minReadyNodes: 2 })), blue);
    const made = (await workerGroups()).find(({ name }) => name.startsWith("workers-"));
    assert.equal(sandbox.servers.get(made.serverIds[0]).imageId, image);
  });

  describe("where the operator has made autoscaling the default", () => {
    it("makes a group with the limits that it asks for", async () => {
      const { blue, roll, assertSafe } = await adoptedPool({
        driver: "helm",
        group: { name: "blue", minNodeCount: 1 },
        otherGroups: [{ name: "default-worker", size: 1, minNodeCount: 1 }],
      });
      sandbox.cloud.clusterApi.helm.autoscalesByDefault = true;
      await roll({}, LARGER).ends("done");
      assert.deepEqual(removedNodes(await assertSafe({ maxServers: 3, minReadyNodes: 2 })), blue);
      const made = (await workerGroups()).find(({ name }) => name.startsWith("workers-"));
      assert.deepEqual([made.minNodeCount, made.maxNodeCount], [1, 1]);
    });

    it("moves no pod off default-worker, which cannot be emptied", async () => {
      const { roll, assertSafe } = await adoptedPool({ driver: "helm", group: { minNodeCount: 1 }, workloads });
      sandbox.cloud.clusterApi.helm.autoscalesByDefault = true;
      assert.match(await roll({}, LARGER).ends("rolledBack"), /default-worker can be neither deleted nor resized to 0/);
      assert.deepEqual((await assertSafe()).evictions, []);
      assert.deepEqual(
        (await workerGroups()).map(({ name }) => name),
        ["default-worker"],
      );
    });
  });
});

describeDraining("Magnum's vexxhost driver", () => {
  it("is not asked for an image without os_distro, or to empty default-worker once its image is deleted", async () => {
    const { roll, assertUntouched } = await adoptedPool({ driver: "vexxhost" });
    const image = sandbox.cloud.addImage({ name: "plain", properties: {} });
    assert.match(await roll({}, { image }).ends("refused"), /image: .*has no os_distro property.*openstack image set/);
    sandbox.cloud.deleteImage("old");
    assert.match(await roll().ends("refused"), /default-worker can be neither .* image .*, which is deleted/);
    await assertUntouched();
  });

  it("leaves a group whose image is deleted as a whole, and tries again after a rollback", async () => {
    const { cloud } = sandbox;
    const { roll, assertReplaced } = await adoptedPool({ driver: "vexxhost", size: 2, group: { name: "blue" } });
    const { imageId } = sandbox.servers.list()[0];
    cloud.deleteImage("old");
    assert.match(await roll({ maxSurge: 1 }).ends("refused"), /rollout.maxSurge: is too low/);

    sandbox.servers.once("requested", (server) => Object.assign(server, { imageId }));
    await roll().ends("rolledBack");
    await sandbox.referee.start();
    await roll().ends("done");
    await assertReplaced();
    assert.ok((await workerGroups()).every(({ name }) => name !== "blue"));
  });

  it("replaces no node for kube_tag, and labels a node that Cluster API has added without a refresh", async () => {
    const { blue, roll, assertUntouched } = await adoptedPool({ driver: "vexxhost" });
    const config = { image: "old", magnumLabels: { kube_tag: "v1.34.1" } };
    await roll({}, config).ends("done");
    await assertUntouched();

    const pools = connectPools();
    const spec = parsePool("workers", { ...config, flavor: "m1.large", size: 1, adopt: "default-worker" });
    const isUpToDate = async () =>
      (await pools.inspectPool({ access: { cluster: "prod" }, spec, env: sandbox.env, cwd: sandbox.dir })).upToDate;
    assert.equal(await isUpToDate(), true);
    await sandbox.cluster.api.patch("Node", { name: blue[0] }, { metadata: { labels: { "node-rollout/pool": null } } });
    await until("the pool to need a run", async () => !(await isUpToDate()));
    await pools.shutdown();
  });
});
