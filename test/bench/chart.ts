import { CROWDED, type Mix, STANDARD } from "./mixes.ts";
import { MIX_TITLES, runsOf, verdictOf } from "./report.ts";
import type { Results } from "./results.ts";

const MIXES = [STANDARD, CROWDED];
const [WIDTH, LEFT, LONGEST, ROW] = [860, 190, 470, 26];
const COLOURS = { product: "#1f6feb", baseline: "#8c959f", harm: "#cf222e", text: "#1f2328" };

const text = (x: number, y: number, content: string, attributes = ""): string =>
  `<text x="${Math.round(x)}" y="${y}"${attributes && ` ${attributes}`}>${content}</text>`;

function panel(
  results: Results,
  mix: Mix,
  { top, pixelsPerSecond }: { top: number; pixelsPerSecond: number },
): string[] {
  const runs = runsOf(results, mix);
  const floor = runs[0]?.[1].floorSeconds ?? 0;
  const floorX = Math.round(LEFT + floor * pixelsPerSecond);
  const bars = runs.flatMap(([{ title, isBaseline }, run], index) => {
    const [y, length] = [top + (index + 1) * ROW, Math.round(run.seconds * pixelsPerSecond)];
    const harm = run.violations.length > 0 ? `<tspan fill="${COLOURS.harm}">, ${verdictOf(run)}</tspan>` : "";
    return [
      text(LEFT - 8, y, title, 'text-anchor="end"'),
      `<rect x="${LEFT}" y="${y - 14}" width="${length}" height="18" fill="${COLOURS[isBaseline ? "baseline" : "product"]}"/>`,
      text(LEFT + length + 6, y, `${Math.round(run.seconds)} s${harm}`),
    ];
  });
  return [
    text(12, top, MIX_TITLES.get(mix) ?? "", 'font-weight="bold"'),
    ...bars,
    `<path d="M${floorX} ${top + 6}v${runs.length * ROW + 2}" stroke="${COLOURS.text}" stroke-dasharray="3 3"/>`,
    text(floorX, top, `floor, ${Math.round(floor)} s`, 'text-anchor="middle"'),
  ];
}

/** A bar for each way to roll each mix, on one scale. Its background is white, so that it reads on a dark page too. */
export function chart(results: Results): string {
  const mixes = MIXES.filter((mix) => runsOf(results, mix).length > 0);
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
