import { ConfigError } from "../../lib/errors.ts";
import type { Member } from "../../engine/model/cloud.ts";
import type { Catalog } from "../../engine/ports.ts";
import { Cinder } from "./cinder.ts";
import { loadCredentials } from "./auth/credentials.ts";
import type { CloudSelection } from "./auth/cloud-settings.ts";
import { Glance } from "./glance.ts";
import { Heat } from "./heat.ts";
import type { ServiceKind } from "./http/endpoints.ts";
import { Session } from "./http/session.ts";
import { Transport } from "./http/transport.ts";
import { Magnum } from "./magnum/api.ts";
import { Neutron } from "./neutron.ts";
import { Nova } from "./nova.ts";
import { MAGNUM, NOVA } from "./service-types.ts";

export interface OpenStackOptions extends CloudSelection {
  readonly signal: AbortSignal;
}

export interface MagnumCluster {
  readonly uuid: string;
  readonly name: string;
}

export interface OpenStackClients {
  readonly magnum: Magnum;
  readonly nova: Nova;
  readonly glance: Glance;
  readonly cinder: Cinder;
  readonly heat: Heat;
  readonly neutron: Neutron;
  /** Aborts when the connection closes. */
  readonly signal: AbortSignal;
}

export interface OpenStack {
  /** Describes for a message which credentials were used. */
  readonly source: string;
  readonly projectId: string;
  /** The region of the compute service. */
  readonly region: string;
  readonly catalog: Catalog;
  readonly clients: OpenStackClients;
  /** Clients that only some runs need are built on this session. */
  readonly session: Session;
  /** Returns whether the service catalog lists Magnum in this region. */
  hasMagnum(): Promise<boolean>;
  /** Returns undefined only if Magnum itself says that there is no such cluster. An ambiguous name is a ConfigError. */
  findCluster(nameOrUuid: string): Promise<MagnumCluster | undefined>;
  listClusterNames(): Promise<string[]>;
  /** Reads any server of the project. Returns undefined only if Nova says that it does not exist. */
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
  const clients = {
    magnum,
    nova,
    glance,
    cinder: new Cinder(session),
    heat: new Heat(session),
    neutron: new Neutron(session),
    signal,
  };
  const projectId = await session.projectId();
  return {
    source: credentials.source,
    projectId,
    region: await session.region(NOVA),
    hasMagnum: () => isInCatalog(session, MAGNUM),
    clients,
    session,
    catalog: { image: (reference) => glance.image(reference), flavor: (reference) => nova.flavor(reference) },
    findCluster: (reference) => magnum.findCluster(reference),
    listClusterNames: async () => [...new Set((await magnum.clusters()).map(({ name, uuid }) => name || uuid))].sort(),
    readServer: (id) => nova.server(id),
    close,
  };
}
