/** The habits of operators, for the model. Each makes its own pods, so the model's controllers know nothing of them. */
import type { DisruptionBudget, Node, Pod } from "../../../src/engine/model/cluster.ts";
import * as make from "../objects.ts";
import { NODE_POD_LABEL } from "./availability-tracker.ts";
import type { Scenario } from "./scenario.ts";

const REACTION_MS = 300;

/** Runs `reconcile` until the cluster is at rest, and again shortly after each change. Returns a way to trigger it. */
export function runOperator(sim: Scenario, reconcile: () => void) {
  const { clock, store } = sim.world;
  let isQueued = false;
  const trigger = () => {
    if (isQueued) return;
    isQueued = true;
    clock.schedule(REACTION_MS, () => {
      isQueued = false;
      reconcile();
    });
  };
  store.onChange.add(trigger);
  clock.runInPast(trigger);
  sim.resetChecker();
  return trigger;
}

export const customOwner = (name: string) => ({ kind: "Custom", id: `Thing.example.com default/${name}` }) as const;

export function createPod({ world: { store, clock } }: Scenario, name: string, rest: Partial<Pod>) {
  const times = { createdAt: clock.now(), readyChangedAt: clock.now() };
  const status = { phase: "Pending", ready: false, hasStarted: false } as const;
  store.apply({ kind: "pod", object: make.pod(name, { uid: store.serial(), ...times, ...status, ...rest }) });
}

/** Creates or deletes a budget, unless it is as wanted already. */
export function setBudget({ world: { store } }: Scenario, budget: DisruptionBudget, isWanted: boolean) {
  if (store.budgets.has(budget.id) !== isWanted) store.apply({ kind: "budget", object: budget, removed: !isWanted });
}

export interface NodeAgentOptions {
  /** The operator puts its pod back on a cordoned node too. */
  ignoresCordons?: boolean;
  /** Gives each pod a budget of its own, for as long as this returns true. */
  isGuarded?: (node: Node) => boolean;
  pod?: (node: Node) => Partial<Pod>;
}

/** Keeps one pod on each Ready node, with `nodeName` set. Its app is "agent-1", "agent-2" and so on. */
export function runNodeAgents(sim: Scenario, { ignoresCordons, isGuarded, pod }: NodeAgentOptions = {}) {
  const { store } = sim.world;
  const apps = new Map<string, string>();
  return runOperator(sim, () => {
    for (const node of store.nodes.values()) {
      const app = apps.get(node.name) ?? `agent-${apps.size + 1}`;
      apps.set(node.name, app);
      const exists = sim.pods(app).length > 0;
      setBudget(sim, make.budget(app, { minAvailable: 1 }), exists && (isGuarded?.(node) ?? false));
      if (exists || !node.ready || (node.cordoned && !ignoresCordons)) continue;
      const labels = { app, [NODE_POD_LABEL]: "" };
      createPod(sim, app, {
        labels,
        owner: customOwner(app),
        nodeName: node.name,
        wasCreatedBound: true,
        ...pod?.(node),
      });
    }
  });
}

/**
 * One volume with a copy on each node. A node is freed once it is cordoned and another copy is on a node that is not. A
 * copy is lost with its agent, and rebuilt after ten minutes:
 * https://github.com/longhorn/longhorn-manager/blob/master/controller/instance_manager_controller.go
 */
export function runReplicatedStorage(sim: Scenario, pod?: NodeAgentOptions["pod"]) {
  const { store, clock } = sim.world;
  const copies = new Set(store.nodes.keys());
  const record = { fewestCopies: copies.size };
  const isOpen = (name: string) => store.nodes.get(name)?.cordoned === false;
  const isGuarded = ({ name, cordoned }: Node) =>
    !cordoned || (copies.has(name) && ![...copies].some((other) => other !== name && isOpen(other)));
  const trigger = runNodeAgents(sim, { isGuarded, ...(pod && { pod }) });
  store.onPod.push(({ labels, nodeName = "", deletionDeadline }) => {
    if (!(NODE_POD_LABEL in labels) || deletionDeadline === undefined || !copies.delete(nodeName)) return;
    record.fewestCopies = Math.min(record.fewestCopies, copies.size);
    clock.scheduleWithFullDelay(600_000, () => {
      const free = store.nodes.keys().find((name) => isOpen(name) && !copies.has(name));
      if (free !== undefined) copies.add(free);
      trigger();
    });
  });
  return record;
}

/**
 * Gives one of the app's pods the label `role: primary`, under a budget with no owner. It hands the role on when that
 * pod's node is cordoned, and tries only once, if a replica is running then. With `joinMs`, a replica runs, and gets
 * its label, only that long after it is Ready:
 * https://github.com/zalando/postgres-operator/blob/master/pkg/controller/node.go
 */
export function runPrimaryElection(sim: Scenario, app: string, ordinal: number, joinMs?: number) {
  const { store, clock } = sim.world;
  const setRole = (pod: Pod | undefined, role: string) => pod && store.updatePod(pod.uid, { labels: { app, role } });
  const isCordoned = ({ nodeName = "" }: Pod) => store.nodes.get(nodeName)?.cordoned ?? false;
  const selector = [{ key: "role", operator: "In", values: ["primary"] }] as const;
  let state: "serving" | "switching" | "failed" = "serving";
  setRole(sim.pods(app)[ordinal], "primary");
  setBudget(sim, make.budget(`${app}-primary`, { minAvailable: 1, selector }), true);
  if (joinMs !== undefined) {
    for (const pod of sim.pods(app)) if (!pod.labels.role) setRole(pod, "replica");
    store.onPod.push(({ uid, ready }, previous) => {
      if (ready && !previous?.ready) clock.schedule(joinMs, () => setRole(store.pods.get(uid), "replica"));
    });
  }
  // An informer hands over every change of a node, however brief.
  store.onNode.push(({ name, cordoned }, previous) => {
    const primary = sim.pods(app).find(({ labels }) => labels.role === "primary");
    if (state === "failed" && cordoned && !previous?.cordoned && name === primary?.nodeName) state = "serving";
  });
  const isRunning = ({ ready, deletionDeadline, labels }: Pod) =>
    ready && deletionDeadline === undefined && (joinMs === undefined || labels.role === "replica");
  runOperator(sim, () => {
    const pods = sim.pods(app);
    const primary = pods.find(({ labels }) => labels.role === "primary");
    if (!primary || !isCordoned(primary)) return void (state = "serving");
    const replicas = pods.filter((pod) => pod !== primary && isRunning(pod));
    if (state === "serving") state = replicas.length > 0 ? "switching" : "failed";
    const next = replicas.find((pod) => !isCordoned(pod));
    if (state !== "switching" || !next) return;
    setRole(primary, "replica");
    setRole(next, "primary");
    state = "serving";
  });
}
