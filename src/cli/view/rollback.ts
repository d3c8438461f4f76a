import { Document, isScalar } from "yaml";
import { withEdits } from "../../config/config-edits.ts";
import { CONFIG_PREFIX } from "../../config/keys.ts";
import type { RollbackConfig } from "../../service/index.ts";

interface ConfigShape {
  readonly isSpec: boolean;
  /** The pool's entry in `clusters`, if the config has that map. */
  readonly cluster?: string | undefined;
}

/** Prints YAML in the shape of a stack's file or a spec, with all that is not config in comments. */
export function renderRollback(pool: string, config: RollbackConfig, { isSpec, cluster }: ConfigShape): string {
  const { explanation, settings, edits, imageName, template } = config;
  const [top, ...below] = cluster === undefined ? ["pools", pool] : ["clusters", cluster, "pools", pool];
  const root = [...(isSpec ? [top] : ["config", CONFIG_PREFIX + top]), ...below];
  const shown = settings.filter((edit) => edits.includes(edit) || !Array.isArray(edit.value) || edit.value.length > 0);
  const document = new Document(withEdits({}, [{ path: root, value: withEdits({}, shown) }]), { compat: "yaml-1.1" });
  const image = document.getIn([...root, "image"], true);
  if (isScalar(image) && imageName !== template.imageId) image.comment = ` ${imageName}`;
  const removed = edits.filter(({ value }) => value === undefined).map(({ path }) => path.join("."));
  document.commentBefore = ` ${explanation}`;
  if (removed.length > 0) document.comment = ` It had no ${removed.join(" and no ")}.`;
  return document.toString({ lineWidth: 0 }).trimEnd();
}
