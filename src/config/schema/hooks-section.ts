import { z } from "zod";
import { balancerSchema, silenceSchema } from "./balancers-and-silences.ts";
import { expandBuiltInHooks } from "./expand-hooks.ts";
import { eventsShape, type Hooks } from "./hooks.ts";
import { section } from "./objects.ts";

/** The parsed value has a list for each event, and nothing else. */
export const hooksSchema = section({
  ...eventsShape,
  loadBalancers: z.array(balancerSchema).default([]).meta({
    description:
      "These [built-in hooks](configuration.md#loadbalancers) keep Octavia's members in step with the nodes.",
  }),
  silences: z.array(silenceSchema).default([]).meta({
    description:
      "These [built-in hooks](configuration.md#silences) silence a node in Alertmanager while it is out of service.",
  }),
})
  .transform((declared): Hooks => expandBuiltInHooks(declared))
  .meta({ objectType: { name: "Hooks", description: "Each event takes a list of hooks, which run in order." } });
