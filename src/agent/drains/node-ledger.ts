import type { z } from "zod";
import { removeConfigMapKey, setConfigMapKey, stateConfigMap } from "../../clients/kubernetes/state/config-maps.ts";
import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import { STATE_NAMESPACE } from "../../lib/state-namespace.ts";
import { RolloutError } from "../../lib/errors.ts";
import { parseStored } from "../../lib/versioned-json.ts";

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

  put(entry: Entry): Promise<void> {
    return setConfigMapKey(this.#api, this.#name, entry.node, JSON.stringify(entry));
  }

  remove({ node }: Entry): Promise<void> {
    return removeConfigMapKey(this.#api, this.#name, node);
  }

  #parse(node: string, text: string): Entry {
    const entry = parseStored(this.#schema, text);
    if (entry) return entry;
    throw new RolloutError(
      "StateCorrupted",
      `The entry ${node} of ConfigMap ${STATE_NAMESPACE}/${this.#name} cannot be read. Run the release that wrote it, or remove it.`,
    );
  }
}
