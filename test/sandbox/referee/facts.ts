/** Reduces the API server's objects to what the referee judges by. */
import {
  claimsOf,
  controllerOf,
  idOf,
  isDaemon,
  isFinished,
  isReady,
  type Node,
  type Pod,
  type Resource,
} from "../cluster/kinds.ts";
import { isExcluded, nodeSelectorOf, wantsBalancer } from "../routers/membership.ts";
import { SERVES_ITS_NODE, STOPPED_BY_OPERATOR } from "./annotations.ts";
import { dataDirectoriesOf } from "./host-paths.ts";
import type { Change, NodeFacts, PodFacts } from "./timeline.ts";

/** A volume that is tied by such a label is in the cloud, and outlives every node of its zone. */
const ZONE_KEY = /[/.](zone|region)$/;

const deploymentOf = ({ metadata }: Pod): string | undefined =>
  metadata.ownerReferences?.find(({ kind }) => kind === "Deployment")?.name;

function workloadOf(pod: Pod): string {
  const { namespace, labels } = pod.metadata;
  const name = deploymentOf(pod) ?? controllerOf(pod)?.name ?? pod.metadata.name;
  const hash = labels?.["pod-template-hash"];
  return idOf({ namespace, name: hash && name.endsWith(`-${hash}`) ? name.slice(0, -hash.length - 1) : name });
}

export const podFacts = (pod: Pod): PodFacts => ({
  uid: pod.metadata.uid,
  id: idOf(pod.metadata),
  namespace: pod.metadata.namespace ?? "",
  labels: pod.metadata.labels ?? {},
  node: pod.spec?.nodeName,
  workload: workloadOf(pod),
  resident: isDaemon(pod) || pod.metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined,
  servesItsNode: pod.metadata.annotations?.[SERVES_ITS_NODE] === "true",
  stoppedByOperator: pod.metadata.annotations?.[STOPPED_BY_OPERATOR] === "true",
  released: deploymentOf(pod) !== undefined,
  running: pod.status?.phase === "Running",
  finished: isFinished(pod),
  ready: isReady(pod),
  terminating: pod.metadata.deletionTimestamp !== undefined,
  evicted: pod.status?.conditions?.some(({ reason }) => reason === "EvictionByEvictionAPI") ?? false,
  claims: claimsOf(pod).map(idOf),
  dataDirectories: dataDirectoriesOf(pod),
});

export const nodeFacts = (node: Node): NodeFacts => ({
  uid: node.metadata.uid,
  name: node.metadata.name,
  serverId: node.status?.nodeInfo?.systemUUID ?? "",
  bootId: node.status?.nodeInfo?.bootID ?? "",
  ready: isReady(node),
  cordoned: node.spec?.unschedulable ?? false,
  excluded: isExcluded(node),
  taints: Object.fromEntries(
    node.spec?.taints?.map(({ key, value, effect }) => [key, `${value ?? ""}:${effect}`]) ?? [],
  ),
  labels: node.metadata.labels ?? {},
  annotations: node.metadata.annotations ?? {},
});

/** The API server fills in the default strategy, and a percentage rounds up. */
function surges({ spec }: Resource<"Deployment" | "StatefulSet">): boolean {
  const maxSurge = spec && "strategy" in spec ? spec.strategy?.rollingUpdate?.maxSurge : undefined;
  return Number.parseInt(String(maxSurge ?? 0)) > 0;
}

export const workloadChange = (workload: Resource<"Deployment" | "StatefulSet">, gone: boolean): Change => ({
  kind: "workload",
  id: idOf(workload.metadata),
  desired: workload.spec?.replicas ?? 1,
  surges: surges(workload),
  gone: gone || workload.metadata.deletionTimestamp !== undefined,
});

export function budgetChange({ metadata, spec = {} }: Resource<"PodDisruptionBudget">, gone: boolean): Change {
  const { selector, minAvailable, maxUnavailable } = spec;
  const budget = { id: idOf(metadata), namespace: metadata.namespace ?? "", selector, minAvailable, maxUnavailable };
  return { kind: "budget", budget, gone };
}

export function volumeChange({ metadata: { name }, spec = {}, status }: Resource<"PersistentVolume">): Change {
  const nodeTerms = spec.nodeAffinity?.required?.nodeSelectorTerms ?? [];
  const keys = nodeTerms.flatMap(({ matchExpressions = [], matchFields = [] }) => [
    ...matchExpressions,
    ...matchFields,
  ]);
  const local = spec.local !== undefined || spec.hostPath !== undefined || keys.some(({ key }) => !ZONE_KEY.test(key));
  const claim = idOf({ name: "", ...spec.claimRef });
  return { kind: "volume", volume: { name, claim, bound: status?.phase === "Bound", local, nodeTerms } };
}

export const claimChange = ({ metadata, spec }: Resource<"PersistentVolumeClaim">): Change => ({
  kind: "claim",
  id: idOf(metadata),
  shared: spec?.accessModes?.every((mode) => mode.endsWith("Many")) ?? false,
  ephemeral: metadata.ownerReferences?.some(({ kind, controller }) => kind === "Pod" && controller) ?? false,
});

export const serviceChange = (service: Resource<"Service">, gone: boolean): Change => ({
  kind: "service",
  service: {
    id: idOf(service.metadata),
    namespace: service.metadata.namespace ?? "",
    podSelector: service.spec?.selector ?? {},
    nodeSelector: nodeSelectorOf(service),
    localTraffic: service.spec?.externalTrafficPolicy === "Local",
  },
  gone: gone || !wantsBalancer(service),
});
