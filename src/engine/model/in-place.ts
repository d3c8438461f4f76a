import type { Template } from "../journal.ts";
import type { Member } from "./cloud.ts";
import type { Node } from "./cluster.ts";
import { describeImage } from "./template-image.ts";

/** The hash of a group whose servers no longer run what it boots. No later generation reuses it. */
export const MIXED_GENERATION_HASH = "mixed";

export const isRebuild = (template: Pick<Template, "inPlace"> | undefined): boolean =>
  template?.inPlace?.method === "rebuild";

/** An update hook and a reboot only restart a server, while a rebuild wipes it. */
export const keepsDisks = (template: Pick<Template, "inPlace"> | undefined): boolean =>
  template?.inPlace !== undefined && !isRebuild(template);

/** Nothing on a server tells its revision, so a new one is due on all of them. */
export const hasNewRevisionInPlace = (template: Template | undefined, settled: Template | undefined): boolean =>
  template?.inPlace !== undefined && settled !== undefined && template.revision !== settled.revision;

/** "9.1" is in "Linux 9.1 (Plow)" and in "v9.1+rke2", and not in "19.1", "9.10" or "9.1.2". */
export function containsVersion(reported: string, version: string): boolean {
  const escaped = version.replace(/[^\w\s]/g, "\\$&");
  return new RegExp(`(?<!\\d\\.?)${escaped}(?!\\.?\\d)`).test(reported);
}

/** What the server runs instead of what an in-place pool asks for. Undefined if they agree, or nothing tells. */
export function outdatedReason(template: Template, member: Member, node: Node | undefined): string | undefined {
  const { inPlace, imageId } = template;
  if (isRebuild(template)) {
    return member.imageId === undefined || member.imageId === imageId
      ? undefined
      : `it runs image ${member.imageId}, not ${describeImage(template)}`;
  }
  if (inPlace?.version === undefined || !node) return undefined;
  const reported = node[inPlace.versionFrom] ?? "";
  return containsVersion(reported.normalize(), inPlace.version.normalize())
    ? undefined
    : `its ${inPlace.versionFrom} is "${reported}", not ${inPlace.version}`;
}

export const isOutdated = (template: Template, member: Member, node: Node | undefined): boolean =>
  outdatedReason(template, member, node) !== undefined;
