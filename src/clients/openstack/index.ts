import { ConfigError } from "../../lib/errors.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Catalog, PoolDriver } from "../../engine/ports.ts";
import { Cinder } from "./cinder.ts";
import { loadCredentials } from "./auth/credentials.ts";
import type { CloudSelection } from "./auth/cloud-settings.ts";
import { Glance } from "./glance.ts";
import { Heat } from "./heat.ts";
import type { ServiceKind } from "./http/endpoints.ts";
import { Session } from "./http/session.ts";
import { Transport } from "./http/transport.ts";
import { Magnum } from "./magnum/api.ts";
import { MagnumDriver } from "../../drivers/magnum/driver.ts";
import { Neutron } from "./neutron.ts";
import { NovaPoolDriver } from "../../drivers/nova/driver.ts";
import { Nova } from "./nova.ts";
import { MAGNUM, NOVA } from "./service-types.ts";

const LOST_CREATE_TIMEOUT_MS = 60_000;

export interface OpenStackOptions extends CloudSelection {
  readonly signal: AbortSignal;
  /** How long Magnum may take to start on a write that it has accepted. */
  readonly startTimeoutMs?: number;
  /** How long a server may take to show after a create whose reply was lost. */
  readonly lostCreateTimeoutMs?: number;
}

export interface MagnumCluster {
  readonly uuid: string;
  readonly name: string;
}

export interface OpenStack {
  /** Which credentials were used, in words. */
  readonly source: string;
  readonly projectId: string;
  /** That of the servers. */
  readonly region: string;
  readonly catalog: Catalog;
  /** For the services that only some runs need. */
  readonly session: Session;
  /** Whether the catalog offers it in this region. */
  hasMagnum(): Promise<boolean>;
  /** Undefined only when Magnum itself says that there is no such cluster. An ambiguous name is a ConfigError. */
  findCluster(nameOrUuid: string): Promise<MagnumCluster | undefined>;
  listClusterNames(): Promise<string[]>;
  driverFor(cluster: MagnumCluster): Promise<PoolDriver>;
  /** `tag` marks the cluster's servers, and `name` starts their names. */
  novaPools(cluster: { readonly tag: string; readonly name: string }): NovaPoolDriver;
  /** Every server of the project, in lower case. */
  listServerIds(): Promise<Set<string>>;
  /** Any server of the project, in or out of Magnum. Undefined only when Nova says that it does not exist. */
  readServer(id: string): Promise<Member | undefined>;
  /** Ends the calls under way, and closes every connection. */
  close(): Promise<void>;
}

async function isInCatalog(session: Session, kind: ServiceKind): Promise<boolean> {
  try {
    await session.endpoint(kind);
    return true;
  } catch (error) {
    if (error instanceof ConfigError) return false;
    throw error;
  }
}

/** Logs in. Missing or wrong credentials are a ConfigError at `cloud`. */
export async function connectOpenStack(options: OpenStackOptions): Promise<OpenStack> {
  const credentials = loadCredentials(options);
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
  const projectId = await session.projectId();
  const novaClients = {
    ...clients,
    neutron: new Neutron(session),
    serverTimeoutMs: options.lostCreateTimeoutMs ?? LOST_CREATE_TIMEOUT_MS,
  };
  return {
    source: credentials.source,
    projectId,
    region: await session.region(NOVA),
    hasMagnum: () => isInCatalog(session, MAGNUM),
    novaPools: ({ tag, name }) => new NovaPoolDriver(novaClients, { cluster: tag, project: projectId }, name),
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
