import type { Client, ClientFactory, DriverContext, DriverSession } from "../../drivers/plugin.ts";
import type { Adapters, KubernetesPorts, ConnectionConfig } from "./adapters.ts";

/** The connections to a cluster and to its drivers' APIs. Each is opened on first use, and all are closed together. */
export class Connections implements DriverContext {
  /** Aborts on `close` too. */
  readonly signal: AbortSignal;
  readonly #adapters: Adapters;
  readonly #connectionConfig: ConnectionConfig;
  readonly #closing = new AbortController();
  readonly #clients = new Map<ClientFactory<Client>, Promise<Client>>();
  readonly #sessions = new Map<string, Promise<DriverSession>>();
  #kubernetes: Promise<KubernetesPorts> | undefined;

  constructor(adapters: Adapters, connectionConfig: ConnectionConfig, signal: AbortSignal) {
    this.#adapters = adapters;
    this.#connectionConfig = connectionConfig;
    this.signal = AbortSignal.any([signal, this.#closing.signal]);
  }

  /** A session logs in only when it is used. Without a name, it is the default driver's. */
  driver(name = this.#adapters.drivers.default.name): Promise<DriverSession> {
    const session = this.#sessions.get(name) ?? this.#adapters.drivers.named(name).connect(this);
    this.#sessions.set(name, session);
    return session;
  }

  async client<T extends Client>(factory: ClientFactory<T>): Promise<T> {
    this.signal.throwIfAborted();
    const opening =
      this.#clients.get(factory) ?? this.#adapters.openClient(factory, this.#connectionConfig, this.signal);
    this.#clients.set(factory, opening);
    // The map holds each client under the factory that made it.
    return opening as Promise<T>;
  }

  async kubernetes(): Promise<KubernetesPorts> {
    this.signal.throwIfAborted();
    return (this.#kubernetes ??= this.#adapters.kubernetes(this.#connectionConfig, this.signal));
  }

  /** Never rejects. */
  async close(): Promise<void> {
    this.#closing.abort();
    const openings = [...this.#clients.values(), this.#kubernetes];
    await Promise.allSettled(openings.map(async (opening) => (await opening)?.close()));
  }
}
