import { execFile } from "node:child_process";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { CHECKOUT } from "../sandbox/pulumi/environment.ts";

export const INSTALLED = "node_modules/pulumi-node-rollout";

const PULUMI_YAML = "name: consumer\nmain: index.ts\nruntime: { name: nodejs, options: { typescript: false } }\n";

/** As variables, these also reach the npm that builds a git dependency. The registry is asked only for what is not cached. */
const NPM = {
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_update_notifier: "false",
};

/** `npm test` names the checkout in npm's variables, and a git hook does in git's. */
const ownVariables = () =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(GIT_|npm_config_local_prefix$)/.test(name)));

export async function run(program: string, args: string[], cwd: string, env = { ...ownVariables(), ...NPM }) {
  return (await promisify(execFile)(program, args, { cwd, env })).stdout;
}

/** The tarball of the present build. */
export async function fromPack(folder: string): Promise<string> {
  await run("npm", ["pack", "--ignore-scripts", "--pack-destination", folder], CHECKOUT);
  return join(folder, ...(await readdir(folder)));
}

/** A repository of the sources as they are now, committed or not. It has no build. */
export async function fromGit(folder: string): Promise<string> {
  const settings = ["user.name=test", "user.email=test@example.com", "commit.gpgsign=false"];
  const options = [`--git-dir=${folder}`, `--work-tree=${CHECKOUT}`, ...settings.flatMap((item) => ["-c", item])];
  await run("git", ["init", "--bare"], folder);
  await run("git", [...options, "add", "--all"], CHECKOUT);
  await run("git", [...options, "commit", "--quiet", "--no-verify", "--message", "Sources"], CHECKOUT);
  return `git+${pathToFileURL(folder)}`;
}

/** A user's project, into which the real npm installs the package from `source`. */
export async function createProject(folder: string, program: string, source: typeof fromPack): Promise<string> {
  const [origin, project] = [join(folder, "origin"), join(folder, "project")];
  await Promise.all([origin, project].map((path) => mkdir(path, { recursive: true })));
  await writeFile(join(project, "package.json"), JSON.stringify({ name: "consumer", type: "module" }));
  await writeFile(join(project, "Pulumi.yaml"), PULUMI_YAML);
  await writeFile(join(project, "index.ts"), program);
  await run("npm", ["install", await source(origin)], project);
  return project;
}
