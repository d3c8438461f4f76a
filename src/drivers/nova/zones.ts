type Placed = readonly { readonly zone?: string | undefined }[];

/**
 * A zone for each new server: the one where its group has the fewest. Among equals it is the one where the pool's
 * other servers are fewest, so that a small surge fills the gap that the last old server left.
 */
export function chooseZones(zones: readonly string[], count: number, staying: Placed, others: Placed): string[] {
  const tally = (servers: Placed, zone: string): number => servers.filter((server) => server.zone === zone).length;
  const loads = zones.map((zone) => ({ zone, own: tally(staying, zone), other: tally(others, zone) }));
  return Array.from({ length: count }).flatMap(() => {
    const [lightest] = loads.toSorted((a, b) => a.own - b.own || a.other - b.other);
    if (!lightest) return [];
    lightest.own++;
    return lightest.zone;
  });
}
