import { z } from "zod";
import type { KubeClient } from "../../clients/kubernetes/http/client.ts";
import { NodeLedger } from "../drains/node-ledger.ts";

/** The name has a dot, so it cannot clash with the name of a pool's journal. */
const LEDGER_NAME = "node-rollout.cluster-api";

/** A stored format: a later release must read whatever an earlier one wrote. */
const entrySchema = z.object({ version: z.literal(1), machineUid: z.string(), serverId: z.string(), node: z.string() });

/** A Machine from the start of its drain until it is gone. A drain that is cut short leaves a journal to remove. */
export type DrainedMachine = Readonly<z.output<typeof entrySchema>>;

export const machineLedger = (api: KubeClient): NodeLedger<DrainedMachine> =>
  new NodeLedger(api, LEDGER_NAME, entrySchema);
