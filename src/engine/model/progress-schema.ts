import { z } from "zod";
import type { Reason } from "../../lib/reasons.ts";
import type { Progress } from "../goal.ts";

/** The Lease and the agent's reports store progress in this format. */
export const progressSchema = z.object({
  // A later release may know more phases.
  phase: z.custom<Progress["phase"]>((phase) => typeof phase === "string"),
  rollingBack: z.boolean(),
  newNodes: z.object({ proven: z.number(), total: z.number() }),
  oldNodes: z.object({ drained: z.number(), removed: z.number(), total: z.number() }),
  podsLeft: z.number(),
  waitingFor: z.array(z.string()).readonly(),
  // An earlier release stores no codes, and a later one may know more of them.
  waitReasons: z
    .array(z.custom<Reason>((reason) => typeof reason === "string"))
    .readonly()
    .optional(),
});
