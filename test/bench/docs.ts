import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { chart } from "./chart.ts";
import { report } from "./report.ts";
import type { Results } from "./results.ts";

const [START, END] = ["<!-- figures: written by npm run bench -->", "<!-- end of figures -->"];

/** Replaces the figures in benchmark.md, and the chart beside it. */
export function writeDocs(folder: string, results: Results): void {
  const scaled = Object.entries(results).filter(([, result]) => result && result.timeScale !== 1);
  if (scaled.length > 0) {
    const names = scaled.map(([name]) => name).join(" ");
    throw new Error(`The docs take only runs at full length. Run: npm run bench -- ${names} --write`);
  }
  const file = join(folder, "benchmark.md");
  const page = readFileSync(file, "utf8");
  const [start, end] = [page.indexOf(START), page.indexOf(END)];
  if (start < 0 || end < start) throw new Error(`${file} needs the lines ${START} and ${END} around its figures.`);
  const figures = `![Seconds to replace every node, by tool](benchmark.svg)\n\n${report(results)}`;
  writeFileSync(file, `${page.slice(0, start)}${START}\n\n${figures}\n\n${page.slice(end)}`);
  writeFileSync(join(folder, "benchmark.svg"), chart(results));
}
