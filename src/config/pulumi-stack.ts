/** Reads a stack's config and state by running the `pulumi` on PATH. */
import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { z } from "zod";
import { CONFIG_PREFIX } from "./keys.ts";
import { stackFileErrors, stackFileIn } from "./stack-file.ts";
import type { Env } from "../lib/env.ts";
import { RolloutError } from "../lib/errors.ts";
import { InputError } from "./input-error.ts";
import type { ConfigValues } from "./spec-file.ts";

const configSchema = z.record(z.string(), z.object({ value: z.string().default("") }));
const stateSchema = z.object({
  deployment: z.object({ resources: z.array(z.unknown()).default([]) }).nullish(),
});

export interface PulumiProcessOptions {
  readonly env: Env;
  readonly cwd: string;
  readonly signal: AbortSignal;
}

export class PulumiStack {
  readonly #name: string;
  readonly #context: PulumiProcessOptions;

  constructor(name: string, context: PulumiProcessOptions) {
    this.#name = name;
    this.#context = context;
  }

  async config(file: string | undefined): Promise<ConfigValues> {
    const flags = file === undefined ? [] : ["--config-file", file];
    const all = await this.#json(configSchema, ["config", "--json", "--show-secrets", ...flags]);
    const own = Object.entries(all).filter(([key]) => key.startsWith(CONFIG_PREFIX));
    const values = Object.fromEntries(own.map(([key, { value }]) => [key.slice(CONFIG_PREFIX.length), value]));
    const { cwd } = this.#context;
    const errors = stackFileErrors(file === undefined ? stackFileIn(cwd, this.#name) : resolve(cwd, file), values);
    return { values, prefix: CONFIG_PREFIX, errors };
  }

  /** Returns the resources in the stack's state, with their secrets decrypted if that is possible. */
  async resources(): Promise<unknown[]> {
    // Only a rollback needs the secrets, for the old user data, so a missing passphrase must not stop the command.
    const state = await this.#json(stateSchema, ["stack", "export", "--show-secrets"]).catch(() =>
      this.#json(stateSchema, ["stack", "export"]),
    );
    return state.deployment?.resources ?? [];
  }

  /** Returns the name as `organization/project/stack`. */
  async fullName(): Promise<string> {
    const name = (await this.#run(["stack", "--show-name", "--fully-qualify-stack-names"])).trim();
    if (name.split("/").length === 3) return name;
    throw new RolloutError(
      "LocalEnvironmentError",
      `Pulumi names no organization for stack ${this.#name}. Run "pulumi state upgrade".`,
    );
  }

  async #json<T>(schema: z.ZodType<T>, args: readonly string[]): Promise<T> {
    const text = await this.#run(args);
    try {
      return schema.parse(JSON.parse(text));
    } catch {
      // The output may hold secrets, and a parser's message would quote it.
      throw new RolloutError(
        "LocalEnvironmentError",
        `"pulumi ${args.join(" ")}" printed something unexpected. Run it to see what.`,
      );
    }
  }

  #run(args: readonly string[]): Promise<string> {
    const { env, cwd, signal } = this.#context;
    const options = { env: { ...env, PULUMI_SKIP_UPDATE_CHECK: "true" }, cwd, signal, maxBuffer: Infinity };
    return new Promise((succeed, reject) => {
      execFile("pulumi", [...args, `--stack=${this.#name}`, "--non-interactive"], options, (error, stdout, stderr) => {
        if (!error) succeed(stdout);
        else {
          const message =
            error.code === "ENOENT"
              ? "--stack needs pulumi on PATH. Install it, or use --spec."
              : `Pulumi cannot read stack ${this.#name}: ${stderr.trim().replace(/^error: /, "") || error.message}`;
          reject(new InputError(message, "LocalEnvironmentError"));
        }
      });
    });
  }
}
