/** A client for a management cluster. It serves Cluster API's own kinds and those of any provider alike. */
import type { ClusterAccess } from "../../config/cluster-access.ts";
import type { Env } from "../../lib/env.ts";
import { ConfigError, type FieldError } from "../../lib/errors.ts";
import { KubeClient } from "../kubernetes/http/client.ts";
import { ignoring, isConflict } from "../kubernetes/http/errors.ts";
import { Transport } from "../kubernetes/http/transport.ts";
import { loadKubeconfig } from "../kubernetes/kubeconfig/load.ts";
import { restConfigOf } from "../kubernetes/kubeconfig/rest-config.ts";
import type { Deletable, Patchable } from "../kubernetes/objects.ts";
import { Discovery, type ServedResource } from "./discovery.ts";
import type { Kind } from "./objects.ts";

const MANAGEMENT_KUBECONFIG_VARIABLE = "NODE_ROLLOUT_MANAGEMENT_KUBECONFIG";

const OWN_KEYS: Readonly<Record<string, string>> = { kubeconfig: "managementKubeconfig", context: "managementContext" };

/** The Kubernetes client's errors name the keys of the workload cluster. */
function throwUnderOwnKeys(error: unknown): never {
  if (!(error instanceof ConfigError)) throw error;
  const renamed = (each: FieldError): FieldError => ({ ...each, path: OWN_KEYS[each.path] ?? each.path });
  throw new ConfigError(error.fieldErrors.map(renamed));
}

export class ManagementClient {
  /** The API server's URL. */
  readonly server: string;
  /** The namespace of the kubeconfig's context. */
  readonly defaultNamespace: string;
  readonly #api: KubeClient;
  readonly #discovery: Discovery;

  constructor(api: KubeClient, server: string, defaultNamespace: string) {
    this.#api = api;
    this.server = server;
    this.defaultNamespace = defaultNamespace;
    this.#discovery = new Discovery(api);
  }

  /** Throws a ConfigError if this cluster does not have the kind. */
  async resourceOf(kind: Kind): Promise<ServedResource> {
    const resource = await this.#discovery.find(kind).catch(throwUnderOwnKeys);
    if (resource) return resource;
    const message =
      `leads to ${this.server}, which has no ${kind.kind} of ${kind.group}. Give the kubeconfig of the management ` +
      `cluster, here or in ${MANAGEMENT_KUBECONFIG_VARIABLE}. It needs Cluster API v1beta1 or v1beta2.`;
    throw new ConfigError([{ path: "managementKubeconfig", message, reason: "ClusterMismatch" }]);
  }

  async list<Raw>(kind: Kind, namespace: string, labelSelector: string): Promise<Raw[]> {
    return (await this.#api.list(await this.#pathOf(kind, namespace), (raw: Raw) => raw, { labelSelector })).items;
  }

  /** An object of that name that is there already counts as success. */
  async create(kind: Kind, namespace: string, manifest: object): Promise<void> {
    const body = { ...manifest, apiVersion: (await this.resourceOf(kind)).apiVersion, kind: kind.kind };
    const path = await this.#pathOf(kind, namespace);
    await this.#api.send({ method: "POST", path, body }).catch(ignoring(isConflict));
  }

  object<Raw>(kind: Kind, namespace: string, name: string): Patchable<Raw> & Deletable {
    const pathOf = async (): Promise<string> => `${await this.#pathOf(kind, namespace)}/${encodeURIComponent(name)}`;
    return {
      description: `${kind.kind} ${namespace}/${name}`,
      read: async () => this.#api.get<Raw>(await pathOf()),
      patch: async (body) => this.#api.send<Raw>({ method: "PATCH", path: await pathOf(), body }),
      delete: async (body) => this.#api.send({ method: "DELETE", path: await pathOf(), body }),
    };
  }

  /** Asks the API server whether this user has a right. */
  async may(verb: string, kind: Kind, namespace: string): Promise<boolean> {
    const resourceAttributes = { verb, namespace, group: kind.group, resource: (await this.resourceOf(kind)).plural };
    const { status } = await this.#api.send<{ status: { allowed: boolean } }>({
      method: "POST",
      path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
      body: { spec: { resourceAttributes } },
    });
    return status.allowed;
  }

  close(): Promise<void> {
    return this.#api.transport.close();
  }

  async #pathOf(kind: Kind, namespace: string): Promise<string> {
    const { apiVersion, plural } = await this.resourceOf(kind);
    return `/apis/${apiVersion}/namespaces/${encodeURIComponent(namespace)}/${plural}`;
  }
}

/** Reads and checks the kubeconfig. Nothing is sent until the client is used. */
export function connectManagementCluster(
  { access, env }: { readonly access: ClusterAccess; readonly env: Env },
  signal: AbortSignal,
): Promise<ManagementClient> {
  return new Promise<ManagementClient>((resolve) => {
    const given = [access.managementKubeconfig, env[MANAGEMENT_KUBECONFIG_VARIABLE]].find(Boolean);
    const config = restConfigOf(loadKubeconfig(given, env), access.managementContext, env);
    resolve(new ManagementClient(new KubeClient(new Transport(config, env), signal), config.server, config.namespace));
  }).catch(throwUnderOwnKeys);
}
