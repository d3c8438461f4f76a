import * as openstack from "@pulumi/openstack";
import * as pulumi from "@pulumi/pulumi";
import { DrainGuard, NodePool } from "pulumi-node-rollout";

const { Instance } = openstack.compute;
const { Cluster, NodeGroup } = openstack.containerinfra;

/** A component stands in for a resource of @pulumi/kubernetes, under its type token. */
function kubernetes(type, name, props) {
  new pulumi.ComponentResource(`kubernetes:${type}`, name, props).registerOutputs(props);
}

function declareSafe() {
  // Its id is unknown in a preview, which spares the pools a cloud.
  const cluster = new Cluster("quiet", { clusterTemplateId: "t" }, { protect: true, ignoreChanges: ["nodeCount"] });
  const pool = { cluster: cluster.id, image: "0f6e1c52-7d3a-4b8e-9c21-5a4f8e7d6c3b", flavor: "m1.large", size: 4 };
  const parent = new DrainGuard("own");
  new NodePool("sound", pool);
  new Instance("guarded", { userData: pulumi.interpolate`kubeadm join ${cluster.id}` }, { parent });
  new NodeGroup("guarded", { clusterId: cluster.id }, { parent });
  return { pool, unknown: cluster.id };
}

function declareUnsafe({ pool, unknown }) {
  const drainRules = [unknown, "skip"].map((action) => ({ namespace: "a", action }));
  const rollout = { onDrainTimeout: "force", drainRules, evictOwnerless: true, maxUnavailable: 3 };
  new NodePool("forced", { ...pool, image: "debian", onDelete: pulumi.secret("force"), rollout });
  new NodeGroup("bare", { clusterId: unknown });
  new Instance("tagged", { userData: unknown, tags: ["k8s"] });
  new Cluster("fighting", { clusterTemplateId: "t" });
  const labels = { app: "web" };
  kubernetes("apps/v1:Deployment", "web", { spec: { replicas: 2, template: { metadata: { labels } } } });
  kubernetes("policy/v1:PodDisruptionBudget", "all", { spec: { minAvailable: 2, selector: { matchLabels: labels } } });
  kubernetes("policy/v1:PodDisruptionBudget", "none", { spec: { maxUnavailable: 0 } });
}

const programs = {
  safe: declareSafe,
  unsafe: () => declareUnsafe(declareSafe()),
  // Only the update learns what this server is.
  late: () => new Instance("late", { userData: pulumi.interpolate`kubeadm join ${new Instance("first").id}` }),
};
programs[process.env.PROGRAM]();
