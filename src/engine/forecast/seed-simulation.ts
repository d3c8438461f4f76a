/** Seeds the in-memory model from a snapshot, and resumes the boots and pod starts that were under way. */
import { type Goal, templateOf } from "../goal.ts";
import { serializeJournal } from "../journal.ts";
import type { Flavor, Group } from "../model/cloud.ts";
import type { ClusterChange, SchedulingConstraints, Pod, Workload } from "../model/cluster.ts";
import { isFinished, isLive, workloadIdOf } from "../model/pods.ts";
import { zoneOf } from "../model/topology.ts";
import type { NodeTemplate } from "../simulation/servers.ts";
import { World } from "../simulation/world.ts";
import { templatesFrom } from "./node-templates.ts";
import type { EstimatedTimings } from "./timings.ts";
import { groupsFor, journalFor, type ForecastSnapshot } from "./snapshot.ts";

/** A boot or pod start that is already overdue is assumed to need this share of its usual time. */
const OVERDUE_SHARE = 0.1;

/**
 * A group has only its flavor's name. The flavor's size comes from a goal or a journal, or else from a node's capacity.
 */
function flavorOf(
  world: World,
  snapshot: ForecastSnapshot,
  goals: readonly Goal[],
  { flavorName, members }: Group,
): Flavor {
  const journalled = [...snapshot.journals.values()].flatMap(({ settled, operation }) => [settled, operation?.target]);
  const known = [...goals.map(templateOf), ...journalled]
    .map((template) => template?.flavor)
    .find((flavor) => flavor?.name === flavorName && flavor.vcpus > 0);
  const { cpu = 0, memory = 0 } = world.store.index.nodeOfServer(members[0]?.id ?? "")?.capacity ?? {};
  return (
    known ?? { id: "", name: flavorName, vcpus: Math.ceil(cpu / 1000), ramMiB: Math.ceil(memory / 2 ** 30) * 1024 }
  );
}

/** The model has none of the controllers that would remove a finalizer. */
const withoutFinalizers = (change: ClusterChange): ClusterChange =>
  change.kind === "pod" && change.object.finalizers.length > 0
    ? { kind: "pod", object: { ...change.object, finalizers: [] } }
    : change;

/**
 * The model would schedule a pod that waits for a claim or for another scheduler, and give it room that it never takes.
 * A gate keeps it Pending.
 */
function gateHeldPods({ store }: World): void {
  for (const pod of [...store.index.unscheduled]) {
    const lacksVolume = pod.unschedulable && store.index.volumesOf(pod).length < pod.claims.length;
    const isHeld = pod.constraints.unmodelled.length > 0 || (lacksVolume && !pod.isReplacingClaims);
    if (isHeld && !store.index.replicas.get(workloadIdOf(pod))?.healthy) store.updatePod(pod.uid, { isGated: true });
  }
}

function createWorld(snapshot: ForecastSnapshot, goals: readonly Goal[], timing: EstimatedTimings["timing"]): World {
  const { groups, quota, quotaUsageOf, forPool } = snapshot.cloud;
  // The model has one driver for all pools. Each pool has passed its own preflight, so the more capable driver will do.
  const { defaults, forcedImageId, unavailable } =
    goals.map(({ spec }) => forPool?.get(spec.name)).find(Boolean) ?? snapshot.cloud;
  const knowsVacancies = groups.values().some(({ missingServers }) => missingServers);
  const cloud = {
    can: defaults.can,
    naming: defaults.naming,
    defaultSettings: defaults.settings,
    forcedImageId,
    unavailable,
    knowsVacancies,
    quotaUsageOf,
  };
  const world = new World({ now: snapshot.now, timing, cloud, serialPrefix: "new" });
  world.version = world.servers.kubeletVersion = snapshot.apiVersion;
  world.seed({ objects: snapshot.objects.map(withoutFinalizers) });
  return world.seed({
    objects: [],
    groups: [...groups.values()].map((group) => ({ group, flavor: flavorOf(world, snapshot, goals, group) })),
    quota,
    journals: new Map([...snapshot.journals].map(([pool, journal]) => [pool, serializeJournal(journal)])),
  });
}

/** New nodes copy the pool's old nodes in turn, or any workers if the pool has none. */
function configureNodeTemplates(world: World, snapshot: ForecastSnapshot, goals: readonly Goal[]): void {
  const { index } = world.store;
  const sourceNodesIn = (groups: readonly Group[]) =>
    groups.flatMap((group) =>
      group.members.flatMap(({ id }) => {
        const node = index.nodeOfServer(id);
        if (!node?.ready) return [];
        return { node, group, drivers: index.csiDriversOn(node.name), attachLimits: index.attachLimitsOn(node.name) };
      }),
    );
  const allWorkers = sourceNodesIn([...snapshot.cloud.groups.values()].filter(({ controlPlane }) => !controlPlane));
  const byPoolOrGroup = new Map<string, NodeTemplate[]>();
  for (const goal of goals) {
    if (goal.kind !== "apply") continue;
    const { template, spec } = goal;
    const groups = groupsFor(snapshot, goal);
    const own = sourceNodesIn(groups);
    if (spec.rollout.byZone) own.sort((a, b) => zoneOf(a.node).localeCompare(zoneOf(b.node)));
    const awaited = Object.fromEntries(spec.rollout.waitForResources.map((resource) => [resource, 1]));
    const found = templatesFrom(own.length > 0 ? own : allWorkers, template.flavor);
    const templates = (found.length > 0 ? found : [{}]).map((node: NodeTemplate) => ({
      ...node,
      allocatable: { ...awaited, ...node.allocatable },
    }));
    for (const key of [`pool ${spec.name}`, ...groups.map(({ name }) => name)]) byPoolOrGroup.set(key, templates);
  }
  world.cloud.traits.nodeTemplate = ({ name, madeFor = "" }, position) => {
    const templates = byPoolOrGroup.get(name) ?? byPoolOrGroup.get(`pool ${madeFor}`) ?? [];
    return templates[position % templates.length] ?? {};
  };
}

const firstPodOf = ({ id, name, namespace }: Workload, constraints: SchedulingConstraints): Pod => ({
  uid: "",
  namespace,
  name,
  labels: {},
  annotations: {},
  nodeName: undefined,
  phase: "Pending",
  ready: false,
  wasCreatedBound: false,
  createdAt: 0,
  readyChangedAt: 0,
  deletionDeadline: undefined,
  finalizers: [],
  restarts: 0,
  restartPolicy: "Always",
  hasStarted: false,
  isWorking: false,
  hasOnlySidecarsLeft: false,
  hasReadinessProbe: false,
  unschedulable: false,
  isGated: false,
  notRunningReason: undefined,
  mirror: false,
  owner: { kind: "DaemonSet", id },
  revision: undefined,
  ordinal: undefined,
  constraints,
  claims: [],
  ephemeralClaims: [],
  emptyDirs: [],
  hostDirectories: [],
  usesHost: false,
  releasedFor: undefined,
  isReplacingClaims: false,
});

/** The model's kubelets start only Pending pods, so a Running pod that is not Ready yet constraints a timer of its own. */
function resumePodStarts({ store, clock, behaviours, timing }: World, readyTimeout: number): void {
  for (const pod of store.pods.values()) {
    const age = clock.now() - pod.createdAt;
    if (pod.phase !== "Running" || pod.ready || !isLive(pod) || pod.restarts > 0 || age > readyTimeout) continue;
    const startMs = behaviours.get(workloadIdOf(pod))?.startMs ?? timing.podStartMs;
    clock.schedule(Math.max(startMs - age, startMs * OVERDUE_SHARE), () => store.updatePod(pod.uid, { ready: true }));
  }
}

function discardUnreadyServers({ store, servers }: World, group: Group, established: ReadonlySet<string>): void {
  for (const { id, status } of group.members) {
    const node = store.index.nodeOfServer(id);
    if (node?.ready || established.has(id) || status === "deleting") continue;
    servers.discard(id);
    if (!node) continue;
    for (const object of store.podsOn(node.name)) store.apply({ kind: "pod", object, removed: true });
    store.apply({ kind: "node", object: node, removed: true });
  }
}

/** The model cannot resume a boot midway, so it boots those servers again with the time that they have left. */
function resumeServerBoots(world: World, snapshot: ForecastSnapshot, goal: Goal): void {
  const { servers, cloud, timing } = world;
  const operation = journalFor(snapshot, goal)?.operation;
  const group = snapshot.cloud.groups.get(operation?.target?.group ?? "");
  if (!operation || !group || group.status === "deleting") return;
  const { quota } = servers;
  discardUnreadyServers(world, group, new Set(operation.established));
  const { bootMs } = timing;
  // The journal has the time of the first wave's request only, so a later wave is assumed to be half done.
  const spentMs = operation.removed === 0 ? snapshot.now - operation.startedAt : bootMs / 2;
  timing.bootMs = Math.max(bootMs - spentMs, bootMs * OVERDUE_SHARE);
  servers.quota = { instances: Infinity, vcpus: Infinity, ramMiB: Infinity };
  cloud.fill(group.name);
  timing.bootMs = bootMs;
  servers.quota = quota;
}

/**
 * The model detaches a volume only when it sees the pod go. A volume whose pod has gone already would block its node
 * for ever.
 */
function detachUnusedVolumes({ store }: World): void {
  for (const { name, attachedVolumes } of [...store.nodes.values()]) {
    const attachments = [...store.index.attachmentsOn(name)];
    if (attachments.length + attachedVolumes.length === 0) continue;
    const used = store.podsOn(name).flatMap((pod) => (isFinished(pod) ? [] : store.index.volumesOf(pod)));
    for (const object of attachments) {
      if (!used.some((volume) => volume.name === object.volumeName))
        store.apply({ kind: "attachment", object, removed: true });
    }
    store.updateNode(name, {
      attachedVolumes: attachedVolumes.filter((as) => used.some(({ attachedAs }) => attachedAs === as)),
    });
  }
}

/** Gives a control plane an etcd, and makes an update hook restart its node with the wanted version. */
function configureEtcdAndUpdateHooks(world: World, snapshot: ForecastSnapshot, goal: Goal): void {
  const { spec } = goal;
  const groups = groupsFor(snapshot, goal).map(({ name }) => name);
  if (spec.controlPlane) world.etcd.runOn(spec.name, groups);
  const { version, versionFrom } = templateOf(goal)?.inPlace ?? {};
  if (!versionFrom || version === undefined) return;
  const { script } = world.hooks;
  world.hooks.script = (run) => {
    if (run.event !== "update" || run.pool !== spec.name) return script(run);
    world.servers.restart(run.serverId ?? "", { reports: { [versionFrom]: version } });
    return undefined;
  };
}

/** Builds a world in which the goals can be simulated to their end. */
export function seedSimulation(snapshot: ForecastSnapshot, goals: readonly Goal[], timings: EstimatedTimings): World {
  const world = createWorld(snapshot, goals, timings.timing);
  const { store, controllers } = world;
  for (const [id, behaviour] of timings.behaviours) world.behaviours.set(id, behaviour);
  configureNodeTemplates(world, snapshot, goals);
  for (const daemonSet of store.index.daemonSets.values()) {
    if (daemonSet.daemonConstraints) controllers.adopt(firstPodOf(daemonSet, daemonSet.daemonConstraints));
  }
  for (const goal of goals) configureEtcdAndUpdateHooks(world, snapshot, goal);
  for (const goal of goals) resumeServerBoots(world, snapshot, goal);
  detachUnusedVolumes(world);
  gateHeldPods(world);
  resumePodStarts(world, Math.max(0, ...goals.map(({ spec }) => spec.rollout.readyTimeout)));
  return world;
}
