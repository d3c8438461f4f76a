import type { Failure } from "../decide/snapshot.ts";
import { messageOf } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import { findLikelySecrets, maskSecrets } from "../../lib/secret-masking.ts";
import type { Member } from "../model/cloud.ts";
import type { Pod } from "../model/cluster.ts";
import { podId } from "../model/pods.ts";
import type { Ports } from "../ports.ts";

const MAX_TARGETS = 5;

async function section(title: string, read: () => Promise<readonly string[]>): Promise<string> {
  const lines = await read().catch((error: unknown) => [`Could not be read: ${messageOf(error)}`]);
  return `## ${title}\n${lines.join("\n") || "None."}\n`;
}

function serverSections({ cluster, driver }: Ports, view: ClusterView, member: Member): Promise<string>[] {
  const node = view.nodeOfServer(member.id);
  const facts = [
    `Status: ${member.status}${member.fault ? ` (${member.fault})` : ""}`,
    `Image: ${member.imageId ?? "unknown"}`,
    node ? `Node: ${node.name}, ${node.ready ? "Ready" : "not Ready"}, kubelet ${node.kubeletVersion}` : "Node: none",
    ...(node?.badConditions.map((condition) => `Condition: ${condition}`) ?? []),
    ...(node?.taints.map(({ key, effect }) => `Taint: ${key}:${effect}`) ?? []),
  ];
  return [
    section(`Server ${member.name} (${member.id})`, () => Promise.resolve(facts)),
    ...(node ? [section(`Events of node ${node.name}`, () => cluster.events({ kind: "Node", name: node.name }))] : []),
    section(`Console log of server ${member.name}`, async () => {
      // A driver cannot mask the secrets of user data that the cloud wrote, so likely ones are masked here.
      const log = await driver.consoleLog(member.id);
      return [maskSecrets(log, findLikelySecrets(log))];
    }),
  ];
}

function podSections({ cluster }: Ports, pod: Pod): Promise<string>[] {
  const { namespace, name, phase, restarts, nodeName = "none", notRunningReason = "none" } = pod;
  const facts = [
    `Phase: ${phase}`,
    `Node: ${nodeName}`,
    `Restarts: ${restarts}`,
    `Not running because: ${notRunningReason}`,
  ];
  return [
    section(`Pod ${podId(pod)}`, () => Promise.resolve(facts)),
    section(`Events of pod ${podId(pod)}`, () => cluster.events({ kind: "Pod", namespace, name })),
  ];
}

/** Saves what a rollback is about to destroy, and returns where it is. */
export async function saveDiagnostics(ports: Ports, view: ClusterView, failure: Failure): Promise<string> {
  const { servers = [], pods = [] } = failure.diagnosticTargets ?? {};
  const sections = await Promise.all([
    ...pods.slice(0, MAX_TARGETS).flatMap((pod) => podSections(ports, pod)),
    ...servers.slice(0, MAX_TARGETS).flatMap((member) => serverSections(ports, view, member)),
  ]);
  return ports.diagnostics.save(`${failure.operationId}.txt`, [`${failure.message}\n`, ...sections].join("\n"));
}
