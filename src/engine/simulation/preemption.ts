/**
 * Simulates how kube-scheduler picks a node and its victims, for resources only:
 * https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/scheduler/framework/preemption/preemption.go
 */
import type { ClusterView } from "../model/index/cluster-index.ts";
import type { DisruptionBudget, Node, Pod } from "../model/cluster.ts";

export interface Preemption {
  readonly node: Node;
  /** The victims with the highest priority come first. */
  readonly victims: readonly Pod[];
  readonly brokenBudgets: number;
}

const priorityOf = (pod: Pod | undefined): number => pod?.constraints.priority ?? 0;
const byImportance = (a: Pod, b: Pod): number => priorityOf(b) - priorityOf(a) || a.createdAt - b.createdAt;

function podsBeyondBudgets(index: ClusterView, pods: readonly Pod[]): Set<Pod> {
  const spent = new Map<string, number>();
  const spend = ({ id, allowed }: DisruptionBudget): boolean => {
    const count = (spent.get(id) ?? 0) + 1;
    spent.set(id, count);
    return count > allowed;
  };
  return new Set(pods.filter((pod) => index.budgetsOf(pod).map(spend).includes(true)));
}

/** `nominated` are the pods that wait for room on this node and keep it from this one. */
export function preemptionOn(
  index: ClusterView,
  node: Node,
  pod: Pod,
  nominated: readonly Pod[],
): Preemption | undefined {
  const { movable, nodeBound } = index.loadOf(node.name);
  const present = [...movable.keys(), ...nodeBound];
  const lower = present.filter((other) => priorityOf(other) < priorityOf(pod)).sort(byImportance);
  if (lower.length === 0) return undefined;
  const free = new Map(Object.keys(pod.constraints.requests).map((name) => [name, node.allocatable[name] ?? 0]));
  const fits = ({ constraints: { requests } }: Pod): boolean =>
    free.entries().every(([name, amount]) => (requests[name] ?? 0) <= amount);
  const take = ({ constraints: { requests } }: Pod): void =>
    free.forEach((amount, name) => free.set(name, amount - (requests[name] ?? 0)));
  for (const other of [...present.filter((each) => !lower.includes(each)), ...nominated]) take(other);
  if (!fits(pod)) return undefined;
  take(pod);
  const beyondBudgets = podsBeyondBudgets(index, lower);
  const victims: Pod[] = [];
  for (const other of [...beyondBudgets, ...lower.filter((each) => !beyondBudgets.has(each))]) {
    if (fits(other)) take(other);
    else victims.push(other);
  }
  if (victims.length === 0) return undefined;
  const brokenBudgets = victims.filter((victim) => beyondBudgets.has(victim)).length;
  return { node, victims: victims.sort(byImportance), brokenBudgets };
}

export const byLeastHarm = (a: Preemption, b: Preemption): number =>
  a.brokenBudgets - b.brokenBudgets ||
  priorityOf(a.victims[0]) - priorityOf(b.victims[0]) ||
  a.victims.length - b.victims.length ||
  (b.victims[0]?.createdAt ?? 0) - (a.victims[0]?.createdAt ?? 0);
