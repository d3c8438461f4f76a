import { type Dispatcher, EnvHttpProxyAgent, request } from "undici";
import type { z } from "zod";
import type { Endpoint, HttpSpec } from "../rollout/spec/hook-kinds.ts";
import { type Attempt, codeOf, Failed } from "./attempt.ts";
import { type Env, headersOf } from "./context.ts";
import { basicAuthOf } from "./secrets.ts";

const MOST_BYTES = 1024 * 1024;

interface Call {
  readonly method: HttpSpec["method"];
  /** Below the endpoint's URL. */
  readonly path?: string;
  /** A form, or else anything to send as JSON. */
  readonly body?: object | undefined;
}

type Body = Dispatcher.ResponseData["body"];

export function callUrl(http: HttpSpec, attempt: Attempt): Promise<undefined> {
  const { method } = http;
  const body = method === "GET" ? undefined : attempt.context;
  return exchange(http, { method, body }, attempt, () => Promise.resolve(undefined));
}

export async function callApi<T>(
  endpoint: Endpoint,
  call: Call & { reply: z.ZodType<T> },
  attempt: Attempt,
): Promise<T> {
  const text = await exchange(endpoint, call, attempt, (body) => body.text());
  const reply = call.reply.safeParse(parseJson(text));
  if (reply.success) return reply.data;
  throw new Failed(`got an answer that is not from that API. Give the URL that ${call.path ?? ""} is below.`);
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function contentOf({ body }: Call): { type?: string; text?: string } {
  if (body instanceof URLSearchParams) return { type: "application/x-www-form-urlencoded", text: body.toString() };
  return body ? { type: "application/json", text: JSON.stringify(body) } : {};
}

/** Redirects are not followed, so that headers and context go only where the config sends them. */
async function exchange<T>(
  endpoint: Endpoint,
  call: Call,
  attempt: Attempt,
  read: (body: Body) => Promise<T>,
): Promise<T> {
  const { context, env, signal, output } = attempt;
  const url = new URL(endpoint.url);
  const path = call.path === undefined ? url.pathname : `${url.pathname.replace(/\/+$/, "")}/${call.path}`;
  const content = contentOf(call);
  let dispatcher: Dispatcher | undefined;
  // A request that is still connecting does not heed its signal.
  const hangUp = (): void => void dispatcher?.destroy();
  signal.addEventListener("abort", hangUp);
  try {
    signal.throwIfAborted();
    dispatcher = dispatcherFor(url, env);
    const { statusCode, body } = await request(url.origin + path + url.search, {
      method: call.method,
      dispatcher,
      headers: {
        "user-agent": "pulumi-node-rollout",
        "content-type": content.type,
        authorization: basicAuthOf(url),
        ...headersOf(context),
        ...Object.fromEntries(Object.entries(endpoint.headers).map(([name, value]) => [name.toLowerCase(), value])),
      },
      body: content.text ?? null,
      // The hook's own timeout is the only one.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    body.on("error", () => undefined);
    if (statusCode < 300) return await read(body);
    let bytes = 0;
    for await (const chunk of body as AsyncIterable<Uint8Array>) {
      output.add(chunk);
      bytes += chunk.length;
      if (bytes > MOST_BYTES) break;
    }
    const advice = statusCode < 400 ? " Redirects are not followed: give the final URL." : "";
    throw new Failed(`was answered with ${statusCode}.${advice}`);
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Failed) throw error;
    throw new Failed(
      `got no answer (${codeOf(error)}). Check its URL and headers, the server's certificate, and any proxy.`,
    );
  } finally {
    signal.removeEventListener("abort", hangUp);
    await dispatcher?.destroy();
  }
}

function dispatcherFor({ protocol }: URL, env: Env): Dispatcher {
  const read = (name: string): string => env[name] ?? env[name.toUpperCase()] ?? "";
  const written = read(protocol === "https:" ? "https_proxy" : "http_proxy");
  const proxy = written === "" || written.includes("://") ? written : `http://${written}`;
  return new EnvHttpProxyAgent({ httpProxy: proxy, httpsProxy: proxy, noProxy: read("no_proxy") });
}
