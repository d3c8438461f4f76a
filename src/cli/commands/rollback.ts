import { relative, resolve } from "node:path";
import type { ConfigEdit } from "../../config/config-edits.ts";
import { InputError } from "../../config/input-error.ts";
import { openPoolFile, type PoolFile } from "../../config/pool-file.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import { stackFileIn } from "../../config/stack-file.ts";
import { findRollbackConfig } from "../../service/index.ts";
import { type ConfigSource, readConfigSource, type ConfigSourceOptions } from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { renderRollback } from "../view/rollback.ts";
import { warningPrinter } from "../view/warnings.ts";

interface RollbackOptions extends ConfigSourceOptions {
  readonly write?: boolean;
}

function fileOf({ stack, spec, configFile }: ConfigSourceOptions, cwd: string): string | undefined {
  if (stack !== undefined) return configFile === undefined ? stackFileIn(cwd, stack) : resolve(cwd, configFile);
  return spec === undefined || spec === "-" ? undefined : resolve(cwd, spec);
}

/** Printing works with a config that is invalid or lacks the pool, and writing does not. */
function presentSpec(source: ConfigSource, pool: string, isRequired: boolean): PoolSpec | undefined {
  try {
    const found = source.pools().find(({ name }) => name === pool);
    if (!found) throw new InputError(`The config has no pool ${pool}. For a pool declared in code, leave out --write.`);
    return found.spec;
  } catch (error) {
    if (isRequired || !(error instanceof InputError)) throw error;
    return undefined;
  }
}

/** Returns what to tell the user. */
function writeEdits(file: PoolFile, edits: readonly ConfigEdit[], source: ConfigSource, path: string): string {
  const next = `Nothing rolls until you run "${source.isStack ? "pulumi up" : "node-rollout apply"}".`;
  if (edits.length === 0) return `Nothing to change in ${path}. ${next}`;
  file.write(edits);
  const note = ` These keys are now cluster ${source.name}'s own. Remove them when it is to follow the fleet again.`;
  return `Changed ${edits.map((edit) => edit.path.join(".")).join(", ")} in ${path}. ${next}${source.isInFleet ? note : ""}`;
}

export async function rollback(pool: string, options: RollbackOptions, context: CommandContext): Promise<ExitCode> {
  const { terminal, env, cwd, signal } = context;
  const { write = false } = options;
  const path = fileOf(options, cwd);
  if (write && path === undefined) throw new InputError("--write needs a file. Give --stack NAME or --spec FILE.");
  const source = await readConfigSource(options, context);
  const { access, viaAgent } = source;
  const cluster = source.isInFleet && source.hasConfig ? source.name : undefined;
  const file = path === undefined ? undefined : openPoolFile(path, pool, cluster);
  const warn = warningPrinter(terminal);
  const present = { spec: presentSpec(source, pool, write), isEncrypted: file?.isEncrypted ?? (() => false) };
  const config = await findRollbackConfig({ access, viaAgent, env, cwd, signal, warn, pool, ...present });
  terminal.print(renderRollback(pool, config, { isSpec: options.spec !== undefined, cluster }));
  for (const text of config.omissions) warn(text);
  if (write && file) terminal.printError(writeEdits(file, config.edits, source, relative(cwd, path ?? "")));
  return EXIT.ok;
}
