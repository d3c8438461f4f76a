import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { ZodType } from "zod";

export interface Request {
  readonly method: string;
  /** Where the service is mounted, such as `http://127.0.0.1:4000/compute`. */
  readonly base: string;
  /** Below `base`, with no trailing slash. */
  readonly path: string;
  readonly query: URLSearchParams;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

export interface Reply {
  readonly status: number;
  /** A string goes out as plain text, anything else as JSON. */
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
}

export type Service = (request: Request) => Reply | Promise<Reply>;

export interface HttpServer {
  readonly url: string;
  stop(): Promise<void>;
}

/** A request that a service turns down. Each service renders it in its own error format. */
export class Refusal extends Error {
  readonly status: number;
  /** The name of the service's own exception, for a service that tells it. */
  readonly type: string | undefined;

  constructor(status: number, message: string, type?: string) {
    super(message);
    this.status = status;
    this.type = type;
  }
}

/** The connection is cut with no answer. */
export const DROPPED: Reply = { status: 0 };

export const ok = (body: unknown): Reply => ({ status: 200, body });

/** The request's body as the schema reads it, or a 400 that names the first bad field. */
export function parseBody<T>({ body }: Pick<Request, "body">, schema: ZodType<T>): T {
  let json: unknown;
  try {
    json = JSON.parse(body);
  } catch {
    throw new Refusal(400, "Malformed request body");
  }
  const { data, error } = schema.safeParse(json);
  if (!error) return data;
  const [issue] = error.issues;
  throw new Refusal(400, `Invalid input for field/attribute ${issue?.path.join("/") ?? ""}. ${issue?.message ?? ""}`);
}

export function renderingRefusals(render: (refusal: Refusal) => unknown, answer: () => Reply): Reply {
  try {
    return answer();
  } catch (error) {
    if (error instanceof Refusal) return { status: error.status, body: render(error) };
    throw error;
  }
}

export type Routes = Readonly<Record<string, (last: string, first: string) => Reply>>;

/** Answers with the first route, written as `GET /servers/*`, that matches. The handler gets its wildcards. */
export function route(request: Request, routes: Routes): Reply {
  for (const [pattern, handler] of Object.entries(routes)) {
    const expression = new RegExp(`^${pattern.replaceAll(".", "\\.").replaceAll("*", "([^/]+)")}$`);
    const match = expression.exec(`${request.method} ${request.path}`);
    if (match) return handler(decodeURIComponent(match.at(-1) ?? ""), decodeURIComponent(match[1] ?? ""));
  }
  throw new Refusal(404, "The resource could not be found.");
}

/** Serves each service under its own path on one loopback port, as a cloud behind one proxy does. */
export async function serve(services: Readonly<Record<string, Service>>): Promise<HttpServer> {
  const server = createServer((incoming, response) => {
    void answer(services, incoming).then(({ status, body, headers }) => {
      if (status === DROPPED.status) {
        response.destroy();
        return;
      }
      const type = typeof body === "string" ? "text/plain; charset=UTF-8" : "application/json";
      response.writeHead(status, { ...(body !== undefined && { "Content-Type": type }), ...headers });
      response.end(typeof body === "string" ? body : JSON.stringify(body));
    });
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    async stop() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}

async function answer(services: Readonly<Record<string, Service>>, incoming: IncomingMessage): Promise<Reply> {
  try {
    const url = new URL(incoming.url ?? "/", `http://${incoming.headers.host ?? "127.0.0.1"}`);
    const [, mount = "", ...segments] = url.pathname.replace(/\/$/, "").split("/");
    const service = services[mount];
    if (!service) return { status: 404, body: "Not Found" };
    return await service({
      method: incoming.method ?? "GET",
      base: `${url.origin}/${mount}`,
      path: segments.map((segment) => `/${segment}`).join(""),
      query: url.searchParams,
      headers: incoming.headers,
      body: await text(incoming),
    });
  } catch (error) {
    return { status: 500, body: { message: String(error) } };
  }
}
