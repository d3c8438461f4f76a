/** Asks the engine whether it would take each goal on, and goes no further. */
import { decide } from "../decide/decide.ts";
import type { ConfigFault } from "../../lib/errors.ts";
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { Journal } from "../journal.ts";
import { Assignment } from "../loop/active-rollout.ts";
import type { EtcdReading } from "../model/etcd.ts";
import { TrafficLog } from "../loop/expectations.ts";
import { groupsFor, type Scene, type Task } from "./snapshot.ts";

export interface Admission extends Task {
  readonly faults: readonly ConfigFault[];
  readonly warnings: readonly string[];
  /** With the operation that the engine would begin. Absent if it refuses, or only lets the pool go. */
  readonly journal: Journal | undefined;
}

const UNHEARD = { progress: () => undefined, notice: () => undefined };

/** A plan does not read etcd. A member may outlive its kubelet, so it counts as lost only if its server does not run. */
function assumedEtcd(scene: Scene, cluster: ClusterView, { goal }: Task): Map<string, EtcdReading> {
  const members = groupsFor(scene, goal)
    .flatMap((group) => group.members)
    .flatMap(({ id, status }) => {
      const { name, ready } = cluster.nodeOfServer(id) ?? {};
      const trouble = ready || status === "running" ? undefined : "is on a server that is not running";
      return name === undefined ? [] : { id: name, name, hosts: [], learner: false, leader: false, trouble };
    });
  return new Map([[goal.spec.name, { members }]]);
}

/** In order, so that each pool meets the claims of those before it. */
export function admitAll(scene: Scene, cluster: ClusterView, tasks: readonly Task[]): Admission[] {
  const { now, cloud, apiVersion } = scene;
  const journals = new Map(scene.journals);
  const still = { now, cloud, apiVersion, cluster, journals, traffic: new TrafficLog(cluster), easedAt: undefined };
  const admitted: Assignment[] = [];
  return tasks.map((task) => {
    const mission = new Assignment(task.goal, UNHEARD, now);
    const [plan] = decide({
      ...still,
      etcd: assumedEtcd(scene, cluster, task),
      orders: new Map(),
      missions: [...admitted, mission],
    }).plans;
    for (const [pool, journal] of plan?.writes ?? []) {
      if (journal) journals.set(pool, journal);
      else journals.delete(pool);
    }
    mission.admitted = plan?.admission !== undefined;
    if (mission.admitted) admitted.push(mission);
    return {
      ...task,
      faults: plan?.outcome?.kind === "refused" ? plan.outcome.faults : [],
      warnings: plan?.notices.filter(({ level }) => level === "warning").map(({ text }) => text) ?? [],
      journal: mission.admitted ? journals.get(mission.pool) : undefined,
    };
  });
}
