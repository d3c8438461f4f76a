/** A loopback server that stands where the API server would, and answers as a test tells it to. */
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { text } from "node:stream/consumers";
import { loadKubeconfig } from "../../../../src/clients/kubernetes/kubeconfig/load.ts";
import { restConfigOf } from "../../../../src/clients/kubernetes/kubeconfig/rest-config.ts";
import { KubeClient } from "../../../../src/clients/kubernetes/http/client.ts";
import { Transport } from "../../../../src/clients/kubernetes/http/transport.ts";

export interface Seen {
  method: string;
  url: URL;
  body: string;
  incoming: IncomingMessage;
}

export type Handler = (request: Seen, response: ServerResponse) => unknown;

export const kubeconfigFor = (cluster: object, user: object = {}) =>
  JSON.stringify({
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "tester" } }],
    clusters: [{ name: "test", cluster }],
    users: [{ name: "tester", user }],
  });

export const answer = (response: ServerResponse, body: unknown, code = 200) =>
  response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(body));

export const refuse = (response: ServerResponse, code: number, status: object = {}) =>
  answer(response, { kind: "Status", code, ...status }, code);

/** Call it inside `describe`: all that it makes is closed after each test. */
export function useFakes() {
  const cleanups = [];
  afterEach(async () => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  });

  async function serve(handle: Handler, tls?: object) {
    const requests: Seen[] = [];
    const listener = async (incoming, response) => {
      const body = await text(incoming).catch(() => "");
      const request = { method: incoming.method, url: new URL(incoming.url, url), body, incoming };
      requests.push(request);
      await handle(request, response);
    };
    const server = tls ? createTlsServer(tls, listener) : createServer(listener);
    await once(server.listen(0, "127.0.0.1"), "listening");
    const { port } = server.address();
    const url = `${tls ? "https" : "http"}://127.0.0.1:${port}`;
    cleanups.push(() => server.close().closeAllConnections());
    return { url, port, requests, server };
  }

  /** A client that retries without a noticeable pause. */
  function client(kubeconfig: string, env = {}) {
    const stop = new AbortController();
    const transport = new Transport(restConfigOf(loadKubeconfig(kubeconfig, env), undefined, env), env);
    cleanups.push(() => {
      stop.abort();
      return transport.close();
    });
    return { api: new KubeClient(transport, stop.signal, 1), stop };
  }

  async function fake(handle: Handler) {
    const served = await serve(handle);
    return { ...served, ...client(kubeconfigFor({ server: served.url })) };
  }

  return { serve, client, fake, defer: (cleanup) => cleanups.push(cleanup) };
}
