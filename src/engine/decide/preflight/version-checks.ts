/** Holds a new generation to https://kubernetes.io/releases/version-skew-policy/ */
import type { FieldError } from "../../../lib/errors.ts";
import { formatList } from "../../../lib/text.ts";
import { asApplyGoal } from "../../goal.ts";
import type { GroupTemplate } from "../../journal.ts";
import { driverRulesOf } from "../../model/driver-rules.ts";
import { declaredKubeletVersion } from "../../model/kubelet-version.ts";
import { pendingControlPlaneRollout } from "../control-plane/ordering.ts";
import type { PoolContext } from "../pool-context.ts";
import { allowedLagOf, isNewerMinorVersion, isTooFarBehind, minorVersionsBetween } from "./version-skew.ts";

/** These are only warnings, because a control plane's kubelet need not have the version of its API server. */
function warnOfControlPlaneSkew({ snapshot, membership, plan }: PoolContext, version: string): void {
  const { apiVersion, cluster } = snapshot;
  if (minorVersionsBetween(apiVersion, version) > 1) {
    const message = `The control plane would go from ${apiVersion} to ${version}, and Kubernetes supports only one minor version at a time.`;
    plan.warn("KubeletVersionSkew", message);
  }
  const own = new Set([...membership.staying, ...membership.leaving].map(({ node }) => node));
  const others = [...cluster.nodes.values()].filter((node) => !own.has(node));
  const faults = [
    [isTooFarBehind, "too far behind", "Upgrade them first."],
    [isNewerMinorVersion, "newer than", "Downgrade them first."],
  ] as const;
  for (const [isSkewed, relation, remedy] of faults) {
    const names = others.filter(({ kubeletVersion }) => isSkewed(kubeletVersion, version)).map(({ name }) => name);
    if (names.length === 0) continue;
    const message = `The kubelets of ${formatList(names.sort())} would be ${relation} an API server of ${version}. ${remedy}`;
    plan.warn("KubeletVersionSkew", message);
  }
}

export function checkVersionSkew(pool: PoolContext, target: GroupTemplate): FieldError[] {
  const { snapshot, plan, journal, hasNewTemplate, spec } = pool;
  const goal = asApplyGoal(plan.state.goal);
  if (!goal || !hasNewTemplate) return [];
  const declared = declaredKubeletVersion(goal, journal);
  // A rollout of the control plane may upgrade the API server, so its present version is then no limit.
  if (spec.controlPlane) {
    if (declared) warnOfControlPlaneSkew(pool, declared.version);
    return [];
  }
  const { apiVersion } = snapshot;
  const versions = new Map([
    ["image", goal.imageKubernetesVersion],
    ...[...driverRulesOf(goal).kubeletVersions(target, journal.inherited), ...(declared ? [declared] : [])].map(
      ({ path, version }) => [path, version] as const,
    ),
  ]);
  const errors: FieldError[] = [];
  for (const [path, version] of pendingControlPlaneRollout(pool) ? [] : versions) {
    if (version === undefined || !isNewerMinorVersion(version, apiVersion)) continue;
    const message = `brings kubelet ${version}, which is newer than the API server's ${apiVersion}. Upgrade the control plane first.`;
    errors.push({ path, message, reason: "KubeletVersionSkew" });
  }
  if (declared && isTooFarBehind(declared.version, apiVersion)) {
    const message =
      `brings kubelet ${declared.version}, which is more than ${allowedLagOf(declared.version)} minor versions ` +
      `behind the API server's ${apiVersion}. Choose a newer one.`;
    errors.push({ path: declared.path, message, reason: "KubeletVersionSkew" });
  }
  return errors;
}
