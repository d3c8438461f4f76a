import { controlRollouts, userAtHost } from "../../service/index.ts";
import type { ControlCommand } from "../../engine/ports.ts";
import { readConfigSource, type ConfigSourceOptions } from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { formatProblem } from "../errors.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { withReason } from "../../reports/problem.ts";
import { warningPrinter } from "../view/warnings.ts";

export async function control(
  kind: ControlCommand["kind"],
  pools: readonly string[],
  options: ConfigSourceOptions,
  context: CommandContext,
): Promise<ExitCode> {
  const { terminal, env, cwd, signal } = context;
  const { access, viaAgent } = await readConfigSource(options, context);
  const warn = warningPrinter(terminal);
  const request = { access, env, cwd, signal, kind, pools, warn, by: userAtHost() };
  const answers = await controlRollouts({ ...request, viaAgent });
  if (answers.length === 0) {
    const message = `No rollout is under way in cluster ${access.cluster}.`;
    terminal.print(formatProblem({ reason: "NoActiveRollout", message }, kind));
  }
  for (const { effect, text } of answers)
    terminal.print(effect === "idle" ? withReason(text, "NoActiveRollout") : text);
  return answers.some(({ effect }) => effect !== "idle") ? EXIT.ok : EXIT.nothingUnderWay;
}
