import {
  CLUSTER_TYPE,
  DRAIN_TYPE,
  INSTANCE_TYPE,
  NODE_GROUP_TYPE,
  ROLLOUT_TYPE,
} from "../src/config/resource-types.ts";
import { whyInstanceIsNode } from "./node-instances.ts";
import { isGuarded, checkForUnsafeValue } from "./resources.ts";
import { type Check, defineRule, textAt, textList } from "./rule.ts";

const drainBypassChecks = [
  {
    path: "onDelete",
    value: "force",
    harm: "removes its servers with their pods still running",
    fix: "Set onDelete to drain.",
  },
  {
    path: "rollout.onDrainTimeout",
    value: "force",
    harm: "removes a server that did not empty in time",
    fix: "Set it to fail, and raise rollout.drainTimeout if drains need longer.",
  },
  {
    path: "rollout.drainRules.*.action",
    value: "skip",
    harm: "lets the matching pods die with their server",
    fix: "Remove the action, or set it to wait.",
  },
].map(checkForUnsafeValue);

const checkGuardDrains = checkForUnsafeValue({
  path: "onDelete",
  value: "retain",
  harm: "lets Pulumi delete its servers undrained",
  fix: "Set onDelete to drain. To keep the servers, give the resource the option retainOnDelete.",
});

const checkNodeGroupIsGuarded: Check = (group, report) => {
  if (isGuarded(group)) return;
  report(
    `NodeGroup ${group.name} has no DrainGuard, so a new image or flavor, a lower nodeCount or its removal deletes ` +
      'servers with no drain. Give it a DrainGuard as its parent, or run "pulumi state delete" on it and declare ' +
      "a NodePool with adopt set to the group's name.",
  );
};

const checkInstanceIsGuarded: Check = (instance, report) => {
  const why = isGuarded(instance) ? undefined : whyInstanceIsNode(instance);
  if (why === undefined) return;
  report(
    `Instance ${instance.name} is a Kubernetes node (${why}) with no DrainGuard, so its removal deletes it, and a ` +
      "new image or flavor rebuilds or reboots it in place, with no drain. Give it a DrainGuard as its parent. " +
      "If it is no node, list it in this rule's otherInstances.",
  );
};

const checkPowerState: Check = (instance, report) => {
  if (!isGuarded(instance)) return;
  const state = textAt(instance.props, "powerState")?.toLowerCase() ?? "active";
  if (state === "active") return;
  report(
    `Instance ${instance.name} has powerState: ${state}, which stops a node in place, where its DrainGuard cannot ` +
      "drain it. Set it to active, or remove the Instance.",
  );
};

const checkNodeCountIsIgnored: Check = ({ name, opts: { ignoreChanges } }, report) => {
  if (ignoreChanges.includes("nodeCount") || ignoreChanges.includes("*")) return;
  report(
    `Cluster ${name} has ignoreChanges: ${JSON.stringify(ignoreChanges)}, so a change of nodeCount resizes ` +
      'default-worker with no drain. Add "nodeCount" to ignoreChanges, and size the group with a NodePool.',
  );
};

export const drainBeforeDelete = defineRule({
  name: "drain-before-delete",
  description: "No Kubernetes node is removed before it is drained.",
  enforcementLevel: "mandatory",
  settings: {
    nodeInstances: textList("Names of Instances that are nodes, though nothing in them says so."),
    otherInstances: textList("Names of Instances that are no nodes, whatever they look like."),
  },
  checks: {
    [ROLLOUT_TYPE]: drainBypassChecks,
    [DRAIN_TYPE]: [...drainBypassChecks, checkGuardDrains],
    [NODE_GROUP_TYPE]: [checkNodeGroupIsGuarded],
    [INSTANCE_TYPE]: [checkInstanceIsGuarded, checkPowerState],
    [CLUSTER_TYPE]: [checkNodeCountIsIgnored],
  },
});
