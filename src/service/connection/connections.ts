import type { OpenStack } from "../../clients/openstack/index.ts";
import type { Adapters, KubernetesPorts, ConnectionConfig } from "./adapters.ts";

/** A connection to the cloud and one to the cluster, each opened on first use, and closed together. */
export class Connections {
  /** Aborts on `close` too. */
  readonly signal: AbortSignal;
  readonly #adapters: Adapters;
  readonly #connectionConfig: ConnectionConfig;
  readonly #closing = new AbortController();
  #openStack: Promise<OpenStack> | undefined;
  #kubernetes: Promise<KubernetesPorts> | undefined;

  constructor(adapters: Adapters, connectionConfig: ConnectionConfig, signal: AbortSignal) {
    this.#adapters = adapters;
    this.#connectionConfig = connectionConfig;
    this.signal = AbortSignal.any([signal, this.#closing.signal]);
  }

  async openStack(): Promise<OpenStack> {
    this.signal.throwIfAborted();
    return (this.#openStack ??= this.#adapters.openStack(this.#connectionConfig, this.signal));
  }

  async kubernetes(): Promise<KubernetesPorts> {
    this.signal.throwIfAborted();
    return (this.#kubernetes ??= this.#adapters.kubernetes(this.#connectionConfig, this.signal));
  }

  /** Never rejects. */
  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.allSettled([this.#openStack, this.#kubernetes].map(async (opening) => (await opening)?.close()));
  }
}
