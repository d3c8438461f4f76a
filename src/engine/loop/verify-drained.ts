/** The fresh read that comes before any server is deleted. It trusts no cache and no earlier decision. */
import { lingeringVolumes, mustLeave } from "../decide/drain/drain-rules.ts";
import { notNow, RolloutError } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import { writesToHost } from "../model/index/storage-index.ts";
import { dataLostWith, mayDiscard } from "../model/local-data.ts";
import type { Group, Member } from "../model/cloud.ts";
import type { Node, Pod, Volume } from "../model/cluster.ts";
import { isFinished, podId } from "../model/pods.ts";
import { mayBeLocal } from "../model/topology.ts";
import type { NodeReading, Ports } from "../ports.ts";
import type { RolloutSettings } from "../../config/schema/pool.ts";

export interface Inspection {
  readonly ports: Ports;
  readonly view: ClusterView;
  readonly settings: RolloutSettings;
  /** The servers are only restarted. */
  readonly keepsDisks?: boolean;
}

function objectionTo({ view, settings }: Inspection, { node, pods, attachments }: NodeReading): string | undefined {
  if (!node) return "one of its Nodes has just been deleted";
  const pod = pods.find((candidate) => mustLeave(settings, candidate));
  if (pod) return `pod ${podId(pod)} is on node ${node.name}`;
  const staying = pods.filter((candidate) => !isFinished(candidate));
  const [volume] = lingeringVolumes(view, node, attachments, staying);
  if (volume) return `volume ${volume} is attached to node ${node.name}`;
  return node.ready && !node.cordoned ? `node ${node.name} is not cordoned` : undefined;
}

/** A server that is off still has its disk. */
async function objectionToLosingData(
  { ports, view, settings }: Inspection,
  nodes: readonly Node[],
  readings: ReadonlyMap<string, NodeReading>,
): Promise<string | undefined> {
  const pods = [...readings.values()].flatMap((reading) => reading.pods);
  const has = (pod: Pod, names: readonly string[], { claim }: Volume): boolean =>
    names.some((name) => `${pod.namespace}/${name}` === claim);
  const isEphemeral = (volume: Volume): boolean =>
    view.storage.isEphemeral(volume) || pods.some((pod) => has(pod, pod.ephemeralClaims, volume));
  const lost = dataLostWith(new Set(readings.keys()), {
    nodes,
    volumes: (await ports.cluster.listVolumes()).filter(mayBeLocal),
    hostWriters: pods.filter(writesToHost),
    usersOf: (volume) => [...view.storage.usersOf(volume), ...pods.filter((pod) => has(pod, pod.claims, volume))],
  }).find((data) => !mayDiscard(settings, data) && !(data.volume && isEphemeral(data.volume)));
  return lost && `node ${lost.nodeName} alone holds ${lost.description}`;
}

/** On bare metal, a Node's ids may say nothing of its server. */
const isNamed =
  (server: string) =>
  ({ name, ready }: Node): boolean =>
    ready && name.split(".")[0] === server.toLowerCase().split(".")[0];

const refusal = ({ name }: Group, objection: string): RolloutError =>
  notNow(`No server of node group ${name} was removed, because ${objection}.`);

/** Throws unless these members, or else all that the group has now, are drained or off, and hold no data. */
export async function confirmDrained(inspection: Inspection, group: Group, members?: readonly Member[]): Promise<void> {
  const { cluster, driver } = inspection.ports;
  const nodes = await cluster.listNodes();
  const doomed = members ?? (await driver.observe(nodes)).groups.get(group.name)?.members ?? [];
  const ids = new Set(doomed.filter(({ status }) => status !== "deleting").map(({ id }) => id));
  const hosted = nodes.filter(({ serverId = "", machineId = "" }) => ids.has(serverId) || ids.has(machineId));
  const joined = new Set(hosted.flatMap(({ serverId, machineId }) => [serverId, machineId]));
  const lost = doomed.find(
    ({ id, status }) => status === "running" && !joined.has(id) && inspection.view.hasHadNode(id),
  );
  if (lost) throw refusal(group, `server ${lost.name} runs, and its Node was deleted`);
  const unlinked = doomed.find(
    ({ id, name, status }) => status === "running" && !joined.has(id) && nodes.some(isNamed(name)),
  );
  if (unlinked) {
    throw refusal(
      group,
      `server ${unlinked.name} runs a Node that does not name it. Set that Node's providerID to openstack:///${unlinked.id}`,
    );
  }
  if (hosted.length === 0) return;
  const readings = await cluster.readNodes(hosted.map(({ name }) => name));
  const loss = inspection.keepsDisks ? undefined : await objectionToLosingData(inspection, nodes, readings);
  if (loss) throw refusal(group, loss);
  for (const { name, serverId = "" } of hosted) {
    const reading = readings.get(name);
    const objection = reading && objectionTo(inspection, reading);
    if (objection === undefined || (await driver.readServer(serverId))?.status === "off") continue;
    throw refusal(group, objection);
  }
}
