import { styleText } from "node:util";

/** A resource's type and name, perhaps its state and its diff, and then what its provider has to say. */
const ROW = /^ [ ~] +\S+:\S+ \S+ *(?:running|updat\w+ \([^)]*\)|\*\*.*?\*\*)? *(?:\[diff: .*?\];?)? *(?<status>.*)$/;
const FILLER = /^(@ |\s*$)/;

/**
 * Off a terminal, Pulumi prints a resource's whole row again for each change of its status. This keeps only
 * what has changed, with the time, and passes on everything from the diagnostics onwards. It takes output in chunks of any size.
 */
export function digest(print: (line: string) => void, now = Date.now): (chunk: string) => void {
  const startedAt = now();
  let unfinished = "";
  let inSummary = false;
  let lastFigures = "";

  function showStatus(status: string): void {
    const [figures = "", wait] = status.split("; waiting: ");
    // Errors, and what a finished row counts, follow in full under the diagnostics.
    if (/^(error: |\d+ (error|warning|message)s?\b|$)/.test(figures)) return;
    const elapsed = `${Math.round((now() - startedAt) / 1000)}s`;
    const news = [
      ...(figures === lastFigures ? [] : [figures]),
      ...(wait === undefined ? [] : [styleText("dim", `  waiting: ${wait}`)]),
    ];
    for (const [index, text] of news.entries()) print(`${(index === 0 ? elapsed : "").padStart(6)}  ${text}`);
    lastFigures = figures;
  }

  function show(line: string): void {
    if (!inSummary && /^(Diagnostics|Resources):/.test(line)) {
      inSummary = true;
      print("");
    }
    const status = inSummary ? undefined : ROW.exec(line)?.groups?.status;
    if (status !== undefined) showStatus(status);
    else if (inSummary || !FILLER.test(line)) print(line);
  }

  return (chunk) => {
    const lines = (unfinished + chunk).split("\n");
    unfinished = lines.pop() ?? "";
    lines.forEach(show);
  };
}
