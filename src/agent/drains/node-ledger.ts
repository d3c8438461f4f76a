import type { z } from "zod";
import { removeConfigMapKey, stateConfigMap } from "../../clients/kubernetes/state/config-maps.ts";
import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import { ignoring, isNotFound } from "../../clients/kubernetes/http/errors.ts";
import { STATE_NAMESPACE } from "../../lib/state-namespace.ts";
import { RolloutError } from "../../lib/errors.ts";

/** This stores an entry for each node in a ConfigMap. The Nodes cannot hold them, as others may delete a Node. */
export class NodeLedger<Entry extends { readonly node: string }> {
  readonly #api: KubeClient;
  readonly #name: string;
  readonly #schema: z.ZodType<Entry>;

  constructor(api: KubeClient, name: string, schema: z.ZodType<Entry>) {
    this.#api = api;
    this.#name = name;
    this.#schema = schema;
  }

  async read(): Promise<Entry[]> {
    const data = (await stateConfigMap(this.#api, this.#name).read())?.data ?? {};
    return Object.entries(data).map(([node, text]) => this.#parse(node, text));
  }

  async put(entry: Entry): Promise<void> {
    const data = { [entry.node]: JSON.stringify(entry) };
    if (await stateConfigMap(this.#api, this.#name).patch({ data }).catch(ignoring(isNotFound))) return;
    const body = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: this.#name }, data };
    await stateConfigMap(this.#api, this.#name).create(body);
  }

  remove({ node }: Entry): Promise<void> {
    return removeConfigMapKey(this.#api, this.#name, node);
  }

  #parse(node: string, text: string): Entry {
    try {
      return this.#schema.parse(JSON.parse(text));
    } catch {
      throw new RolloutError(
        "StateCorrupted",
        `The entry ${node} of ConfigMap ${STATE_NAMESPACE}/${this.#name} cannot be read. Run the release that wrote it, or remove it.`,
      );
    }
  }
}
