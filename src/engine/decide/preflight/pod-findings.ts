import type { ConfigFault } from "../../../lib/errors.ts";
import type { Pod } from "../../model/cluster.ts";
import { podId, workloadIdOf } from "../../model/pods.ts";
import { listed } from "../../../lib/text.ts";

const MAX_FAULTS = 10;

/** What a look at the pods has turned up. A workload is named once, however many of its pods share a fault. */
export class Findings {
  readonly #faults = new Map<string, ConfigFault>();
  readonly #warnings = new Map<string, Set<string>>();

  /** `text` completes "pod … cannot be moved:". */
  refuse(pod: Pod, path: string, text: () => string): void {
    const id = workloadIdOf(pod);
    if (this.#faults.has(id)) return;
    // Some texts are dear to work out, and only the first few are shown.
    const message = this.#faults.size < MAX_FAULTS ? `pod ${podId(pod)} cannot be moved: ${text()}` : "";
    this.#faults.set(id, { path, message });
  }

  /** `text` is followed by the workloads concerned. */
  warn(pod: Pod, text: string): void {
    this.#warnings.set(text, (this.#warnings.get(text) ?? new Set<string>()).add(workloadIdOf(pod)));
  }

  get faults(): ConfigFault[] {
    const faults = [...this.#faults.values()];
    const rest = faults.length - MAX_FAULTS;
    if (rest <= 0) return faults;
    return [...faults.slice(0, MAX_FAULTS), { path: "", message: `${rest} more workloads cannot be moved.` }];
  }

  get warnings(): string[] {
    return [...this.#warnings].map(([text, ids]) => `${text}: ${listed([...ids].sort())}.`);
  }
}
