import type { ResourceValidation, ResourceValidationArgs, ResourceValidationPolicy } from "@pulumi/policy";
import { exemptionSchema, unlessExempt } from "./exemptions.ts";

const POOL = "pulumi-nodejs:dynamic/node-rollout:Rollout";
const NODE_GROUP = "openstack:containerinfra/nodeGroup:NodeGroup";
const CLUSTER = "openstack:containerinfra/cluster:Cluster";

interface PoolInput {
  readonly onDelete?: unknown;
  readonly rollout?: {
    readonly onDrainTimeout?: unknown;
    readonly drainRules?: readonly ({ readonly action?: unknown } | null)[];
  };
}

const poolOf = ({ props }: ResourceValidationArgs): PoolInput | undefined => props.pool as PoolInput | undefined;

/** The pool's schema trims its values, so " force" is "force". */
const says = (value: unknown, word: string): boolean => typeof value === "string" && value.trim() === word;

const noForcedDelete: ResourceValidation = (args, report) => {
  if (!says(poolOf(args)?.onDelete, "force")) return;
  report(
    `Pool ${args.name} has onDelete: force, which removes its servers with their pods still running. ` +
      "Set onDelete to drain or retain.",
  );
};

const noForcedDrain: ResourceValidation = (args, report) => {
  if (!says(poolOf(args)?.rollout?.onDrainTimeout, "force")) return;
  report(
    `Pool ${args.name} has rollout.onDrainTimeout: force, which removes a server that did not empty in time. ` +
      "Set it to fail, and raise rollout.drainTimeout if drains need longer.",
  );
};

const noSkippedPods: ResourceValidation = (args, report) => {
  const rules = poolOf(args)?.rollout?.drainRules ?? [];
  const unread: unknown[] = [];
  for (let index = 0; index < rules.length; index++) {
    try {
      if (!says(rules[index]?.action, "skip")) continue;
      report(
        `Pool ${args.name} has rollout.drainRules[${index}].action: skip, which lets the matching pods die with ` +
          "their server. Set it to evict or wait.",
      );
    } catch (error) {
      // A rule that the preview does not know yet must not hide the rules after it.
      unread.push(error);
    }
  }
  if (unread.length > 0) throw unread[0];
};

const noBareNodeGroup: ResourceValidation = ({ name }, report) =>
  report(
    `NodeGroup ${name} is managed directly, so a new image or flavor, a lower nodeCount or its removal deletes ` +
      `servers with no drain. Run "pulumi state delete" on it, and declare a NodePool with adopt set to the group's name.`,
  );

const clusterLeavesNodeCount: ResourceValidation = ({ name, opts: { ignoreChanges } }, report) => {
  if (ignoreChanges.includes("nodeCount") || ignoreChanges.includes("*")) return;
  report(
    `Cluster ${name} has ignoreChanges: ${JSON.stringify(ignoreChanges)}, so a change of nodeCount resizes ` +
      'default-worker with no drain. Add "nodeCount" to ignoreChanges, and size the group with a NodePool.',
  );
};

/** Reading an unknown value ends a validation with a mere warning, so each of them reads one thing only. */
export const drainBeforeDelete = {
  name: "drain-before-delete",
  description: "No Kubernetes node is removed before it is drained.",
  enforcementLevel: "mandatory",
  configSchema: exemptionSchema,
  validateResource: [
    unlessExempt(POOL, noForcedDelete),
    unlessExempt(POOL, noForcedDrain),
    unlessExempt(POOL, noSkippedPods),
    unlessExempt(NODE_GROUP, noBareNodeGroup),
    unlessExempt(CLUSTER, clusterLeavesNodeCount),
  ],
} satisfies ResourceValidationPolicy;
