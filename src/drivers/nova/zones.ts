type ZonedServers = readonly { readonly zone?: string | undefined }[];

/**
 * Chooses for each new server the zone in which its group has the fewest servers. A tie goes to the zone with the
 * fewest of the pool's other servers, so that a small surge fills the gap that the last old server left. For example,
 * if the new group has no server yet and the old one has 2 in zone a and 1 in zone b, the next server goes to b.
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
