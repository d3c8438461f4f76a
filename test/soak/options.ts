import { parseArgs } from "node:util";
import { FAULTS } from "./faults/index.ts";
import { type Plan, schedule } from "./schedule.ts";
import { SETUPS } from "./setups/index.ts";

const namesOf = (items: readonly { name: string }[]): string[] => items.map(({ name }) => name);

export const USAGE = `Usage: npm run soak -- [OPTION...]

Rolls pools again and again on the sandbox, each time with one or two faults.

  --rounds N     how many rollouts (default 300)
  --seed N       decides each round's faults, points, image and surge (default 1)
  --fault NAME   makes a schedule with only this fault; may be repeated
  --setup NAME   only the schedule's rounds on this set-up, to run it in parts; may be repeated
  --only ROUND   only this round of the schedule, to play a failure again; may be repeated

Faults: ${namesOf(FAULTS).join(", ")}

Set-ups: ${namesOf(SETUPS).join(", ")}`;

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

function named<Item extends { name: string }>(what: string, items: readonly Item[], names: readonly string[]): Item[] {
  const unknown = names.filter((name) => !namesOf(items).includes(name));
  if (unknown.length > 0)
    throw new Error(`There is no ${what} ${unknown.join(" or ")}. Choose from ${namesOf(items).join(", ")}.`);
  return items.filter(({ name }) => names.includes(name));
}

export function parseOptions(args: string[]): Options {
  const { values } = parseArgs({
    args,
    options: {
      rounds: { type: "string", default: "300" },
      seed: { type: "string", default: "1" },
      fault: { type: "string", multiple: true, default: namesOf(FAULTS) },
      setup: { type: "string", multiple: true, default: namesOf(SETUPS) },
      only: { type: "string", multiple: true, default: [] },
      help: { type: "boolean", default: false },
    },
  });
  const [faults, setups] = [named("fault", FAULTS, values.fault), named("set-up", SETUPS, values.setup)];
  const [rounds, seed] = [wholeNumber("rounds", values.rounds, 1, 100_000), wholeNumber("seed", values.seed, 0)];
  const only = values.only.map((text) => wholeNumber("only", text, 1, rounds));
  const plans = schedule({ faults, setups: SETUPS, rounds, seed }).filter(
    ({ round, setup }) => setups.includes(setup) && (only.length === 0 || only.includes(round)),
  );
  return { plans, seed, help: values.help };
}
