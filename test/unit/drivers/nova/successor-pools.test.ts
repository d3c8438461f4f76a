import assert from "node:assert/strict";
import { parsePool } from "../../../../src/config/schema/pool.ts";
import { successorPoolOf } from "../../../../src/drivers/nova/successor-pools.ts";
import { node } from "../../../support/objects.ts";

const network = { id: "net", reference: "private", portSecurity: true };
const port = { network, portSecurity: true, securityGroups: [{ reference: "worker" }], allowedAddressPairs: [] };
const servers = ["a", "b"].map((id) => ({ server: { id, zone: id, metadata: {} }, ports: [port] }));

/** The last node is of another group. */
function successorOf(...fields) {
  const nodes = [...fields, {}].map((own, index) => node(`n${index}`, { serverId: "abc"[index], ...own }));
  return parsePool("workers", successorPoolOf(servers, { image: "ubuntu", flavor: "m1.large" }, nodes));
}

describe("the Nova pool that succeeds a node group", () => {
  it("gets the user's labels that all its nodes share, and none of Magnum's or an add-on's", () => {
    const own = { tier: "shop", "node-role.kubernetes.io/worker": "" };
    const labels = { ...own, "capi.stackhpc.com/node-group": "md", "nvidia.com/gpu.count": "1" };
    const { nodeLabels } = successorOf({ labels: { ...labels, rack: "1" } }, { labels: { ...labels, rack: "2" } });
    assert.deepEqual(nodeLabels, own);
  });

  it("gets their taints, zones and limit of pods", () => {
    const fields = { taints: [{ key: "gpu", effect: "NoSchedule" }], capacity: { pods: 250 }, providerId: "x" };
    const { size, taints, nova } = successorOf(fields, fields);
    assert.deepEqual([size, taints.map(({ key }) => key), nova.zones], [2, ["gpu"], ["a", "b"]]);
    assert.deepEqual(nova.kubeadm.kubeletExtraArgs, { "cloud-provider": "external", "max-pods": "250" });
  });

  it("waits for no cloud controller if its nodes show none", () => {
    const fields = { capacity: { pods: 110 }, providerId: undefined };
    assert.equal(successorOf(fields, fields).nova.kubeadm, undefined);
  });
});
