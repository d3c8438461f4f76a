import type { Server } from "../servers.ts";
import type { Compute } from "./compute.ts";
import { Refusal } from "./http.ts";
import type { View } from "./nova-views.ts";

function hasTags(query: URLSearchParams, tags: readonly string[]): boolean {
  const holds = (key: string, test: (present: boolean[]) => boolean): boolean => {
    const listed = query.get(key)?.split(",");
    return listed === undefined || test(listed.map((tag) => tags.includes(tag)));
  };
  return (
    holds("tags", (present) => !present.includes(false)) &&
    holds("tags-any", (present) => present.includes(true)) &&
    holds("not-tags", (present) => present.includes(false)) &&
    holds("not-tags-any", (present) => !present.includes(true))
  );
}

/** A filter that Nova keeps for administrators, or does not know, is ignored. So is case, as on MySQL. */
export function serverFilter(query: URLSearchParams, view: View, compute: Compute): (server: Server) => boolean {
  const matching = (key: string, since = 1): RegExp => {
    try {
      // Nova escapes each bar for MySQL, so a pattern has no alternatives.
      return new RegExp(view.minor < since ? "" : (query.get(key) ?? "").replaceAll("|", "\\|"), "i");
    } catch {
      throw new Refusal(400, `Invalid input for query parameters ${key}: it is not a regular expression.`);
    }
  };
  const [name, ip, zone, key] = [
    matching("name"),
    matching("ip"),
    matching("availability_zone", 83),
    matching("key_name", 83),
  ];
  const statuses = query.getAll("status").map((status) => status.toUpperCase());
  const is = (parameter: string, value = ""): boolean => (query.get(parameter) ?? value) === value;
  return (server) => {
    const { listedFrom = 0, volumeBacked, reservationId, keyName = "", tags = [] } = compute.placement(server) ?? {};
    return [
      Date.now() >= listedFrom,
      name.test(server.name),
      ip.test(server.address),
      zone.test(server.zone),
      key.test(keyName),
      statuses.length === 0 || statuses.includes(server.status),
      is("image", volumeBacked ? "" : server.imageId),
      is("flavor", server.flavor.id),
      is("reservation_id", reservationId),
      view.minor < 26 || hasTags(query, tags),
    ].every(Boolean);
  };
}
