/** The direction of imports, which docs/contributing/architecture.md explains. Imports of types count too. */
const PRODUCT = "^(src|components|policies)/";
const FRONT_ENDS = "^(src/(cli|agent|terraform)|components)/";
const CLIENT_USERS = "^src/agent/(controller|drains|heat|cluster-api)/";

const forbid = (name, from, to) => ({ name, severity: "error", from, to });

/** Of the product, the files of `folder` import only their own folder and what `allowed` matches below src/. */
const layer = (folder, allowed) =>
  forbid(
    `${folder}-imports-downward`,
    { path: `^src/${folder}/` },
    { path: PRODUCT, pathNot: `^src/(${[`${folder}/`, ...allowed].join("|")})` },
  );

/** Each part of the engine imports none that comes after it. */
const ENGINE_ORDER = ["model/", "scheduling/", "decide/", "loop/", "runner\\.ts", "forecast/"];
const engineOrder = ENGINE_ORDER.slice(0, -1).map((part, index) =>
  forbid(
    "engine-parts-import-downward",
    { path: `^src/engine/${part}` },
    { path: `^src/engine/(${ENGINE_ORDER.slice(index + 1).join("|")})` },
  ),
);

module.exports = {
  forbidden: [
    forbid("no-cycles", {}, { circular: true }),

    layer("lib", []),
    layer("engine", ["lib/", "config/schema/"]),
    layer("config", ["lib/", "engine/journal\\.ts", "drivers/index\\.ts"]),
    layer("reports", ["lib/", "engine/"]),
    layer("hooks", ["lib/", "config/", "engine/"]),
    layer("clients", ["lib/", "config/", "engine/", "hooks/ports\\.ts"]),
    layer("drivers", ["lib/", "config/", "engine/", "hooks/ports\\.ts", "clients/"]),
    layer("service", ["lib/", "config/", "engine/", "hooks/", "reports/", "clients/", "drivers/"]),
    layer("agent", ["lib/", "config/", "engine/", "reports/", "clients/", "service/"]),
    layer("terraform", ["lib/", "config/", "engine/", "reports/", "service/", "drivers/index\\.ts"]),
    forbid("nothing-imports-the-command", { path: "^(components|policies)/" }, { path: "^src/cli/" }),
    forbid("only-pulumi-imports-components", { path: "^src/" }, { path: "^(components|policies)/" }),

    ...engineOrder,
    forbid(
      "engine-ports-import-only-the-model",
      { path: "^src/engine/(goal|journal|ports)\\.ts" },
      { path: `^src/engine/(${ENGINE_ORDER.slice(1).join("|")})` },
    ),
    forbid(
      "simulation-shares-no-decision-with-the-engine",
      { path: "^src/engine/simulation/" },
      { path: `^src/engine/(${ENGINE_ORDER.slice(1).join("|")})` },
    ),
    forbid(
      "only-the-forecast-imports-the-simulation",
      { path: PRODUCT, pathNot: "^src/engine/(forecast|simulation)/" },
      { path: "^src/engine/simulation/" },
    ),
    forbid(
      "engine-does-no-io",
      { path: "^src/engine/" },
      { pathNot: "^(src/|(node:)?(crypto|util)$|node_modules/(zod|p-queue|pretty-ms|croner)/)" },
    ),
    // The whole pool's schema is made of the drivers' keys, so nothing below the drivers may reach it.
    forbid(
      "nothing-below-the-drivers-reaches-them",
      { path: "^src/(engine|hooks|reports)/" },
      { path: "^src/(drivers|clients)/", reachable: true },
    ),
    forbid(
      "drivers-and-clients-do-not-import-the-list-of-drivers",
      { path: "^src/(drivers|clients)/" },
      { path: "^src/(drivers/index|config/schema/pool)\\.ts" },
    ),

    // The folder openstack is no driver. It holds what the Magnum and Nova drivers share.
    forbid(
      "a-driver-imports-no-other",
      { path: "^src/drivers/([^/]+)/" },
      { path: "^src/drivers/[^/]+/", pathNot: "^src/drivers/($1|openstack)/" },
    ),
    forbid(
      "only-the-list-of-drivers-names-a-driver",
      { path: PRODUCT, pathNot: "^src/drivers/(index\\.ts|[^/]+/)" },
      { path: "^src/drivers/[^/]+/", pathNot: "^src/drivers/openstack/" },
    ),

    forbid(
      "front-ends-use-one-api",
      { path: FRONT_ENDS },
      { path: "^src/service/", pathNot: "^src/service/index\\.ts" },
    ),
    forbid("the-service-does-not-import-its-api", { path: "^src/service/" }, { path: "^src/service/index\\.ts" }),
    forbid("front-ends-import-no-driver", { path: FRONT_ENDS }, { path: "^src/drivers/[^/]+/" }),
    // The agent's controller and watchers have a Lease, ledgers, a mailbox, stacks and Machines of their own.
    forbid("front-ends-import-no-client", { path: FRONT_ENDS, pathNot: CLIENT_USERS }, { path: "^src/clients/" }),

    forbid("sandbox-shares-no-product-code", { path: "^test/sandbox/" }, { path: PRODUCT }),
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    exclude: { path: "^(dist|policies/dist|\\.tools)/" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
