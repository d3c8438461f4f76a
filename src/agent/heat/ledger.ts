import { z } from "zod";
import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import { NodeLedger } from "../drains/node-ledger.ts";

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

/** This stores the disruptions under way, by node name. */
export class HeatLedger extends NodeLedger<NodeDisruption> {
  constructor(api: KubeClient) {
    super(api, LEDGER_NAME, disruptionSchema);
  }
}
