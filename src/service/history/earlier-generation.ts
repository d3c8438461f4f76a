/** Chooses the generation that a pool would go back to. */
import { changesGeneration } from "../../engine/decide/history/records.ts";
import type { Journal, Template } from "../../engine/journal.ts";
import { imageNameOf } from "../../engine/model/template-image.ts";

export interface EarlierGeneration {
  /** It is absent if there is nothing to go back to. */
  readonly template?: Template | undefined;
  readonly explanation: string;
}

function beforeUnfinished({ pool, settled, operation, pending }: Journal): EarlierGeneration | undefined {
  const isClosing = operation?.stage === "closing";
  const template = isClosing && !operation.rollback ? operation.record?.from : settled;
  const wanted = operation ? (operation.rollback?.from ?? operation.target) : pending;
  if (!template || !wanted || wanted.hash === template.hash) return undefined;
  const state = `A rollout of pool ${pool} is ${operation ? "under way" : "held before its start"}.`;
  const canAbort = operation && !operation.rollback && !isClosing;
  const advice = canAbort ? ` To turn a running rollout back at once, run "node-rollout abort ${pool}" as well.` : "";
  return { template, explanation: `${state} This is the generation from before it.${advice}` };
}

/**
 * After a rollback, the config still asks for the generation that failed, and the one before that is the one that runs.
 * `isInConfig` says whether the config asks for a template, and is absent if there is no config to look at.
 */
export function earlierGeneration(journal: Journal, isInConfig?: (template: Template) => boolean): EarlierGeneration {
  const { pool, settled, history = [] } = journal;
  const unfinished = beforeUnfinished(journal);
  if (unfinished) return unfinished;
  const changes = history.filter(changesGeneration);
  const latest = changes.at(-1);
  if (settled && latest?.outcome === "rolledBack" && latest.to && (isInConfig?.(latest.to) ?? true)) {
    const failed = `The rollout of pool ${pool} to image ${imageNameOf(latest.to)} was rolled back.`;
    return { template: settled, explanation: `${failed} This is the generation that it still runs, so no node moves.` };
  }
  const arrival = changes.findLast(({ outcome }) => outcome === "completed");
  if (arrival?.from) {
    const until = arrival.endedAt.slice(0, 16);
    return { template: arrival.from, explanation: `Pool ${pool} ran this generation until ${until}Z.` };
  }
  const why =
    arrival || !settled
      ? "it has had only one since it was created or adopted"
      : "its last rollout was made by a release that kept no history";
  return { explanation: `Pool ${pool} has no earlier generation on record, as ${why}. Take the old config from git.` };
}
