import { findAdoptions } from "../../service/import/import.ts";
import { readSource, type SourceOptions } from "../config/source.ts";
import type { Context } from "../context.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { renderAdoptions } from "../view/adoptions.ts";

export async function importGroups(options: SourceOptions, context: Context): Promise<ExitCode> {
  const { terminal, env, cwd, signal } = context;
  const { access } = await readSource(options, context);
  const adoptions = await findAdoptions({ access, env, cwd }, signal);
  terminal.say(renderAdoptions(access, adoptions));
  return EXIT.ok;
}
