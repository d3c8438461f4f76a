import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { CHECKOUT, inheritedVariables, pulumiVariables } from "./environment.ts";
import { type PulumiProcess, type PulumiResult, type RunOptions, startProcess } from "./process.ts";

export type { PulumiProcess, PulumiResult, RunOptions };

export interface StackOptions {
  /** The folder of Pulumi.yaml. Defaults to the checkout. */
  readonly programDir?: string;
  /** Defaults to "sandbox". */
  readonly name?: string;
  /** Given to every command: the sandbox's credentials, for instance. */
  readonly env?: NodeJS.ProcessEnv;
}

export interface ResourceState {
  readonly urn: string;
  readonly type: string;
  readonly id?: string;
  readonly inputs?: Record<string, unknown>;
  readonly outputs?: Record<string, unknown>;
  readonly initErrors?: string[];
}

export interface StackState {
  readonly deployment: {
    readonly resources?: ResourceState[];
    readonly pending_operations?: { readonly type: string; readonly resource: ResourceState }[];
  };
}

/** These commands run in the program's folder. The others take no --config-file, so they run in the stack's folder. */
const PROGRAM_COMMANDS = new Set(["up", "preview", "refresh", "destroy"]);

/** A stack of the real `pulumi`, with its state, config and home in a temporary folder. */
export class Stack {
  readonly name: string;
  readonly folder: string;
  readonly configFile: string;
  /** What a shell needs to reach this stack's backend. */
  readonly variables: Readonly<Record<string, string>>;
  readonly #programDir: string;
  readonly #project: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #running = new Set<PulumiProcess>();

  private constructor(folder: string, project: string, options: Required<StackOptions>) {
    this.name = options.name;
    this.folder = folder;
    this.configFile = join(folder, `Pulumi.${options.name}.yaml`);
    this.variables = pulumiVariables(folder);
    this.#programDir = options.programDir;
    this.#project = project;
    this.#env = { ...inheritedVariables(), ...this.variables, ...options.env };
  }

  static async create({ programDir = CHECKOUT, name = "sandbox", env = {} }: StackOptions = {}): Promise<Stack> {
    const { name: project } = parse(await readFile(join(programDir, "Pulumi.yaml"), "utf8")) as { name: string };
    const folder = await mkdtemp(join(tmpdir(), "node-rollout-stack-"));
    await mkdir(join(folder, "home"));
    await writeFile(join(folder, "Pulumi.yaml"), stringify({ name: project, runtime: "nodejs" }));
    const stack = new Stack(folder, project, { programDir, name, env });
    await stack.#succeed(["stack", "init"]);
    return stack;
  }

  /** Replaces the whole config. A key with no namespace gets the project's: `pools` becomes `node-rollout:pools`. */
  async setConfig(values: Readonly<Record<string, unknown>>): Promise<void> {
    const settings = parse(await readFile(this.configFile, "utf8")) as object;
    const qualify = (key: string): string => (key.includes(":") ? key : `${this.#project}:${key}`);
    const config = Object.fromEntries(Object.entries(values).map(([key, value]) => [qualify(key), value]));
    await writeFile(this.configFile, stringify({ ...settings, config }, { aliasDuplicateObjects: false }));
  }

  /** Starts a command on this stack, such as `["up", "--yes"]`. */
  start(args: readonly string[], options: RunOptions = {}): PulumiProcess {
    const inProgram = PROGRAM_COMMANDS.has(args[0] ?? "");
    const flags = ["--stack", this.name, "--non-interactive", ...(inProgram ? ["--config-file", this.configFile] : [])];
    const env = { ...this.#env, ...options.env };
    const pulumi = startProcess(["pulumi", ...args, ...flags], inProgram ? this.#programDir : this.folder, {
      ...options,
      env,
    });
    const forget = (): boolean => this.#running.delete(pulumi);
    this.#running.add(pulumi);
    pulumi.done.then(forget, forget);
    return pulumi;
  }

  /** Runs a command to its end. A failure is a result, not an exception. */
  run(args: readonly string[], options: RunOptions = {}): Promise<PulumiResult> {
    return this.start(args, options).done;
  }

  async outputs(): Promise<Record<string, unknown>> {
    return JSON.parse(await this.#succeed(["stack", "output", "--json"])) as Record<string, unknown>;
  }

  async exportState(): Promise<StackState> {
    return JSON.parse(await this.#succeed(["stack", "export"])) as StackState;
  }

  /** Frees the lock that a killed CLI left behind. */
  async cancel(): Promise<void> {
    await this.#succeed(["cancel", "--yes"]);
  }

  /** Kills any command still running and removes the folder. It destroys no resources. */
  async dispose(): Promise<void> {
    for (const pulumi of this.#running) pulumi.kill("SIGKILL");
    await Promise.allSettled([...this.#running].map((pulumi) => pulumi.done));
    await rm(this.folder, { recursive: true, force: true });
  }

  async #succeed(args: readonly string[]): Promise<string> {
    const { code, output, stdout } = await this.run(args);
    if (code !== 0) throw new Error(`pulumi ${args.join(" ")} exited with ${code}:\n${output}`);
    return stdout;
  }
}
