/**
 * Creates the ports that Nova cannot, and deletes them, since Nova only detaches a port that it was given. Each is
 * marked in the request that creates it, so that any later run finds what a killed one left.
 */
import type { PortRequest, PortSummary } from "../../clients/openstack/neutron.ts";
import type { Server } from "../../clients/openstack/nova-server.ts";
import { KeyedMutex } from "../../lib/keyed-mutex.ts";
import type { DriverPool } from "../plugin.ts";
import { forEachConcurrently, type NovaClients } from "./clients.ts";
import type { NovaPoolScope } from "./stored-settings.ts";

type PoolNames = Pick<DriverPool, "name" | "specs">;

export class PoolPorts {
  readonly #clients: Pick<NovaClients, "nova" | "neutron">;
  readonly #markPrefix: string;
  readonly #mutex = new KeyedMutex();

  constructor(clients: Pick<NovaClients, "nova" | "neutron">, { project, cluster }: NovaPoolScope) {
    this.#clients = clients;
    this.#markPrefix = `node-rollout:${project}:${cluster}:`;
  }

  /** The port has its server's name, and the pool's mark as its description. Both are stored formats. */
  create(pool: string, serverName: string, port: PortRequest): Promise<string> {
    return this.#clients.neutron.createPort({ ...port, name: serverName, description: this.#markPrefix + pool });
  }

  /**
   * Runs work that creates ports and then their servers, and deletes the ports that are unused before it, and after it
   * if it fails. No other port of the pool is deleted meanwhile, since a new one looks unused until its server exists.
   */
  withNewPorts(pool: PoolNames, work: () => Promise<void>): Promise<void> {
    return this.#mutex.runExclusive(pool.name, async () => {
      await this.#deleteUnused(pool);
      try {
        await work();
      } catch (error) {
        // The first error matters more, and the next run deletes what is left.
        await this.#deleteUnused(pool).catch(() => undefined);
        throw error;
      }
    });
  }

  deleteUnused(pool: PoolNames): Promise<void> {
    return this.#mutex.runExclusive(pool.name, () => this.#deleteUnused(pool));
  }

  /**
   * Returns the ids of the ports that were created for these servers, under whatever name their pool had then. A port
   * that somebody has moved to another device is left out.
   */
  async createdFor(servers: readonly Pick<Server, "id" | "name">[]): Promise<string[]> {
    const names = new Set(servers.map(({ name }) => name));
    const deviceIds = new Set(["", ...servers.map(({ id }) => id)]);
    const ports = await this.#clients.neutron.ports();
    return ports.flatMap(({ id, name, description, device_id }) =>
      description?.startsWith(this.#markPrefix) && names.has(name) && deviceIds.has(device_id) ? id : [],
    );
  }

  /** Nova attaches a port only once its server has a host, so the port of a server that exists is never unused. */
  async unused({ name, specs }: PoolNames, servers?: readonly Server[]): Promise<PortSummary[]> {
    const marks = [name, specs[0]?.renamedFrom ?? name].map((pool) => this.#markPrefix + pool);
    const { neutron, nova } = this.#clients;
    const detached = (await neutron.ports()).filter(
      ({ device_id, description }) => device_id === "" && marks.includes(description ?? ""),
    );
    if (detached.length === 0) return [];
    const names = new Set((servers ?? (await nova.servers())).map((server) => server.name));
    return detached.filter((port) => !names.has(port.name));
  }

  async #deleteUnused(pool: PoolNames): Promise<void> {
    await forEachConcurrently(await this.unused(pool), ({ id }) => this.#clients.neutron.deletePort(id));
  }
}
