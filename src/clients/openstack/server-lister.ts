import type { Clock } from "../../lib/clock.ts";
import { monotonicClock } from "../../lib/system-clock.ts";
import type { Server } from "./nova-server.ts";
import type { Nova, ServerSummary } from "./nova.ts";

/** A list may bring this many unwanted servers along, since that costs less than further requests. */
const MAX_UNWANTED_IN_LIST = 50;
/** Beyond this many requests, one list of the whole project is the lighter read. */
const MAX_REQUESTS = 30;
const FULL_LIST_INTERVAL_MS = 5 * 60_000;
/** These characters stand for themselves in the regular expressions of every database that Nova runs on. */
const PLAIN_START = /^[\w-]*/;

/**
 * Returns the shortest start of `name` that few unwanted servers share. Among 60 servers named "web-…", the name
 * "workers-a1-0" gives "wo".
 */
function selectivePrefix(name: string, unwantedNames: readonly string[]): string | undefined {
  const plain = PLAIN_START.exec(name)?.[0] ?? "";
  let sharing = unwantedNames;
  for (let length = 1; length <= plain.length; length++) {
    const prefix = plain.slice(0, length);
    sharing = sharing.filter((other) => other.startsWith(prefix.toLowerCase()));
    if (sharing.length <= MAX_UNWANTED_IN_LIST) return prefix;
  }
  return undefined;
}

function prefixesCovering(
  wanted: readonly ServerSummary[],
  unwanted: readonly Server[],
): Map<string | undefined, ServerSummary[]> {
  // On MySQL, Nova's name filter ignores case.
  const unwantedNames = unwanted.map(({ name }) => name.toLowerCase());
  const prefixes: string[] = [];
  return Map.groupBy(wanted, ({ name }) => {
    const known = prefixes.find((prefix) => name.startsWith(prefix));
    const prefix = known ?? selectivePrefix(name, unwantedNames);
    if (known === undefined && prefix !== undefined) prefixes.push(prefix);
    return prefix;
  });
}

/**
 * Lists a project's servers again and again. A detailed list is costly, since Nova joins several tables for it and
 * asks Neutron for every server's ports. So in a large project, only the ids and names of all servers are read each
 * time, and the details of the watched and the new ones. Nova's changes-since filter would be lighter still, but it
 * rests on the clocks of Nova's hosts, and a change that it missed could get a running server taken for a stopped one.
 */
export class ServerLister {
  readonly #nova: Nova;
  readonly #clock: Clock;
  #known: ReadonlyMap<string, Server> = new Map();
  #listedAllAt = -Infinity;

  constructor(nova: Nova, clock: Clock = monotonicClock) {
    this.#nova = nova;
    this.#clock = clock;
  }

  /** Returns every server that Nova lists now. The details of those that are not watched may be five minutes old. */
  async list(isWatched: (server: Server) => boolean): Promise<Server[]> {
    const unwatched = new Map([...this.#known].filter(([, server]) => !isWatched(server)));
    const isRecent = this.#clock.now() - this.#listedAllAt < FULL_LIST_INTERVAL_MS;
    const servers =
      isRecent && unwatched.size > MAX_UNWANTED_IN_LIST ? await this.#listAround(unwatched) : await this.#listAll();
    this.#known = new Map(servers.map((server) => [server.id, server]));
    return [...this.#known.values()];
  }

  async #listAll(): Promise<Server[]> {
    const startedAt = this.#clock.now();
    const servers = await this.#nova.servers();
    this.#listedAllAt = startedAt;
    return servers;
  }

  async #listAround(unwatched: ReadonlyMap<string, Server>): Promise<Server[]> {
    const summaries = await this.#nova.serverSummaries();
    const isUnchanged = ({ id, name }: ServerSummary): boolean => unwatched.get(id)?.name === name;
    const kept = summaries.filter(isUnchanged).flatMap(({ id }) => unwatched.get(id) ?? []);
    const wanted = summaries.filter((server) => !isUnchanged(server));
    const byPrefix = prefixesCovering(wanted, kept);
    const prefixes = [...byPrefix.keys()].filter((prefix) => prefix !== undefined);
    if (prefixes.length + (byPrefix.get(undefined)?.length ?? 0) > MAX_REQUESTS) return this.#listAll();

    const listed = (await Promise.all(prefixes.map((prefix) => this.#nova.servers(`^${prefix}`)))).flat();
    const listedIds = new Set(listed.map(({ id }) => id));
    const missed = wanted.filter(({ id }) => !listedIds.has(id));
    // A cloud whose name filter takes no regular expression finds none of them.
    if (missed.length > MAX_REQUESTS) return this.#listAll();
    const read = await Promise.all(missed.map(({ id }) => this.#nova.server(id)));
    return [...kept, ...listed, ...read.filter((server) => server !== undefined)];
  }
}
