import { runsOf, SANDBOX_TABLES, verdictOf } from "./report.ts";
import type { Results } from "./results.ts";

const [WIDTH, LEFT, LONGEST, ROW] = [880, 200, 470, 26];
const COLOURS = { product: "#1f6feb", baseline: "#8c959f", harm: "#cf222e", text: "#1f2328" };

const text = (x: number, y: number, content: string, attributes = ""): string =>
  `<text x="${Math.round(x)}" y="${y}"${attributes && ` ${attributes}`}>${content}</text>`;

function panel(
  results: Results,
  mix: string,
  { top, pixelsPerSecond }: { top: number; pixelsPerSecond: number },
): string[] {
  const runs = runsOf(results, mix);
  const bars = runs.flatMap(([{ title, isBaseline }, run], index) => {
    const [y, length] = [top + (index + 1) * ROW, Math.round(run.seconds * pixelsPerSecond)];
    const harm = run.violations.length > 0 ? `<tspan fill="${COLOURS.harm}">, ${verdictOf(run)}</tspan>` : "";
    return [
      text(LEFT - 8, y, title, 'text-anchor="end"'),
      `<rect x="${LEFT}" y="${y - 14}" width="${length}" height="18" fill="${COLOURS[isBaseline ? "baseline" : "product"]}"/>`,
      `<path d="M${Math.round(LEFT + run.floorSeconds * pixelsPerSecond)} ${y - 14}v18" stroke="#fff" stroke-width="2"/>`,
      text(LEFT + length + 6, y, `${Math.round(run.seconds)} s${harm}`),
    ];
  });
  return [text(12, top, mix, 'font-weight="bold"'), ...bars];
}

/** A bar for each way to roll each mix, on one scale, with a gap at its floor. Its background is white, so that it reads on a dark page too. */
export function chart(results: Results): string {
  const mixes = SANDBOX_TABLES.filter((mix) => runsOf(results, mix).length > 1);
  const slowest = Math.max(...mixes.flatMap((mix) => runsOf(results, mix)).map(([, run]) => run.seconds));
  let top = ROW;
  const parts = mixes.flatMap((mix) => {
    const drawn = panel(results, mix, { top, pixelsPerSecond: LONGEST / slowest });
    top += (runsOf(results, mix).length + 2) * ROW;
    return drawn;
  });
  const size = `width="${WIDTH}" height="${top - ROW}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13" fill="${COLOURS.text}">`,
    "<title>Seconds to replace every node</title>",
    `<rect ${size} fill="#fff"/>`,
    ...parts,
    "</svg>\n",
  ].join("\n");
}
