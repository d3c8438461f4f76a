import { z } from "zod";
import { transientError, RolloutError } from "../../../lib/errors.ts";
import { AsyncCache } from "../../../lib/async-cache.ts";
import { MAX_PAGES } from "../../../lib/limits.ts";
import { microversionRootOf, overrideKey, type ServiceKind } from "./endpoints.ts";
import { hasStatus, parseReply, type Reply, ReplyError } from "./reply.ts";
import type { Session } from "./session.ts";
import type { HttpRequest } from "./transport.ts";

export interface Page<T> {
  readonly items: readonly T[];
  readonly next: string | null | undefined;
}

/** The `<collection>_links` of Nova, Neutron and Octavia. */
export const nextLink = z
  .array(z.object({ rel: z.string(), href: z.string() }))
  .nullish()
  .transform((links) => links?.find(({ rel }) => rel === "next")?.href);

const LIST_TRIES = 3;

/**
 * Takes only the query from the link: behind a proxy its host is often wrong, and must never get the token.
 * A link that has dropped our filters gets them back.
 */
function pathOfNext(first: string, link: string): string {
  const queryOf = (text: string): URLSearchParams => new URLSearchParams(text.replace(/^[^?]*/, ""));
  const query = queryOf(link);
  for (const [key, value] of [...queryOf(first)].filter(([own]) => !query.has(own))) query.append(key, value);
  return `${first.replace(/\?.*/, "")}?${query.toString()}`;
}

type CallOptions = Partial<Pick<HttpRequest, "headers" | "body" | "repeatable">>;

/** One OpenStack service. Paths are relative to its versioned root. */
export class ServiceClient {
  readonly #session: Session;
  readonly #kind: ServiceKind;
  readonly #servedRoots = new AsyncCache<boolean>();

  constructor(session: Session, kind: ServiceKind) {
    this.#session = session;
    this.#kind = kind;
  }

  async send(method: HttpRequest["method"], path: string, options: CallOptions = {}): Promise<Reply> {
    const root = await this.#rootFor(options.headers?.["openstack-api-version"], `${method} ${path}`);
    return this.#sendTo(`${root}/${path}`, method, options);
  }

  async get<T>(path: string, schema: z.ZodType<T>, options: CallOptions = {}): Promise<T> {
    return parseReply(await this.send("GET", path, options), schema);
  }

  async list<T>(path: string, schema: z.ZodType<Page<T>>, options: CallOptions = {}): Promise<T[]> {
    for (let tries = 0; tries < LIST_TRIES; tries++) {
      const items = await this.#readPages(path, (pagePath) => this.get(pagePath, schema, options));
      if (items) return items;
    }
    throw transientError("CloudError", `${this.#kind.name} keeps losing its place in the list of ${path}.`);
  }

  #sendTo(address: string, method: HttpRequest["method"], options: CallOptions = {}): Promise<Reply> {
    const { name: service, roles } = this.#kind;
    return this.#session.send({
      service,
      roles,
      method,
      url: new URL(address),
      repeatable: method === "GET",
      ...options,
    });
  }

  /**
   * Nova's legacy address would carry out a request at the base version, whatever microversion it asks for. Such a
   * request goes to the current address instead. If there is none, it gets the 406 of a Nova that is too old.
   * See LegacyV2CompatibleWrapper in https://opendev.org/openstack/nova/src/branch/master/nova/api/openstack/__init__.py
   */
  async #rootFor(microversion: string | undefined, about: string): Promise<string> {
    const root = await this.#session.endpoint(this.#kind);
    const current = microversionRootOf(this.#kind, root);
    const isBaseVersion = microversion?.replace(/^\S+ /, "/v") === this.#kind.versionPath;
    if (microversion === undefined || current === undefined || isBaseVersion) return root;
    if (await this.#servedRoots.get(current, () => this.#isServed(current))) return current;
    const message =
      `${root} has no microversions, and nothing answers at ${current}. ` +
      `If the cloud has that API elsewhere, set ${overrideKey(this.#kind)}`;
    throw new ReplyError({ service: this.#kind.name, about, status: 406, headers: {}, json: { message } });
  }

  async #isServed(root: string): Promise<boolean> {
    try {
      await this.#sendTo(`${root}/limits`, "GET");
      return true;
    } catch (error) {
      if (hasStatus(error, 404)) return false;
      // Nova's policy may forbid this request alone. A refusal without Nova's text comes from a proxy.
      if (hasStatus(error, 403)) return error.detail !== "";
      throw error;
    }
  }

  /** Returns undefined if the paging marker is no longer valid, because its item was deleted between two pages. */
  async #readPages<T>(path: string, read: (path: string) => Promise<Page<T>>): Promise<T[] | undefined> {
    let page = await read(path);
    const pages = [page.items];
    const visited = new Set<string>();
    while (page.next) {
      const next = pathOfNext(path, page.next);
      // Some services link the empty page after the last to itself.
      if (visited.has(next) && page.items.length === 0) break;
      if (visited.has(next) || pages.length === MAX_PAGES) {
        throw new RolloutError(
          "CloudError",
          `${this.#kind.name}'s list of ${path} never ends. Report it to the cloud's operator.`,
        );
      }
      visited.add(next);
      try {
        page = await read(next);
      } catch (error) {
        if (hasStatus(error, 400, 404)) return undefined;
        throw error;
      }
      pages.push(page.items);
    }
    return pages.flat();
  }
}
