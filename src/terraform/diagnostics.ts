/** Words errors, warnings and progress for Terraform. */
import type { ProgressObserver } from "../engine/goal.ts";
import { ConfigError, type FieldError } from "../lib/errors.ts";
import { oneLine, printable } from "../reports/escape.ts";
import { renderProblem, type ShownProblem, shownProblemOf } from "../reports/problem.ts";
import { firstWait, phaseLabel, progressCounts } from "../reports/progress.ts";
import { textOf } from "./inputs.ts";
import { toAttributePath, withAttributeNames } from "./keys.ts";
import type { Attributes, Call, Diagnostic } from "./protocol.ts";

const NEXT_STEPS = { rerun: "Then apply again.", refresh: 'Then apply with "-refresh-only".' };

const detailOf = (problem: ShownProblem): string => printable(withAttributeNames(renderProblem(problem, NEXT_STEPS)));

export const warning = (summary: string, problem: ShownProblem): Diagnostic => ({
  severity: "warning",
  summary: oneLine(summary),
  detail: detailOf(problem),
});

/** Terraform shows only the first of the warnings that share a summary, so each names its pool and its cluster. */
export function withPlace(diagnostic: Diagnostic, { cluster, cloud, region, context }: Attributes): Diagnostic {
  const place = [...new Set([cluster, cloud, region, context].flatMap((value) => textOf(value) ?? []))].join(", ");
  return place ? { ...diagnostic, summary: oneLine(`${diagnostic.summary} (${place})`) } : diagnostic;
}

function fromFieldError(subject: string, fieldError: FieldError): Diagnostic {
  const path = toAttributePath(fieldError.path);
  const detail = printable(`${path && `${path}: `}${detailOf(fieldError)}`);
  return { severity: "error", summary: `${subject} is refused`, detail, attribute: path.split(/[.[]/)[0] };
}

export function errorsOf(pool: string | undefined, error: unknown): Diagnostic[] {
  const subject = pool === undefined ? "The pool" : oneLine(`Pool ${pool}`);
  if (error instanceof ConfigError) return error.fieldErrors.map((fieldError) => fromFieldError(subject, fieldError));
  return [{ severity: "error", summary: `${subject} has failed`, detail: detailOf(shownProblemOf(error)) }];
}

export interface RunObserver extends ProgressObserver {
  /** The run has stopped waiting for its turn, and so may have changed something. */
  readonly hasStarted: boolean;
}

/** A provider can show nothing while it runs, so progress goes to Terraform's log and warnings wait for the end. */
export function observerFor(call: Call, pool: string): RunObserver {
  let warnings = 0;
  const observer = {
    hasStarted: false as boolean,
    progress(progress) {
      observer.hasStarted ||= progress.phase !== "waiting";
      call.log(
        oneLine([`${pool}: ${phaseLabel(progress)}`, ...progressCounts(progress), ...firstWait(progress)].join("; ")),
      );
    },
    notice(level, message, reason) {
      call.log(printable(`${pool}: ${message}`));
      if (level === "warning") call.report(warning(`Pool ${pool}, warning ${++warnings}`, { message, reason }));
    },
  } satisfies RunObserver;
  return observer;
}
