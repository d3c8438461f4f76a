import { formatSeconds } from "../../lib/text.ts";
import type { ClusterPlan, PoolPlan } from "../../engine/forecast/plan.ts";
import { oneLine } from "../escape.ts";
import {
  ACTION_LABELS,
  blockersOf,
  changesOf,
  factsOf,
  gapsOf,
  headline,
  otherWarningsOf,
  parkedOf,
  risksOf,
  VERDICT_LABELS,
  waitsOf,
} from "./wording.ts";

const LABEL_WIDTH = 21;

const joinLines = (lines: readonly string[]): string => lines.map(oneLine).join("\n");

const section = (title: string, items: readonly string[]): string[] =>
  items.length > 0 ? [joinLines([`${title}:`, ...items.map((item) => `  - ${item}`)])] : [];

export function poolText(pool: PoolPlan): string {
  const { name, action, verdict, estimatedSeconds } = pool;
  const row = (label: string, text: string): string => `  ${label.padEnd(LABEL_WIDTH)}${text}`;
  const warnings = otherWarningsOf(pool).map((text) => row("Warning", text));
  if (verdict === "unchanged") return joinLines([`Pool ${name}: ${ACTION_LABELS[action]}`, ...warnings]);
  const end = estimatedSeconds === null ? "" : `, done after about ${formatSeconds(estimatedSeconds)}`;
  return joinLines([
    verdict === "blocked"
      ? `Pool ${name} is BLOCKED: ${ACTION_LABELS[action]}`
      : `Pool ${name}: ${ACTION_LABELS[action]}${end}`,
    ...blockersOf(pool).map((text) => row("BLOCKER", text)),
    ...changesOf(pool).map((text) => row("Change", text)),
    ...[...factsOf(pool), ...risksOf(pool)].map(([label, text]) => row(label, text)),
    ...warnings,
  ]);
}

/** Renders the notes that apply to all pools. */
export const notesText = (plan: ClusterPlan): string[] => [
  ...section("Parked now", parkedOf(plan)),
  ...section("Not checked", gapsOf(plan)),
  ...section("Not in the estimate", waitsOf(plan)),
  ...section("Assumed", plan.assumptions),
];

export function planText(plan: ClusterPlan): string {
  const verdict = oneLine(`${VERDICT_LABELS[plan.verdict]}: ${headline(plan)}`);
  return `${[verdict, ...plan.pools.map(poolText), ...notesText(plan)].join("\n\n")}\n`;
}
