/** Works out which Kubernetes version a pool's nodes run before and after a change. */
import { compareVersions } from "../decide/preflight/version-skew.ts";
import type { ApplyGoal } from "../goal.ts";
import type { Journal } from "../journal.ts";
import type { Node } from "../model/cluster.ts";
import { driverRulesOf } from "../model/driver-rules.ts";
import { keepsDisks } from "../model/in-place.ts";
import { declaredKubeletVersion } from "../model/kubelet-version.ts";
import type { PoolPlan } from "./plan.ts";

type Applied = Pick<Journal, "settled" | "inherited" | "operation">;

function versionAfter(goal: ApplyGoal, journal: Applied, running: readonly string[]): string | undefined {
  const { template } = goal;
  const { settled, inherited, operation } = journal;
  // The goal's image is not that of a rollback which the config did not ask for.
  if (operation?.target && operation.target.hash !== template.hash) return undefined;
  const only = running.length === 1 ? running[0] : undefined;
  if (only !== undefined && settled?.hash === template.hash) return only;
  const declared = declaredKubeletVersion(goal, journal);
  if (declared) return declared.version;
  const settings = driverRulesOf(goal).kubeletVersions(template, inherited);
  const keepsImage = settled?.imageId === template.imageId && !keepsDisks(template);
  return keepsImage || settings.some(({ version }) => version === only) ? only : undefined;
}

export function kubernetesVersionsOf(
  goal: ApplyGoal,
  journal: Applied,
  nodes: readonly Node[],
  apiServer: string,
): PoolPlan["kubernetes"] {
  const from = [...new Set(nodes.map(({ kubeletVersion }) => kubeletVersion))].filter(Boolean).sort(compareVersions);
  const to = versionAfter(goal, journal, from) ?? null;
  return { apiServer, from, to, downgrade: to !== null && from.some((version) => compareVersions(to, version) < 0) };
}
