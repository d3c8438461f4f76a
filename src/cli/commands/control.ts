import { hostname, userInfo } from "node:os";
import { steerAgent } from "../../agent/client/agent-client.ts";
import { steer as giveOrder } from "../../service/control/send-command.ts";
import type { Order } from "../../engine/ports.ts";
import { readSource, type SourceOptions } from "../config/source.ts";
import type { Context } from "../context.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under a uid that has no name.
    return "unknown";
  }
}

export async function steer(
  kind: Order["kind"],
  pools: readonly string[],
  options: SourceOptions,
  context: Context,
): Promise<ExitCode> {
  const { terminal, env, cwd, signal } = context;
  const { access, viaAgent } = await readSource(options, context);
  const warn = (text: string): void => terminal.complain(`warning: ${text}`);
  const request = { access, env, cwd, signal, kind, pools, warn, by: `${userName()}@${hostname()}` };
  const answers = await (viaAgent ? steerAgent({ ...request, ...viaAgent }) : giveOrder(request));
  if (answers.length === 0) terminal.say(`No rollout is under way in cluster ${access.cluster}.`);
  for (const { text } of answers) terminal.say(text);
  return answers.some(({ effect }) => effect !== "idle") ? EXIT.ok : EXIT.nothingUnderWay;
}
