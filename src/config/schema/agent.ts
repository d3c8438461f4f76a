import type { z } from "zod";
import type { FieldError } from "../../lib/errors.ts";
import { section } from "./objects.ts";
import type { ParsedPool } from "./pool.ts";
import * as value from "./values.ts";

/** Hands the pool's rollouts to the agent in the cluster. */
export const agentSchema = section({
  wait: value.flag.default(true),
  /** How long the agent may be silent. */
  timeout: value.timeout.prefault("5m"),
});

export type AgentSpec = z.output<typeof agentSchema>;

/** What only the agent's own spec may hold. Left here, it would be ignored. */
export function agentFieldErrors({ agent, hooks, nova, controlPlane }: ParsedPool): FieldError[] {
  if (!agent) return [];
  const { endpoints = [], ca, cert, key } = controlPlane?.etcd ?? {};
  const isGiven = {
    hooks: Object.values(hooks).some((list) => list.length > 0),
    "nova.userData": nova?.userData !== undefined,
    "nova.secrets": Object.keys(nova?.secrets ?? {}).length > 0,
    "controlPlane.etcd": endpoints.length > 0 || (ca ?? cert ?? key) !== undefined,
  };
  return Object.entries(isGiven)
    .filter(([, given]) => given)
    .map(([path]) => ({
      path,
      message:
        "cannot be sent to the agent, which takes commands and secrets only from its own spec. " +
        `Move it to this pool's entry there${path === "controlPlane.etcd" ? ", and leave etcd: {} here" : ""}.`,
    }));
}
