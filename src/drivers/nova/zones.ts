type ZonedServers = readonly { readonly zone?: string | undefined }[];

/**
 * A zone for each new server: the one where its group has the fewest. Among equals it is the one where the pool's
 * other servers are fewest, so that a small surge fills the gap that the last old server left.
 */
export function chooseZones(
  zones: readonly string[],
  count: number,
  staying: ZonedServers,
  others: ZonedServers,
): string[] {
  const countInZone = (servers: ZonedServers, zone: string): number =>
    servers.filter((server) => server.zone === zone).length;
  const loads = zones.map((zone) => ({ zone, own: countInZone(staying, zone), other: countInZone(others, zone) }));
  return Array.from({ length: count }).flatMap(() => {
    const [leastLoaded] = loads.toSorted((a, b) => a.own - b.own || a.other - b.other);
    if (!leastLoaded) return [];
    leastLoaded.own++;
    return leastLoaded.zone;
  });
}
