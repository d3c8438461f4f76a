import { z } from "zod";
import { removeConfigMapKey, stateConfigMap } from "../../clients/kubernetes/state/config-maps.ts";
import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import { ignoring, isNotFound } from "../../clients/kubernetes/http/errors.ts";
import { STATE_NAMESPACE } from "../../lib/state-namespace.ts";
import { RolloutError } from "../../lib/errors.ts";

/** The name has a dot, so it cannot clash with the name of a pool's journal. */
export const LEDGER_NAME = "node-rollout.heat";

/** A stored format: a later release must read whatever an earlier one wrote. */
const disruptionSchema = z.object({
  version: z.literal(1),
  serverId: z.string(),
  node: z.string(),
  master: z.boolean(),
  stack: z.object({ name: z.string(), id: z.string() }),
  resource: z.string(),
  /** This is the state of the server and its Node before the hook was cleared. */
  before: z.object({
    bootId: z.string().optional(),
    imageId: z.string().optional(),
    updatedTime: z.string().optional(),
    off: z.boolean(),
    /** The ids of the DaemonSets that worked on no node, which the node's return does not wait for. */
    brokenDaemonSets: z.array(z.string()).optional(),
  }),
  restarts: z.boolean(),
  /** The resource whose update does the work, if it is not the server. `before.updatedTime` is then its time. */
  by: z.string().optional(),
  /** The software deployments that may run on it, each with its time from before. Absent if they are not known. */
  deployments: z.record(z.string(), z.string().nullable()).optional(),
});

/** A node from the start of its drain until it is back, or gone. */
export type NodeDisruption = Readonly<z.output<typeof disruptionSchema>>;

function parseDisruption(node: string, text: string): NodeDisruption {
  try {
    return disruptionSchema.parse(JSON.parse(text));
  } catch {
    throw new RolloutError(
      "StateCorrupted",
      `The entry ${node} of ConfigMap ${STATE_NAMESPACE}/${LEDGER_NAME} cannot be read. Run the release that wrote it, or remove it.`,
    );
  }
}

/**
 * This stores the disruptions under way, by node name. The Nodes cannot hold them, as a cloud controller may delete a
 * Node.
 */
export class HeatLedger {
  readonly #api: KubeClient;

  constructor(api: KubeClient) {
    this.#api = api;
  }

  async read(): Promise<NodeDisruption[]> {
    const data = (await stateConfigMap(this.#api, LEDGER_NAME).read())?.data ?? {};
    return Object.entries(data).map(([node, text]) => parseDisruption(node, text));
  }

  async put(disruption: NodeDisruption): Promise<void> {
    const data = { [disruption.node]: JSON.stringify(disruption) };
    if (await stateConfigMap(this.#api, LEDGER_NAME).patch({ data }).catch(ignoring(isNotFound))) return;
    const body = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: LEDGER_NAME }, data };
    await stateConfigMap(this.#api, LEDGER_NAME).create(body);
  }

  remove({ node }: NodeDisruption): Promise<void> {
    return removeConfigMapKey(this.#api, LEDGER_NAME, node);
  }
}
