/** Finds the config that takes a pool back one generation. It only reads. */
import { type ConfigEdit, withEdits } from "../../config/config-edits.ts";
import type { PoolSpec } from "../../config/schema/pool.ts";
import { drivers } from "../../drivers/index.ts";
import type { DriverPlugin } from "../../drivers/plugin.ts";
import type { Journal, Template } from "../../engine/journal.ts";
import { formatFieldError, messageOf, problemOf, RolloutError } from "../../lib/errors.ts";
import { withClusterReader } from "../connection/reader-cache.ts";
import { adapters } from "../connection/real-adapters.ts";
import { earlierGeneration } from "./earlier-generation.ts";
import { byLabel, isSetIn, looksSecret, settingsOf } from "./generation-config.ts";
import { type HistoryRequest, readJournals } from "./history.ts";
import { imageNameOf } from "../../engine/model/template-image.ts";

export interface PresentConfig {
  /** The pool as the config has it now, if there is a config. */
  readonly spec: PoolSpec | undefined;
  /** Whether the config's file has this key of the pool encrypted. */
  readonly isEncrypted: (path: readonly string[]) => boolean;
}

export interface RollbackRequest extends Omit<HistoryRequest, "pools">, PresentConfig {
  readonly pool: string;
}

export interface RollbackConfig {
  readonly explanation: string;
  readonly template: Template;
  readonly imageName: string;
  /** All the keys of the generation that are no secret. Their paths start below the pool. */
  readonly settings: readonly ConfigEdit[];
  /** Those of `settings` that the present config has otherwise. */
  readonly edits: readonly ConfigEdit[];
  /** What the user has to restore by hand. */
  readonly omissions: readonly string[];
}

/** The hash of the restored config shows whether anything that the journal lacks has changed as well. */
function unrecordedChanges(driver: DriverPlugin, template: Template, restored: PoolSpec | undefined): string[] {
  const secrets = driver.config.secretPaths.map((path) => path.join(".")).join(" and ");
  // The agent has the secrets of its pools in its own spec.
  if (!restored || (restored.agent && secrets))
    return secrets
      ? [`The cluster keeps no copy of ${secrets}. If they have changed since, restore them from git.`]
      : [];
  if (driver.buildTemplate(restored, template.imageId, template.flavor).hash === template.hash) return [];
  const example = secrets ? `, such as ${secrets}` : "";
  return [
    `That generation also differed in settings of which the cluster has no copy${example}. Restore them from git.`,
  ];
}

export function rollbackConfigOf(journal: Journal, { spec, isEncrypted }: PresentConfig): RollbackConfig {
  const { settled, inherited } = journal;
  const driver = drivers.ofSettings(inherited);
  const isInConfig =
    spec &&
    ((asked: Template): boolean =>
      byLabel(settingsOf(driver, asked, settled), spec).every((edit) => isSetIn(spec, edit, asked, true)));
  const { template, explanation } = earlierGeneration(journal, isInConfig);
  if (!template) throw new RolloutError("UnresolvedReference", explanation);
  const whole = settingsOf(driver, template, settled);
  const all = byLabel(whole, spec);
  const isPinned = template.imageId === settled?.imageId && template.image === settled.image;
  const changed = all.filter((edit) => !spec || !isSetIn(spec, edit, template, isPinned));
  const isSecret = (edit: ConfigEdit): boolean => isEncrypted(edit.path) || looksSecret(edit, whole);
  const secrets = changed.filter(isSecret).map(({ path }) => path.join("."));
  return {
    explanation,
    template,
    imageName: imageNameOf(template),
    settings: all.filter((edit) => !isSecret(edit)),
    edits: changed.filter((edit) => !isSecret(edit)),
    omissions: [
      ...secrets.map((key) => `${key} is left out, as it may be a secret. Restore it from git.`),
      ...unrecordedChanges(driver, template, spec && withEdits(spec, changed)),
    ],
  };
}

async function warnIfUnbootable(request: RollbackRequest, { inherited }: Journal, template: Template): Promise<void> {
  try {
    const errors = await withClusterReader(adapters, request, request.signal, async (reader) =>
      (await reader.session(drivers.ofSettings(inherited).name)).bootErrors(template),
    );
    for (const error of errors) {
      const text = `No server can boot with this config. Its ${formatFieldError(error)}`;
      request.warn(text, error.reason ?? "ImageOrFlavorUnavailable");
    }
  } catch (error) {
    request.signal.throwIfAborted();
    request.warn(`Cannot check that the image still exists: ${messageOf(error)}`, problemOf(error).reason);
  }
}

export async function findRollbackConfig(request: RollbackRequest): Promise<RollbackConfig> {
  const [journal] = await readJournals({ ...request, pools: [request.pool] });
  if (!journal) throw new RolloutError("UnresolvedReference", `This cluster has no pool ${request.pool}.`);
  const config = rollbackConfigOf(journal, request);
  await warnIfUnbootable(request, journal, config.template);
  return config;
}
