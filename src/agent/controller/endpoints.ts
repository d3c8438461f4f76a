/** /healthz, /readyz and /metrics. */
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import type { Registry } from "prom-client";
import { messageOf, RolloutError } from "../../lib/errors.ts";

/** Every call in an iteration of the loop has a deadline far below this. */
const STUCK_MS = 30 * 60_000;

export interface ListenAddress {
  /** Undefined for every address of the host. */
  readonly host: string | undefined;
  readonly port: number;
}

export function parseAddress(text: string): ListenAddress | undefined {
  const [, bracketed, plain, port] = /^(?:\[([^\]]+)\]|([^:\s]*)):(\d{1,5})$/.exec(text) ?? [];
  return Number(port) <= 65_535 ? { host: bracketed ?? (plain || undefined), port: Number(port) } : undefined;
}

/** A standby counts as ready too, or the PodDisruptionBudget would never let the active replica be evicted. */
export class Health {
  /** Why the replica could not act now. */
  notReadyReason: string | undefined = "starting";
  #lastIterationAt = performance.now();

  recordIteration(notReadyReason: string | undefined): void {
    this.#lastIterationAt = performance.now();
    this.notReadyReason = notReadyReason;
  }

  get isStuck(): boolean {
    return performance.now() - this.#lastIterationAt > STUCK_MS;
  }
}

type Reply = [status: number, text: string, type?: string];

async function replyTo({ method, url = "" }: IncomingMessage, health: Health, registry: Registry): Promise<Reply> {
  if (method !== "GET" && method !== "HEAD") return [405, "Only GET is served.\n"];
  switch (url.replace(/\?.*/s, "")) {
    case "/healthz":
      return health.isStuck ? [503, "stuck\n"] : [200, "ok\n"];
    case "/readyz":
      return health.notReadyReason === undefined ? [200, "ok\n"] : [503, `${health.notReadyReason}\n`];
    case "/metrics":
      return [200, await registry.metrics(), registry.contentType];
    default:
      return [404, "The paths are /healthz, /readyz and /metrics.\n"];
  }
}

export async function serveEndpoints(
  { host, port }: ListenAddress,
  health: Health,
  registry: Registry,
): Promise<{ url: string; close: () => void }> {
  const server = createServer((request, response) => {
    const send = ([status, text, type = "text/plain; charset=utf-8"]: Reply): void =>
      void response.writeHead(status, { "content-type": type }).end(text);
    replyTo(request, health, registry).then(send, () => send([500, "The metrics could not be collected.\n"]));
  });
  await once(server.listen({ host, port }), "listening").catch((error: unknown) => {
    throw new RolloutError(
      "LocalEnvironmentError",
      `Cannot serve health and metrics: ${messageOf(error)}. Give another --listen address.`,
    );
  });
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`,
    close: () => server.close().closeAllConnections(),
  };
}
