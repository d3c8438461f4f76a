import type { Server } from "../servers.ts";
import type { Manifest } from "./kinds.ts";
import { CSI_DRIVER, CSI_ZONE_KEY } from "./volumes.ts";

/** The host name that cloud-init would derive from the server's name. */
export const nodeNameOf = (server: Pick<Server, "name">): string =>
  server.name.toLowerCase().replaceAll(/[^a-z0-9.-]/g, "-");

export function readyCondition(status: string, reason: string, message: string): object {
  const now = new Date().toISOString();
  return { type: "Ready", status, reason, message, lastHeartbeatTime: now, lastTransitionTime: now };
}

export function nodeStatus(server: Server, version: string, withExtendedResources: boolean): object {
  const { flavor, behaviour } = server;
  const resources = {
    cpu: String(flavor.vcpus),
    memory: `${flavor.ramMiB}Mi`,
    "ephemeral-storage": "40Gi",
    pods: "110",
    ...(withExtendedResources && flavor.resources),
  };
  return {
    capacity: resources,
    allocatable: resources,
    addresses: [
      { type: "InternalIP", address: server.address },
      { type: "Hostname", address: nodeNameOf(server) },
    ],
    conditions: [
      behaviour.node === "not-ready"
        ? readyCondition("False", "KubeletNotReady", "container runtime network not ready: cni plugin not initialized")
        : readyCondition("True", "KubeletReady", "kubelet is posting ready status"),
      // Cluster API counts a Machine as available only once its Node has reported these.
      ...["MemoryPressure", "DiskPressure", "PIDPressure"].map((type) => ({
        ...readyCondition("False", `KubeletHasNo${type}`, ""),
        type,
      })),
    ],
    nodeInfo: {
      systemUUID: server.id,
      machineID: server.id.replaceAll("-", ""),
      kubeletVersion: behaviour.kubeletVersion ?? version,
      operatingSystem: "linux",
      architecture: "amd64",
      bootID: server.bootId,
      osImage: behaviour.osImage ?? "Sandbox Linux",
      kernelVersion: behaviour.kernelVersion ?? "6.1.0-sandbox",
    },
  };
}

/** The Node after the kubelet, the cloud controller and the CSI plugin have all updated it. */
export function nodeManifest(server: Server, status: object): Manifest<"Node"> {
  const name = nodeNameOf(server);
  const labels = {
    "kubernetes.io/hostname": name,
    "kubernetes.io/os": "linux",
    "kubernetes.io/arch": "amd64",
    "beta.kubernetes.io/os": "linux",
    "beta.kubernetes.io/arch": "amd64",
    "node.kubernetes.io/instance-type": server.flavor.name,
    "topology.kubernetes.io/zone": server.zone,
    [CSI_ZONE_KEY]: server.zone,
    ...server.nodeLabels,
  };
  const annotations = {
    "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    "csi.volume.kubernetes.io/nodeid": JSON.stringify({ [CSI_DRIVER]: server.id }),
  };
  const providerID = server.withoutProviderId ? undefined : (server.providerId ?? `openstack:///${server.id}`);
  const spec = { providerID, taints: server.nodeTaints };
  return { kind: "Node", metadata: { name, labels, annotations }, spec, status };
}

export function csiNodeManifest(server: Server, nodeUid: string): Manifest<"CSINode"> {
  const name = nodeNameOf(server);
  return {
    kind: "CSINode",
    metadata: { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid: nodeUid }] },
    spec: { drivers: [{ name: CSI_DRIVER, nodeID: server.id, topologyKeys: [CSI_ZONE_KEY] }] },
  };
}
