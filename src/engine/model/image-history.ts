/** Reads from a pool's journal what has become of an image there. */
import type { Journal, RolloutRecord, Template } from "../journal.ts";

export type ImageIdentity = Pick<Template, "imageId" | "imageName" | "imageChecksums">;

const algorithmOf = (checksum: string): string => checksum.replace(/:.*/, "");

/** Copies of an image have other ids in other clouds. They are the same if every digest that both have agrees. */
export function isSameImage(a: ImageIdentity | undefined, b: ImageIdentity | undefined): boolean {
  if (!a || !b) return false;
  if (a.imageId === b.imageId) return true;
  const others = b.imageChecksums ?? [];
  const comparable = (a.imageChecksums ?? []).filter((own) => others.map(algorithmOf).includes(algorithmOf(own)));
  return comparable.length > 0 && comparable.every((own) => others.includes(own));
}

/**
 * Returns true if the pool ran `to` before it first ran `from`. After images A, B and A again, a change to A is still a
 * way back, and a change to B is not.
 */
export function isGoingBack({ history = [] }: Journal, from: ImageIdentity | undefined, to: ImageIdentity): boolean {
  const images = history.flatMap((record) => [record.from, ...(record.outcome === "completed" ? [record.to] : [])]);
  const [left, reached] = [from, to].map((image) => images.findIndex((other) => isSameImage(other, image)));
  return reached !== undefined && left !== undefined && reached >= 0 && reached < left;
}

/** Returns true if a rollout to this image has begun, and is not on its way back. */
export function isRollingTo({ operation, settled }: Journal, image: ImageIdentity): boolean {
  return !operation?.rollback && isSameImage(operation?.target, image) && !isSameImage(settled, image);
}

export type ImageFate =
  | { readonly kind: "unseen" }
  | { readonly kind: "rollingOut" }
  | { readonly kind: "rolledBack"; readonly cause?: string | undefined }
  /** Without `isArrival`, the pool had the image before `since` already, as when it was adopted with it. */
  | { readonly kind: "running"; readonly since: number | undefined; readonly isArrival: boolean }
  /** The pool has gone on to a newer image, after it had run this one for at least `ranMs`. */
  | { readonly kind: "movedOn"; readonly ranMs: number };

/** A return to an earlier image gives up every image that came after that one. */
function fateOnLeaving(fate: ImageFate, isReturn: boolean, leftAt: number): ImageFate {
  if (isReturn) return { kind: "rolledBack" };
  return fate.kind === "running" ? { kind: "movedOn", ranMs: leftAt - (fate.since ?? leftAt) } : fate;
}

const UNSEEN: ImageFate = { kind: "unseen" };
const RUNNING: ImageFate = { kind: "running", since: undefined, isArrival: false };

function fateAfter(fate: ImageFate, record: RolloutRecord, journal: Journal, image: ImageIdentity): ImageFate {
  const { from, to, outcome, cause } = record;
  if (!to || isSameImage(from, to) || outcome === "superseded") return fate;
  if (outcome === "rolledBack") return isSameImage(to, image) ? { kind: "rolledBack", cause } : fate;
  if (isSameImage(to, image)) return { kind: "running", since: Date.parse(record.endedAt), isArrival: !!from };
  const before = isSameImage(from, image) && fate.kind !== "running" ? RUNNING : fate;
  if (before.kind !== "running" && before.kind !== "movedOn") return fate;
  return fateOnLeaving(before, isGoingBack(journal, image, to), Date.parse(record.startedAt));
}

/** Returns the image's fate as of the end of the pool's last rollout. */
export function settledFateOf(journal: Journal, image: ImageIdentity): ImageFate {
  const { history = [], settled } = journal;
  const recorded = history.reduce((fate, record) => fateAfter(fate, record, journal, image), UNSEEN);
  if (isSameImage(settled, image)) return recorded.kind === "running" ? recorded : RUNNING;
  // The cloud itself may have moved the pool to another image, which no record shows.
  return recorded.kind === "running" ? UNSEEN : recorded;
}

export function fateOf(journal: Journal, image: ImageIdentity): ImageFate {
  if (isRollingTo(journal, image)) return { kind: "rollingOut" };
  const { operation: { target, rollback, startedAt = 0 } = {}, settled } = journal;
  if (!isSameImage(settled, image) && isSameImage(rollback?.from, image))
    return { kind: "rolledBack", cause: rollback?.cause };
  const fate = settledFateOf(journal, image);
  const isLeaving = target && !isSameImage(target, settled) && (fate.kind === "running" || fate.kind === "movedOn");
  return isLeaving ? fateOnLeaving(fate, isGoingBack(journal, image, target), startedAt) : fate;
}
