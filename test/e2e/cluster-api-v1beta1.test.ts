/** Cluster API's real manager of the release before v1beta2, with the cases that do not depend on the release. */
import assert from "node:assert/strict";
import { until } from "../sandbox/until.ts";
import { createHealthCheck } from "../sandbox/cluster-api/manifests.ts";
import { deployment } from "../sandbox/workloads.ts";
import { useClusterApiRig } from "../support/cluster-api.ts";
import { startCommand } from "../support/command.ts";
import { assertUntouched, assertWhole, pool } from "../support/e2e.ts";
import { story } from "../support/independence.ts";
import { USERS } from "../support/rights.ts";
import { parsePool } from "../../src/config/schema/pool.ts";
import { Connections } from "../../src/service/connection/connections.ts";
import { adapters } from "../../src/service/index.ts";
import { CONTRACT_POOL, itKeepsTheDriverContract } from "../support/driver-contract.ts";

const MD = "prod-md-0";
const WORKLOADS = [deployment("web", { replicas: 3, budget: { maxUnavailable: 1 } })];
const RANGE = {
  "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": "1",
  "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "5",
};

describe("a pool of Cluster API v1beta1", () => {
  const rig = useClusterApiRig("v1beta1");
  const addImage = (name, behaviour = {}) => rig.sandbox.cloud.addImage({ name, behaviour });
  const apply = (config, options = {}) => rig.command(["apply"], { workers: config }, options);
  const generations = async () =>
    (await rig.capi.objects.list("MachineDeployment")).filter(({ metadata }) => metadata.name !== MD);

  describe("that is autoscaled", () => {
    const workers = (image, rest = {}) =>
      pool(image, undefined, { adopt: MD, minSize: 1, maxSize: 5, clusterApi: {}, ...rest });
    const rangeOf = ({ metadata }) => Object.keys(RANGE).map((key) => metadata.annotations[key]);

    async function assertRefused(pattern, config, { env = {}, code = 2 } = {}) {
      const { output, record } = await apply(config, { code, env });
      assert.match(output, pattern);
      assertUntouched(record);
      assert.deepEqual(await rig.sizes(), { [MD]: 2 });
    }

    const test = story("is refused with bad input, survives servers that fail, and rolls to a new image and flavor");

    test.step("refuses a wrong management cluster, missing rights and a missing MachineDeployment", async () => {
      await rig.beginClusterApi({ deployments: [{ name: MD, size: 2, annotations: RANGE }], workloads: WORKLOADS });
      const config = workers(rig.capi.imageId);
      const managedBy = (kubeconfig) => ({ env: { NODE_ROLLOUT_MANAGEMENT_KUBECONFIG: kubeconfig } });
      await assertRefused(/managementKubeconfig: .* has no Cluster of cluster\.x-k8s\.io/, config, {
        ...managedBy(rig.sandbox.cluster.kubeconfig),
        code: 1,
      });
      await assertRefused(/kubeconfig: none of its nodes is a Machine of Cluster prod/, config, {
        env: { KUBECONFIG: rig.management.kubeconfigOf("admin") },
        code: 1,
      });
      await assertRefused(
        /lacks rights .*create, patch, delete on machinedeployments/,
        config,
        managedBy(rig.management.kubeconfigOf(USERS.plan)),
      );
      await assertRefused(/adopt: the cluster has no MachineDeployment md-0\. .*are: prod-md-0/, {
        ...config,
        adopt: "md-0",
      });
      assert.deepEqual(await rig.journals(), []);
    });

    test.step("names the true cause in the commands that have no config", async () => {
      const outputOf = async (args, env = {}) =>
        (await startCommand(rig, args, { env: { ...rig.commandEnv, ...env } }).done).output;
      const { cluster } = rig.capi;
      const swapped = { KUBECONFIG: rig.management.kubeconfigOf("admin") };
      for (const name of ["import", "status", "pause"])
        assert.match(await outputOf([name, "--cluster", cluster], swapped), /none of its nodes is a Machine/);
      assert.match(
        await outputOf(["import", "--cluster", "prod"]),
        new RegExp(`may not read Cluster default/prod\\..* belong to ${cluster}`),
      );
      assert.match(await outputOf(["import", "--cluster", `${cluster}x`]), new RegExp(`has no Cluster ${cluster}x`));
    });

    test.step("adopts, and then refuses to roll while the cluster is paused", async () => {
      assertUntouched((await apply(workers(rig.capi.imageId))).record);
      await rig.capi.objects.patch("Cluster", "prod", { spec: { paused: true } });
      await assertRefused(/Cluster prod is paused/, workers(addImage("during-a-pause")));
      await rig.capi.objects.patch("Cluster", "prod", { spec: { paused: false } });
    });

    test.step("rolls back from an image that does not exist, with the provider's words", async () => {
      const { output, record } = await apply(workers("misspelt", { rollout: { bootTimeout: "10s" } }), { code: 1 });
      assert.match(output, /Waited 10s for the cloud to make 2 servers.*rolled back to prod-md-0/s);
      assertUntouched(record);
      await until("the failed generation to go", async () => (await generations()).length === 0);
      assert.deepEqual(rangeOf(await rig.capi.objects.get("MachineDeployment", MD)), ["1", "5"]);
    });

    test.step("replaces a server that fails to boot, and hands the range to the new generation", async () => {
      const faults = ["No valid host was found."];
      rig.capi.provider.faultOf = () => faults.pop();
      const image = addImage("new");
      const limits = { minReadyNodes: 2, proveFirst: true };
      const { output, record } = await apply(workers("new", { flavor: "m1.xlarge" }), { limits });
      assert.match(output, /failed to boot: No valid host was found\. Asking again/);
      assertWhole(record);
      await rig.assertSettled("workers", image, 2);
      assert.deepEqual(
        rig.workers().map(({ flavor }) => flavor.name),
        ["m1.xlarge", "m1.xlarge"],
      );
      assert.deepEqual((await generations()).map(rangeOf), [["1", "5"]]);
      assert.deepEqual(rangeOf(await rig.capi.objects.get("MachineDeployment", MD)), [undefined, undefined]);
    });

    test.step("replaces no node that Cluster API has itself brought to the new image", async () => {
      const { objects } = rig.capi;
      const [{ metadata }] = await generations();
      const image = addImage("by-hand");
      const spec = { template: { spec: { image: { id: image }, flavor: "m1.xlarge" } } };
      await rig.sandbox.cluster.api.delete("PodDisruptionBudget", { namespace: "default", name: "web" });
      await rig.sandbox.cluster.api.delete("Deployment", { namespace: "default", name: "web" });
      await objects.create("OpenStackMachineTemplate", { metadata: { name: "by-hand" }, spec });
      await objects.patch("MachineDeployment", metadata.name, {
        spec: { template: { spec: { infrastructureRef: { name: "by-hand" } } } },
      });
      await until("Cluster API's own rollout", async () => {
        const phases = (await objects.list("Machine")).map(({ status }) => status?.phase);
        return phases.join() === "Running,Running,Running" && rig.workers().every(({ imageId }) => imageId === image);
      });
      assertUntouched((await apply(workers(image, { flavor: "m1.xlarge" }))).record);
      await rig.assertSettled("workers", image, 2);
    });
  });

  describe("on another provider, beside a MachineDeployment of a topology", () => {
    const imagePath = "spec.template.spec.os.image";
    const workers = (image, clusterApi, rest = {}) => pool(image, 2, { flavor: undefined, clusterApi, ...rest });
    const test = story("is copied instead of adopted, and rolls");

    test.step("refuses to adopt it, and asks for the image's place", async () => {
      const labels = { "topology.cluster.x-k8s.io/owned": "" };
      await rig.beginClusterApi({ deployments: [{ name: MD, size: 1, provider: "Rack", labels }] });
      await createHealthCheck(rig.capi.objects, MD, 300);
      const { output, record } = await apply(workers(rig.capi.imageId, {}, { adopt: MD }), { code: 2 });
      assert.match(output, /belongs to the cluster's ClusterClass topology.*clusterApi\.copyOf: prod-md-0/);
      assert.match(output, /clusterApi\.imagePath: is missing\. Give the field of RackMachineTemplate/);
      assertUntouched(record);
    });

    test.step("copies it, and rolls once its owner has removed it", async () => {
      const { objects, imageId } = rig.capi;
      await apply(workers(imageId, { copyOf: MD, imagePath }));
      const [{ metadata }] = await generations();
      assert.deepEqual(await rig.sizes(), { [MD]: 1, [metadata.name]: 2 });
      assert.equal(metadata.labels["topology.cluster.x-k8s.io/owned"], undefined);
      await objects.delete("MachineDeployment", MD);
      await until("its Machine to go", async () => !(await objects.get("MachineDeployment", MD)));
      await rig.sandbox.deploy(WORKLOADS);

      const image = addImage("new");
      const limits = { maxServers: 3, minReadyNodes: 2, proveFirst: true };
      const { record } = await apply(workers(image, { copyOf: MD, imagePath }, { rollout: { maxSurge: 1 } }), {
        limits,
      });
      assertWhole(record);
      await rig.assertSettled("workers", image, 2);
      assert.equal((await objects.names("MachineHealthCheck")).length, 3);
    });
  });

  describe("by the driver contract", () => {
    let connections;

    before(() => rig.beginClusterApi({ deployments: [{ name: MD, size: 0 }] }));

    afterEach(async () => {
      await connections.close();
      for (const { metadata } of await generations()) await rig.capi.objects.delete("MachineDeployment", metadata.name);
      await until("the group to go", async () => (await generations()).length === 0);
    });

    itKeepsTheDriverContract(async () => {
      const { cluster, imageId: image } = rig.capi;
      const connectionConfig = { access: { cluster }, env: rig.site.env, cwd: rig.sandbox.dir };
      connections = new Connections(adapters, connectionConfig, new AbortController().signal);
      const spec = parsePool(CONTRACT_POOL, { image, flavor: "m1.large", size: 2, clusterApi: { copyOf: MD } });
      const name = "cluster-api";
      const session = await connections.driver(name);
      const driver = await session.openCluster(await session.requireCluster(cluster, []));
      driver.registerPools([{ driver: name, name: CONTRACT_POOL, specs: [spec] }]);
      const { template } = await session.resolveTemplate({ spec, journal: undefined });
      return { name, driver, template, nodes: () => [], until: (holds) => until("Cluster API", holds) };
    });
  });
});
