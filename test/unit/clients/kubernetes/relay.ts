import { request } from "node:https";
import type { Endpoint } from "../../../sandbox/cluster/api.ts";
import type { Handler, Seen } from "./fake-server.ts";

/** "drop": the request never arrives. "lose-reply": it is acted on, and the connection then breaks. */
export type Fault = "drop" | "lose-reply" | undefined;

/** Passes requests on to a real API server, but for those that `faultOf` picks. */
export const relayTo =
  ({ url, ca, token }: Endpoint, faultOf: (request: Seen) => Fault | Promise<Fault>): Handler =>
  async (seen, response) => {
    const fault = await faultOf(seen);
    if (fault === "drop") return response.destroy();
    const { method, incoming, body } = seen;
    const headers = { ...incoming.headers, authorization: `Bearer ${token}` };
    const upstream = request(url + incoming.url, { method, ca, headers }, (reply) => {
      if (fault === "lose-reply") return response.destroy();
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      return reply.on("error", () => response.destroy()).pipe(response);
    });
    response.on("close", () => upstream.destroy());
    return upstream.on("error", () => response.destroy()).end(body);
  };
