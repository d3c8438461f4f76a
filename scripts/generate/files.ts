/** Lists the files that are derived from the schemas. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { format, resolveConfig } from "prettier";
import { jsonSchema } from "../../src/reports/plan/json-schema.ts";
import { accessType, clusterApiDrainType, heatType, nameArgument, poolType } from "./config-types.ts";
import { renderArguments } from "./render-arguments.ts";
import { pulumiSchema } from "./render-pulumi-schema.ts";
import { fillTables } from "./render-tables.ts";
import { terraformFiles } from "./terraform.ts";

export const ROOT = join(import.meta.dirname, "../..");

const PAGES_WITH_TABLES = [
  "docs/reference/configuration.md",
  "docs/reference/hooks.md",
  "docs/guides/heat.md",
  "docs/guides/agent.md",
];

/** Returns the text that each file should have, by its path from the root. */
export async function generateFiles(): Promise<Map<string, string>> {
  const pages = new Map(PAGES_WITH_TABLES.map((path) => [path, readFileSync(join(ROOT, path), "utf8")]));
  const files = new Map([
    // In code, each pool has the keys that stack config sets once for the cluster.
    [
      "components/node-pool/args.ts",
      renderArguments({ ...poolType, keys: [nameArgument, ...accessType.keys, ...poolType.keys] }),
    ],
    ["components/plugin/schema.json", JSON.stringify(pulumiSchema())],
    ...fillTables(pages, [accessType, poolType, heatType, clusterApiDrainType]),
    ["docs/reference/plan.schema.json", JSON.stringify(jsonSchema, undefined, 2)],
    ...terraformFiles(),
  ]);
  for (const [path, text] of files) {
    const filepath = join(ROOT, path);
    files.set(path, await format(text, { ...(await resolveConfig(filepath)), filepath }));
  }
  return files;
}
