import { parseArgs } from "node:util";
import { type Case, CASES } from "./cases.ts";

export const USAGE = `Usage: npm run bench -- [CASE...] [OPTION...]

With no case it runs them all. Results accumulate in .node-rollout/bench.json.

${CASES.map(({ name, title }) => `  ${name.padEnd(23)}${title}`).join("\n")}

  --details              show Pulumi's output, and where each run's seconds and requests went
  --time-scale FACTOR    multiply the sandbox's durations, as in 0.2, to try things out
  --no-run               only print the results so far
  --write                put the results into docs/contributing/benchmark.md and its chart`;

export interface Options {
  readonly cases: readonly Case[];
  readonly timeScale: number;
  readonly details: boolean;
  readonly write: boolean;
  readonly help: boolean;
}

export function parseOptions(args: string[]): Options {
  const flag = { type: "boolean", default: false } as const;
  const { values, positionals: names } = parseArgs({
    args,
    allowPositionals: true,
    options: { "time-scale": { type: "string", default: "1" }, "no-run": flag, details: flag, write: flag, help: flag },
  });
  const known = CASES.map(({ name }) => name);
  const unknown = names.filter((name) => !known.includes(name));
  if (unknown.length > 0) throw new Error(`There is no case ${unknown.join(" or ")}. Choose from ${known.join(", ")}.`);
  const { "time-scale": scale, "no-run": noRun, ...flags } = values;
  const timeScale = Number(scale);
  if (!(timeScale > 0 && Number.isFinite(timeScale))) {
    throw new Error(`--time-scale is "${scale}". Give a number above 0, such as 0.2.`);
  }
  if (flags.write && timeScale !== 1)
    throw new Error("--write takes only runs at full length. Leave out --time-scale.");
  if (noRun && names.length > 0) throw new Error("--no-run runs no case. Leave out either it or the names.");
  const cases = noRun ? [] : CASES.filter(({ name }) => names.length === 0 || names.includes(name));
  return { cases, timeScale, ...flags };
}
