import { randomUUID } from "node:crypto";
import type { Compute, GroupSpec } from "./compute.ts";
import { Refusal } from "./http.ts";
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
  /** Why the last action failed before it touched any server. */
  failure?: string;
}

const groupsOf = ({ masters, minions }: Stack): ResourceGroup[] => (masters ? [masters, minions] : [minions]);

/** Heat does not look at the definition of a group whose count is 0. */
const specsInUse = ({ masters, minions, number_of_minions: count }: StackParameters): GroupSpec[] =>
  [masters ?? [], count > 0 ? minions : []].flat();

/** The part of Heat that Magnum's driver uses: stacks that hold groups of servers. */
export class Heat {
  readonly #compute: Compute;
  readonly #stacks = new Map<string, Stack>();

  constructor(compute: Compute) {
    this.#compute = compute;
  }

  create(name: string, parameters: StackParameters): string {
    const specs = { master: parameters.masters, worker: parameters.minions };
    this.#validate(parameters);
    let failure: string | undefined;
    const group = (role: keyof typeof specs, spec: GroupSpec): ResourceGroup => {
      const [blueprint, resource] = [this.#compute.resolve(spec), `${role}_nodes_server_group`];
      let serverGroupId: string | undefined;
      try {
        serverGroupId = this.#compute.createServerGroupFor(spec, `${name}-${resource}`);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        failure = `Forbidden: resources.${resource}: ${error.message} (HTTP 403)`;
      }
      const prefix = `${name}-${role === "master" ? "master" : "node"}`;
      return new ResourceGroup(this.#compute, prefix, { ...blueprint, serverGroupId });
    };
    const masters = specs.master && group("master", specs.master);
    const minions = group("worker", specs.worker);
    const id = randomUUID();
    this.#stacks.set(id, { name, masters, minions, parameters, action: "CREATE", stuck: false, failure });
    if (failure !== undefined) return id;
    masters?.update(parameters.number_of_masters ?? 1);
    minions.update(parameters.number_of_minions);
    return id;
  }

  /** A parameter that is left out keeps its last value, the list of members to remove included. */
  update(id: string, change: ScaleParameters): void {
    const stack = this.#require(id);
    if (stack.action === "DELETE") throw new Error("Updating a stack when it is deleting is not supported.");
    const parameters = { ...stack.parameters, ...change };
    this.#validate(parameters);
    Object.assign(stack, { action: "UPDATE", parameters, failure: this.#missingReference(parameters) });
    if (stack.failure === undefined) stack.minions.update(parameters.number_of_minions, parameters.minions_to_remove);
  }

  delete(id: string): void {
    const stack = this.#require(id);
    stack.action = "DELETE";
    stack.failure = undefined;
    stack.stuck = this.#compute.faults.stuckDelete?.(stack.minions.blueprint.group) ?? false;
    for (const group of groupsOf(stack)) group.update(0);
    this.advance();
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
    for (const stack of this.#stacks.values()) {
      for (const group of groupsOf(stack)) group.advance();
      if (statusOf(stack).stack_status === "DELETE_COMPLETE") this.#deleteServerGroups(stack);
    }
  }

  /** Drops the stacks of one cluster, or of all, and leaves their servers alone. */
  forget(cluster?: string): void {
    for (const [id, stack] of this.#stacks) {
      if (cluster !== undefined && stack.minions.blueprint.cluster !== cluster) continue;
      this.#deleteServerGroups(stack);
      this.#stacks.delete(id);
    }
  }

  #deleteServerGroups(stack: Stack): void {
    for (const { blueprint } of groupsOf(stack)) this.#compute.serverGroups.delete(blueprint.serverGroupId ?? "");
  }

  /**
   * Heat refuses the request itself if a server that boots from an image has an inactive one. A missing image passes:
   * https://github.com/openstack/heat/blob/master/heat/engine/resources/openstack/nova/server.py
   */
  #validate(parameters: StackParameters): void {
    for (const { image: reference, bootVolumeGiB } of specsInUse(parameters)) {
      const image = this.#compute.inventory.readableImages.find(({ id, name }) => [id, name].includes(reference));
      if (bootVolumeGiB > 0 || !image || image.status === "active") continue;
      throw new Error(`Image status is required to be active not ${image.status}.`);
    }
  }

  /** Heat updates each member that stays, and looks up its image and flavor to do so. */
  #missingReference(parameters: StackParameters): string | undefined {
    try {
      for (const spec of specsInUse(parameters)) this.#compute.resolve(spec);
      return undefined;
    } catch (error) {
      return `StackValidationFailed: Property error: ${(error as Error).message}`;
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
  if (stack.failure !== undefined) return status("FAILED", `Resource ${action} failed: ${stack.failure}`);
  const { failure } = minions;
  if (failure !== undefined) return status("FAILED", `Resource ${action} failed: resources.kube_minions.${failure}`);
  if (stuck || groupsOf(stack).some(({ busy }) => busy)) return status("IN_PROGRESS", `Stack ${action} started`);
  return status("COMPLETE", `Stack ${action} completed successfully`);
}
