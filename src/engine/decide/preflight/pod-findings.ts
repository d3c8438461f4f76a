import type { FieldError, Problem } from "../../../lib/errors.ts";
import type { Reason } from "../../../lib/reasons.ts";
import type { Pod } from "../../model/cluster.ts";
import { podId, workloadIdOf } from "../../model/pods.ts";
import { formatList } from "../../../lib/text.ts";

const MAX_ERRORS = 10;

/**
 * Collects the errors and warnings of the pod checks. A workload is named once, however many of its pods have the
 * problem.
 */
export class PodFindings {
  readonly #errors = new Map<string, FieldError>();
  readonly #warnings = new Map<string, { reason: Reason; ids: Set<string> }>();

  /** `text` completes "pod … cannot be moved:". */
  refuse(pod: Pod, reason: Reason, path: string, text: () => string): void {
    const id = workloadIdOf(pod);
    if (this.#errors.has(id)) return;
    // Some texts are costly to compute, and only the first few are shown.
    const message = this.#errors.size < MAX_ERRORS ? `pod ${podId(pod)} cannot be moved: ${text()}` : "";
    this.#errors.set(id, { path, message, reason });
  }

  /** `text` is followed by the workloads concerned. */
  warn(pod: Pod, reason: Reason, text: string): void {
    const ids = this.#warnings.get(text)?.ids ?? new Set<string>();
    this.#warnings.set(text, { reason, ids: ids.add(workloadIdOf(pod)) });
  }

  get errors(): FieldError[] {
    const errors = [...this.#errors.values()];
    const rest = errors.length - MAX_ERRORS;
    if (rest <= 0) return errors;
    const summary = {
      path: "",
      message: `${rest} more workloads cannot be moved.`,
      reason: errors[MAX_ERRORS]?.reason,
    };
    return [...errors.slice(0, MAX_ERRORS), summary];
  }

  get warnings(): Problem[] {
    return [...this.#warnings].map(([text, { reason, ids }]) => ({
      reason,
      message: `${text}: ${formatList([...ids].sort())}.`,
    }));
  }
}
