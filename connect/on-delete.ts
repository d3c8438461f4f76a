import { RolloutError } from "../rollout/errors.ts";
import { type OnDelete, onDeleteSchema } from "../rollout/spec/pool.ts";
import type { PoolRequest } from "./request.ts";

export const ON_DELETE_VARIABLE = "NODE_ROLLOUT_ON_DELETE";

/** A delete sees only the config of the last update, so the environment is the one way to change its mind. */
export function chooseOnDelete({ spec, env }: Pick<PoolRequest, "spec" | "env">): OnDelete {
  const override = env[ON_DELETE_VARIABLE]?.trim();
  if (!override) return spec.onDelete;
  const { data, error } = onDeleteSchema.safeParse(override);
  if (error) throw new RolloutError(`${ON_DELETE_VARIABLE} ${error.issues.map(({ message }) => message).join(" ")}`);
  return data;
}
