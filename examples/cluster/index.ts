/** A network, a Magnum cluster and a load balancer, whose outputs feed a NodePool. README.md lists the config. */
import * as openstack from "@pulumi/openstack";
import * as pulumi from "@pulumi/pulumi";
import { type HookArgs, NodePool } from "pulumi-node-rollout";

/** The NodePort of the cluster's ingress controller. */
const INGRESS_PORT = 30080;

const config = new pulumi.Config();
const externalNetworkId = config.require("externalNetworkId");
const flavor = config.get("flavor") ?? "m1.large";
const distro = config.get("distro") ?? "fedora-coreos";

const network = new openstack.networking.Network("nodes");
const subnet = new openstack.networking.Subnet("nodes", { networkId: network.id, cidr: "10.20.0.0/22" });
const router = new openstack.networking.Router("nodes", { externalNetworkId });
const uplink = new openstack.networking.RouterInterface("nodes", { routerId: router.id, subnetId: subnet.id });

const imageFrom = (name: string, imageSourceUrl: string): openstack.images.Image =>
  new openstack.images.Image(name, {
    imageSourceUrl,
    containerFormat: "bare",
    diskFormat: "qcow2",
    properties: { os_distro: distro },
  });

// Two images, so that a new one for the workers leaves the template, and with it the control plane, alone.
const controlPlaneImage = imageFrom("control-plane", config.require("controlPlaneImageUrl"));
const workerImage = imageFrom("workers", config.require("workerImageUrl"));

const template = new openstack.containerinfra.ClusterTemplate("cluster", {
  coe: "kubernetes",
  image: controlPlaneImage.id,
  flavor,
  masterFlavor: flavor,
  masterLbEnabled: true,
  networkDriver: "calico",
  externalNetworkId,
});

const cluster = new openstack.containerinfra.Cluster(
  "cluster",
  {
    clusterTemplateId: template.id,
    fixedNetwork: network.id,
    fixedSubnet: subnet.id,
    masterCount: 3,
    // Every worker belongs to the pool.
    nodeCount: 0,
  },
  { dependsOn: uplink, ignoreChanges: ["nodeCount"], protect: true },
);

const balancer = new openstack.loadbalancer.LoadBalancer("ingress", { vipSubnetId: subnet.id });
const listener = new openstack.loadbalancer.Listener("ingress", {
  loadbalancerId: balancer.id,
  protocol: "TCP",
  protocolPort: 80,
});
const backends = new openstack.loadbalancer.Pool("ingress", {
  listenerId: listener.id,
  protocol: "TCP",
  lbMethod: "ROUND_ROBIN",
});
new openstack.loadbalancer.Monitor("ingress", {
  poolId: backends.id,
  type: "TCP",
  delay: 5,
  timeout: 3,
  maxRetries: 2,
});

const rotation = (direction: "in" | "out"): HookArgs => ({
  run: ["node", "rotation.ts", direction],
  env: { BALANCER_POOL_ID: backends.id, SUBNET_ID: subnet.id, NODE_PORT: String(INGRESS_PORT) },
  // Octavia refuses a change while it is busy with another.
  retries: 6,
});

const workers = new NodePool("workers", {
  cluster: cluster.id,
  kubeconfig: cluster.kubeconfig.apply((kubeconfig) => kubeconfig.raw_config ?? ""),
  image: workerImage.id,
  flavor,
  size: config.getNumber("size") ?? 3,
  hooks: { nodeInService: [rotation("in")], preDrain: [rotation("out")], nodeRestored: [rotation("in")] },
});

export const clusterId = cluster.id;
export const ingressAddress = balancer.vipAddress;
export const { generation, nodes } = workers;
