import type { PowerOff, Server } from "../servers.ts";

export type WatchedServer = Pick<Server, "id" | "name" | "imageId" | "status" | "bootId" | "nodeLabels">;

export type ServerEvent = "requested" | "rebuilding" | "removing" | "removed";

/** What the referee needs from the hypervisors, be they simulated or real. */
export interface ServerFeed {
  list(): readonly WatchedServer[];
  on(event: ServerEvent, listener: (server: WatchedServer) => void): unknown;
  on(event: "poweredOff", listener: (server: WatchedServer, cause: PowerOff) => void): unknown;
  off(event: ServerEvent, listener: (server: WatchedServer) => void): unknown;
  off(event: "poweredOff", listener: (server: WatchedServer, cause: PowerOff) => void): unknown;
}
