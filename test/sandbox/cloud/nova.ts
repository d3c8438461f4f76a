import type { Flavor, Server } from "../servers.ts";
import type { Compute } from "./compute.ts";
import { ok, Refusal, renderingRefusals, type Reply, type Request, route, type Routes, type Service } from "./http.ts";
import type { Inventory } from "./inventory.ts";
import { macOf } from "./network.ts";
import { fixedIps } from "./neutron-ports.ts";
import { act } from "./nova-actions.ts";
import { createServers } from "./nova-create.ts";
import { serverFilter } from "./nova-filters.ts";
import { metadataRoutes } from "./nova-metadata.ts";
import { keyPairRoutes, serverGroupRoutes, zoneRoutes } from "./nova-placing.ts";
import { requireUnlocked } from "./nova-requests.ts";
import * as views from "./nova-views.ts";
import { type Page, page } from "./paging.ts";
import { defaultQuotaSet } from "./quota.ts";

const NEWEST_MINOR = 95;
const FAULT_NAMES: Record<number, string> = {
  400: "badRequest",
  403: "forbidden",
  404: "itemNotFound",
  409: "conflictingRequest",
};

const fault = ({ status, message }: Refusal): object => ({
  [FAULT_NAMES[status] ?? "computeFault"]: { code: status, message },
});

/** The Compute API, as far as servers and their flavors go. */
export function nova(compute: Compute, inventory: Inventory): Service {
  return (request) =>
    renderingRefusals(fault, () => {
      const version = {
        id: "v2.1",
        status: "CURRENT",
        version: `2.${NEWEST_MINOR}`,
        min_version: "2.1",
        updated: "2013-07-23T11:33:21Z",
        links: [{ rel: "self", href: `${request.base}/v2.1/` }],
      };
      if (request.path === "") return ok({ versions: [version] });
      const minor = requestedMinor(request);
      const view = { base: request.base, minor };
      const reply = renderingRefusals(fault, () =>
        route(request, {
          "GET /v2.1": () => ok({ version }),
          "GET /v2.1/limits": () => ok({ limits: views.limits(compute) }),
          "GET /v2.1/os-quota-sets/*/defaults": (id) => ok({ quota_set: { id, ...defaultQuotaSet(compute.quota) } }),
          ...serverRoutes(request, view, compute),
          ...keyPairRoutes(request, view, compute),
          ...serverGroupRoutes(request, view, compute),
          ...zoneRoutes(compute),
          ...flavorRoutes(request, view, inventory),
        }),
      );
      const headers = { "OpenStack-API-Version": `compute 2.${minor}`, "X-OpenStack-Nova-API-Version": `2.${minor}` };
      return { ...reply, headers: { ...reply.headers, ...headers } };
    });
}

function requestedMinor({ headers }: Request): number {
  const standard = /(?:^|,)\s*compute ([^,\s]+)/i.exec(String(headers["openstack-api-version"]))?.[1];
  const version = standard ?? String(headers["x-openstack-nova-api-version"] ?? "2.1");
  if (version === "latest") return NEWEST_MINOR;
  if (!/^\d+\.\d+$/.test(version)) throw new Refusal(400, `API Version String ${version} is of invalid format.`);
  const [major, minor = 0] = version.split(".").map(Number);
  if (major === 2 && minor >= 1 && minor <= NEWEST_MINOR) return minor;
  throw new Refusal(
    406,
    `Version ${version} is not supported by the API. Minimum is 2.1 and maximum is 2.${NEWEST_MINOR}.`,
  );
}

function collection<T>(request: Request, name: string, { items, next }: Page<T>, render: (item: T) => object): Reply {
  const links = next !== undefined && {
    [`${name}_links`]: [{ rel: "next", href: `${request.base}${request.path}?${next}` }],
  };
  return ok({ [name]: items.map(render), ...links });
}

function serverRoutes(request: Request, view: views.View, compute: Compute): Routes {
  const detail = (server: Server): object => views.serverDetail(view, server, compute);
  const list = (render: (server: Server) => object): Reply => {
    // A deleted server still serves as a marker.
    const newestFirst = compute.serverIdsEver.map((id) => ({ id })).reverse();
    const sizes = { usual: compute.pageSize, largest: compute.pageSize };
    const matches = serverFilter(request.query, view, compute);
    const isListed = ({ id }: { id: string }): boolean => compute.servers.get(id) !== undefined && matches(find(id));
    const found = page(newestFirst, isListed, request.query, sizes);
    return collection(request, "servers", found, ({ id }) => render(find(id)));
  };
  const find = (id: string): Server => {
    const server = compute.servers.get(id);
    if (!server) throw new Refusal(404, `Instance ${id} could not be found.`);
    return server;
  };
  return {
    "GET /v2.1/servers": () => list((server) => views.serverSummary(view, server)),
    "GET /v2.1/servers/detail": () => list(detail),
    "POST /v2.1/servers": () => createServers(request, view, compute),
    "GET /v2.1/servers/*": (id) => {
      const groups = [compute.placement(find(id))?.serverGroupId ?? []].flat();
      return ok({ server: { ...detail(find(id)), ...(view.minor >= 71 && { server_groups: groups }) } });
    },
    "GET /v2.1/servers/*/os-interface": (id) => {
      const interfaceAttachments = compute.networking.portsOf(find(id).id).map((port) => ({
        port_id: port.id,
        net_id: port.networkId,
        port_state: "ACTIVE",
        mac_addr: macOf(port),
        fixed_ips: fixedIps(compute.networking, port),
      }));
      return ok({ interfaceAttachments });
    },
    "POST /v2.1/servers/*/action": (id) => {
      // These two actions look the server up in their own way.
      if (/"os-(stop|start)"/.test(request.body) && !compute.serverIdsEver.includes(id)) {
        throw new Refusal(404, `Instance ${id} has no mapping to a cell.`);
      }
      return act({ compute, view, server: find(id) }, request);
    },
    ...metadataRoutes(request, compute, find),
    "DELETE /v2.1/servers/*": (id) => {
      requireUnlocked(compute, find(id));
      compute.servers.remove(id);
      return { status: 204 };
    },
  };
}

function flavorRoutes(request: Request, view: views.View, inventory: Inventory): Routes {
  const list = (render: (view: views.View, flavor: Flavor) => object): Reply => {
    const bigEnough = ({ ramMiB }: Flavor): boolean => ramMiB >= Number(request.query.get("minRam"));
    const found = page(inventory.flavors, bigEnough, request.query, { usual: 1000, largest: 1000 });
    return collection(request, "flavors", found, (flavor) => render(view, flavor));
  };
  const find = (id: string): Flavor => {
    const flavor = inventory.flavors.find((candidate) => candidate.id === id);
    if (!flavor) throw new Refusal(404, `Flavor ${id} could not be found.`);
    return flavor;
  };
  return {
    "GET /v2.1/flavors": () => list(views.flavorSummary),
    "GET /v2.1/flavors/detail": () => list(views.flavorDetail),
    "GET /v2.1/flavors/*": (id) => ok({ flavor: views.flavorDetail(view, find(id)) }),
    "GET /v2.1/flavors/*/os-extra_specs": (id) => ok({ extra_specs: find(id).extraSpecs ?? {} }),
  };
}
