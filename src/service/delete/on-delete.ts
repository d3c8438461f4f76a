import { ConfigError, fieldErrorsOf, RolloutError } from "../../lib/errors.ts";
import type { ProgressObserver } from "../../engine/goal.ts";
import { type OnDelete, onDeleteSchema } from "../../config/schema/base-pool.ts";
import type { ProcessEnvironment } from "../requests.ts";

export const ON_DELETE_VARIABLE = "NODE_ROLLOUT_ON_DELETE";

/** A delete sees only the config of the last update, so the environment is the only way to override `onDelete`. */
export function chooseOnDelete(
  configured: OnDelete,
  env: ProcessEnvironment["env"],
  observer: ProgressObserver,
): OnDelete {
  const override = env[ON_DELETE_VARIABLE]?.trim();
  if (!override) return configured;
  const { data, error } = onDeleteSchema.safeParse(override);
  if (error)
    throw new RolloutError(
      "InvalidConfig",
      `${ON_DELETE_VARIABLE} ${error.issues.map(({ message }) => message).join(" ")}`,
    );
  if (data !== configured) {
    observer.notice(
      "warning",
      `${ON_DELETE_VARIABLE} changes onDelete from ${configured} to ${data}.`,
      "InvalidConfig",
    );
  }
  return data;
}

/** Refuses a delete that needs Kubernetes. `alternatives` names the variable's values that would let it go ahead. */
export function kubernetesRequiredError(
  kubernetesError: RolloutError,
  alternatives: string,
  onDelete: OnDelete = "drain",
): ConfigError {
  const message = `is ${onDelete}, which needs Kubernetes. If that cannot be reached again, set ${ON_DELETE_VARIABLE} to ${alternatives}.`;
  return new ConfigError([...fieldErrorsOf(kubernetesError), { path: "onDelete", message, reason: "DeletionBlocked" }]);
}
