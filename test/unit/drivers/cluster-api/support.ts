import { marksOf } from "../../../../src/drivers/cluster-api/marks.ts";

export const IMAGE = "0b5c7a52-3c1e-4f0a-9d57-6f1f4c2a8e11";

export const resource = (kind, name, spec, metadata = {}) => ({
  apiVersion: `${kind.startsWith("Kubeadm") ? "bootstrap" : "infrastructure"}.cluster.x-k8s.io/v1beta2`,
  kind,
  metadata: { name, uid: `uid-${name}`, resourceVersion: "1", ...metadata },
  spec,
});

export const infrastructure = (spec = { image: { id: IMAGE }, flavor: { filter: { name: "m1.large" } } }) =>
  resource("OpenStackMachineTemplate", "md-0", { template: { spec } });

export const bootstrap = (nodeRegistration = {}, metadata = {}) =>
  resource(
    "KubeadmConfigTemplate",
    "md-0",
    { template: { spec: { joinConfiguration: { nodeRegistration } } } },
    metadata,
  );

export function machine(name, { set = "set-1", metadata = {}, status = {}, spec = {}, own = undefined } = {}) {
  const ownerReferences = [{ kind: "MachineSet", uid: set }];
  const joined = { nodeRef: { name }, ...status };
  return {
    raw: {
      ...resource("Machine", name, { providerID: `openstack:///${name}`, ...spec }, { ownerReferences, ...metadata }),
      status: joined,
    },
    infrastructure: own,
  };
}

export function deployment({ name = "md-0", metadata = {}, spec = {}, labels = {}, machines = [], ...templates } = {}) {
  const reference = (kind) => ({ apiGroup: "any", kind, name: "md-0" });
  const template = {
    metadata: { labels },
    spec: {
      version: "v1.34.3",
      infrastructureRef: reference("OpenStackMachineTemplate"),
      bootstrap: { configRef: reference("KubeadmConfigTemplate") },
    },
  };
  const whole = { clusterName: "prod", replicas: machines.length, selector: {}, template, ...spec };
  const raw = resource("MachineDeployment", name, whole, metadata);
  return {
    raw,
    ...marksOf("prod", raw),
    infrastructure: infrastructure(),
    bootstrap: bootstrap(),
    machines,
    ...templates,
  };
}

export const objects = (deployments, { cluster = {}, machines = [] } = {}) => ({
  cluster: resource("Cluster", "prod", cluster),
  deployments,
  machines: [...machines, ...deployments.flatMap((each) => each.machines)],
});
