import { type Api, ignoring } from "../cluster/api.ts";
import type { Stored } from "../cluster/kinds.ts";
import type { ServerRequest } from "../servers.ts";
import { type ApiVersion, BOOTSTRAP_GROUP, INFRASTRUCTURE_GROUP } from "./definitions.ts";

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason?: string;
}

interface IdOrName {
  readonly id?: string;
  readonly filter?: { readonly name: string };
}

/** The fields that the sandbox reads, of any kind. */
export interface Resource extends Stored {
  readonly kind: string;
  readonly spec?: {
    readonly replicas?: number;
    readonly template?: Pick<Resource, "spec">;
    readonly providerID?: string;
    readonly failureDomain?: string;
    readonly bootstrap?: { readonly dataSecretName?: string; readonly configRef?: { readonly name: string } };
    readonly image?: IdOrName;
    readonly flavor?: string | IdOrName;
    readonly flavorID?: string;
    readonly os?: { readonly image: string };
    readonly joinConfiguration?: {
      readonly nodeRegistration?: {
        readonly kubeletExtraArgs?: Record<string, string> | { readonly name: string; readonly value: string }[];
        readonly taints?: ServerRequest["nodeTaints"];
      };
    };
  };
  readonly status?: {
    readonly phase?: string;
    readonly dataSecretName?: string;
    readonly addresses?: readonly object[];
    readonly conditions?: readonly Condition[];
  };
}

function groupOf(kind: string): string {
  if (kind.startsWith("Kubeadm")) return BOOTSTRAP_GROUP;
  return /^(OpenStack|Rack)/.test(kind) ? INFRASTRUCTURE_GROUP : "cluster.x-k8s.io";
}

/** The objects of Cluster API and its providers in one namespace. */
export class Objects {
  readonly api: Api;
  readonly version: ApiVersion;
  readonly namespace: string;

  constructor(api: Api, version: ApiVersion, namespace: string) {
    this.api = api;
    this.version = version;
    this.namespace = namespace;
  }

  reference(kind: string, name: string): object {
    const group = groupOf(kind);
    return { kind, name, ...(this.version === "v1beta2" ? { apiGroup: group } : { apiVersion: `${group}/v1beta1` }) };
  }

  async list(kind: string): Promise<Resource[]> {
    return (await this.api.request<{ items: Resource[] }>("GET", this.#pathOf(kind))).items;
  }

  async names(kind: string): Promise<string[]> {
    return (await this.list(kind)).map(({ metadata }) => metadata.name).sort();
  }

  get(kind: string, name: string): Promise<Resource | undefined> {
    return this.api.request<Resource>("GET", this.#pathOf(kind, name)).catch(ignoring(404));
  }

  create(kind: string, manifest: object): Promise<Resource> {
    const apiVersion = `${groupOf(kind)}/${this.version}`;
    return this.api.request("POST", this.#pathOf(kind), { apiVersion, kind, ...manifest });
  }

  /** A JSON merge patch. */
  patch(kind: string, name: string, patch: object): Promise<Resource> {
    return this.api.request("PATCH", this.#pathOf(kind, name), patch, "application/merge-patch+json");
  }

  patchStatus(kind: string, name: string, status: object): Promise<Resource> {
    return this.patch(kind, `${name}/status`, { status });
  }

  async delete(kind: string, name: string): Promise<void> {
    await this.api.request("DELETE", this.#pathOf(kind, name), {}).catch(ignoring(404));
  }

  #pathOf(kind: string, name?: string): string {
    const collection = `/apis/${groupOf(kind)}/${this.version}/namespaces/${this.namespace}/${kind.toLowerCase()}s`;
    return name === undefined ? collection : `${collection}/${name}`;
  }
}
