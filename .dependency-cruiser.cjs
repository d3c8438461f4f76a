module.exports = {
  forbidden: [
    {
      name: "no-cycles",
      severity: "error",
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only"] } },
    },
    {
      name: "engine-does-no-io",
      severity: "error",
      from: { path: "^src/engine/" },
      to: {
        pathNot:
          "^(src/(engine|lib|config|drivers)/|(node:)?(crypto|util)$|node_modules/(zod|p-queue|pretty-ms|croner)/)",
      },
    },
    {
      name: "sandbox-shares-no-product-code",
      severity: "error",
      from: { path: "^test/sandbox/" },
      to: { path: "^(src|components|policies)/" },
    },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    exclude: { path: "^(dist|\\.tools)/" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
