/** Answers the driver's requests from a list of servers, with no network. */
import { Cinder } from "../../../../src/clients/openstack/cinder.ts";
import { ConnectionError, ReplyError } from "../../../../src/clients/openstack/http/reply.ts";
import { Neutron } from "../../../../src/clients/openstack/neutron.ts";
import { NovaPoolDriver } from "../../../../src/drivers/nova/driver.ts";
import { Nova } from "../../../../src/clients/openstack/nova.ts";
import { buildTemplate } from "../../../../src/drivers/index.ts";
import { novaLabels } from "../../../../src/drivers/nova/stored-settings.ts";
import { parsePool } from "../../../../src/config/schema/pool.ts";

export const SCOPE = { cluster: "edge", project: "project" };
export const LARGE = { id: "4", name: "m1.large", vcpus: 4, ramMiB: 8192 };
export const TOKEN = "abcdef.0123456789abcdef";
export const JOINING = { userData: "join {{ secrets.token }}", secrets: { token: TOKEN } };

export const specOf = (nova = {}, rest = {}) =>
  parsePool("workers", {
    image: "ubuntu",
    flavor: "m1.large",
    size: 3,
    nova: { networks: ["private"], ...nova },
    ...rest,
  });

export const templateFor = (spec, imageId = "image") => buildTemplate(spec, imageId, LARGE);

export const journalFor = (spec, scope = SCOPE) => ({
  pool: "workers",
  inherited: { labels: novaLabels(scope) },
  generations: [{ group: "blue", hash: templateFor(spec).hash }],
  settled: { ...templateFor(spec), group: "blue" },
});

export const requestFor = (spec, size, name = "blue") => ({
  name,
  pool: "workers",
  size,
  template: templateFor(spec),
  imageId: "image",
  flavor: LARGE,
});

export const poolMetadata = (group = "blue", cluster = "edge") => ({
  "node-rollout:cluster": cluster,
  "node-rollout:pool": "workers",
  "node-rollout:group": group,
});

export const refusal = (status, message) =>
  new ReplyError({ service: "Nova", about: "a request", status, headers: {}, json: message && { error: { message } } });

export const dropped = () => new ConnectionError("Nova", "a request", { code: "ECONNRESET" });

const LIMITS = ["maxTotalInstances", "maxTotalCores", "maxTotalRAMSize"];
const USAGE = ["totalInstancesUsed", "totalCoresUsed", "totalRAMUsed"];

export class Cloud {
  servers = [];
  ports = [];
  zones = { a: true, b: true, c: true };
  /** Ids that lists miss. */
  unlisted = new Set();
  writes = [];
  /** Answers a write in the place of `create`. */
  onWrite;

  #session = {
    endpoint: async () => "http://127.0.0.1",
    projectId: async () => SCOPE.project,
    send: async (call) => ({ status: 200, json: call.method === "GET" ? this.#read(call.url) : this.#write(call) }),
  };
  nova = new Nova(this.#session);

  add(id, rest = {}) {
    const base = { id, name: id, status: "ACTIVE", created: "2026-01-01T00:00:00Z", metadata: poolMetadata() };
    this.servers.push({ ...base, image: { id: "image" }, flavor: { id: "4" }, ...rest });
    return this.servers.at(-1);
  }

  create({ server: { name, metadata } }) {
    return {
      server: this.add(`id-${this.servers.length}`, { name, status: "BUILD", metadata: structuredClone(metadata) }),
    };
  }

  driver(spec = specOf(), pool = {}, patienceMs = 0, kubernetes = undefined) {
    const clients = { nova: this.nova, cinder: new Cinder(this.#session), neutron: new Neutron(this.#session) };
    const driver = new NovaPoolDriver(
      { ...clients, signal: new AbortController().signal, serverTimeoutMs: patienceMs },
      SCOPE,
      "Edge_1",
      async () => kubernetes,
    );
    driver.registerPool({ name: "workers", specs: [spec], journal: journalFor(spec), ...pool });
    return driver;
  }

  #write({ method, url, body, headers }) {
    const sent = body && JSON.parse(JSON.stringify(body));
    this.writes.push({ method, path: url.pathname, body: sent, headers });
    if (this.onWrite) return this.onWrite(sent);
    if (url.pathname === "/servers") return this.create(sent);
    if (method === "DELETE") this.servers = this.servers.filter(({ id }) => `/servers/${id}` !== url.pathname);
    return {};
  }

  #read({ pathname }) {
    const zones = Object.entries(this.zones).map(([zoneName, available]) => ({ zoneName, zoneState: { available } }));
    const server = this.servers.find(({ id }) => pathname === `/servers/${id}`);
    const reply = {
      "/servers/detail": { servers: this.servers.filter(({ id }) => !this.unlisted.has(id)) },
      "/limits": { limits: { absolute: Object.fromEntries([...LIMITS, ...USAGE].map((key) => [key, -1])) } },
      "/flavors/detail": { flavors: [{ ...LARGE, ram: LARGE.ramMiB }] },
      "/networks": { networks: [{ id: "net", name: "private" }] },
      "/ports": { ports: this.ports },
      "/os-availability-zone": { availabilityZoneInfo: zones },
    }[pathname];
    if (!reply && !server) throw refusal(404, "Instance x could not be found.");
    return reply ?? { server };
  }
}
