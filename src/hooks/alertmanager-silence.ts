/** Silences a node's alerts in Alertmanager. We recognise our own silences by their author and comment. */
import { z } from "zod";
import type { HookContext } from "../engine/ports.ts";
import type { SilenceStep } from "../config/schema/built-in-hooks.ts";
import { type Matcher, parseMatcher, type SilenceSpec } from "../config/schema/balancers-and-silences.ts";
import type { HookAttempt } from "./attempt.ts";
import { renderHookTemplate, isReplacement } from "./context.ts";
import { callApi } from "./http.ts";

const AUTHOR = "node-rollout";
/**
 * Alertmanager moves a start time in the past to its own present. The start is backdated so that a fast clock here
 * cannot delay the silence.
 * https://github.com/prometheus/alertmanager/blob/main/silence/silence.go
 */
const BACKDATING_MS = 3_600_000;

const silenceList = z.array(
  z.object({
    id: z.string(),
    createdBy: z.string(),
    comment: z.string(),
    startsAt: z.string(),
    status: z.object({ state: z.string() }),
    matchers: z.array(
      z.object({ name: z.string(), value: z.string(), isRegex: z.boolean(), isEqual: z.boolean().default(true) }),
    ),
  }),
);

/** A stored format: a later release finds the silence by this text. */
const commentOf = ({ node = "", serverId = "", pool }: HookContext): string =>
  `Node ${node} (server ${serverId}) of pool ${pool} is out of service for a rollout.`;

const keyOf = (matchers: readonly Matcher[]): string =>
  matchers
    .map(({ name, value, isRegex, isEqual }) => JSON.stringify([name, value, isRegex, isEqual]))
    .sort()
    .join();

export async function runSilenceStep(step: SilenceStep, spec: SilenceSpec, attempt: HookAttempt): Promise<void> {
  const { context } = attempt;
  if (step === "check" && !isReplacement(context)) return;
  const comment = commentOf(context);
  const all = await callApi(spec, { method: "GET", path: "api/v2/silences", reply: silenceList }, attempt);
  const own = all.filter(
    (each) => each.createdBy === AUTHOR && each.comment === comment && each.status.state !== "expired",
  );
  if (step === "end") {
    for (const { id } of own) {
      await callApi(
        spec,
        { method: "DELETE", path: `api/v2/silence/${encodeURIComponent(id)}`, reply: z.unknown() },
        attempt,
      );
    }
  }
  if (step !== "begin") return;
  const matchers = spec.matchers.flatMap((text) => parseMatcher(renderHookTemplate(text, context)) ?? []);
  // Alertmanager extends a silence whose id and start are unchanged, instead of replacing it.
  const known = own.find((each) => keyOf(each.matchers) === keyOf(matchers));
  const startsAt = known?.startsAt ?? new Date(Date.now() - BACKDATING_MS).toISOString();
  const endsAt = new Date(Date.now() + spec.duration).toISOString();
  const body = { id: known?.id, matchers, startsAt, endsAt, createdBy: AUTHOR, comment };
  await callApi(
    spec,
    { method: "POST", path: "api/v2/silences", body, reply: z.object({ silenceID: z.string() }) },
    attempt,
  );
}
