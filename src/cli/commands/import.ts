import { findImportProposals } from "../../service/index.ts";
import { readConfigSource, type ConfigSourceOptions } from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { renderAdoptions } from "../view/adoptions.ts";

export async function importGroups(options: ConfigSourceOptions, context: CommandContext): Promise<ExitCode> {
  const { terminal, env, cwd, signal } = context;
  const { access } = await readConfigSource(options, context);
  const adoptions = await findImportProposals({ access, env, cwd }, signal);
  terminal.print(renderAdoptions(access, adoptions));
  return EXIT.ok;
}
