import { Agent, type buildConnector, type Dispatcher, ProxyAgent } from "undici";

export interface DispatcherOptions extends Pick<Agent.Options, "allowH2" | "connections" | "keepAliveTimeout"> {
  /** The caller chooses the proxy, because kubectl and curl read the proxy variables differently. */
  readonly proxyUri?: string | undefined;
  /**
   * These settings apply to the connection to the server, and never to the one to the proxy.
   * `rejectUnauthorized` is required so that a NODE_TLS_REJECT_UNAUTHORIZED meant for another tool has no effect.
   */
  readonly connect: buildConnector.BuildOptions & { readonly rejectUnauthorized: boolean };
}

/** Creates a connection pool that shares no state with any other, and follows no redirect. The caller destroys it. */
export const createDispatcher = ({ proxyUri, connect, ...pool }: DispatcherOptions): Dispatcher =>
  proxyUri === undefined
    ? new Agent({ ...pool, connect })
    : new ProxyAgent({ ...pool, uri: proxyUri, requestTls: connect });
