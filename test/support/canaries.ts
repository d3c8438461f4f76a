/** Finds secrets in texts, as they are or within base64. It shares no code with the product's masking. */

/** The text, and each run of base64 in it decoded from every offset, since a run may start in mid-group. */
function readingsOf(text: string): string[] {
  const runs = text.match(/[A-Za-z0-9+/_-]{12,}/g) ?? [];
  return [
    text,
    ...runs.flatMap((run) => [0, 1, 2, 3].map((skip) => Buffer.from(run.slice(skip), "base64").toString())),
  ];
}

/** A line for each canary in each place that has it. */
export function leaks(canaries: Record<string, string>, places: Record<string, string>): string[] {
  return Object.entries(places).flatMap(([place, text]) => {
    const readings = readingsOf(text);
    const found = Object.entries(canaries).filter(([, canary]) => readings.some((each) => each.includes(canary)));
    return found.map(([name]) => `${name} in ${place}`);
  });
}
