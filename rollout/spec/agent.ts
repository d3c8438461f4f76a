import type { z } from "zod";
import { section } from "./objects.ts";
import * as value from "./values.ts";

/** Hands the pool's rollouts to the agent in the cluster. */
export const agentSchema = section({
  wait: value.flag.default(true),
});

export type AgentSpec = z.output<typeof agentSchema>;
