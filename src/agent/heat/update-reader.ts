import type { Fields, Resource, StackEvent, StackRef } from "../../clients/openstack/heat-schemas.ts";
import type { HeatStacks } from "../../clients/openstack/heat-stacks.ts";
import type { Catalog } from "../../engine/ports.ts";
import { orFaults } from "../../service/errors.ts";
import { type Change, type Comparison, deploymentChange, deploymentsOn, SERVER_TYPE, serverChange } from "./changes.ts";
import { type Pause, pausesIn } from "./pauses.ts";
import { definitionOf, holds, isMap, isScalar, mapOf, MASK, type Scope, UNKNOWN, wantedOf } from "./template.ts";

interface Reading {
  readonly scope: Scope;
  readonly resources: readonly Resource[];
  readonly events: readonly StackEvent[];
}

const AT_REST = /^(?!INIT|DELETE).*_COMPLETE$/;

const unsure = (why: string): Change => ({ what: `may change it (${why})`, restarts: false });
const isOvertaken = (pause: Pause, events: readonly StackEvent[]): boolean =>
  !pausesIn(events).some(({ id, overtaken }) => id === pause.id && !overtaken);

/** Heat pauses before it looks for changes, so we look for them ourselves. */
export class UpdateReader {
  readonly #heat: HeatStacks;
  readonly #catalog: Catalog;

  constructor(heat: HeatStacks, catalog: Catalog) {
    this.#heat = heat;
    this.#catalog = catalog;
  }

  /** Undefined only if the paused update is sure to leave the server alone. */
  async changeAt(pause: Pause): Promise<Change | undefined> {
    if (pause.hook === "pre-delete") return { what: "deletes it", restarts: false, deployments: [] };
    const { scope, resources } = await this.#scopeOf(pause.stack);
    // Read after the template, so as to show whether that is still the paused update's.
    const events = await this.#heat.events(pause.stack);
    if (isOvertaken(pause, events)) return unsure("a second update began while the first was paused");
    const reading = { scope, resources, events };
    const names = deploymentsOn(pause.physicalId, scope);
    const [ofServer, ...ofDeployments] = await Promise.all([
      this.#ofServer(pause.resource, reading),
      ...names.map((name) => this.#ofDeployment(name, reading)),
    ]);
    const changes = [ofServer, ...ofDeployments];
    const first = changes.find((change) => change?.restarts) ?? changes.find(Boolean);
    return first && { ...first, deployments: names.filter((_, index) => ofDeployments[index]) };
  }

  async #ofServer(name: string, reading: Reading): Promise<Change | undefined> {
    const isServer = definitionOf(name, reading.scope).type === SERVER_TYPE;
    const comparison = isServer ? await this.#compare(name, reading) : undefined;
    if (!comparison || !isMap(comparison.wanted)) return unsure("its resource has failed, or is of another type");
    const { has, wanted } = comparison;
    const image = await this.#respelled("image", has.image, wanted.image);
    const flavor = await this.#respelled("flavor", has.flavor, wanted.flavor);
    return serverChange({ has, wanted: { ...wanted, image, flavor } });
  }

  async #ofDeployment(name: string, reading: Reading): Promise<Change | undefined> {
    const comparison = await this.#compare(name, reading);
    if (!comparison) return unsure(`${name} is new, has failed or has no events left`);
    // Heat works on the config beside the paused server, and may not have replaced it yet.
    const config = reading.resources.find(({ physicalId }) => physicalId === comparison.has.config);
    const change = deploymentChange(name, comparison);
    if (change || !config) return change;
    const ofConfig = await this.#compare(config.name, reading);
    return ofConfig ? deploymentChange(name, ofConfig) : unsure(`${config.name} is changing or has no events left`);
  }

  /** Undefined if what the resource has cannot be read, or Heat may replace it whatever its properties are. */
  async #compare(name: string, { scope, resources, events }: Reading): Promise<Comparison | undefined> {
    const { type, condition = true } = definitionOf(name, scope);
    const resource = resources.find((each) => each.name === name);
    if (!resource || resource.type !== type || holds(condition, scope) === false) return undefined;
    // A deployment that has never run has no id, and the one that it replaced is deleted after it is made.
    const event = events
      .filter((each) => each.resource === name && !each.status.startsWith("DELETE"))
      .findLast((each) => [each.physicalId, ""].includes(resource.physicalId));
    if (!event || ![event, resource].every(({ status }) => AT_REST.test(status))) return undefined;
    const has = await this.#heat.propertiesAt(event);
    return Object.keys(has).length > 0 ? { has, wanted: wantedOf(name, scope) } : undefined;
  }

  /** What the template wants, in the old spelling if a name and an id stand for the same thing. */
  async #respelled(kind: "image" | "flavor", has: unknown, wanted: unknown): Promise<unknown> {
    if (typeof has !== "string" || typeof wanted !== "string" || has === wanted) return wanted;
    const { value } = await orFaults(Promise.all([this.#catalog[kind](has), this.#catalog[kind](wanted)]));
    return value && value[0].id === value[1].id ? has : wanted;
  }

  async #scopeOf(stack: StackRef): Promise<Pick<Reading, "scope" | "resources">> {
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
