import { CLUSTER_TYPE } from "../src/config/resource-types.ts";
import { type Check, defineRule, textAt } from "./rule.ts";

const checkProtected: Check = ({ name, opts }, report) => {
  if (opts.protect) return;
  report(
    `Cluster ${name} has protect: false, so a change of its labels, flavors or network replaces the control plane ` +
      "and every node with it. Set the resource option protect to true.",
  );
};

const checkMasterCount: Check = (cluster, report) => {
  const { minMasters = 1 } = cluster.getConfig<{ minMasters?: number }>();
  if (minMasters <= 1) return;
  const found = textAt(cluster.props, "masterCount");
  if (Number(found ?? 1) >= minMasters) return;
  report(
    `Cluster ${cluster.name} has masterCount: ${found ?? "1 by default"}, below the least of ${minMasters}. ` +
      `Set it to ${minMasters}. On an existing cluster that is a replacement, so exempt its stack instead.`,
  );
};

export const protectControlPlane = defineRule({
  name: "protect-control-plane",
  description: "No edit can delete or replace a Magnum cluster.",
  settings: {
    minMasters: { description: "The least that masterCount may be.", type: "integer", minimum: 1, default: 1 },
  },
  checks: { [CLUSTER_TYPE]: [checkProtected, checkMasterCount] },
});
