/** Finds the reasons why a new or rebuilt server could not join the cluster, before any server is changed. */
import type { FieldError } from "../../lib/errors.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Node } from "../../engine/model/cluster.ts";
import type { NovaSpec } from "./schema.ts";
import type { NovaPoolSpec } from "./schema.ts";
import { fillSecrets } from "./user-data.ts";

/** The data of ConfigMap kube-public/cluster-info. */
export type ClusterInfo = Readonly<Record<string, string>>;

const BOOTSTRAP_TOKEN = /(?<![\w.-])([a-z0-9]{6})\.[a-z0-9]{16}(?![\w.-])/g;
const TOKEN_DISCOVERY = /--discovery-token|bootstrapToken:/;
const NODE_PASSWORD = "/etc/rancher/node/password";

/** Returns the ids of the tokens that the user data gives kubeadm to discover the cluster. */
export function discoveryTokenIds({ userData = "", secrets }: NovaSpec): string[] {
  const text = fillSecrets(userData, secrets);
  return TOKEN_DISCOVERY.test(text) ? [...text.matchAll(BOOTSTRAP_TOKEN)].map(([, id = ""]) => id) : [];
}

/**
 * The cluster signs its cluster-info with every token that is valid, and `kubeadm join` fails without that signature:
 * https://kubernetes.io/docs/reference/access-authn-authz/bootstrap-tokens/#configmap-signing
 */
export function bootstrapTokenErrors(nova: NovaSpec, info: ClusterInfo): FieldError[] {
  const ids = discoveryTokenIds(nova);
  if (ids.length === 0 || ids.some((id) => Object.hasOwn(info, `jws-kubeconfig-${id}`))) return [];
  const message =
    "has a kubeadm token that has expired or is another cluster's, so no server could join with it. " +
    'Run "kubeadm token create", and set the secret in nova.secrets.';
  return [{ path: "nova.userData", message, reason: "NodeNotRegistered" }];
}

export interface RebuildCheckInput {
  readonly spec: NovaPoolSpec;
  readonly nova: NovaSpec;
  /** The servers that are to be rebuilt. */
  readonly servers: readonly Member[];
  readonly adoptedIds: readonly string[];
  readonly nodes: readonly Node[];
  /** What the cloud's Nova can do in a rebuild. */
  readonly can: { readonly replaceUserData: boolean; readonly reimageVolumes: boolean };
}

/** Returns why a rebuilt server would not run the pool's current user data. */
function staleUserDataReason({ nova, servers, adoptedIds, can }: RebuildCheckInput): string | undefined {
  const adopted = servers.find(({ id }) => adoptedIds.includes(id));
  if (adopted && nova.userData === undefined && !nova.join) {
    return `the pool has no nova.userData, so the adopted server ${adopted.name} would run what it first joined with`;
  }
  if (can.replaceUserData || (!adopted && !nova.join && Object.keys(nova.secrets).length === 0)) return undefined;
  return "this cloud's Nova lacks microversion 2.57, so a server would run the user data that it first joined with";
}

/** k3s and RKE2 turn away a node whose password has changed: https://docs.k3s.io/architecture#node-password-secrets */
function nodeLosingPassword({ spec: { hooks }, nova, servers, nodes }: RebuildCheckInput): string | undefined {
  const node = nodes.find(
    ({ serverId, kubeletVersion }) => /\+(k3s|rke2)/.test(kubeletVersion) && servers.some(({ id }) => id === serverId),
  );
  const isProvidedFor = nova.userData?.includes(NODE_PASSWORD) === true || hooks.postDrain.length > 0;
  return node && !isProvidedFor ? node.name : undefined;
}

export function rebuildErrors(rebuild: RebuildCheckInput): FieldError[] {
  const [stale, locked] = [staleUserDataReason(rebuild), nodeLosingPassword(rebuild)];
  const reasons = [
    stale && `${stale}, whose token may have expired. Remove inPlace to boot new servers, or set the method to hook.`,
    rebuild.nova.bootVolume &&
      !rebuild.can.reimageVolumes &&
      "the servers boot from volumes, and this cloud's Nova lacks microversion 2.93. Remove inPlace, or set the method to hook.",
    locked &&
      `node ${locked} would lose its node password, and be turned away. Have nova.userData write ${NODE_PASSWORD}, ` +
        "or delete the node's password Secret in a postDrain hook.",
  ];
  return reasons.flatMap((reason) =>
    reason ? { path: "inPlace.method", message: `cannot be rebuild: ${reason}`, reason: "RebuildNotPossible" } : [],
  );
}

/** A run that loses its API server can neither finish nor roll back. */
export function apiServerErrors(url: string, leaving: readonly Member[]): FieldError[] {
  const host = URL.parse(url)?.hostname.replace(/^\[|\]$/g, "") ?? "";
  const server = leaving.find(({ name, addresses = [] }) => [name.toLowerCase(), ...addresses].includes(host));
  if (!server) return [];
  const message =
    `it reaches the API server at ${host}, which is server ${server.name} and goes in this change. ` +
    "Use a load balancer or a virtual address, for the cluster's nodes too.";
  return [{ path: "kubeconfig", message, reason: "ControlPlaneAtRisk" }];
}
