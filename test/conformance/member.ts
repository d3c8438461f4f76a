import { z } from "zod";
import { ReplyError } from "../../src/clients/openstack/http/reply.ts";
import { nextLink, ServiceClient } from "../../src/clients/openstack/http/service-client.ts";
import { connectOpenStack } from "../../src/clients/openstack/index.ts";
import { ServerMetadata } from "../../src/clients/openstack/nova-metadata.ts";
import { Octavia } from "../../src/clients/openstack/octavia.ts";
import { ServerLister } from "../../src/clients/openstack/server-lister.ts";
import { CINDER, GLANCE, NEUTRON, NOVA, OCTAVIA } from "../../src/clients/openstack/service-types.ts";
import type { ConformanceCloud } from "./cloud.ts";

/** One service's bare API. A refusal is an answer too, with the text that the product would read from it. */
function bareApi(session, kind) {
  const client = new ServiceClient(session, kind);
  async function call(request: string, body?: object, microversion?: string) {
    const [method, path] = request.split(" ");
    const headers = microversion && { "openstack-api-version": `compute ${microversion}` };
    try {
      const { status, json } = await client.send(method, path, { body, headers });
      return { status, body: json };
    } catch (error) {
      if (error instanceof ReplyError) return { status: error.status, message: error.detail };
      throw error;
    }
  }
  /** The body of a call that has to succeed. */
  async function read(request: string, body?: object, microversion?: string) {
    const reply = await call(request, body, microversion);
    if (reply.status >= 300) throw new Error(`${kind.name} answered ${request} with ${reply.status}: ${reply.message}`);
    return reply.body;
  }
  /** The ids in a collection, as the product pages through it. */
  function pagedIds(path: string, key: string) {
    const page = z
      .object({ [key]: z.array(z.object({ id: z.string() })), [`${key}_links`]: nextLink })
      .transform((body) => ({ items: body[key].map(({ id }) => id), next: body[`${key}_links`] }));
    return client.list(path, page);
  }
  return { call, read, pagedIds };
}

/** Logs in, and returns the product's own clients beside the bare APIs. */
export async function logIn({ env, operator }: ConformanceCloud) {
  const { clients, session, projectId, close } = await connectOpenStack({
    env,
    cwd: import.meta.dirname,
    signal: new AbortController().signal,
  });
  return {
    ...clients,
    serverMetadata: new ServerMetadata(session),
    serverLister: new ServerLister(clients.nova),
    octavia: new Octavia(session),
    compute: bareApi(session, NOVA),
    images: bareApi(session, GLANCE),
    network: bareApi(session, NEUTRON),
    volumes: bareApi(session, CINDER),
    balancing: bareApi(session, OCTAVIA),
    operator,
    projectId,
    close,
  };
}

export type Member = Awaited<ReturnType<typeof logIn>>;
