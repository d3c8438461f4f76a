// Servers and a node group declared with the real @pulumi/openstack, beside a pool.
import * as openstack from "@pulumi/openstack";
import * as pulumi from "@pulumi/pulumi";
import { DrainGuard, NodePool } from "pulumi-node-rollout";

const config = new pulumi.Config();
const clusterId = config.require("clusterId");
const guard = new DrainGuard("own", { kubeconfig: config.get("kubeconfig") });

for (const [slot, { guarded = true, deleteBeforeReplace, ...args }] of Object.entries(
  config.requireObject("servers"),
)) {
  const opts = { parent: guarded ? guard : undefined, deleteBeforeReplace };
  new openstack.compute.Instance(slot, { userData: "kubeadm join", ...args }, opts);
}
new openstack.containerinfra.NodeGroup("extra", { clusterId, name: "extra", nodeCount: 1 }, { parent: guard });
new NodePool("apps", { cluster: clusterId, adopt: "apps", image: "old", flavor: "m1.large", size: 1 });
