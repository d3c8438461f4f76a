import assert from "node:assert/strict";
import { ROLLOUT_TYPE } from "../../src/config/resource-types.ts";
import { Stack } from "../sandbox/pulumi/stack.ts";
import { violations } from "../sandbox/referee/index.ts";
import { deployment } from "../sandbox/workloads.ts";
import { sharedSetUp } from "../support/independence.ts";
import { useSandbox } from "../support/shared-sandbox.ts";

const WRONG_PASSWORD = "not-the-password";

describe("bad input to pulumi up", () => {
  let sandbox;
  let stack;
  let scenario;

  const pool = (rest = {}) => ({ image: scenario.imageId, flavor: "m1.large", size: 1, ...rest });

  async function snapshot() {
    const groups = await sandbox.cloud.groups(scenario.clusterId);
    const configMaps = await sandbox.cluster.api.list("ConfigMap");
    return {
      groups: groups.map(({ name, count }) => [name, count]),
      servers: sandbox.servers.list().map(({ id }) => id),
      journals: configMaps.map(({ metadata }) => metadata.name).filter((name) => name.startsWith("node-rollout")),
    };
  }

  /** With no preview first, so that nothing but the product stands between the input and the cloud. */
  async function assertRefused(config, patterns, env = {}): Promise<string> {
    const before = await snapshot();
    await stack.setConfig({ cluster: "prod", ...config });
    const { code, output } = await stack.run(["up", "--yes", "--skip-preview"], { env });
    assert.notEqual(code, 0, output);
    for (const pattern of patterns) assert.match(output, pattern);
    assert.doesNotMatch(output, /^\s+at \S.*:\d+|Unexpected error|panic/m);
    assert.deepEqual(await snapshot(), before);
    assert.deepEqual(violations(await sandbox.referee.record()), []);
    const { resources = [] } = (await stack.exportState()).deployment;
    assert.ok(!resources.some(({ type }) => type === ROLLOUT_TYPE), "a refused pool is not in the state");
    return output;
  }

  useSandbox((lent) => (sandbox = lent), { release: async () => stack?.dispose() });
  sharedSetUp(async () => {
    await stack?.dispose();
    stack = await Stack.create({ env: sandbox.env });
    scenario = await sandbox.scenario({
      groups: [{ name: "default-worker", size: 2 }],
      workloads: [deployment("web", { replicas: 2 })],
    });
  });

  it("reports every error in the config at once", async () => {
    const pools = {
      sound: pool(),
      workers: pool({ flavour: "m1.large", colour: "blue", rollout: { soak: 15, maxSurge: 0, drainTimout: "1h" } }),
      gpu: pool({ rollout: { bootTimeout: "1h 5x" } }),
    };
    await assertRefused({ pools, regoin: "RegionOne" }, [
      /node-rollout:regoin: is not a known key. Did you mean "region"\?/,
      /pools.workers.flavour: is not a known key. Did you mean "flavor"\?/,
      /pools.workers.colour: is not a known key. The keys here are image, /,
      /pools.workers.rollout.drainTimout: .*Did you mean "drainTimeout"\?/,
      /pools.workers.rollout.soak: cannot be 15. It has no unit: write "15s"/,
      /pools.workers.rollout.maxSurge: cannot be 0 while maxUnavailable is 0.*Raise one/,
      /pools.gpu.rollout.bootTimeout: cannot be "1h 5x". Give a duration/,
    ]);
  });

  it("reports bad images and flavors of all pools before a sound one starts", async () => {
    sandbox.cloud.addImage({ name: "off", status: "deactivated" });
    const twins = [sandbox.cloud.addImage({ name: "twin" }), sandbox.cloud.addImage({ name: "twin" })];
    const pools = {
      a: pool(),
      missing: pool({ image: "00000000-0000-4000-8000-000000000000", flavor: "m1.huge" }),
      inactive: pool({ image: "off" }),
      ambiguous: pool({ image: "twin" }),
    };
    await assertRefused({ pools }, [
      /pools.missing.image: this project has no image .*openstack image list/,
      /pools.missing.flavor: this project has no flavor "m1.huge". Choose one of .*m1.large/,
      /pools.inactive.image: image "off" is deactivated.*Make it active/,
      ...twins.map((id) => new RegExp(`pools.ambiguous.image: 2 images are named "twin". Use one of .*${id}`)),
    ]);
  });

  it("reports an unknown cluster beside an unknown context", async () => {
    await assertRefused({ cluster: "prd", context: "elsewhere", pools: { workers: pool() } }, [
      /node-rollout:cluster: this project has no cluster "prd". Choose one of prod/,
      /node-rollout:context: the kubeconfig has no context "elsewhere". Give one of/,
    ]);
  });

  it("reports wrong credentials without quoting them", async () => {
    const { authUrl, username, projectName } = sandbox.cloud.credentials;
    const env = {
      OS_CLOUD: undefined,
      OS_AUTH_URL: authUrl,
      OS_USERNAME: username,
      OS_PASSWORD: WRONG_PASSWORD,
      OS_PROJECT_NAME: projectName,
      KUBECONFIG: sandbox.cluster.kubeconfigOf("guest-1"),
    };
    const patterns = [/node-rollout:cloud: Keystone .* answered 401 .*Check the user name/, /guest-1/];
    const output = await assertRefused({ pools: { workers: pool() } }, patterns, env);
    assert.ok(!output.includes(WRONG_PASSWORD));
  });

  it("refuses a kubelet newer than the API server", async () => {
    const workers = pool({ magnumLabels: { kube_tag: "v1.99.0" } });
    await assertRefused({ pools: { workers } }, [/pools.workers.magnumLabels\S*: .*1\.99.*upgrade/i]);
  });

  it("refuses a cluster that is being upgraded", async () => {
    await sandbox.cloud.setClusterStatus("prod", "UPDATE_IN_PROGRESS");
    try {
      await assertRefused({ pools: { workers: pool() } }, [
        /node-rollout:cluster: .*being upgraded.*(wait|once|when)/i,
      ]);
    } finally {
      await sandbox.cloud.setClusterStatus("prod", "UPDATE_COMPLETE");
    }
  });

  it("refuses the kubeconfig of another cluster, though both have a default-worker", async () => {
    // Its servers join a Kubernetes cluster of their own, which is to say not the sandbox's.
    const imageId = sandbox.cloud.addImage({ name: "elsewhere", behaviour: { node: "absent" } });
    const groups = [{ name: "default-worker", size: 2 }];
    const { uuid } = await sandbox.cloud.createCluster({ name: "staging", driver: "heat", imageId, groups });
    const workers = pool({ image: imageId, size: 2, adopt: "default-worker" });
    await assertRefused({ cluster: "staging", pools: { workers } }, [
      new RegExp(`node-rollout:kubeconfig: it is for another cluster.*openstack coe cluster config ${uuid}`),
    ]);
  });
});
