import { renderProblem, type ShownProblem } from "../src/reports/problem.ts";

/** Renders a problem with its next step worded for Pulumi. */
export const formatProblem = (problem: ShownProblem): string =>
  renderProblem(problem, {
    rerun: 'Then run "pulumi up" again.',
    refresh: 'Then run "pulumi refresh" to bring the state up to date.',
  });
