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
  /** `since` is absent if no recorded rollout brought the image, as when the pool was adopted with it. */
  | { readonly kind: "running"; readonly since: number | undefined }
  /** The pool has gone on to a newer image. */
  | { readonly kind: "succeeded"; readonly since: number | undefined; readonly until: number };

function fateAfter(fate: ImageFate, record: RolloutRecord, journal: Journal, image: ImageIdentity): ImageFate {
  const { from, to, outcome, cause } = record;
  const [hadImage, wantedImage] = [isSameImage(from, image), isSameImage(to, image)];
  if (hadImage === wantedImage || outcome === "superseded") return fate;
  if (outcome === "rolledBack") return wantedImage ? { kind: "rolledBack", cause } : fate;
  if (wantedImage) return { kind: "running", since: from && Date.parse(record.endedAt) };
  if (to && isGoingBack(journal, image, to)) return { kind: "rolledBack" };
  const since = fate.kind === "running" ? fate.since : undefined;
  return { kind: "succeeded", since, until: Date.parse(record.startedAt) };
}

export function fateOf(journal: Journal, image: ImageIdentity): ImageFate {
  const { history = [], operation: { target, rollback } = {}, settled } = journal;
  const recorded = history.reduce<ImageFate>((fate, record) => fateAfter(fate, record, journal, image), {
    kind: "unseen",
  });
  if (isSameImage(settled, image)) {
    if (target && isGoingBack(journal, image, target)) return { kind: "rolledBack" };
    return recorded.kind === "running" ? recorded : { kind: "running", since: undefined };
  }
  if (isSameImage(rollback?.from, image)) return { kind: "rolledBack", cause: rollback?.cause };
  if (isRollingTo(journal, image)) return { kind: "rollingOut" };
  // The cloud itself may have moved the pool to another image, which no record shows.
  return recorded.kind === "running" ? { kind: "unseen" } : recorded;
}
