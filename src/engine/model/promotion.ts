/** Decides whether the pools of `promoteFrom` have run an image well enough for another pool to take it. */
import type { FieldError } from "../../lib/errors.ts";
import { asSentence, formatDuration, formatList } from "../../lib/text.ts";
import type { Journal } from "../journal.ts";
import type { Node } from "./cluster.ts";
import { fateOf, type ImageIdentity, isGoingBack, isSameImage, settledFateOf } from "./image-history.ts";

export type Promotion =
  | { readonly kind: "passed" }
  /** `until` is known once only time has to pass. `waitingFor` completes "waits for". */
  | { readonly kind: "waiting"; readonly waitingFor: string; readonly until?: number | undefined }
  | { readonly kind: "refused"; readonly fieldErrors: readonly FieldError[] };

export interface UpstreamPool {
  /** For messages, such as "pool workers of cluster staging". */
  readonly title: string;
  /** The path of its entry in `promoteFrom`. */
  readonly path: string;
  readonly afterMs: number;
  readonly journal: Journal;
  readonly nodes: readonly Node[];
}

const PASSED: Promotion = { kind: "passed" };

export const waitingFor = (text: string, until?: number): Promotion => ({ kind: "waiting", waitingFor: text, until });

export const isRolledBackUpstream = (promotion: Promotion): boolean =>
  promotion.kind === "refused" && promotion.fieldErrors.some(({ reason }) => reason === "RolledBackUpstream");

/** A pool that returns to a good image of its own waits for nobody, since that is how a bad one is undone. */
export function needsPromotion(journal: Journal | undefined, image: ImageIdentity): boolean {
  if (!journal) return true;
  if (isSameImage(journal.settled, image)) return false;
  return !isGoingBack(journal, journal.settled, image) || settledFateOf(journal, image).kind === "rolledBack";
}

/** A run that was killed has cleaned nothing up, so its pool is not safe to leave for as long as a promotion takes. */
export function refusedIfCutShort(promotion: Promotion, journal: Journal | undefined): Promotion {
  if (promotion.kind !== "waiting" || !journal?.operation || journal.operation.stopped || journal.held)
    return promotion;
  const message =
    `waits for ${promotion.waitingFor}, and the rollout to another image was cut short. ` +
    "Put that image back to finish it, or the one before to roll it back.";
  return { kind: "refused", fieldErrors: [{ path: "image", message, reason: "AwaitingPromotion" }] };
}

/** With no record of the image's arrival, the pool has had it since its last run ended, or since its oldest node came. */
function earliestSignOf({ journal: { last, settled }, nodes }: UpstreamPool, now: number): number {
  const lastEnd = last ? Date.parse(last.startedAt) + last.seconds * 1000 : now;
  return settled?.inPlace ? lastEnd : nodes.reduce((time, { createdAt = now }) => Math.min(time, createdAt), lastEnd);
}

function judgeRunning(upstream: UpstreamPool, name: string, since: number, now: number): Promotion {
  const { title, afterMs, nodes } = upstream;
  const until = since + afterMs;
  if (now < until) {
    const time = `${new Date(until).toISOString().slice(0, 16)}Z`;
    return waitingFor(`${title} to have run image ${name} for ${formatDuration(afterMs)}, at ${time}`, until);
  }
  if (nodes.length === 0) return waitingFor(`${title}, which has no nodes, to run image ${name} on one`);
  const down = nodes.filter(({ ready }) => !ready).map((node) => node.name);
  return down.length > 0 ? waitingFor(`${formatList(down)} in ${title} to be Ready on image ${name}`) : PASSED;
}

export function promotionFrom(upstream: UpstreamPool, image: ImageIdentity, now: number): Promotion {
  const { title, path, afterMs, journal } = upstream;
  const name = image.imageName ?? image.imageId;
  const fate = fateOf(journal, image);
  switch (fate.kind) {
    case "unseen": {
      const hasNamesake = image.imageName !== undefined && journal.settled?.imageName === image.imageName;
      const note = hasNamesake ? ". The image of that name which it runs has another checksum, or none on record" : "";
      return waitingFor(`${title} to run image ${name} for ${formatDuration(afterMs)}${note}`);
    }
    case "rollingOut":
      return waitingFor(`${title} to finish its rollout of image ${name}, and run it for ${formatDuration(afterMs)}`);
    case "running": {
      const { since = now, isArrival } = fate;
      return judgeRunning(upstream, name, isArrival ? since : Math.min(since, earliestSignOf(upstream, now)), now);
    }
    case "movedOn":
      return fate.ranMs >= afterMs
        ? PASSED
        : waitingFor(`${title} to run image ${name} for ${formatDuration(afterMs)}, as it went on to another sooner`);
    case "rolledBack": {
      const cause = fate.cause === undefined ? "" : ` ${asSentence(fate.cause.replace(/\n.*/s, ""))}`;
      const message = `${title} has rolled image ${name} back.${cause} Restore the old image, or give a mended one.`;
      return { kind: "refused", fieldErrors: [{ path, message, reason: "RolledBackUpstream" }] };
    }
  }
}

/** Any refusal decides, and otherwise the wait that ends last. */
export function strictestOf(promotions: readonly Promotion[]): Promotion {
  const fieldErrors = promotions.flatMap((promotion) => (promotion.kind === "refused" ? promotion.fieldErrors : []));
  if (fieldErrors.length > 0) return { kind: "refused", fieldErrors };
  const waits = promotions.filter((promotion) => promotion.kind === "waiting");
  const endOf = ({ until = Number.MAX_SAFE_INTEGER }): number => until;
  return waits.toSorted((a, b) => endOf(b) - endOf(a))[0] ?? PASSED;
}
