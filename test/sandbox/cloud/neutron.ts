import { addressRange } from "../addresses.ts";
import type { Compute } from "./compute.ts";
import { ok, Refusal, renderingRefusals, type Request, route, type Routes, type Service } from "./http.ts";
import type { Network } from "./network.ts";
import { find, type Item, type Kind, OWNER, portRoutes, portView } from "./neutron-ports.ts";
import { isSameText, page } from "./paging.ts";

const ERROR_TYPES: Record<number, string> = { 400: "HTTPBadRequest", 403: "HTTPForbidden", 404: "HTTPNotFound" };

const network = ({ id, name, subnetId, portSecurity }: Network): Item => ({
  id,
  name,
  status: "ACTIVE",
  admin_state_up: true,
  shared: false,
  "router:external": false,
  port_security_enabled: portSecurity,
  subnets: [subnetId],
  ...OWNER,
});

const subnet = ({ id, name, subnetId }: Network): Item => ({
  id: subnetId,
  name: `${name}-subnet`,
  network_id: id,
  ip_version: 4,
  cidr: addressRange(),
  ...OWNER,
});

/** Any attribute filters a list, by a match with any of the values given. `fields` picks what is shown. */
function readRoutes({ base, path, query }: Request, kind: Kind, items: readonly Item[]): Routes {
  const holds = (item: Item, key: string): boolean => {
    const [value, wanted] = [item[key], query.getAll(key)];
    if (key !== "tags")
      return (
        value === undefined ||
        wanted.some((one) => isSameText(one, typeof value === "string" ? value : JSON.stringify(value)))
      );
    return wanted.flatMap((tags) => tags.split(",")).every((tag) => Array.isArray(value) && value.includes(tag));
  };
  const matches = (item: Item): boolean => [...query.keys()].every((key) => holds(item, key));
  const fields = query.getAll("fields");
  const shown = (item: Item): object =>
    Object.fromEntries(Object.entries(item).filter(([key]) => fields.length === 0 || fields.includes(key)));
  const collection = `/v2.0/${kind.replace("_", "-")}s`;
  return {
    [`GET ${collection}`]: () => {
      if (query.has("marker")) find(kind, items, query.get("marker") ?? "");
      const sorted = items.toSorted((a, b) => a.id.localeCompare(b.id));
      const { items: found, next } = page(sorted, matches, query, { usual: Infinity, largest: Infinity });
      const links = next !== undefined && { [`${kind}s_links`]: [{ rel: "next", href: `${base}${path}?${next}` }] };
      return ok({ [`${kind}s`]: found.map(shown), ...links });
    },
    [`GET ${collection}/*`]: (id) => ok({ [kind]: shown(find(kind, items, id)) }),
  };
}

function quotaRoutes({ networking, quota }: Compute): Routes {
  const limitOf = (project: string): number => {
    if (project === OWNER.project_id) return quota.ports ?? -1;
    throw new Refusal(403, "Only admin is authorized to access quotas for another tenant", "AdminRequired");
  };
  return {
    "GET /v2.0/quotas/*": (project) => ok({ quota: { port: limitOf(project) } }),
    "GET /v2.0/quotas/*/details": (project) =>
      ok({
        quota: {
          port: { limit: limitOf(project), used: networking.ports.length, reserved: 0 },
          floatingip: { limit: -1, used: 0, reserved: 0 },
        },
      }),
  };
}

/** The Networking API, as far as giving servers their ports goes. */
export function neutron(compute: Compute): Service {
  return (request) => {
    const { networking } = compute;
    const versions = [{ id: "v2.0", status: "CURRENT", links: [{ rel: "self", href: `${request.base}/v2.0/` }] }];
    const groups = networking.securityGroups.map((group) => ({ ...group, security_group_rules: [], ...OWNER }));
    return renderingRefusals(
      ({ status, message, type }) => ({ NeutronError: { type: type ?? ERROR_TYPES[status], message, detail: "" } }),
      () =>
        route(
          { ...request, path: request.path.replace(/\.json$/, "") },
          {
            "GET ": () => ok({ versions }),
            ...readRoutes(request, "extension", []),
            ...readRoutes(request, "floatingip", []),
            ...readRoutes(request, "network", networking.networks.map(network)),
            ...readRoutes(request, "subnet", networking.networks.map(subnet)),
            ...readRoutes(request, "security_group", groups),
            ...readRoutes(
              request,
              "port",
              networking.ports.map((held) => portView(networking, held)),
            ),
            ...portRoutes(request, compute),
            ...quotaRoutes(compute),
          },
        ),
    );
  };
}
