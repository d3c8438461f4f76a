import { parseAddress } from "../../agent/controller/endpoints.ts";
import { runAgent } from "../../agent/controller/index.ts";
import type { Log } from "../../agent/controller/log.ts";
import { parseAgentSpec } from "../../agent/spec.ts";
import { parseDuration } from "../../lib/parse-duration.ts";
import { readDocument } from "../../config/spec-file.ts";
import type { CommandContext } from "../context.ts";
import { withInputErrors } from "../errors.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { InputError } from "../../config/input-error.ts";
import { version } from "../version.ts";
import type { InstallOptions } from "./agent-manifests.ts";
import { withReason } from "../../reports/problem.ts";

const INTERVAL_MS = { min: 100, max: 60_000 };

interface AgentCommandOptions extends InstallOptions {
  readonly listen: string;
  readonly interval: string;
  readonly serviceAccountDir: string;
}

export async function agent(
  options: AgentCommandOptions,
  { terminal, env, cwd, signal }: CommandContext,
): Promise<ExitCode> {
  const { spec, listen: address, interval, serviceAccountDir, ...installOptions } = options;
  if (Object.keys(installOptions).length > 0) {
    throw new InputError("The options that install the agent need --manifests. Add it, or leave them out to run one.");
  }
  const listen = parseAddress(address);
  if (!listen) throw new InputError(`--listen cannot be "${address}". Give host:port, or :port for every address.`);
  const intervalMs = parseDuration(interval) ?? 0;
  if (intervalMs < INTERVAL_MS.min || intervalMs > INTERVAL_MS.max) {
    throw new InputError(`--interval cannot be "${interval}". Give a duration from 100ms to 1m, such as 5s.`);
  }
  const document = await readDocument(spec, cwd);
  const heading = `Fix ${spec === "-" ? "the spec" : spec}:`;
  const config = withInputErrors({ heading, command: "agent" }, () => parseAgentSpec(document));
  const log: Log = (level, text, reason) =>
    terminal.print(`${new Date().toISOString()} ${level === "warning" ? "warning: " : ""}${withReason(text, reason)}`);
  await runAgent({ config, release: version, listen, intervalMs, serviceAccountDir, log, env, cwd, signal });
  return EXIT.ok;
}
