type ZonedServers = readonly { readonly zone?: string | undefined }[];

const countInZone = (servers: ZonedServers, zone: string): number =>
  servers.filter((server) => server.zone === zone).length;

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
  const loads = zones.map((zone) => ({ zone, own: countInZone(staying, zone), other: countInZone(others, zone) }));
  return Array.from({ length: count }).flatMap(() => {
    const [leastLoaded] = loads.toSorted((a, b) => a.own - b.own || a.other - b.other);
    if (!leastLoaded) return [];
    leastLoaded.own++;
    return leastLoaded.zone;
  });
}

/**
 * Gives each zone its whole share before the next, in the order of their names. A rollout that goes zone by zone takes
 * the old servers in that order, and pods with a volume need their new node in the same zone. For example, a group of 5
 * in zones a, b and c gets its servers in a, a, b, b and c.
 */
export function fillZonesInOrder(
  zones: readonly string[],
  count: number,
  staying: ZonedServers,
  size: number,
): string[] {
  const missing = zones.toSorted().flatMap((zone, index) => {
    const share = Math.ceil((size - index) / zones.length);
    return Array.from({ length: Math.max(0, share - countInZone(staying, zone)) }, () => zone);
  });
  return missing.slice(0, count);
}
