/** Asks Nova for one server, and never for the same one twice. */
import { isTransient, RolloutError } from "../../lib/errors.ts";
import type { Reason } from "../../lib/reasons.ts";
import type { GroupRequest } from "../../engine/ports.ts";
import type { NovaSpec } from "./schema.ts";
import type { BootData } from "./boot-data.ts";
import { hasStatus, isLostReply, ReplyError } from "../../clients/openstack/http/reply.ts";
import type { PortRequest } from "../../clients/openstack/neutron.ts";
import type { NovaClients } from "./clients.ts";
import type { NetworkRefs } from "./network-refs.ts";
import { planNetworks } from "./port-plans.ts";
import type { PoolPorts } from "./ports.ts";
import { metadataFor, ZONE_KEY } from "./server-metadata.ts";
import { withoutSecrets } from "./redaction.ts";
import { sleep } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";

const VOLUME_TYPE_MICROVERSION = "2.67";
const POLL_MS = 1000;

export interface CreateServerRequest {
  readonly name: string;
  readonly cluster: string;
  readonly zone: string | undefined;
  readonly request: GroupRequest;
  readonly nova: NovaSpec;
  readonly networkRefs: NetworkRefs;
  readonly makeBootData: () => Promise<BootData>;
}

type RequestedNetwork = { readonly uuid: string } | { readonly port: string };

/**
 * The request lets Nova create the boot volume and every port that it can, so that Nova deletes them with the server,
 * whatever its state.
 */
function bodyOf(
  { name, cluster, zone, request, nova, networkRefs }: CreateServerRequest,
  networks: readonly RequestedNetwork[],
  securityGroupIds: readonly string[],
  userData: string | undefined,
): object {
  const { bootVolume } = nova;
  const { serverGroup } = networkRefs;
  const ownership = metadataFor({ cluster, pool: request.pool, group: request.name });
  const root = bootVolume && {
    boot_index: 0,
    source_type: "image",
    uuid: request.imageId,
    destination_type: "volume",
    volume_size: bootVolume.size,
    volume_type: bootVolume.type,
    delete_on_termination: true,
  };
  const server = {
    name,
    flavorRef: request.flavor.id,
    ...(root ? { block_device_mapping_v2: [root] } : { imageRef: request.imageId }),
    networks,
    ...(securityGroupIds.length > 0 && { security_groups: securityGroupIds.map((id) => ({ name: id })) }),
    key_name: nova.keyPair,
    availability_zone: zone,
    ...(nova.configDrive && { config_drive: true }),
    user_data: userData,
    metadata: { ...nova.metadata, ...ownership, [ZONE_KEY]: zone },
  };
  return { server, ...(serverGroup && { "os:scheduler_hints": { group: serverGroup.id } }) };
}

async function findServerByName(
  { nova, signal }: NovaClients,
  name: string,
  timeoutMs: number,
): Promise<string | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const isLast = performance.now() >= deadline;
    try {
      const found = (await nova.servers(name)).find((server) => server.name === name);
      if (found || isLast) return found?.id;
    } catch (error) {
      if (isLast || !isTransient(error)) throw error;
    }
    await sleep(monotonicClock, POLL_MS, signal);
    signal.throwIfAborted();
  }
}

function creationError(error: RolloutError, { name, nova }: CreateServerRequest): RolloutError {
  const notCreated = (reason: Reason, cause: string): RolloutError =>
    new RolloutError(reason, `Server ${name} was not created: ${cause}`, { transient: error.transient });
  if (hasStatus(error, 406)) {
    return notCreated(
      "UnsupportedByDriver",
      `nova.bootVolume.type needs microversion ${VOLUME_TYPE_MICROVERSION}. Remove it.`,
    );
  }
  if (hasStatus(error, 403) && /quota|exceed|maximum|too many|over (a|the) limit/i.test(error.detail)) {
    return notCreated("QuotaExceeded", `${error.detail.replace(/\.$/, "")}. Raise that quota, or lower the surge.`);
  }
  if (hasStatus(error, 403) && /volume-backed/i.test(error.detail)) {
    return notCreated("ImageOrFlavorUnavailable", "its flavor has no disk. Choose another, or set nova.bootVolume.");
  }
  const { reason, message } = withoutSecrets(error, nova);
  return notCreated(reason === "CloudError" ? "ServerCreateFailed" : reason, message);
}

async function createPort(
  ports: PoolPorts,
  { name, request }: CreateServerRequest,
  port: PortRequest,
): Promise<string> {
  try {
    return await ports.create(request.pool, name, port);
  } catch (error) {
    if (!hasStatus(error, 400, 403)) throw error;
    throw new RolloutError(
      "ServerCreateFailed",
      `Server ${name} was not created: Neutron refused its port on network ${port.network_id}: ` +
        `${error.detail.replace(/\.$/, "")}. Check nova.ports. By default only a network's owner may set address pairs or port security.`,
    );
  }
}

/** Resolves to the new server's id. After a failure, the caller has to delete the unused ports. */
export async function createServer(
  clients: NovaClients,
  ports: PoolPorts,
  createRequest: CreateServerRequest,
): Promise<string> {
  const { networkRefs, nova } = createRequest;
  const plan = planNetworks(networkRefs.networks, networkRefs.securityGroupIds);
  const networks: RequestedNetwork[] = [];
  for (const { id, port } of plan.networks)
    networks.push(port ? { port: await createPort(ports, createRequest, port) } : { uuid: id });
  const version = nova.bootVolume?.type === undefined ? undefined : VOLUME_TYPE_MICROVERSION;
  const bootData = await createRequest.makeBootData();
  const body = bodyOf(createRequest, networks, plan.securityGroupIds, bootData.userData);
  try {
    return await clients.nova.createServer(body, version);
  } catch (error) {
    if (!(error instanceof RolloutError)) throw error;
    // If a gateway timed out, Nova may still be working on the request. If Nova itself answered, one lookup is enough.
    const isAnswered = error instanceof ReplyError && error.detail !== "";
    const id =
      isLostReply(error) &&
      (await findServerByName(clients, createRequest.name, isAnswered ? 0 : clients.serverTimeoutMs));
    if (id) return id;
    // After a lost reply the server may still appear, and would then need its token.
    if (!isLostReply(error)) await bootData.discard();
    throw creationError(error, createRequest);
  }
}
