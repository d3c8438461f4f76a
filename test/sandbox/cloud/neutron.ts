import { z } from "zod";
import { addressRange } from "../addresses.ts";
import { ACCOUNTS } from "./accounts.ts";
import type { Compute } from "./compute.ts";
import { ok, parseBody, Refusal, renderingRefusals, type Request, route, type Routes, type Service } from "./http.ts";
import { macOf, type Network, type Networking, type Port } from "./network.ts";
import { page } from "./paging.ts";

type Item = Readonly<Record<string, unknown>> & { readonly id: string };

const OWNER = { project_id: ACCOUNTS.member.projectId, tenant_id: ACCOUNTS.member.projectId };
const ERROR_TYPES: Record<number, string> = { 400: "HTTPBadRequest", 404: "HTTPNotFound", 409: "OverQuota" };

const network = ({ id, name, subnetId }: Network): Item => ({
  id,
  name,
  status: "ACTIVE",
  admin_state_up: true,
  shared: false,
  "router:external": false,
  port_security_enabled: true,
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

export const fixedIps = ({ networks }: Networking, { networkId, address }: Port): object[] => [
  { subnet_id: networks.find(({ id }) => id === networkId)?.subnetId, ip_address: address },
];

const port = (networking: Networking, held: Port): Item => ({
  id: held.id,
  name: held.name ?? "",
  description: held.description ?? "",
  network_id: held.networkId,
  status: held.serverId === undefined ? "DOWN" : "ACTIVE",
  device_id: held.serverId ?? "",
  device_owner: held.serverId === undefined ? "" : "compute:nova",
  mac_address: macOf(held),
  fixed_ips: fixedIps(networking, held),
  security_groups: held.securityGroupIds,
  ...OWNER,
});

function find<T extends { readonly id: string }>(kind: string, items: readonly T[], id: string): T {
  const found = items.find((item) => item.id === id);
  if (!found) throw new Refusal(404, `The ${kind} ${id} could not be found.`);
  return found;
}

/** Any attribute filters a list, by exact match with any of the values given. */
function readRoutes({ base, path, query }: Request, kind: string, items: readonly Item[]): Routes {
  const matches = (item: Item): boolean =>
    [...query.keys()].every((key) => !(key in item) || query.getAll(key).includes(String(item[key])));
  const collection = `/v2.0/${kind.replace("_", "-")}s`;
  return {
    [`GET ${collection}`]: () => {
      const { items: found, next } = page(items, matches, query, { usual: Infinity, largest: Infinity });
      const links = next !== undefined && { [`${kind}s_links`]: [{ rel: "next", href: `${base}${path}?${next}` }] };
      return ok({ [`${kind}s`]: found, ...links });
    },
    [`GET ${collection}/*`]: (id) => ok({ [kind]: find(kind, items, id) }),
  };
}

function portRoutes(request: Request, { networking, quota }: Compute): Routes {
  const creation = z.strictObject({
    network_id: z.guid(),
    name: z.string().max(255).optional(),
    description: z.string().max(255).optional(),
    admin_state_up: z.boolean().optional(),
    security_groups: z.array(z.guid()).default(networking.defaultGroupIds),
  });
  return {
    "POST /v2.0/ports": () => {
      const { name, description, ...wanted } = parseBody(request, z.object({ port: creation })).port;
      const networkId = find("network", networking.networks, wanted.network_id).id;
      const securityGroupIds = wanted.security_groups.map(
        (id) => find("security_group", networking.securityGroups, id).id,
      );
      if (networking.ports.length >= (quota.ports ?? Infinity))
        throw new Refusal(409, "Quota exceeded for resources: ['port'].");
      const made = networking.addPort({ networkId, securityGroupIds, name, description });
      return { status: 201, body: { port: port(networking, made) } };
    },
    "DELETE /v2.0/ports/*": (id) => {
      const doomed = find("port", networking.ports, id);
      networking.ports = networking.ports.filter((other) => other !== doomed);
      return { status: 204 };
    },
    "GET /v2.0/quotas/*/details": () =>
      ok({ quota: { port: { limit: quota.ports ?? -1, used: networking.ports.length, reserved: 0 } } }),
  };
}

/** The Networking API, as far as giving servers their ports goes. */
export function neutron(compute: Compute): Service {
  return (request) => {
    const { networking } = compute;
    const versions = [{ id: "v2.0", status: "CURRENT", links: [{ rel: "self", href: `${request.base}/v2.0/` }] }];
    const groups = networking.securityGroups.map((group) => ({ ...group, security_group_rules: [], ...OWNER }));
    return renderingRefusals(
      ({ status, message }) => ({ NeutronError: { type: ERROR_TYPES[status], message, detail: "" } }),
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
              networking.ports.map((held) => port(networking, held)),
            ),
            ...portRoutes(request, compute),
          },
        ),
    );
  };
}
