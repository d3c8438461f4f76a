/** The fresh read that comes before any server is deleted. It trusts no cache and no earlier decision. */
import { lingeringVolumes, mustLeave } from "../decide/drain/drain-rules.ts";
import { transientError, RolloutError, type Problem } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import { writesToHost } from "../model/index/storage-index.ts";
import { localDataLostWith, mayDiscard } from "../model/local-data.ts";
import type { Group, Member } from "../model/cloud.ts";
import type { Node, Pod, Volume } from "../model/cluster.ts";
import { isFinished, podId } from "../model/pods.ts";
import { mayBeLocal } from "../model/topology.ts";
import type { FreshNodeRead, Ports } from "../ports.ts";
import type { RolloutSettings } from "../../config/schema/base-pool.ts";
import { serverIdsOf } from "../model/server-node-match.ts";

export interface DrainCheckContext {
  readonly ports: Ports;
  readonly view: ClusterView;
  readonly settings: RolloutSettings;
  /** The servers are only restarted, so their local data is not at risk. */
  readonly keepsDisks?: boolean;
}

function notDrainedReason(
  { view, settings }: DrainCheckContext,
  { node, pods, attachments }: FreshNodeRead,
): Problem | undefined {
  if (!node) return { reason: "ConcurrentChange", message: "one of its Nodes has just been deleted" };
  const pod = pods.find((candidate) => mustLeave(view, settings, candidate, node));
  if (pod) return { reason: "ConcurrentChange", message: `pod ${podId(pod)} is on node ${node.name}` };
  const staying = pods.filter((candidate) => !isFinished(candidate));
  const [volume] = lingeringVolumes(view, node, attachments, staying);
  if (volume) return { reason: "VolumesAttached", message: `volume ${volume} is attached to node ${node.name}` };
  return node.ready && !node.cordoned
    ? { reason: "ConcurrentChange", message: `node ${node.name} is not cordoned` }
    : undefined;
}

/** A server that is off still has its disk. */
async function dataLossReason(
  { ports, view, settings }: DrainCheckContext,
  nodes: readonly Node[],
  readings: ReadonlyMap<string, FreshNodeRead>,
): Promise<string | undefined> {
  const pods = [...readings.values()].flatMap((reading) => reading.pods);
  const has = (pod: Pod, names: readonly string[], { claim }: Volume): boolean =>
    names.some((name) => `${pod.namespace}/${name}` === claim);
  const isEphemeral = (volume: Volume): boolean =>
    view.storage.isEphemeral(volume) || pods.some((pod) => has(pod, pod.ephemeralClaims, volume));
  const lost = localDataLostWith(new Set(readings.keys()), {
    nodes,
    volumes: (await ports.cluster.listVolumes()).filter(mayBeLocal),
    hostWriters: pods.filter(writesToHost),
    usersOf: (volume) => [...view.storage.usersOf(volume), ...pods.filter((pod) => has(pod, pod.claims, volume))],
  }).find((data) => !mayDiscard(settings, data) && !(data.volume && isEphemeral(data.volume)));
  return lost && `node ${lost.nodeName} alone holds ${lost.description}`;
}

/** On bare metal, a Node's ids may say nothing of its server. */
const isReadyNodeNamedAfter =
  (server: string) =>
  ({ name, ready }: Node): boolean =>
    ready && name.split(".")[0] === server.toLowerCase().split(".")[0];

const removalBlockedError = ({ name }: Group, { reason, message }: Problem): RolloutError =>
  transientError(reason, `No server of node group ${name} was removed, because ${message}.`);

/** Throws unless these members, or else all that the group has now, are drained or off, and hold no data. */
export async function verifyDrained(
  context: DrainCheckContext,
  group: Group,
  members?: readonly Member[],
): Promise<void> {
  const { cluster, driver } = context.ports;
  const nodes = await cluster.listNodes();
  const toRemove = members ?? (await driver.observe(nodes)).groups.get(group.name)?.members ?? [];
  const ids = new Set(toRemove.filter(({ status }) => status !== "deleting").map(({ id }) => id));
  const hosted = nodes.filter((node) => serverIdsOf(node).some((id) => ids.has(id)));
  const joined = new Set(hosted.flatMap(serverIdsOf));
  const lost = toRemove.find(
    ({ id, status }) => status === "running" && !joined.has(id) && context.view.hasHadNode(id),
  );
  if (lost)
    throw removalBlockedError(group, {
      reason: "NodeNotRegistered",
      message: `server ${lost.name} runs, and its Node was deleted`,
    });
  const unlinked = toRemove.find(
    ({ id, name, status }) => status === "running" && !joined.has(id) && nodes.some(isReadyNodeNamedAfter(name)),
  );
  if (unlinked) {
    throw removalBlockedError(group, {
      reason: "NodeNotRegistered",
      message: `server ${unlinked.name} runs a Node that does not name it. Set that Node's providerID to that of server ${unlinked.id}`,
    });
  }
  if (hosted.length === 0) return;
  const readings = await cluster.readNodes(hosted.map(({ name }) => name));
  const loss = context.keepsDisks ? undefined : await dataLossReason(context, nodes, readings);
  if (loss) throw removalBlockedError(group, { reason: "LocalData", message: loss });
  for (const { name, serverId } of hosted) {
    const reading = readings.get(name);
    const problem = reading && notDrainedReason(context, reading);
    if (!problem) continue;
    const isOff = serverId !== undefined && (await driver.readServer(serverId))?.status === "off";
    if (!isOff) throw removalBlockedError(group, problem);
  }
}
