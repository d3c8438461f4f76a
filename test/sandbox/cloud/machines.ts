import { z } from "zod";
import type { Server, Servers } from "../servers.ts";
import { parseBody, Refusal, renderingRefusals, route, type Service } from "./http.ts";

const change = z.strictObject({
  osImage: z.string().optional(),
  kernelVersion: z.string().optional(),
  kubeletVersion: z.string().optional(),
  node: z.enum(["not-ready", "absent"]).optional(),
  crashes: z.enum(["daemonsets", "workloads"]).optional(),
});

/** What a hook would do over ssh: stage another version on a server, named by id, name or address, and reboot it. */
export function machines(servers: Servers): Service {
  const find = (key: string): Server => {
    const server = servers.list().findLast(({ id, name, address }) => [id, name.toLowerCase(), address].includes(key));
    if (!server) throw new Refusal(404, `There is no server ${key}.`);
    if (server.status !== "ACTIVE" || server.deleting) throw new Refusal(503, `Server ${key} is not running.`);
    return server;
  };
  return (request) =>
    renderingRefusals(
      ({ message }) => message,
      () =>
        route(request, {
          "POST /*/stage": (key) => {
            servers.stage(find(key).id, parseBody(request, change));
            return { status: 204 };
          },
          "POST /*/reboot": (key) => {
            servers.reboot(find(key).id);
            return { status: 204 };
          },
        }),
    );
}
