import type { z } from "zod";
import type { FieldError } from "../../lib/errors.ts";
import { section } from "./objects.ts";
import type { EtcdSpec } from "./control-plane.ts";
import * as value from "./values.ts";

export const agentSchema = section({
  wait: value.flag.default(true).meta({
    description: "With `false`, the update returns once the agent has begun the rollout. A delete always waits.",
  }),
  timeout: value.timeout.prefault("5m").meta({ description: "The update fails if the agent is silent for this long." }),
}).meta({
  objectType: {
    name: "PoolAgent",
    description:
      "The agent in the cluster runs the pool's rollouts. The pool's hooks, user data and keys go in the agent's spec.",
  },
});

export type AgentSpec = z.output<typeof agentSchema>;

interface AgentPool {
  readonly agent?: AgentSpec | undefined;
  readonly hooks: Readonly<Record<string, readonly unknown[]>>;
  readonly controlPlane?: { readonly etcd?: EtcdSpec | undefined } | undefined;
}

/** An empty map counts as absent, because it is the default of a map of secrets. */
function hasValueAt(settings: unknown, [key, ...rest]: readonly string[]): boolean {
  if (typeof settings !== "object" || settings === null) return key === undefined && settings !== undefined;
  return key === undefined ? Object.keys(settings).length > 0 : hasValueAt(Reflect.get(settings, key), rest);
}

/** Finds the keys that only the agent's own spec may hold. The agent would ignore them here. */
export function agentFieldErrors(pool: AgentPool, secretPaths: readonly (readonly string[])[]): FieldError[] {
  const { agent, hooks, controlPlane } = pool;
  if (!agent) return [];
  const { endpoints = [], ca, cert, key } = controlPlane?.etcd ?? {};
  const isGiven = {
    hooks: Object.values(hooks).some((list) => list.length > 0),
    ...Object.fromEntries(secretPaths.map((path) => [path.join("."), hasValueAt(pool, path)])),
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
