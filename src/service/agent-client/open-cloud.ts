/** Gives the agent's controller its cloud client and its cluster's id, in the way that the drivers get them. */
import type { OpenStack } from "../../clients/openstack/index.ts";
import { openStackClient } from "../../drivers/openstack/client.ts";
import { NOVA_DRIVER } from "../../drivers/openstack/conventions.ts";
import type { ConnectionConfig } from "../connection/adapters.ts";
import { withClusterReader } from "../connection/reader-cache.ts";
import { adapters } from "../connection/real-adapters.ts";
import type { Connections } from "../connection/connections.ts";
import type { AgentConnectionConfig } from "./agent-client.ts";

/** The caller closes the client. */
export const openCloud = (config: ConnectionConfig, signal: AbortSignal): Promise<OpenStack> =>
  adapters.openClient(openStackClient, config, signal);

/** The client closes with the connections. */
export const cloudOf = (connections: Connections): Promise<OpenStack> => connections.client(openStackClient);

export const locateClusterId = (config: AgentConnectionConfig, signal: AbortSignal): Promise<string> =>
  withClusterReader(
    adapters,
    config,
    signal,
    async (reader) => (await reader.locate(config.access.cluster, config.isNova ? NOVA_DRIVER : undefined)).uuid,
  );
