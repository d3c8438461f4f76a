/** What each folder may import besides itself. Everything points toward rollout/. */
const layers = {
  rollout: [],
  io: ["rollout"],
  kubernetes: ["rollout", "io"],
  openstack: ["rollout", "io"],
  etcd: ["rollout", "io"],
  hooks: ["rollout", "io"],
  reports: ["rollout"],
  connect: ["rollout", "io", "kubernetes", "openstack", "etcd", "hooks", "reports"],
  cli: ["rollout", "io", "reports", "connect"],
  components: ["rollout", "reports", "connect"],
  policies: ["rollout"],
};

const layerRules = Object.entries(layers).map(([layer, allowed]) => ({
  name: `${layer}-imports-inward`,
  severity: "error",
  from: { path: `^${layer}/` },
  to: { dependencyTypes: ["local"], pathNot: `^(${[layer, ...allowed].join("|")})/` },
}));

module.exports = {
  forbidden: [
    ...layerRules,
    {
      name: "no-cycles",
      severity: "error",
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only"] } },
    },
    {
      name: "engine-does-no-io",
      severity: "error",
      from: { path: "^rollout/" },
      to: { pathNot: "^(rollout/|(node:)?(crypto|util)$|node_modules/(zod|p-queue|pretty-ms|croner)/)" },
    },
    {
      name: "sandbox-shares-no-product-code",
      severity: "error",
      from: { path: "^sandbox/" },
      to: { path: `^(${Object.keys(layers).join("|")})/` },
    },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    exclude: { path: "^(dist|\\.tools)/" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
