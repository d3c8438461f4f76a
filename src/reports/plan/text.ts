import { span } from "../../lib/text.ts";
import type { Plan, PoolPlan } from "../../engine/forecast/plan.ts";
import { oneLine } from "../escape.ts";
import {
  ACTIONS,
  blockersOf,
  factsOf,
  headline,
  otherWarningsOf,
  parkedOf,
  risksOf,
  VERDICTS,
  waitsOf,
} from "./wording.ts";

const LABEL_WIDTH = 21;

const joined = (lines: readonly string[]): string => lines.map(oneLine).join("\n");

const section = (title: string, items: readonly string[]): string[] =>
  items.length > 0 ? [joined([`${title}:`, ...items.map((item) => `  - ${item}`)])] : [];

export function poolText(pool: PoolPlan): string {
  const { name, action, verdict, estimatedSeconds } = pool;
  if (verdict === "unchanged") return joined([`Pool ${name}: ${ACTIONS[action]}`]);
  const row = (label: string, text: string): string => `  ${label.padEnd(LABEL_WIDTH)}${text}`;
  const end = estimatedSeconds === null ? "" : `, done after about ${span(estimatedSeconds)}`;
  return joined([
    verdict === "blocked" ? `Pool ${name} is BLOCKED: ${ACTIONS[action]}` : `Pool ${name}: ${ACTIONS[action]}${end}`,
    ...blockersOf(pool).map((text) => row("BLOCKER", text)),
    ...[...factsOf(pool), ...risksOf(pool)].map(([label, text]) => row(label, text)),
    ...otherWarningsOf(pool).map((text) => row("Warning", text)),
  ]);
}

/** What holds for all pools. */
export const notesText = (plan: Plan): string[] => [
  ...section("Parked now", parkedOf(plan)),
  ...section("Not checked", plan.gaps),
  ...section("Not in the estimate", waitsOf(plan)),
  ...section("Assumed", plan.assumptions),
];

export function planText(plan: Plan): string {
  const verdict = oneLine(`${VERDICTS[plan.verdict]}: ${headline(plan)}`);
  return `${[verdict, ...plan.pools.map(poolText), ...notesText(plan)].join("\n\n")}\n`;
}
