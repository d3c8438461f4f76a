import type { Fields, Resource, StackEvent, StackRef } from "../../clients/openstack/heat-schemas.ts";
import type { HeatStacks } from "../../clients/openstack/heat-stacks.ts";
import type { Catalog } from "../../engine/ports.ts";
import { catchFieldErrors } from "../../lib/field-errors.ts";
import { isMapping } from "../../lib/mapping.ts";
import {
  type ServerChange,
  type PropertyComparison,
  deploymentChange,
  deploymentsOn,
  SERVER_TYPE,
  serverChange,
} from "./changes.ts";
import { type HookPause, pausesFromEvents } from "./pauses.ts";
import {
  definitionOf,
  evaluateCondition,
  isScalar,
  mapOf,
  MASK,
  type TemplateScope,
  UNKNOWN,
  desiredPropertiesOf,
} from "./template.ts";

interface StackSnapshot {
  readonly scope: TemplateScope;
  readonly resources: readonly Resource[];
  readonly events: readonly StackEvent[];
}

const COMPLETE_STATUS = /^(?!INIT|DELETE).*_COMPLETE$/;

const possibleChange = (why: string): ServerChange => ({ what: `may change it (${why})`, restarts: false });
const isOvertaken = (pause: HookPause, events: readonly StackEvent[]): boolean =>
  !pausesFromEvents(events).some(({ id, overtaken }) => id === pause.id && !overtaken);

/**
 * Heat pauses a resource before it looks for changes, so this class has to find them itself:
 * https://github.com/openstack/heat/blob/master/heat/engine/resource.py
 */
export class StackUpdateReader {
  readonly #heat: HeatStacks;
  readonly #catalog: Catalog;

  constructor(heat: HeatStacks, catalog: Catalog) {
    this.#heat = heat;
    this.#catalog = catalog;
  }

  /** Returns undefined only if the paused update is sure to leave the server alone. */
  async changeAt(pause: HookPause): Promise<ServerChange | undefined> {
    if (pause.hook === "pre-delete") return { what: "deletes it", restarts: false, deployments: [] };
    const { scope, resources } = await this.#scopeOf(pause.stack);
    // The events are read after the template, to show whether that template is still the paused update's.
    const events = await this.#heat.events(pause.stack);
    if (isOvertaken(pause, events)) return possibleChange("a second update began while the first was paused");
    const snapshot = { scope, resources, events };
    const names = deploymentsOn(pause.physicalId, scope);
    const [ofServer, ...ofDeployments] = await Promise.all([
      this.#ofServer(pause.resource, snapshot),
      ...names.map((name) => this.#ofDeployment(name, snapshot)),
    ]);
    const changes = [ofServer, ...ofDeployments];
    const first = changes.find((change) => change?.restarts) ?? changes.find(Boolean);
    return first && { ...first, deployments: names.filter((_, index) => ofDeployments[index]) };
  }

  async #ofServer(name: string, snapshot: StackSnapshot): Promise<ServerChange | undefined> {
    const isServer = definitionOf(name, snapshot.scope).type === SERVER_TYPE;
    const comparison = isServer ? await this.#compare(name, snapshot) : undefined;
    if (!comparison || !isMapping(comparison.wanted))
      return possibleChange("its resource has failed, or is of another type");
    const { has, wanted } = comparison;
    const image = await this.#normalizeReference("image", has.image, wanted.image);
    const flavor = await this.#normalizeReference("flavor", has.flavor, wanted.flavor);
    return serverChange({ has, wanted: { ...wanted, image, flavor } });
  }

  async #ofDeployment(name: string, snapshot: StackSnapshot): Promise<ServerChange | undefined> {
    const comparison = await this.#compare(name, snapshot);
    if (!comparison) return possibleChange(`${name} is new, has failed or has no events left`);
    // Heat works on the config beside the paused server, and may not have replaced it yet.
    const config = snapshot.resources.find(({ physicalId }) => physicalId === comparison.has.config);
    const change = deploymentChange(name, comparison);
    if (change || !config) return change;
    const ofConfig = await this.#compare(config.name, snapshot);
    return ofConfig
      ? deploymentChange(name, ofConfig)
      : possibleChange(`${config.name} is changing or has no events left`);
  }

  /** Returns undefined if what the resource has cannot be read, or Heat may replace it whatever its properties are. */
  async #compare(name: string, { scope, resources, events }: StackSnapshot): Promise<PropertyComparison | undefined> {
    const { type, condition = true } = definitionOf(name, scope);
    const resource = resources.find((each) => each.name === name);
    if (!resource || resource.type !== type || evaluateCondition(condition, scope) === false) return undefined;
    // A deployment that has never run has no id, and the one that it replaced is deleted after it is made.
    const event = events
      .filter((each) => each.resource === name && !each.status.startsWith("DELETE"))
      .findLast((each) => [each.physicalId, ""].includes(resource.physicalId));
    if (!event || ![event, resource].every(({ status }) => COMPLETE_STATUS.test(status))) return undefined;
    const has = await this.#heat.propertiesAt(event);
    return Object.keys(has).length > 0 ? { has, wanted: desiredPropertiesOf(name, scope) } : undefined;
  }

  /** Returns the wanted reference, or the present one if a name and an id stand for the same image or flavor. */
  async #normalizeReference(kind: "image" | "flavor", has: unknown, wanted: unknown): Promise<unknown> {
    if (typeof has !== "string" || typeof wanted !== "string" || has === wanted) return wanted;
    const { value } = await catchFieldErrors(Promise.all([this.#catalog[kind](has), this.#catalog[kind](wanted)]));
    return value && value[0].id === value[1].id ? has : wanted;
  }

  async #scopeOf(stack: StackRef): Promise<Pick<StackSnapshot, "scope" | "resources">> {
    const heat = this.#heat;
    const [template, environment, resources] = await Promise.all([
      heat.read(stack, "template"),
      heat.read(stack, "environment"),
      heat.resources(stack),
    ]);
    const files = JSON.stringify(template).includes('"get_file"') ? await heat.read(stack, "files") : {};
    const ids = Object.fromEntries(
      resources.flatMap(({ name, physicalId }) => (physicalId ? [[name, physicalId]] : [])),
    );
    const hidden = await this.#hiddenParameters(stack, mapOf(environment.parameters), resources[0]?.parentResource);
    const given = { ...hidden, "OS::stack_name": stack.name, "OS::stack_id": stack.id };
    return { scope: { template, environment, files, ids, given }, resources };
  }

  /** Magnum's upgrade step takes hidden parameters. A group's template holds what it passes to each member. */
  async #hiddenParameters(stack: StackRef, parameters: Fields, member: string | undefined): Promise<Fields> {
    const names = Object.keys(parameters).filter((name) => parameters[name] === MASK);
    if (names.length === 0 || member === undefined) return {};
    const parentId = (await this.#heat.find(stack.id))?.parentId;
    const parent = parentId === undefined ? undefined : await this.#heat.find(parentId);
    if (!parent) return {};
    const template = await this.#heat.read(parent, "template");
    const passed = mapOf(mapOf(mapOf(template.resources)[member]).properties);
    return Object.fromEntries(names.map((name) => [name, isScalar(passed[name]) ? passed[name] : UNKNOWN]));
  }
}
