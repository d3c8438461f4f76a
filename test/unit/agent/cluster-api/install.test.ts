import assert from "node:assert/strict";
import { OwnDeployment } from "../../../../src/agent/cluster-api/own-deployment.ts";
import { parseInstallation } from "../../../../src/agent/install/installation.ts";
import { agentObjects } from "../../../../src/agent/install/manifests.ts";
import { ApiError } from "../../../../src/clients/kubernetes/http/errors.ts";

const SPEC = { cluster: "default/prod", managementKubeconfig: "management", clusterApi: {} };
const objectsOf = (spec = {}, rest = {}) =>
  agentObjects(parseInstallation({ image: "a", files: { management: "text" }, spec: { ...SPEC, ...spec }, ...rest }));

describe("installing an agent that drains for Cluster API", () => {
  it("needs no OpenStack credentials, and lets the pods run on the control plane", () => {
    const { secret, deployment } = objectsOf();
    assert.deepEqual(Object.keys(secret.stringData), ["agent.yaml", "management"]);
    assert.equal(deployment.spec.template.spec.tolerations[0].key, "node-role.kubernetes.io/control-plane");
  });

  it("grants the Jobs of its hooks", () => {
    const hooks = { preDrain: [{ job: { image: "a", namespace: "ops" } }] };
    assert.equal(objectsOf({ clusterApi: { hooks } }).jobRbac[0].namespace, "ops");
  });

  it("may know the Cluster by another name than its pools do", () => {
    const spec = { cluster: "prod", cloud: "prod", pools: { workers: {} }, clusterApi: { cluster: "magnum/kube-x" } };
    const { annotations } = objectsOf(spec, { cloudSecret: "own" }).deployment.spec.template.metadata;
    assert.equal(annotations["node-rollout/drains-for"], "magnum/kube-x");
  });

  for (const [spec, pattern] of [
    [{ cluster: undefined }, /spec.cluster: is missing/],
    [{ managementKubeconfig: undefined }, /spec.managementKubeconfig: is missing/],
    [{ managementKubeconfig: "other" }, /spec.managementKubeconfig: names none of the agent's files/],
    [{ pools: { workers: {} } }, /spec.cloud: is missing/],
    [{ clusterApi: { maxDraining: 0 } }, /spec.clusterApi.maxDraining: cannot be 0/],
    [{ clusterApi: { rollout: { maxSurge: 1 } } }, /spec.clusterApi.rollout.maxSurge: is not a known key/],
  ]) {
    it(`refuses ${pattern.source}`, () => assert.throws(() => objectsOf(spec), pattern));
  }
});

describe("a replica that is told to stop", () => {
  const { deployment } = objectsOf();
  const DELETING = { metadata: { deletionTimestamp: "2026-01-01T00:00:00Z" } };
  const gone = new ApiError("GET", 404, { reason: "NotFound" });
  const forbidden = new ApiError("GET", 403, { reason: "Forbidden" });
  for (const [event, found, expected, namespace = { metadata: {} }] of [
    ["an eviction", deployment, false],
    ["an upgrade", objectsOf({ clusterApi: { maxDraining: 2 } }, { image: "b" }).deployment, false],
    ["a deleted Deployment", gone, true],
    ["a deletion in the foreground, as Pulumi's is", { ...deployment, ...DELETING }, true],
    ["a deleted Namespace", deployment, true, DELETING],
    ["no replicas", { ...deployment, spec: { ...deployment.spec, replicas: 0 } }, true],
    ["a spec for another Cluster", objectsOf({ cluster: "default/other" }).deployment, true],
    ["lost rights alone", forbidden, undefined],
  ]) {
    it(`${expected ? "removes" : "keeps"} the hooks after ${event}`, async () => {
      const sendOnce = async ({ path }) => {
        if (found instanceof Error) throw found;
        return path.includes("/deployments/") ? found : namespace;
      };
      const own = new OwnDeployment({ sendOnce, sleep: async () => undefined }, "node-rollout", SPEC.cluster);
      assert.equal(await own.isUninstalled(), expected);
    });
  }
});
