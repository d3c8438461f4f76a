import { writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { InputError } from "../../config/input-error.ts";
import { messageOf, RolloutError } from "../../lib/errors.ts";
import { pluralize } from "../../lib/text.ts";
import { renderRollout } from "../../reports/timeline/page.ts";
import { type HistoryRequest, type PastRollout, readHistory, readTimelines } from "../../service/index.ts";
import { readConfigSource, type ConfigSourceOptions } from "../config-source.ts";
import type { CommandContext } from "../context.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { describeRollout } from "../view/history.ts";
import { warningPrinter } from "../view/warnings.ts";

interface HistoryOptions extends ConfigSourceOptions {
  readonly json?: boolean;
  readonly report?: string;
  readonly id?: string;
}

/** Resolves to the line that tells the user of the file. */
async function writeReport(request: HistoryRequest, rollout: PastRollout, file: string): Promise<string> {
  const timelines = await readTimelines(request, rollout);
  if (timelines.length === 0) {
    const why = "It changed no server, its runs could not save one, or later runs have taken its place.";
    throw new RolloutError("UnresolvedReference", `The cluster has no report of rollout ${rollout.id}. ${why}`);
  }
  const [headline, ...details] = describeRollout(rollout);
  const coverage = `The cluster has ${pluralize(timelines.length, "run")} of this rollout.`;
  await writeFile(resolve(request.cwd, file), renderRollout(headline, [...details, coverage], timelines)).catch(
    (error: unknown) => Promise.reject(new InputError(`Cannot write ${file}: ${messageOf(error)}.`)),
  );
  return `Report of rollout ${rollout.id}: ${file}`;
}

export async function history(
  pools: readonly string[],
  options: HistoryOptions,
  context: CommandContext,
): Promise<ExitCode> {
  const { terminal, env, cwd, signal } = context;
  const { id, report } = options;
  const { access, viaAgent } = await readConfigSource(options, context);
  const request = { access, viaAgent, env, cwd, signal, pools, warn: warningPrinter(terminal) };
  const rollouts = (await readHistory(request)).filter((rollout) => id === undefined || rollout.id === id);
  const [newest] = rollouts;
  const none = `Cluster ${access.cluster} has no rollout ${id === undefined ? "" : `${id} `}on record.`;
  if (!newest && (id ?? report) !== undefined) throw new RolloutError("UnresolvedReference", none);
  if (newest && report !== undefined) terminal.print(await writeReport(request, newest, report));
  else if (options.json) terminal.print(JSON.stringify({ version: 1, cluster: access.cluster, rollouts }, null, 2));
  else terminal.print(newest ? rollouts.map((rollout) => describeRollout(rollout).join("\n  ")).join("\n\n") : none);
  return EXIT.ok;
}
