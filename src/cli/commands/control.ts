import { hostname, userInfo } from "node:os";
import { controlRollouts } from "../../service/index.ts";
import type { ControlCommand } from "../../engine/ports.ts";
import { readConfigSource, type ConfigSourceOptions } from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { formatProblem } from "../errors.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { withReason } from "../../reports/problem.ts";
import type { Reason } from "../../lib/reasons.ts";

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under a uid that has no name.
    return "unknown";
  }
}

export async function control(
  kind: ControlCommand["kind"],
  pools: readonly string[],
  options: ConfigSourceOptions,
  context: CommandContext,
): Promise<ExitCode> {
  const { terminal, env, cwd, signal } = context;
  const { access, viaAgent } = await readConfigSource(options, context);
  const warn = (text: string, reason?: Reason): void => terminal.printError(`warning: ${withReason(text, reason)}`);
  const request = { access, env, cwd, signal, kind, pools, warn, by: `${userName()}@${hostname()}` };
  const answers = await controlRollouts({ ...request, viaAgent });
  if (answers.length === 0) {
    const message = `No rollout is under way in cluster ${access.cluster}.`;
    terminal.print(formatProblem({ reason: "NoActiveRollout", message }, kind));
  }
  for (const { effect, text } of answers)
    terminal.print(effect === "idle" ? withReason(text, "NoActiveRollout") : text);
  return answers.some(({ effect }) => effect !== "idle") ? EXIT.ok : EXIT.nothingUnderWay;
}
