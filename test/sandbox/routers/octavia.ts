import { z } from "zod";
import type { Extension } from "../cloud/extension.ts";
import { ok, parseBody, Refusal, renderingRefusals, type Reply, type Request, route } from "../cloud/http.ts";
import { page } from "../cloud/paging.ts";
import { Balancer, type BalancerOptions, type Member, type Pool } from "./balancer.ts";

const port = z.int().min(1).max(65_535);
const changeable = z
  .strictObject({
    name: z.string().max(255),
    admin_state_up: z.boolean(),
    weight: z.int().min(0).max(256),
    backup: z.boolean(),
    monitor_port: port.nullable(),
    tags: z.array(z.string().max(255)),
  })
  .partial();
const updateBody = z.strictObject({ member: changeable });
const createBody = z.strictObject({
  member: changeable.extend({ address: z.ipv4(), protocol_port: port, subnet_id: z.guid().optional() }),
});

type View = { readonly id: string } & Record<string, unknown>;

/** The page size is far below Octavia's own, so that every client has to follow links. */
const PAGE_SIZES = { usual: 3, largest: 3 };

function found<T>(kind: string, id: string, thing: T | undefined): T {
  if (thing === undefined) throw new Refusal(404, `${kind} ${id} not found.`);
  return thing;
}

/** Filters by `id` and `name`. */
function listing(request: Request, key: string, all: readonly View[]): Reply {
  const filters = [...request.query].filter(([name]) => name === "id" || name === "name");
  const matches = (item: View): boolean => filters.every(([name, value]) => item[name] === value);
  const { items, next } = page(all, matches, request.query, PAGE_SIZES);
  const links = next === undefined ? [] : [{ rel: "next", href: `${request.base}${request.path}?${next}` }];
  return ok({ [key]: items, [`${key}_links`]: links });
}

const poolView = (balancer: Balancer, { id, name, monitorId, members }: Pool): View => ({
  id,
  name,
  protocol: "HTTP",
  lb_algorithm: "ROUND_ROBIN",
  admin_state_up: true,
  provisioning_status: balancer.status,
  healthmonitor_id: monitorId,
  loadbalancers: [{ id: balancer.id }],
  members: members.map((member) => ({ id: member.id })),
});

/** The Load Balancer API, as far as the members of existing pools go. Pass `extension` to `startSandbox`. */
export class Octavia {
  balancers: Balancer[] = [];
  /** Each write, and the status that it got. */
  writes: { readonly method: string; readonly status: number }[] = [];
  /** Runs before each request, so that a test can change something between two of them. */
  before: ((request: Request) => void | Promise<void>) | undefined;
  #dir = "";

  readonly extension: Extension = ({ dir, tokens, frontsUrl }) => {
    this.#dir = dir;
    return {
      fronts: { "load-balancer": tokens.guard((request) => this.#serve(request), []) },
      catalog: { "load-balancer": `${frontsUrl}/load-balancer` },
      reset: () => this.clear(),
      stop: () => this.clear(),
    };
  };

  async addBalancer(options: BalancerOptions): Promise<Balancer> {
    const balancer = await Balancer.start(this.#dir, options);
    this.balancers.push(balancer);
    return balancer;
  }

  async clear(): Promise<void> {
    this.before = undefined;
    this.writes = [];
    await Promise.all(this.balancers.splice(0).map((balancer) => balancer.stop()));
  }

  async #serve(request: Request): Promise<Reply> {
    await this.before?.(request);
    const readings = await Promise.all(this.balancers.map((balancer) => balancer.operatingStatuses()));
    const statuses = new Map(readings.flatMap((reading) => [...reading]));
    const reply = renderingRefusals(
      ({ message }) => ({ faultcode: "Client", faultstring: message, debuginfo: null }),
      () => this.#route(request, statuses),
    );
    if (request.method !== "GET") this.writes.push({ method: request.method, status: reply.status });
    return reply;
  }

  #route(request: Request, statuses: ReadonlyMap<string, string>): Reply {
    const [, poolId] = /^\/v2\/lbaas\/pools\/([^/]+)\/members/.exec(request.path) ?? [];
    if (poolId !== undefined) return this.#routeMembers(request, poolId, statuses);
    return route(request, {
      "GET /v2/lbaas/loadbalancers/*": (id) => {
        const { name, provider, status } = found(
          "Load Balancer",
          id,
          this.balancers.find((each) => each.id === id),
        );
        return ok({ loadbalancer: { id, name, provider, provisioning_status: status, vip_address: "127.0.0.1" } });
      },
      "GET /v2/lbaas/pools": () => {
        const wanted = request.query.get("loadbalancer_id");
        const pools = this.balancers
          .filter(({ id }) => id === (wanted ?? id))
          .flatMap((balancer) => balancer.pools.map((pool) => poolView(balancer, pool)));
        return listing(request, "pools", pools);
      },
    });
  }

  #routeMembers(request: Request, poolId: string, statuses: ReadonlyMap<string, string>): Reply {
    const balancer = this.balancers.find(({ pools }) => pools.some(({ id }) => id === poolId));
    const pool = balancer?.pools.find(({ id }) => id === poolId);
    if (!balancer || !pool) {
      // Octavia looks the pool up while it routes the request, so this error has the format of its web framework.
      return { status: 404, body: { code: 404, title: "Not Found", description: `Pool ${poolId} not found.` } };
    }
    const memberOf = (id: string): Member =>
      found(
        "Member",
        id,
        pool.members.find((member) => member.id === id),
      );
    const view = (member: Member): View => ({
      ...member,
      operating_status: statuses.get(member.id) ?? (pool.monitorId ? "OFFLINE" : "NO_MONITOR"),
    });
    return route(request, {
      "GET /v2/lbaas/pools/*/members": () => listing(request, "members", pool.members.map(view)),
      "GET /v2/lbaas/pools/*/members/*": (id) => ok({ member: view(memberOf(id)) }),
      "POST /v2/lbaas/pools/*/members": () => ({
        status: 201,
        body: { member: view(balancer.add(pool, parseBody(request, createBody).member)) },
      }),
      "PUT /v2/lbaas/pools/*/members/*": (id) => {
        balancer.update(memberOf(id), parseBody(request, updateBody).member);
        return ok({ member: view(memberOf(id)) });
      },
      "DELETE /v2/lbaas/pools/*/members/*": (id) => {
        balancer.remove(memberOf(id));
        return { status: 204 };
      },
    });
  }
}
