import type { Shape } from "../journal.ts";
import type { Member } from "./cloud.ts";
import type { Node } from "./cluster.ts";

/** The hash of a group whose servers no longer run what it boots. No later generation reuses it. */
export const MIXED = "mixed";

/** "9.1" is in "Linux 9.1 (Plow)" and in "v9.1+rke2", and not in "19.1", "9.10" or "9.1.2". */
export function namesVersion(reported: string, version: string): boolean {
  const escaped = version.replace(/[^\w\s]/g, "\\$&");
  return new RegExp(`(?<!\\d\\.?)${escaped}(?!\\.?\\d)`).test(reported);
}

/** What the server runs instead of what an in-place pool asks for. Undefined if they agree, or nothing tells. */
export function lagOf({ inPlace, imageId }: Shape, member: Member, node: Node | undefined): string | undefined {
  if (inPlace?.method === "rebuild") {
    return member.imageId === undefined || member.imageId === imageId
      ? undefined
      : `it runs image ${member.imageId}, not ${imageId}`;
  }
  if (inPlace?.version === undefined || !node) return undefined;
  const reported = node[inPlace.versionFrom] ?? "";
  return namesVersion(reported, inPlace.version)
    ? undefined
    : `its ${inPlace.versionFrom} is "${reported}", not ${inPlace.version}`;
}

export const isOutdated = (shape: Shape, member: Member, node: Node | undefined): boolean =>
  lagOf(shape, member, node) !== undefined;
