/** Finds out whether a config only spells a recorded generation in another way. */
import type { BasePoolSpec } from "../../config/schema/base-pool.ts";
import type { DriverPlugin, DriverSession, PreparedPool } from "../../drivers/plugin.ts";
import { unicodeSpellings } from "../../drivers/unicode-spellings.ts";
import type { Journal, Template } from "../../engine/journal.ts";

type Respelling = Pick<PreparedPool, "equivalentHash" | "respelled">;

export async function findRespelling(
  driver: Pick<DriverPlugin, "buildTemplate">,
  session: Pick<DriverSession, "referenceSpellings">,
  { spec, template }: { readonly spec: BasePoolSpec; readonly template: Template },
  journal: Journal | undefined,
): Promise<Respelling> {
  const { settled, operation } = journal ?? {};
  const recorded = [settled, operation?.target, operation?.rollback?.from].filter((each) => each !== undefined);
  let respelled: Template | undefined;
  const isRecorded = recorded.some(({ hash }) => hash === template.hash);
  for (const earlier of recorded.filter(({ hash }) => hash !== template.hash)) {
    const specs = (await session.referenceSpellings?.(spec, earlier)) ?? [spec];
    const templates = specs
      .flatMap((each) => unicodeSpellings([each, template.imageId, template.flavor] as const, earlier))
      .map((parts) => driver.buildTemplate(...parts));
    const same = templates.find(({ hash }) => hash === earlier.hash);
    if (earlier === settled) respelled = same ?? templates[0];
    if (same && !isRecorded) return { equivalentHash: same.hash, respelled };
  }
  return { respelled };
}
