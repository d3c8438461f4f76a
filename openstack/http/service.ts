import type { z } from "zod";
import { RolloutError } from "../../rollout/errors.ts";
import type { ServiceKind } from "./endpoints.ts";
import { parseReply, type Reply } from "./reply.ts";
import type { Session } from "./session.ts";
import type { HttpRequest } from "./transport.ts";

export interface Page<T> {
  readonly items: readonly T[];
  readonly next: string | null | undefined;
}

type CallOptions = Partial<Pick<HttpRequest, "headers" | "body" | "repeatable">>;

/** One OpenStack service. Paths are relative to its versioned root. */
export class Service {
  readonly #session: Session;
  readonly #kind: ServiceKind;

  constructor(session: Session, kind: ServiceKind) {
    this.#session = session;
    this.#kind = kind;
  }

  async send(method: HttpRequest["method"], path: string, options: CallOptions = {}): Promise<Reply> {
    const url = new URL(`${await this.#session.endpoint(this.#kind)}/${path}`);
    return this.#session.send({ service: this.#kind.name, method, url, repeatable: method === "GET", ...options });
  }

  async get<T>(path: string, schema: z.ZodType<T>, options: CallOptions = {}): Promise<T> {
    return parseReply(await this.send("GET", path, options), schema);
  }

  /** Takes only the query from a `next` link: behind a proxy its host is often wrong, and must never get the token. */
  async list<T>(path: string, schema: z.ZodType<Page<T>>, options: CallOptions = {}): Promise<T[]> {
    const items: T[] = [];
    const visited = new Set<string>();
    for (let pagePath = path; !visited.has(pagePath);) {
      visited.add(pagePath);
      const page = await this.get(pagePath, schema, options);
      items.push(...page.items);
      if (!page.next || page.items.length === 0) return items;
      pagePath = path.replace(/\?.*/, "") + page.next.replace(/^[^?]*/, "");
    }
    throw new RolloutError(`${this.#kind.name}'s list of ${path} never ends. Report it to the cloud's operator.`);
  }
}
