import { STATUS_CODES } from "node:http";
import { ACCOUNTS } from "./accounts.ts";
import { ok, Refusal, renderingRefusals, type Reply, type Request, route, type Service } from "./http.ts";
import type { Image, Inventory } from "./inventory.ts";
import { timestamp } from "./nova-views.ts";
import { page } from "./paging.ts";

/** The Image API, as far as finding images goes. Its errors are not JSON. */
export function glance(inventory: Inventory): Service {
  return (request) => {
    const versions = [{ id: "v2.16", status: "CURRENT", links: [{ rel: "self", href: `${request.base}/v2/` }] }];
    return renderingRefusals(
      ({ status, message }) => `${status} ${STATUS_CODES[status] ?? ""}\n\n${message}\n`,
      () =>
        route(request, {
          "GET ": () => ({ status: 300, body: { versions } }),
          "GET /versions": () => ok({ versions }),
          "GET /v2/schemas/image": () => ok({ name: "image", properties: {}, additionalProperties: true, links: [] }),
          "GET /v2/images": () => list(request, inventory),
          "GET /v2/images/*": (id) => {
            const image = inventory.images.find((candidate) => candidate.id === id);
            if (!image) throw new Refusal(404, `No image found with ID ${id}`);
            return ok(render(image));
          },
        }),
    );
  };
}

function list({ query }: Request, inventory: Inventory): Reply {
  const accepts = (key: "id" | "name" | "status", image: Image): boolean => {
    const wanted = query.get(key) ?? image[key];
    return wanted === image[key] || (wanted.startsWith("in:") && wanted.slice(3).split(",").includes(image[key]));
  };
  const visibility = query.get("visibility");
  const isListedByDefault = (image: Image): boolean =>
    image.visibility !== "community" || image.owner === ACCOUNTS.member.projectId;
  const matches = (image: Image): boolean =>
    (["id", "name", "status"] as const).every((key) => accepts(key, image)) &&
    image.hidden === (query.get("os_hidden")?.toLowerCase() === "true") &&
    (visibility === null ? isListedByDefault(image) : ["all", image.visibility].includes(visibility));
  const { items, next } = page(inventory.images.toReversed(), matches, query, { usual: 25, largest: 1000 });
  return ok({
    images: items.map(render),
    first: "/v2/images",
    schema: "/v2/schemas/images",
    ...(next !== undefined && { next: `/v2/images?${next}` }),
  });
}

function render({ id, name, status, hidden, visibility, owner, createdAt }: Image): object {
  return {
    id,
    name,
    status,
    visibility,
    os_hidden: hidden,
    os_distro: "fedora-coreos",
    owner,
    protected: false,
    container_format: "bare",
    disk_format: "qcow2",
    size: status === "queued" ? null : 2 ** 30,
    min_disk: 0,
    min_ram: 0,
    tags: [],
    created_at: timestamp(createdAt),
    updated_at: timestamp(createdAt),
    self: `/v2/images/${id}`,
    file: `/v2/images/${id}/file`,
    schema: "/v2/schemas/image",
  };
}
