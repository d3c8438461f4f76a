/** What Heat's API says of stacks, resources and events. */
import { z } from "zod";

export interface StackRef {
  readonly name: string;
  readonly id: string;
}

/** Older Heat releases leave out the time zone, which is always UTC. */
const time = z.string().transform((text) => Date.parse(/(Z|[+-]\d\d:\d\d)$/.test(text) ? text : `${text}Z`));
const text = z
  .string()
  .nullish()
  .transform((value) => value ?? "");
export const fields = z
  .record(z.string(), z.unknown())
  .nullish()
  .transform((value) => value ?? {});
export type Fields = Readonly<Record<string, unknown>>;

export const stackRecord = z
  .object({
    id: z.string(),
    stack_name: z.string(),
    stack_status: z.string(),
    creation_time: time,
    updated_time: time.nullish(),
    parent: z.string().nullish(),
    timeout_mins: z.number().nullish(),
  })
  .transform((stack) => ({
    id: stack.id,
    name: stack.stack_name,
    status: stack.stack_status,
    /** The stack's latest operation began at this time. */
    changedAt: stack.updated_time ?? stack.creation_time,
    parentId: stack.parent ?? undefined,
    /** This is absent in a list of stacks, and for a stack that uses the cloud's default. */
    timeoutMinutes: stack.timeout_mins ?? undefined,
  }));
export type Stack = z.output<typeof stackRecord>;

export const isInProgress = ({ status }: { status: string }): boolean => status.endsWith("_IN_PROGRESS");

export const resourceRecord = z
  .object({
    resource_name: z.string(),
    resource_type: z.string(),
    resource_status: z.string(),
    physical_resource_id: text,
    updated_time: text,
    parent_resource: z.string().nullish(),
  })
  .transform((resource) => ({
    name: resource.resource_name,
    type: resource.resource_type,
    status: resource.resource_status,
    physicalId: resource.physical_resource_id,
    /** This does not change in an update that leaves the resource alone. */
    updatedTime: resource.updated_time,
    /** The resource's stack has this name in its parent stack. */
    parentResource: resource.parent_resource ?? undefined,
  }));
export type Resource = z.output<typeof resourceRecord>;

/** Only the path of a link is used: behind a proxy its host is often wrong. */
const owningStack = z.array(z.object({ rel: z.string(), href: z.string() })).transform((links, context): StackRef => {
  const [, name, id] = /\/stacks\/([^/]+)\/([^/]+)$/.exec(links.find(({ rel }) => rel === "stack")?.href ?? "") ?? [];
  if (name && id) return { name: decodeURIComponent(name), id };
  context.addIssue("names no stack");
  return z.NEVER;
});

export const eventRecord = z
  .object({
    id: z.string(),
    event_time: time,
    resource_name: text,
    resource_status: z.string(),
    resource_status_reason: text,
    physical_resource_id: text,
    links: owningStack,
  })
  .transform((event) => ({
    id: event.id,
    at: event.event_time,
    stack: event.links,
    resource: event.resource_name,
    /** For an event about the stack itself, this is the stack's id. */
    physicalId: event.physical_resource_id,
    status: event.resource_status,
    reason: event.resource_status_reason,
  }));
export type StackEvent = z.output<typeof eventRecord>;
