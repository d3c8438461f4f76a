import type { Cloud } from "../cloud/index.ts";

export interface NodeGroup {
  readonly uuid: string;
  readonly name: string;
  readonly role: string;
  readonly node_count: number;
  readonly min_node_count: number;
  readonly max_node_count: number | null;
  readonly node_addresses: readonly string[] | null;
}

type Catalog = readonly { type: string; endpoints: readonly { url: string }[] }[];

/** What a controller in the cluster asks of Magnum and Nova, through their APIs as any tenant would. */
export class Tenant {
  readonly #token: string;
  readonly #catalog: Catalog;
  readonly #cluster: string;

  static async logIn({ credentials }: Cloud, cluster: string): Promise<Tenant> {
    const { id, secret } = credentials.applicationCredential;
    const identity = { methods: ["application_credential"], application_credential: { id, secret } };
    const response = await fetch(`${credentials.authUrl}/auth/tokens`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ auth: { identity } }),
    });
    const { token } = (await response.json()) as { token: { catalog: Catalog } };
    return new Tenant(response.headers.get("x-subject-token") ?? "", token.catalog, cluster);
  }

  private constructor(token: string, catalog: Catalog, cluster: string) {
    this.#token = token;
    this.#catalog = catalog;
    this.#cluster = cluster;
  }

  cluster(): Promise<{ status: string; node_count: number }> {
    return this.#magnum("");
  }

  group(nameOrUuid: string): Promise<NodeGroup> {
    return this.#magnum(`/nodegroups/${nameOrUuid}`);
  }

  async groups(): Promise<NodeGroup[]> {
    const { nodegroups } = await this.#magnum<{ nodegroups: NodeGroup[] }>("/nodegroups");
    return Promise.all(nodegroups.map(({ uuid }) => this.group(uuid)));
  }

  async resize(group: string, count: number, remove: readonly string[] = []): Promise<void> {
    await this.#magnum("/actions/resize", { nodegroup: group, node_count: count, nodes_to_remove: remove });
  }

  async actOn(serverId: string, action: object): Promise<void> {
    await this.#call("compute", `/servers/${serverId}/action`, action);
  }

  #magnum<T>(path: string, body?: object): Promise<T> {
    const version = { "openstack-api-version": "container-infra latest" };
    return this.#call("container-infra", `/clusters/${this.#cluster}${path}`, body, version);
  }

  async #call<T>(service: string, path: string, body?: object, headers: Record<string, string> = {}): Promise<T> {
    const url = this.#catalog.find(({ type }) => type === service)?.endpoints[0]?.url;
    if (url === undefined) throw new Error(`The catalog has no ${service}.`);
    const response = await fetch(url + path, {
      method: body ? "POST" : "GET",
      headers: { "x-auth-token": this.#token, "content-type": "application/json", ...headers },
      body: body && JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${service} answered ${response.status} to ${path}: ${text}`);
    return (text ? JSON.parse(text) : undefined) as T;
  }
}
