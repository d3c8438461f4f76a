import { isInProgress, type Stack } from "../../clients/openstack/heat-schemas.ts";
import type { HeatStacks } from "../../clients/openstack/heat-stacks.ts";
import type { OpenStack } from "../../clients/openstack/index.ts";
import { Magnum } from "../../clients/openstack/magnum/api.ts";
import { ConfigError, type FieldError } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { HeatRequest } from "./request.ts";
import { hasHooks, hookPatch, MAGNUM_SERVER_PATHS, matchesFirstSegment } from "./resource-registry.ts";

type RootStacksOptions = Pick<HeatRequest, "access" | "settings" | "observer">;

const fieldError = (path: string, message: string, reason?: Reason): ConfigError =>
  new ConfigError([{ path, message, reason }]);

/** The top-level stacks that are watched, and the hooks in their environments. */
export class RootStacks {
  readonly #heat: HeatStacks;
  readonly #options: RootStacksOptions;
  readonly #references: () => Promise<readonly string[]>;
  /** This holds, by stack id, the operation after which its hooks were last checked. */
  readonly #lastSyncedOperation = new Map<string, string>();

  constructor(heat: HeatStacks, options: RootStacksOptions, references: () => Promise<readonly string[]>) {
    this.#heat = heat;
    this.#options = options;
    this.#references = references;
  }

  /** Only reads, and throws a ConfigError if the settings do not fit the cloud. */
  static async open(cloud: OpenStack, heat: HeatStacks, options: RootStacksOptions): Promise<RootStacks> {
    const { stacks } = options.settings;
    const references = stacks.length > 0 ? () => Promise.resolve(stacks) : await stacksOfCluster(cloud, options);
    const roots = new RootStacks(heat, options, references);
    const fieldErrors = await Promise.all(stacks.map((reference, index) => roots.#validateStack(reference, index)));
    if (fieldErrors.flat().length > 0) throw new ConfigError(fieldErrors.flat());
    // While its hooks are on, a stack cannot be updated unwatched, so one that is missing must not stop the others.
    if ((await roots.list()).roots.length > 0) return roots;
    if (stacks.length > 0) {
      const advice = `Check the name, the region and the credentials (${cloud.source}).`;
      throw fieldError(
        "heat.stacks",
        `this project has no stack ${stacks.join(" or ")}. ${advice}`,
        "UnresolvedReference",
      );
    }
    throw fieldError(
      "heat",
      `cluster ${options.access.cluster} has no Heat stack. Only Magnum's Heat driver makes them.`,
      "UnsupportedByDriver",
    );
  }

  /** `missing` has the stacks that the settings name and the project lacks. */
  async list(): Promise<{ roots: Stack[]; missing: string[] }> {
    const references = await this.#references();
    const found = await Promise.all(references.map((reference) => this.#heat.find(reference)));
    return {
      roots: [...new Map(found.flatMap((stack) => (stack ? [[stack.id, stack]] : []))).values()],
      missing: this.#options.settings.stacks.filter((reference) => !found[references.indexOf(reference)]),
    };
  }

  /** Puts the hooks on or takes them off, as the settings ask. An update by somebody else may have dropped them. */
  async ensureHooks(stack: Stack): Promise<void> {
    const operation = `${stack.status} ${stack.changedAt}`;
    if (isInProgress(stack) || this.#lastSyncedOperation.get(stack.id) === operation) return;
    await this.#setHooks(stack);
    this.#lastSyncedOperation.set(stack.id, operation);
  }

  get #paths(): readonly string[] {
    const { servers } = this.#options.settings;
    return servers.length > 0 ? servers : MAGNUM_SERVER_PATHS;
  }

  async #setHooks(stack: Stack): Promise<void> {
    const { settings, observer } = this.#options;
    const environment = await this.#heat.read(stack, "environment");
    if (settings.stackHooks === "keep") {
      const text = `Stack ${stack.name} lacks the pre-update or the pre-delete hook, so Heat will not wait for a drain. Set heat.stackHooks to install.`;
      if (!hasHooks(environment)) observer.notice("warning", text, "StackNotDrainable");
      return;
    }
    const patch = hookPatch(environment, this.#paths, settings.stackHooks);
    if (!patch) return;
    // An update of a failed stack would also take up the change that failed.
    if (!/^(?!SUSPEND).*_COMPLETE$/.test(stack.status)) {
      observer.notice(
        "warning",
        `Stack ${stack.name} is ${stack.status}, so its hooks stay as they are until it is repaired.`,
        "StackNotDrainable",
      );
      return;
    }
    await this.#heat.mergeEnvironment(stack, patch);
    observer.notice("info", `Began an update of stack ${stack.name} to ${settings.stackHooks} its hooks.`);
  }

  async #validateStack(reference: string, index: number): Promise<FieldError[]> {
    const path = `heat.stacks[${index}]`;
    const stack = await this.#heat.find(reference);
    if (!stack) return [];
    if (stack.parentId !== undefined)
      return [{ path, message: `is a nested stack. Give the top-level stack above ${stack.name}.` }];
    if (this.#options.settings.stackHooks !== "install") return [];
    const names = (await this.#heat.resources(stack)).map(({ name }) => name).sort();
    if (this.#paths.some((each) => names.some((name) => matchesFirstSegment(each, name)))) return [];
    const message = `matches nothing in stack ${stack.name}, whose resources are ${names.join(", ")}. Give the path to its servers, such as workers/*/server.`;
    return [{ path: "heat.servers", message, reason: "UnresolvedReference" }];
  }
}

/** Magnum is asked each time, as each new node group brings a stack of its own. */
async function stacksOfCluster(cloud: OpenStack, { access }: RootStacksOptions): Promise<() => Promise<string[]>> {
  if (!access.cluster) throw fieldError("heat.stacks", "is missing. Name the stacks, or give a Magnum cluster.");
  const cluster = await cloud.findCluster(access.cluster);
  if (!cluster) {
    throw fieldError(
      "cluster",
      `this project has no cluster ${access.cluster}. Check the name, the region and the credentials (${cloud.source}).`,
      "UnresolvedReference",
    );
  }
  const magnum = new Magnum(cloud.session);
  return async () => [...new Set((await magnum.groups(cluster.uuid)).flatMap((group) => group.stack_id ?? []))];
}
