/** Runs commands on a stack of the real `pulumi` and has the referee judge each, in the sandbox or on the real stack. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Api } from "../sandbox/cluster/api.ts";
import { inheritedVariables } from "../sandbox/pulumi/environment.ts";
import type { PulumiProcess, Stack } from "../sandbox/pulumi/stack.ts";
import { type Limits, type Outcome, type Plan, type Referee, violations } from "../sandbox/referee/index.ts";

export const POOL_LABEL = "node-rollout/pool";
export const UP = ["up", "--yes", "--skip-preview"];
export const DESTROY = ["destroy", "--yes", "--skip-preview"];

const STACK_TRACE = /^\s+at \S.*:\d+|Unexpected error|panic/m;

export const sorted = (names: Iterable<string>): string[] => [...names].sort();

export interface CommandOptions {
  /** The command is meant to exit non-zero. */
  readonly fails?: boolean;
  readonly env?: NodeJS.ProcessEnv;
  readonly limits?: Limits;
  /** A plan of the same config, which the run must bear out. */
  readonly plan?: Plan;
  /** The servers that the referee counts. By default, all but masters. */
  readonly counts?: (server) => boolean;
}

/** A command that a signal ended has no outcome. Pulumi's errors follow its progress lines, which name many objects. */
function outcomeOf(code: number, output: string): Outcome | undefined {
  if (code > 128) return undefined;
  return { succeeded: code === 0, message: output.slice(Math.max(output.search(/\berror:/i), 0)) };
}

export class StackRig {
  stack: Stack;
  /** The cluster that the stack rolls, and the variables that lead to it. A subclass provides it. */
  declare readonly site: { readonly api: Api; readonly referee: Referee; readonly env: NodeJS.ProcessEnv };

  configure(pools: object, rest: object = {}): Promise<void> {
    return this.stack.setConfig({ cluster: "prod", pools, ...rest });
  }

  start(args: readonly string[], env: NodeJS.ProcessEnv = {}) {
    return this.stack.start(args, {
      env: { NODE_ROLLOUT_EVIDENCE_DIR: this.#diagnosticsFolder, NODE_ROLLOUT_REPORT_DIR: this.stack.folder, ...env },
      onOutput: process.env.E2E_VERBOSE ? (text) => process.stdout.write(text) : undefined,
    });
  }

  /** Awaits a command, and fails unless the referee, since its last start, has seen every promise kept. */
  async judge(command: PulumiProcess, { fails = false, limits = {}, plan }: CommandOptions = {}) {
    const { code, output } = await command.done;
    assert.equal(code !== 0, fails, `pulumi exited with ${code}:\n${output}`);
    assert.doesNotMatch(output, STACK_TRACE);
    const record = await this.site.referee.record();
    const keptKeys = [POOL_LABEL, ...(limits.keptKeys ?? [])];
    const broken = violations(record, { ...limits, keptKeys }, { plan, outcome: outcomeOf(code, output) });
    assert.deepEqual(broken, [], [...broken, output].join("\n"));
    return { output, record };
  }

  /** Runs a command and judges it on a record of its own. */
  async run(args: readonly string[], options: CommandOptions = {}) {
    await this.site.referee.start(options.counts);
    return this.judge(this.start(args, options.env), options);
  }

  async up(pools: object, options?: CommandOptions) {
    await this.configure(pools);
    return this.run(UP, options);
  }

  /** The plan of the stack's present config. The command exits non-zero for a blocked plan, and prints it all the same. */
  async plan() {
    const args = ["plan", "--stack", this.stack.name, "--format", "json"];
    const env = { ...inheritedVariables(), ...this.stack.variables, ...this.site.env };
    const planning = promisify(execFile)("node-rollout", args, { cwd: this.stack.folder, env });
    const { stdout, stderr } = await planning.catch((error) => error);
    assert.ok(stdout, `node-rollout plan printed no plan:\n${stderr}`);
    return JSON.parse(stdout);
  }

  /** Plans, and then holds `pulumi up` to that plan. */
  async upAsPlanned(pools: object, options?: CommandOptions) {
    await this.configure(pools);
    const plan = await this.plan();
    return { plan, ...(await this.run(UP, { ...options, plan })) };
  }

  async outputs() {
    return (await this.stack.outputs()).pools;
  }

  async nodesOf(name: string) {
    return this.site.api.list("Node", { labelSelector: `${POOL_LABEL}=${name}` });
  }

  async nodeNamesOf(name: string): Promise<string[]> {
    return sorted((await this.nodesOf(name)).map(({ metadata }) => metadata.name));
  }

  async journals(): Promise<string[]> {
    const configMaps = await this.site.api.list("ConfigMap", { namespace: "kube-system" });
    return sorted(configMaps.map(({ metadata }) => metadata.name).filter((name) => name.startsWith("node-rollout-")));
  }

  lease() {
    return this.site.api.get("Lease", { namespace: "kube-system", name: "node-rollout" });
  }

  /** The text of the diagnostics file that a failed command names. */
  async diagnostics(output: string): Promise<string> {
    const paths = (await readdir(this.#diagnosticsFolder)).map((name) => join(this.#diagnosticsFolder, name));
    const named = paths.find((path) => output.includes(path));
    assert.ok(named, `The output names none of ${paths.join(", ")}:\n${output}`);
    return readFile(named, "utf8");
  }

  /** The run has left nothing on any node, and no Lease. */
  async assertNoTrace(): Promise<void> {
    for (const { metadata, spec } of await this.site.api.list("Node")) {
      const keys = [...Object.keys(metadata.annotations ?? {}), ...(spec.taints ?? []).map(({ key }) => key)];
      const leftovers = [
        ...keys.filter((key) => key.startsWith("node-rollout/")),
        ...(spec.unschedulable ? ["cordon"] : []),
      ];
      assert.deepEqual(leftovers, [], `Node ${metadata.name} still has ${leftovers.join(", ")}.`);
    }
    assert.equal(await this.lease(), undefined);
  }

  get #diagnosticsFolder(): string {
    return join(this.stack.folder, "evidence");
  }
}
