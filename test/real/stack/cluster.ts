/** A kubeadm cluster whose nodes are servers of the real cloud. */
import { isUsable, type Node } from "../../sandbox/cluster/kinds.ts";
import { until } from "../../sandbox/until.ts";
import type { RealCloud } from "./cloud/index.ts";
import { type ControlPlane, startControlPlane } from "./control-plane.ts";
import { emptyCluster } from "./empty.ts";
import { type Registry, startRegistry } from "./registry.ts";
import { uploadImage } from "./server-images.ts";

export const INGRESS_NODE = "ingress";
const BOOT_TIMEOUT_MS = 180_000;

export interface BootOptions {
  readonly portId?: string;
  readonly serverGroupId?: string;
}

export interface RealCluster extends ControlPlane {
  readonly cloud: RealCloud;
  readonly registry: Registry;
  /** The user data with which a server joins. */
  readonly userData: string;
  /** The address of a node outside every pool. It runs no pod, and its kube-proxy forwards the requests to NodePorts. */
  readonly ingressAddress: string;
  /** Boots a server without the product, and returns once its Node is Ready. */
  bootNode(name: string, imageId: string, options?: BootOptions): Promise<Node>;
  /** Removes every workload, and every server but the ingress node. */
  empty(): Promise<void>;
}

/** `kubeadm join` refuses while a rebuilt server's old Node still reads Ready, so the script tries again. */
const userDataOf = (joinCommand: string): string => `#!/bin/sh
until ${joinCommand} --ignore-preflight-errors=all; do sleep 2; done
`;

export async function startCluster(dir: string, startingCloud: Promise<RealCloud>): Promise<RealCluster> {
  const [cloud, controlPlane, registry] = await Promise.all([
    startingCloud,
    startControlPlane(`${dir}/control-plane`),
    startRegistry(`${dir}/registry`),
  ]);
  const { api } = controlPlane;
  const userData = userDataOf(controlPlane.joinCommand);
  const nodes = await api.watch("Node");

  async function bootNode(name: string, imageRef: string, { portId, serverGroupId }: BootOptions = {}): Promise<Node> {
    const networks = [portId === undefined ? { uuid: cloud.networkId } : { port: portId }];
    await cloud.member.call("nova", "POST /servers", {
      server: { name, imageRef, flavorRef: cloud.flavorId, networks, user_data: btoa(userData) },
      "os:scheduler_hints": { group: serverGroupId },
    });
    const readyNode = (): Node | undefined =>
      nodes.list().find((node) => node.metadata.name === name && isUsable(node));
    return until(`the Node ${name} to be Ready`, readyNode, BOOT_TIMEOUT_MS);
  }

  const ingress = await bootNode(INGRESS_NODE, await uploadImage(cloud.member, INGRESS_NODE));
  await api.patch("Node", ingress.metadata, { spec: { taints: [{ key: "ingress", effect: "NoSchedule" }] } });
  const ingressAddress = ingress.status?.addresses?.find(({ type }) => type === "InternalIP")?.address ?? "";
  const empty = (): Promise<void> => emptyCluster(api, cloud, INGRESS_NODE);
  return { ...controlPlane, cloud, registry, userData, ingressAddress, bootNode, empty };
}
