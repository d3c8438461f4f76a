/** Finds where an API server serves a kind. Every user may read these documents. */
import { AsyncCache } from "../../lib/async-cache.ts";
import type { KubeClient } from "../kubernetes/http/client.ts";
import { hasCode, ignoring } from "../kubernetes/http/errors.ts";
import { CORE_GROUP, type Kind } from "./objects.ts";

const CORE_VERSIONS = ["v1beta2", "v1beta1"];

export interface ServedResource {
  readonly apiVersion: string;
  readonly plural: string;
}

interface ApiGroup {
  /** The newest comes first. */
  readonly versions: readonly { readonly version: string }[];
}

interface ResourceList {
  readonly resources: readonly { readonly name: string; readonly kind: string }[];
}

export class Discovery {
  readonly #api: KubeClient;
  readonly #groups = new AsyncCache<ApiGroup | undefined>();
  readonly #versions = new AsyncCache<ResourceList | undefined>();

  constructor(api: KubeClient) {
    this.#api = api;
  }

  /** All providers share one group, so its newest version need not have this kind. */
  async find({ group, kind }: Kind): Promise<ServedResource | undefined> {
    const served = await this.#groups.get(group, () => this.#read<ApiGroup>(group));
    for (const { version } of served?.versions ?? []) {
      if (group === CORE_GROUP && !CORE_VERSIONS.includes(version)) continue;
      const apiVersion = `${group}/${version}`;
      const list = await this.#versions.get(apiVersion, () => this.#read<ResourceList>(apiVersion));
      const resource = list?.resources.find((each) => each.kind === kind && !each.name.includes("/"));
      if (resource) return { apiVersion, plural: resource.name };
    }
    return undefined;
  }

  /** The API server answers for an unknown group with a plain 404, which has no Status. */
  #read<T>(path: string): Promise<T | undefined> {
    return this.#api.get<T>(`/apis/${path}`).catch(ignoring((error) => hasCode(error, 404)));
  }
}
