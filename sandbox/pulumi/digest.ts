import { styleText } from "node:util";

const STATUS_ROW = /^ ~ +\S+ \S+ updating \((?<elapsed>[^)]+)\)(?: \[[^\]]*\];)? (?<status>[^[].*)$/;
const OTHER_ROW = /^(@ | [ ~] +\S+:\S+ |\s*$)/;

/**
 * Off a terminal, Pulumi prints a resource's whole row again for each change of its status. This keeps the time and
 * what has changed, and passes on everything from the diagnostics onwards. It takes output in chunks of any size.
 */
export function digest(print: (line: string) => void): (chunk: string) => void {
  let unfinished = "";
  let inSummary = false;
  let lastFigures = "";

  function showStatus(elapsed: string, status: string): void {
    const [figures = "", wait] = status.split("; waiting: ");
    // The diagnostics repeat an error in full.
    if (figures.startsWith("error: ")) return;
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
    const { elapsed, status } = STATUS_ROW.exec(line)?.groups ?? {};
    if (!inSummary && elapsed && status) showStatus(elapsed, status);
    else if (inSummary || !OTHER_ROW.test(line)) print(line);
  }

  return (chunk) => {
    const lines = (unfinished + chunk).split("\n");
    unfinished = lines.pop() ?? "";
    lines.forEach(show);
  };
}
