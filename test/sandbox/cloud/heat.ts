import { randomUUID } from "node:crypto";
import type { Compute, GroupSpec } from "./compute.ts";
import { ResourceGroup } from "./resource-group.ts";

export interface ScaleParameters {
  readonly number_of_minions: number;
  readonly minions_to_remove?: readonly string[];
}

export interface StackParameters extends ScaleParameters {
  readonly minions: GroupSpec;
  /** Only the cluster's own stack has masters. */
  readonly masters?: GroupSpec;
  readonly number_of_masters?: number;
}

interface Stack {
  readonly name: string;
  readonly minions: ResourceGroup;
  readonly masters?: ResourceGroup;
  parameters: StackParameters;
  action: "CREATE" | "UPDATE" | "DELETE";
  stuck: boolean;
}

const groupsOf = ({ masters, minions }: Stack): ResourceGroup[] => (masters ? [masters, minions] : [minions]);

/** The part of Heat that Magnum's driver uses: stacks that hold groups of servers. */
export class Heat {
  readonly #compute: Compute;
  readonly #stacks = new Map<string, Stack>();

  constructor(compute: Compute) {
    this.#compute = compute;
  }

  create(name: string, parameters: StackParameters): string {
    const group = (kind: string, spec: GroupSpec): ResourceGroup =>
      new ResourceGroup(this.#compute, `${name}-${kind}`, this.#compute.resolve(spec));
    const masters = parameters.masters && group("master", parameters.masters);
    const minions = group("node", parameters.minions);
    const id = randomUUID();
    this.#stacks.set(id, { name, masters, minions, parameters, action: "CREATE", stuck: false });
    masters?.update(parameters.number_of_masters ?? 1);
    minions.update(parameters.number_of_minions);
    return id;
  }

  /** A parameter that is left out keeps its last value, the list of members to remove included. */
  update(id: string, parameters: ScaleParameters): void {
    const stack = this.#require(id);
    if (stack.action === "DELETE") throw new Error("Updating a stack when it is deleting is not supported.");
    stack.action = "UPDATE";
    stack.parameters = { ...stack.parameters, ...parameters };
    stack.minions.update(stack.parameters.number_of_minions, stack.parameters.minions_to_remove);
  }

  delete(id: string): void {
    const stack = this.#require(id);
    stack.action = "DELETE";
    stack.stuck = this.#compute.faults.stuckDelete?.(stack.minions.blueprint.group) ?? false;
    for (const group of groupsOf(stack)) group.update(0);
  }

  /** A deleted stack can still be read by its id. */
  show(id: string): object | undefined {
    const stack = this.#stacks.get(id);
    if (!stack) return undefined;
    const addresses = { kube_minions: stack.minions.addresses, kube_masters: stack.masters?.addresses ?? [] };
    return {
      id,
      stack_name: stack.name,
      ...statusOf(stack),
      parameters: stack.parameters,
      outputs: Object.entries(addresses).map(([key, value]) => ({ output_key: `${key}_private`, output_value: value })),
    };
  }

  advance(): void {
    for (const group of this.#stacks.values().flatMap(groupsOf)) group.advance();
  }

  /** Drops the stacks of one cluster, or of all, and leaves their servers alone. */
  forget(cluster?: string): void {
    for (const [id, { minions }] of this.#stacks) {
      if (cluster === undefined || minions.blueprint.cluster === cluster) this.#stacks.delete(id);
    }
  }

  #require(id: string): Stack {
    const stack = this.#stacks.get(id);
    if (!stack) throw new Error(`The Stack (${id}) could not be found.`);
    return stack;
  }
}

function statusOf(stack: Stack): { stack_status: string; stack_status_reason: string } {
  const { action, minions, stuck } = stack;
  const status = (state: string, reason: string) => ({
    stack_status: `${action}_${state}`,
    stack_status_reason: reason,
  });
  const { failure } = minions;
  if (failure !== undefined) return status("FAILED", `Resource ${action} failed: resources.kube_minions.${failure}`);
  if (stuck || groupsOf(stack).some(({ busy }) => busy)) return status("IN_PROGRESS", `Stack ${action} started`);
  return status("COMPLETE", `Stack ${action} completed successfully`);
}
