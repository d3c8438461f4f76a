import { z } from "zod";
import { isUuid } from "../../config/schema/values.ts";
import * as records from "./heat-schemas.ts";
import type { Fields, Resource, Stack, StackEvent, StackRef } from "./heat-schemas.ts";
import { hasStatus, unlessMissing } from "./http/reply.ts";
import { ServiceClient } from "./http/service-client.ts";
import type { Session } from "./http/session.ts";
import { HEAT } from "./service-types.ts";

const PAGE_SIZE = 200;
/** This is Heat's default limit on nesting. */
const NESTED_DEPTH = 5;
const NO_SUCH_STACK = /could not be found/i;

const stackList = z.object({ stacks: z.array(records.stackRecord) });
const stackReply = z.object({ stack: records.stackRecord });
const resourceList = z.object({ resources: z.array(records.resourceRecord) });
const eventList = z.object({ events: z.array(records.eventRecord) });
const eventReply = z.object({ event: z.object({ resource_properties: records.fields }) });

/**
 * The path has both name and id. Heat answers either alone with a redirect, which behind a proxy may name another host.
 */
const pathOf = ({ name, id }: StackRef): string => `stacks/${encodeURIComponent(name)}/${encodeURIComponent(id)}`;
const resourcePath = (stack: StackRef, name: string): string =>
  `${pathOf(stack)}/resources/${encodeURIComponent(name)}`;

/** Makes the Heat requests that are needed to watch a stack and clear its hooks. */
export class HeatStacks {
  readonly #service: ServiceClient;

  constructor(session: Session) {
    this.#service = new ServiceClient(session, HEAT);
  }

  /** Finds any stack by id, or a top-level stack by name. */
  async find(reference: string): Promise<Stack | undefined> {
    const filter = isUuid(reference) ? "show_nested=true&id" : "name";
    const { stacks } = await this.#service.get(`stacks?${filter}=${encodeURIComponent(reference)}`, stackList);
    return stacks.find(({ id, name }) => id === reference || name === reference);
  }

  /** The ids of the project's stacks, nested ones too, on which Heat is at work. */
  async inProgressIds(): Promise<Set<string>> {
    const { stacks } = await this.#service.get("stacks?show_nested=true&status=IN_PROGRESS", stackList);
    return new Set(stacks.filter(records.isInProgress).map(({ id }) => id));
  }

  /** Returns undefined once the stack is deleted. */
  async stack(stack: StackRef): Promise<Stack | undefined> {
    const request = this.#service.get(`${pathOf(stack)}?resolve_outputs=false`, stackReply);
    const found = (await unlessMissing(request, NO_SUCH_STACK))?.stack;
    return found?.status === "DELETE_COMPLETE" ? undefined : found;
  }

  async resources(stack: StackRef, { nested = false } = {}): Promise<Resource[]> {
    const query = nested ? `?nested_depth=${NESTED_DEPTH}` : "";
    return (await this.#service.get(`${pathOf(stack)}/resources${query}`, resourceList)).resources;
  }

  /** Returns the events from the time `since` on, oldest first. */
  async events(stack: StackRef, { nested = false, since = 0 } = {}): Promise<StackEvent[]> {
    const depth = nested ? `&nested_depth=${NESTED_DEPTH}` : "";
    const path = `${pathOf(stack)}/events?sort_keys=event_time&sort_dir=desc&limit=${PAGE_SIZE}${depth}`;
    const found = new Map<string, StackEvent>();
    for (let marker = ""; ;) {
      const { events } = await this.#service.get(path + marker, eventList);
      const last = events.at(-1);
      const isEnd = !last || events.length < PAGE_SIZE || last.at < since || found.has(last.id);
      for (const event of events) if (event.at >= since) found.set(event.id, event);
      if (isEnd) return [...found.values()].reverse();
      marker = `&marker=${encodeURIComponent(last.id)}`;
    }
  }

  /** The resolved properties that the resource had at that event. They can hold secrets. */
  async propertiesAt({ stack, resource, id }: StackEvent): Promise<Fields> {
    const path = `${resourcePath(stack, resource)}/events/${encodeURIComponent(id)}`;
    return (await this.#service.get(path, eventReply)).event.resource_properties;
  }

  /** During an update, Heat returns the new version of each part. The parts can hold secrets. */
  read(stack: StackRef, part: "template" | "environment" | "files"): Promise<Fields> {
    return this.#service.get(`${pathOf(stack)}/${part}`, records.fields);
  }

  /** Starts an update that keeps the template and the parameters. */
  async mergeEnvironment(stack: StackRef, environment: Fields): Promise<void> {
    await this.#service.send("PATCH", pathOf(stack), { body: { environment } });
  }

  /**
   * Succeeds if the hook is already cleared. The request is never sent twice, because a repeat could clear the hook of
   * a later update.
   */
  async clearHook(stack: StackRef, resource: string, hook: string): Promise<void> {
    try {
      await this.#service.send("POST", `${resourcePath(stack, resource)}/signal`, { body: { unset_hook: hook } });
    } catch (error) {
      if (!hasStatus(error, 400) || !error.detail.includes("hook is not defined")) throw error;
    }
  }
}
