import { createHash } from "node:crypto";
import { STATUS_CODES } from "node:http";
import { ACCOUNTS } from "./accounts.ts";
import { ok, Refusal, renderingRefusals, type Reply, type Request, route, type Routes, type Service } from "./http.ts";
import type { Image, Inventory } from "./inventory.ts";
import { timestamp } from "./nova-views.ts";
import { isSameText, page } from "./paging.ts";

/** Glance's errors are WebOb's, which are JSON only for a client that asks for it. */
function renderError({ headers }: Request, { status, message }: Refusal): unknown {
  const title = STATUS_CODES[status] ?? "";
  if (!headers.accept?.includes("application/json")) return `${status} ${title}\n\n${message}\n`;
  return { message: `${message}<br /><br />\n\n\n`, code: `${status} ${title}`, title };
}

/** The Image API, as far as finding and retiring images goes. */
export function glance(inventory: Inventory): Service {
  return (request) => {
    const versions = [{ id: "v2.16", status: "CURRENT", links: [{ rel: "self", href: `${request.base}/v2/` }] }];
    return renderingRefusals(
      (refusal) => renderError(request, refusal),
      () =>
        route(request, {
          "GET ": () => ({ status: 300, body: { versions } }),
          "GET /versions": () => ok({ versions }),
          "GET /v2/schemas/image": () => ok({ name: "image", properties: {}, additionalProperties: true, links: [] }),
          "GET /v2/images": () => list(request, inventory),
          ...imageRoutes(inventory),
        }),
    );
  };
}

function imageRoutes(inventory: Inventory): Routes {
  const find = (id: string): Image => {
    const image = inventory.findImage(id);
    if (!image) throw new Refusal(404, `No image found with ID ${id}`);
    return image;
  };
  const change = (id: string, edit: (image: Image) => unknown): Reply => {
    if (find(id).owner !== ACCOUNTS.member.projectId)
      throw new Refusal(403, "You are not authorized to complete this action.");
    edit(find(id));
    return { status: 204 };
  };
  return {
    "GET /v2/images/*": (id) => ok(render(find(id))),
    "DELETE /v2/images/*": (id) => change(id, () => inventory.deleteImage(id)),
    "POST /v2/images/*/actions/deactivate": (id) => change(id, (image) => (image.status = "deactivated")),
    "POST /v2/images/*/actions/reactivate": (id) => change(id, (image) => (image.status = "active")),
  };
}

/** Whatever stands before the first colon is an operator: https://github.com/openstack/glance/blob/master/glance/common/utils.py */
function valuesOf(filter: string): string[] {
  const [, operator = "eq", operand = filter] = /^(.*?):(.*)$/s.exec(filter) ?? [];
  if (operator === "eq") return [operand];
  if (operator === "in") return [...operand.matchAll(/"([^"]*)"|[^,]+/g)].map(([whole, quoted]) => quoted ?? whole);
  throw new Refusal(400, `Unable to filter by unknown operator '${operator}'.`);
}

function list({ query }: Request, inventory: Inventory): Reply {
  const filters = (["id", "name", "status", "owner"] as const).flatMap((key) => {
    const filter = query.get(key);
    return filter === null ? [] : { key, values: key === "owner" ? [filter] : valuesOf(filter) };
  });
  const visibility = query.get("visibility");
  const isListedByDefault = (image: Image): boolean =>
    image.visibility !== "community" || image.owner === ACCOUNTS.member.projectId;
  const matches = (image: Image): boolean =>
    filters.every(({ key, values }) => values.some((value) => isSameText(value, image[key]))) &&
    image.hidden === (query.get("os_hidden")?.toLowerCase() === "true") &&
    (visibility === null ? isListedByDefault(image) : ["all", image.visibility].includes(visibility));
  const { items, next } = page(inventory.readableImages.toReversed(), matches, query, { usual: 25, largest: 1000 });
  return ok({
    images: items.map(render),
    first: "/v2/images",
    schema: "/v2/schemas/images",
    ...(next !== undefined && { next: `/v2/images?${next}` }),
  });
}

function render(image: Image): object {
  const { id, name, status, hidden, visibility, owner, createdAt } = image;
  // Glance works the digests out during the upload, with SHA-512 unless its operator has chosen otherwise.
  const hasData = status === "active" || status === "deactivated";
  const digest = (algorithm: string): string | null =>
    hasData ? createHash(algorithm).update(image.data).digest("hex") : null;
  return {
    ...image.properties,
    id,
    name,
    status,
    visibility,
    os_hidden: hidden,
    owner,
    protected: false,
    container_format: "bare",
    disk_format: "qcow2",
    size: status === "queued" ? null : image.sizeBytes,
    virtual_size: status === "queued" ? null : image.sizeBytes,
    checksum: digest("md5"),
    os_hash_algo: hasData ? "sha512" : null,
    os_hash_value: digest("sha512"),
    min_disk: image.minDiskGiB,
    min_ram: image.minRamMiB,
    tags: [],
    created_at: timestamp(createdAt),
    updated_at: timestamp(createdAt),
    self: `/v2/images/${id}`,
    file: `/v2/images/${id}/file`,
    schema: "/v2/schemas/image",
  };
}
