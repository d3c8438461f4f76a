import { formatSeconds, pluralize } from "../../lib/text.ts";
import { withReason } from "../../reports/problem.ts";
import { knownReason } from "../../lib/reasons.ts";
import type { GenerationSummary, PastRollout } from "../../service/index.ts";

const OUTCOMES = { completed: "completed", rolledBack: "rolled back", superseded: "superseded" } as const;

function differences(from: GenerationSummary, to: GenerationSummary): string[] {
  // Two uploads may have one name.
  const image = from.image === to.image ? "imageId" : "image";
  const keys = [...(from.imageId === to.imageId ? [] : ([image] as const)), "flavor", "revision", "size"] as const;
  return keys
    .filter((key) => from[key] !== to[key])
    .map((key) => `${key} ${from[key] ?? "none"} → ${to[key] ?? "none"}`);
}

function describeChange({ from, to, nodesRemoved }: PastRollout): string {
  if (!to) return "deletion";
  if (!from) return `created or adopted with image ${to.image} and size ${to.size}`;
  const changes = differences(from, to);
  if (changes.length > 0) return changes.join(", ");
  if (from.hash !== to.hash) return `other server settings, on image ${to.image}`;
  return `${nodesRemoved ? "nodes replaced" : "nodes updated"}, on image ${to.image}`;
}

function figures({ seconds, runs = 1, nodesAdded, nodesRemoved = 0, podsMoved = 0 }: PastRollout): string {
  const nodes = nodesAdded === undefined ? "Nodes" : `Nodes added: ${nodesAdded},`;
  const time = `${formatSeconds(seconds)} in ${pluralize(runs, "run")}`;
  return `${time}. ${nodes} removed: ${nodesRemoved}. Pods moved: ${podsMoved}.`;
}

function causeOf({ outcome, cause, reason }: PastRollout): string[] {
  if (outcome !== "rolledBack") return [];
  const [first = "", ...rest] = (cause ?? "The config asked for the generation before.").split("\n");
  return [withReason(`Cause: ${first}`, knownReason(reason)), ...rest];
}

/** The first line says what happened, and the others give the details. */
export function describeRollout(rollout: PastRollout): [headline: string, ...details: string[]] {
  const { pool, id, startedAt, outcome, by = [], owner, approvedBy } = rollout;
  const began = startedAt.slice(0, 16).replace("T", " ");
  const approval = approvedBy === undefined ? "" : ` Approved by ${approvedBy}.`;
  return [
    `${began} UTC  ${pool}  ${OUTCOMES[outcome]}: ${describeChange(rollout)}`,
    `Rollout ${id}, run${by.length > 0 ? ` by ${by.join(", ")}` : ""} for ${owner}.${approval}`,
    figures(rollout),
    ...causeOf(rollout),
  ];
}
