import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { Heat } from "./index.ts";

const POLL_MS = 1000;
const TIMEOUT_MS = 240_000;

const template = (name: string): string => readFileSync(join(import.meta.dirname, name), "utf8");

interface Status {
  readonly stack_status: string;
  readonly stack_status_reason: string;
}

/** A stack of cluster.yaml, changed in the way that Magnum changes its own. */
export class NodeStack {
  readonly path: string;
  readonly #heat: Heat;

  constructor(heat: Heat, path: string) {
    this.#heat = heat;
    this.path = path;
  }

  static async create(heat: Heat, name: string, parameters: object): Promise<NodeStack> {
    const { stack } = await heat.call<{ stack: { id: string } }>("POST", "stacks", {
      stack_name: name,
      template: template("cluster.yaml"),
      files: { "minion.yaml": template("minion.yaml") },
      parameters,
    });
    const created = new NodeStack(heat, `stacks/${name}/${stack.id}`);
    await created.untilComplete();
    return created;
  }

  /** Resolves once Heat has begun. */
  async update(parameters: object, more: object = {}): Promise<void> {
    await this.#heat.call("PATCH", this.path, { parameters, ...more });
  }

  async status(): Promise<Status> {
    return (await this.#heat.call<{ stack: Status }>("GET", `${this.path}?resolve_outputs=false`)).stack;
  }

  async untilComplete(): Promise<void> {
    for (const deadline = Date.now() + TIMEOUT_MS; ;) {
      const { stack_status: status, stack_status_reason: reason } = await this.status();
      if (status.endsWith("_COMPLETE")) return;
      if (status.endsWith("_FAILED") || Date.now() > deadline) throw new Error(`The stack is ${status}: ${reason}`);
      await delay(POLL_MS);
    }
  }
}
