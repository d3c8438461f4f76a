import { setTimeout as delay } from "node:timers/promises";
import type { Sandbox } from "../../sandbox/index.ts";

const POLL_MS = 200;

interface Login {
  readonly token: { readonly catalog: { type: string; endpoints: { url: string }[] }[] };
}

async function send(url: string, headers: Record<string, string>, body?: object): Promise<Response> {
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", ...headers },
    body: body && JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${await response.text()}`);
  return response;
}

/** The baselines' calls to Magnum. The `openstack` command would cost them a start of Python for each. */
export class Magnum {
  readonly #clusterUrl: string;
  readonly #headers: Record<string, string>;

  private constructor(clusterUrl: string, token: string) {
    this.#clusterUrl = clusterUrl;
    this.#headers = { "x-auth-token": token, "openstack-api-version": "container-infra 1.10" };
  }

  static async logIn({ cloud }: Sandbox, clusterId: string): Promise<Magnum> {
    const { authUrl, applicationCredential } = cloud.credentials;
    const { id, secret } = applicationCredential;
    const identity = { methods: ["application_credential"], application_credential: { id, secret } };
    const response = await send(`${authUrl}/auth/tokens`, {}, { auth: { identity } });
    const { token } = (await response.json()) as Login;
    const url = token.catalog.find(({ type }) => type === "container-infra")?.endpoints[0]?.url;
    if (url === undefined) throw new Error("Keystone's catalog has no Magnum.");
    const magnum = new Magnum(`${url}/clusters/${clusterId}`, response.headers.get("x-subject-token") ?? "");
    await magnum.#untilIdle();
    return magnum;
  }

  async createGroup(name: string, count: number, { image, flavor }: { image: string; flavor: string }): Promise<void> {
    await this.#post("nodegroups", { name, node_count: count, image_id: image, flavor_id: flavor });
  }

  async resize(group: string, count: number, remove?: readonly string[]): Promise<void> {
    await this.#post("actions/resize", { nodegroup: group, node_count: count, nodes_to_remove: remove }, group);
  }

  async #post(path: string, body: object, group?: string): Promise<void> {
    if (group !== undefined) await this.#untilIdle(`/nodegroups/${group}`);
    await (await send(`${this.#clusterUrl}/${path}`, this.#headers, body)).text();
  }

  /** Magnum drops a change to a group that is still busy with the last one. */
  async #untilIdle(path = ""): Promise<void> {
    for (;;) {
      const { status } = (await (await send(this.#clusterUrl + path, this.#headers)).json()) as { status: string };
      if (status.endsWith("_COMPLETE")) return;
      if (!status.endsWith("_IN_PROGRESS")) throw new Error(`${this.#clusterUrl}${path} is ${status}.`);
      await delay(POLL_MS);
    }
  }
}
