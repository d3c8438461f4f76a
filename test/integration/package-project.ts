import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { CHECKOUT } from "../../sandbox/pulumi/environment.ts";

export const INSTALLED = "node_modules/pulumi-node-rollout";

const PULUMI_YAML = "name: consumer\nmain: index.ts\nruntime: { name: nodejs, options: { typescript: false } }\n";

/**
 * A user's project in a temporary folder, with the packed package unpacked into its node_modules.
 * Only the declared dependencies are linked in beside it, so no registry is needed.
 */
export function createProject(program: string): string {
  const folder = mkdtempSync(join(tmpdir(), "node-rollout-project-"));
  const pack = ["pack", "--ignore-scripts", "--json", "--no-update-notifier", "--pack-destination", folder];
  const [{ filename }] = JSON.parse(execFileSync("npm", pack, { cwd: CHECKOUT, encoding: "utf8" }));
  mkdirSync(join(folder, INSTALLED), { recursive: true });
  execFileSync("tar", ["-xzf", filename, "--strip-components=1", "-C", INSTALLED], { cwd: folder });
  const { dependencies } = JSON.parse(readFileSync(join(folder, INSTALLED, "package.json"), "utf8"));
  for (const name of Object.keys(dependencies)) {
    const link = join(folder, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(CHECKOUT, "node_modules", name), link);
  }
  writeFileSync(join(folder, "package.json"), JSON.stringify({ name: "consumer", type: "module" }));
  writeFileSync(join(folder, "Pulumi.yaml"), PULUMI_YAML);
  writeFileSync(join(folder, "index.ts"), program);
  return folder;
}
