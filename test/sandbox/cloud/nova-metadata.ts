import { z } from "zod";
import type { Server } from "../servers.ts";
import type { Compute } from "./compute.ts";
import { ok, parseBody, Refusal, type Request, type Routes } from "./http.ts";
import { requireUnlocked } from "./nova-requests.ts";
import { vmState } from "./nova-views.ts";

type Metadata = Record<string, string>;

const MOST_ITEMS = 128;
const MOST_BYTES = 255;

export const metadataSchema = z.record(
  z.string().regex(/^[a-zA-Z0-9-_:. ]{1,255}$/),
  z.string().refine((value) => Buffer.byteLength(value) <= MOST_BYTES, `It is longer than ${MOST_BYTES} bytes.`),
);

export function withinMetadataQuota(metadata: Metadata): Metadata {
  if (Object.keys(metadata).length <= MOST_ITEMS) return metadata;
  throw new Refusal(403, `Maximum number of metadata items exceeds ${MOST_ITEMS}`);
}

export function metadataRoutes(request: Request, compute: Compute, find: (id: string) => Server): Routes {
  const read = (id: string): Metadata => compute.placement(find(id))?.metadata ?? {};
  const write = (id: string, metadata: Metadata): Metadata => {
    const server = find(id);
    requireUnlocked(compute, server);
    // No task stands in the way, not even a reboot or a deletion.
    if (!["active", "stopped"].includes(vmState(server))) {
      const action = request.method === "DELETE" ? "delete metadata" : "update metadata";
      throw new Refusal(409, `Cannot '${action}' instance ${id} while it is in vm_state ${vmState(server)}`);
    }
    return Object.assign(compute.placement(server) ?? {}, { metadata: withinMetadataQuota(metadata) }).metadata;
  };
  const item = (id: string, key: string): Metadata => {
    const found = Object.entries(read(id)).filter(([name]) => name === key);
    if (found.length === 0) throw new Refusal(404, "Metadata item was not found");
    return Object.fromEntries(found);
  };
  const given = (): Metadata => parseBody(request, z.strictObject({ metadata: metadataSchema })).metadata;
  return {
    "GET /v2.1/servers/*/metadata": (id) => ok({ metadata: read(id) }),
    "POST /v2.1/servers/*/metadata": (id) => ok({ metadata: write(id, { ...read(id), ...given() }) }),
    "PUT /v2.1/servers/*/metadata": (id) => ok({ metadata: write(id, given()) }),
    "GET /v2.1/servers/*/metadata/*": (key, id) => ok({ meta: item(id, key) }),
    "PUT /v2.1/servers/*/metadata/*": (key, id) => {
      const { meta } = parseBody(request, z.strictObject({ meta: metadataSchema }));
      if (Object.keys(meta).join() !== key) throw new Refusal(400, "Request body and URI mismatch");
      write(id, { ...read(id), ...meta });
      return ok({ meta });
    },
    "DELETE /v2.1/servers/*/metadata/*": (key, id) => {
      item(id, key);
      write(id, Object.fromEntries(Object.entries(read(id)).filter(([name]) => name !== key)));
      return { status: 204 };
    },
  };
}
