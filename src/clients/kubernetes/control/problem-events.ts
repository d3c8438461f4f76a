/** Publishes a pool's problems as Warning Events on its journal's ConfigMap, with the reason code as their reason. */
import { randomUUID } from "node:crypto";
import type { RolloutProblem } from "../../../engine/goal.ts";
import type { EventRecorder } from "../../../engine/ports.ts";
import { sleep } from "../../../lib/clock.ts";
import { monotonicClock } from "../../../lib/system-clock.ts";
import { findLikelySecrets, maskSecrets } from "../../../lib/secret-masking.ts";
import type { KubeClient } from "../http/client.ts";
import { isForbidden } from "../http/errors.ts";
import { pathOf } from "../http/paths.ts";
import { STATE_NAMESPACE } from "../../../lib/state-namespace.ts";

/** The end of a rollout waits no longer than this for the API server to take an Event. */
const SEND_TIMEOUT_MS = 2000;
const MAX_MESSAGE_LENGTH = 1024;

const HEADLINES: Readonly<Record<RolloutProblem["kind"], string>> = {
  blocked: "waits for",
  refused: "was refused:",
  rollback: "rolls back:",
  failed: "has stopped:",
};

function eventMessageOf(pool: string, { kind, reason, message }: RolloutProblem): string {
  // An unexpected exception can quote any input, so its text stays in the runner's own log.
  const detail = reason === "InternalError" ? "The runner's log has the error." : message;
  const masked = maskSecrets(detail, findLikelySecrets(detail));
  return `The rollout of pool ${pool} ${HEADLINES[kind]} ${masked}`.slice(0, MAX_MESSAGE_LENGTH);
}

/** An Event is sent once and never retried, and a failure to send it is ignored. */
export class ProblemEventRecorder implements EventRecorder {
  readonly #api: KubeClient;
  readonly #identity: string;
  #isForbidden = false;

  constructor(api: KubeClient, identity: string) {
    this.#api = api;
    this.#identity = identity;
  }

  async onProblem(pool: string, problem: RolloutProblem): Promise<void> {
    if (this.#isForbidden) return;
    const now = new Date().toISOString();
    const body = {
      metadata: { name: `node-rollout.${randomUUID()}` },
      involvedObject: { apiVersion: "v1", kind: "ConfigMap", namespace: STATE_NAMESPACE, name: `node-rollout-${pool}` },
      type: "Warning",
      reason: problem.reason,
      message: eventMessageOf(pool, problem),
      source: { component: "node-rollout", host: this.#identity },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    const answered = new AbortController();
    void this.#api
      .sendOnce({ method: "POST", path: pathOf("events", { namespace: STATE_NAMESPACE }), body })
      .catch((error: unknown) => (this.#isForbidden ||= isForbidden(error)))
      .finally(() => answered.abort());
    await sleep(monotonicClock, SEND_TIMEOUT_MS, answered.signal);
  }
}
