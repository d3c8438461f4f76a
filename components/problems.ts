import { NEXT_STEPS, renderProblem, type ShownProblem } from "../src/reports/problem.ts";

/** Renders a problem with its next step worded for Pulumi. */
export const formatProblem = (problem: ShownProblem): string =>
  renderProblem(problem, { ...NEXT_STEPS, rerun: 'Then run "pulumi up" again.' });
