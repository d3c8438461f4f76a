import type { Member } from "../rollout/model/cloud.ts";
import type { Catalog, PoolDriver } from "../rollout/ports.ts";
import { Cinder } from "./cinder.ts";
import { loadCredentials } from "./credentials/credentials.ts";
import type { Choice } from "./credentials/source.ts";
import { Glance } from "./glance.ts";
import { Heat } from "./heat.ts";
import { Session } from "./http/session.ts";
import { Transport } from "./http/transport.ts";
import { Magnum } from "./magnum/api.ts";
import { MagnumDriver } from "./magnum/driver.ts";
import { Nova } from "./nova.ts";

export interface OpenStackOptions extends Choice {
  readonly signal: AbortSignal;
  /** How long Magnum may take to start on a write that it has accepted. */
  readonly startTimeoutMs?: number;
}

export interface MagnumCluster {
  readonly uuid: string;
  readonly name: string;
}

export interface OpenStack {
  /** Which credentials were used, in words. */
  readonly source: string;
  readonly catalog: Catalog;
  /** For the services that only some runs need. */
  readonly session: Session;
  /** Undefined only when Magnum itself says that there is no such cluster. An ambiguous name is a ConfigError. */
  findCluster(nameOrUuid: string): Promise<MagnumCluster | undefined>;
  listClusterNames(): Promise<string[]>;
  driverFor(cluster: MagnumCluster): Promise<PoolDriver>;
  /** Every server of the project, in lower case. */
  listServerIds(): Promise<Set<string>>;
  /** Any server of the project, in or out of Magnum. Undefined only when Nova says that it does not exist. */
  readServer(id: string): Promise<Member | undefined>;
  /** Ends the calls under way, and closes every connection. */
  close(): Promise<void>;
}

/** Logs in. Missing or wrong credentials are a ConfigError at `cloud`. */
export async function connectOpenStack(options: OpenStackOptions): Promise<OpenStack> {
  const credentials = await loadCredentials(options);
  const closing = new AbortController();
  const signal = AbortSignal.any([options.signal, closing.signal]);
  const transport = new Transport({ tls: credentials.tls, env: options.env, signal });
  const close = (): Promise<void> => {
    closing.abort();
    return transport.close();
  };

  const session = new Session(credentials, transport);
  try {
    await session.open();
  } catch (error) {
    await close();
    throw error;
  }

  const magnum = new Magnum(session);
  const nova = new Nova(session);
  const glance = new Glance(session);
  const clients = { magnum, nova, glance, cinder: new Cinder(session), heat: new Heat(session), signal };
  return {
    source: credentials.source,
    session,
    catalog: { image: (reference) => glance.image(reference), flavor: (reference) => nova.flavor(reference) },
    findCluster: (reference) => magnum.findCluster(reference),
    listClusterNames: async () => [...new Set((await magnum.clusters()).map(({ name, uuid }) => name || uuid))].sort(),
    driverFor: (cluster) => MagnumDriver.open(clients, cluster, options.startTimeoutMs),
    listServerIds: () => nova.serverIds(),
    readServer: (id) => nova.server(id),
    close,
  };
}
