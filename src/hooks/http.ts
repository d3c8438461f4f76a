import { type Dispatcher, request } from "undici";
import type { z } from "zod";
import { parseJson, readBytes, TooLargeError } from "../lib/bytes.ts";
import { proxyFromVariables } from "../lib/proxy.ts";
import type { Endpoint, HttpSpec } from "../config/schema/hook-kinds.ts";
import { MAX_MESSAGE_BYTES } from "../lib/limits.ts";
import { type HookAttempt, causeCodeOf, HookFailedError } from "./attempt.ts";
import { contextHeadersOf } from "./context.ts";
import { basicAuthOf } from "./redaction.ts";
import { createDispatcher } from "../lib/http-dispatcher.ts";

interface HookRequest {
  readonly method: HttpSpec["method"];
  /** This path is appended to the endpoint's URL. */
  readonly path?: string;
  /** URLSearchParams are sent as a form, and anything else as JSON. */
  readonly body?: object | undefined;
}

type Body = Dispatcher.ResponseData["body"];

export function runHttpHook(http: HttpSpec, attempt: HookAttempt): Promise<undefined> {
  const { method } = http;
  const body = method === "GET" ? undefined : attempt.context;
  return sendRequest(http, { method, body }, attempt, () => Promise.resolve(undefined));
}

export async function callApi<T>(
  endpoint: Endpoint,
  call: HookRequest & { reply: z.ZodType<T> },
  attempt: HookAttempt,
): Promise<T> {
  const bytes = await sendRequest(endpoint, call, attempt, (body) => readBytes(body, MAX_MESSAGE_BYTES));
  const reply = call.reply.safeParse(parseJson(bytes.toString()));
  if (reply.success) return reply.data;
  throw new HookFailedError(`got an answer that is not from that API. Give the URL that ${call.path ?? ""} is below.`);
}

function contentOf({ body }: HookRequest): { type?: string; text?: string } {
  if (body instanceof URLSearchParams) return { type: "application/x-www-form-urlencoded", text: body.toString() };
  return body ? { type: "application/json", text: JSON.stringify(body) } : {};
}

/** Redirects are not followed, so that headers and context go only where the config sends them. */
async function sendRequest<T>(
  endpoint: Endpoint,
  call: HookRequest,
  attempt: HookAttempt,
  read: (body: Body) => Promise<T>,
): Promise<T> {
  const { context, env, signal, output } = attempt;
  const url = new URL(endpoint.url);
  const path = call.path === undefined ? url.pathname : `${url.pathname.replace(/\/+$/, "")}/${call.path}`;
  const content = contentOf(call);
  let dispatcher: Dispatcher | undefined;
  // undici ignores the signal of a request that is still connecting, so an abort destroys the dispatcher instead.
  const destroyDispatcher = (): void => void dispatcher?.destroy();
  signal.addEventListener("abort", destroyDispatcher);
  try {
    signal.throwIfAborted();
    dispatcher = createDispatcher({
      proxyUri: proxyFromVariables(url, env)?.uri,
      connect: { rejectUnauthorized: true },
    });
    const { statusCode, body } = await request(url.origin + path + url.search, {
      method: call.method,
      dispatcher,
      headers: {
        "user-agent": "pulumi-node-rollout",
        "content-type": content.type,
        authorization: basicAuthOf(url),
        ...contextHeadersOf(context),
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
      if (bytes > MAX_MESSAGE_BYTES) break;
    }
    const advice = statusCode < 400 ? " Redirects are not followed: give the final URL." : "";
    throw new HookFailedError(`was answered with ${statusCode}.${advice}`);
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof HookFailedError) throw error;
    if (error instanceof TooLargeError)
      throw new HookFailedError(`got an answer ${error.message}. Check its URL, or ask for less.`);
    throw new HookFailedError(
      `got no answer (${causeCodeOf(error)}). Check its URL and headers, the server's certificate, and any proxy.`,
    );
  } finally {
    signal.removeEventListener("abort", destroyDispatcher);
    await dispatcher?.destroy();
  }
}
