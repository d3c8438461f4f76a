import { parseArgs } from "node:util";
import { FAULTS } from "./faults/index.ts";
import { type Plan, schedule } from "./schedule.ts";

const NAMES = FAULTS.map(({ name }) => name);

export const USAGE = `Usage: npm run soak -- [OPTION...]

Rolls one pool again and again through pulumi up on the sandbox, each time with a fault.

  --rounds N     how many rollouts (default 100)
  --seed N       decides each round's fault, point, image and surge (default 1)
  --fault NAME   only this fault; may be repeated
  --only ROUND   only this round of the schedule, to play a failure again; may be repeated

Faults: ${NAMES.join(", ")}`;

export interface Options {
  readonly plans: readonly Plan[];
  readonly seed: number;
  readonly help: boolean;
}

function wholeNumber(option: string, text: string, least: number, most = Infinity): number {
  const value = Number(text);
  if (/^\d+$/.test(text) && value >= least && value <= most) return value;
  const range = most === Infinity ? `of ${least} or more` : `from ${least} to ${most}`;
  throw new Error(`--${option} is "${text}". Give a whole number ${range}.`);
}

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      rounds: { type: "string", default: "100" },
      seed: { type: "string", default: "1" },
      fault: { type: "string", multiple: true, default: NAMES },
      only: { type: "string", multiple: true, default: [] },
      help: { type: "boolean", default: false },
    },
  });
  const unknown = values.fault.filter((name) => !NAMES.includes(name));
  if (unknown.length > 0)
    throw new Error(`There is no fault ${unknown.join(" or ")}. Choose from ${NAMES.join(", ")}.`);
  const [rounds, seed] = [wholeNumber("rounds", values.rounds, 1, 100_000), wholeNumber("seed", values.seed, 0)];
  const only = values.only.map((text) => wholeNumber("only", text, 1, rounds));
  const faults = FAULTS.filter(({ name }) => values.fault.includes(name));
  const plans = schedule(faults, rounds, seed).filter(({ round }) => only.length === 0 || only.includes(round));
  return { plans, seed, help: values.help };
}
