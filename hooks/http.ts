import { type Dispatcher, EnvHttpProxyAgent, request } from "undici";
import type { Hook } from "../rollout/spec/hooks.ts";
import { type Attempt, codeOf, type Failure } from "./attempt.ts";
import { type Env, headersOf } from "./context.ts";
import { basicAuthOf } from "./secrets.ts";

const MOST_BYTES = 1024 * 1024;

/** Redirects are not followed, so that headers and context go only where the config sends them. */
export async function callUrl(http: NonNullable<Hook["http"]>, attempt: Attempt): Promise<Failure> {
  const { context, env, signal, output } = attempt;
  const url = new URL(http.url);
  const hasBody = http.method !== "GET";
  let dispatcher: Dispatcher | undefined;
  // A request that is still connecting does not heed its signal.
  const hangUp = (): void => void dispatcher?.destroy();
  signal.addEventListener("abort", hangUp);
  try {
    dispatcher = dispatcherFor(url, env);
    const { statusCode, body } = await request(url.origin + url.pathname + url.search, {
      method: http.method,
      dispatcher,
      headers: {
        "user-agent": "pulumi-node-rollout",
        "content-type": hasBody ? "application/json" : undefined,
        authorization: basicAuthOf(url),
        ...headersOf(context),
        ...Object.fromEntries(Object.entries(http.headers).map(([name, value]) => [name.toLowerCase(), value])),
      },
      body: hasBody ? JSON.stringify(context) : null,
      // The hook's own timeout is the only one.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    body.on("error", () => undefined);
    if (statusCode < 300) return undefined;
    let bytes = 0;
    for await (const chunk of body as AsyncIterable<Uint8Array>) {
      output.add(chunk);
      bytes += chunk.length;
      if (bytes > MOST_BYTES) break;
    }
    return `was answered with ${statusCode}.${statusCode < 400 ? " Redirects are not followed: give the final URL." : ""}`;
  } catch (error) {
    signal.throwIfAborted();
    return `got no answer (${codeOf(error)}). Check its URL and headers, the server's certificate, and any proxy.`;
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
